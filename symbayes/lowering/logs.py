"""Products of very large and very small factors on the log scale, for back ends whose floats overflow."""

from collections.abc import Callable, Iterable

import sympy
from sympy import Add, Basic, Expr, Mul, Piecewise, Product, S, Sum

import symbayes.special as special
from symbayes.lowering.definitions import GAMMAS, definition, peel
from symbayes.lowering.nodes import (
    Log,
    LogDet,
    LogGamma,
    LogPhi,
    LogSum,
    LogTail,
    LogTotal,
    ScaledBesselI,
    ScaledBesselK,
)
from symbayes.special import Phi, cases, mul, over, power

LARGEST_PLAIN_EXPONENT, LARGEST_PLAIN_BITS = 8, 200
Scaled = tuple[Expr, Expr]
"""A moderate factor c and an exponent x, which stand for c exp(x)."""

_TAILS = (special.GammaP, special.GammaQ, special.BetaI)
_BY_DEFINITION = (special.Generic, special.MultiGamma, special.NormalDensity)
_FUNCTIONS = (sympy.exp, Phi, special.Det, special.BesselI, special.BesselK, *GAMMAS, *_TAILS)
_EXTREME = (*_FUNCTIONS, Product, special.MultiGamma, special.NormalDensity)
_WRAPPERS = (special.Where, special.Either, special.Convergent)


class LogScale:
    """For densities. A negative base, or a negative factor of a long product, gives NaN; conditions are left out.

    `SignedLogScale` is right at every argument, and costs more.
    """

    def __init__(self, is_nonnegative: Callable[[Expr], bool]) -> None:
        self.is_nonnegative = is_nonnegative
        self._extreme: dict[Basic, bool] = {}
        self._scaled: dict[Basic, Scaled] = {}

    def is_extreme(self, node: Basic) -> bool:
        """Whether ordinary arguments can take it out of the range of floats."""
        if node not in self._extreme:
            self._extreme[node] = not node.is_Matrix and self._decide(node)
        return self._extreme[node]

    def _decide(self, node: Basic) -> bool:
        if (value := special.unhold(node)).is_Rational:
            return abs(value.p.bit_length() - value.q.bit_length()) > LARGEST_PLAIN_BITS
        if node.is_Pow:
            return not self.is_plain(node.exp) or self.is_extreme(node.base)
        if node.is_Mul or node.is_Add:
            return any(map(self.is_extreme, node.args))
        if isinstance(node, Piecewise):
            return any(self.is_extreme(value) for value, _ in node.args)
        if isinstance(node, (*_WRAPPERS, special.Generic, Sum)):
            return self.is_extreme(node.args[0])
        return isinstance(node, _EXTREME)

    def is_plain(self, exponent: Expr) -> bool:
        """Whether a moderate number to this power is moderate."""
        return bool(exponent.is_Rational and abs(exponent) <= LARGEST_PLAIN_EXPONENT)

    def scaled(self, node: Expr) -> Scaled:
        if node not in self._scaled:
            self._scaled[node] = self._split(node) if self.is_extreme(node) else (node, S.Zero)
        return self._scaled[node]

    def logarithm(self, node: Expr) -> Expr:
        if isinstance(node, Piecewise):
            return cases(*((self.logarithm(value), condition) for value, condition in node.args))
        factor, exponent = self.scaled(node)
        return exponent if factor is S.One else exponent + self.log_of_factor(factor)

    def log_of_factor(self, factor: Expr) -> Expr:
        if factor.is_Pow and factor.exp.is_Integer:  # the sign of an odd power is that of its base
            return factor.exp * Log(sympy.Abs(factor.base, evaluate=False) if factor.exp.is_even else factor.base)
        return S.NegativeInfinity if factor is S.Zero else Log(factor)

    def _split(self, node: Expr) -> Scaled:
        if (value := special.unhold(node)).is_Rational:
            return sympy.sign(value), sympy.Rational(str(sympy.log(abs(value).evalf(30))))
        if node.is_Mul:
            return joined(map(self.scaled, node.args))
        if node.is_Pow:
            return self._power(*node.args)
        if node.is_Add:
            return _complement(node) or self._sum(node, [part for term in node.args for part in self.scaled(term)])
        if isinstance(node, Sum):
            body, plate = peel(node)
            return self._total(node, LogTotal(*self.scaled(body), plate))
        if isinstance(node, Product):
            return self._product(*node.args)
        if isinstance(node, _BY_DEFINITION):
            return self.scaled(definition(node))
        if isinstance(node, Piecewise):
            return self._cases(node)
        if isinstance(node, _WRAPPERS):
            return self._wrapped(node)
        return self._function(node)

    def _power(self, base: Expr, exponent: Expr) -> Scaled:
        if not (exponent.is_Integer or self.is_plain(exponent)):
            return S.One, exponent * self.logarithm(base)
        factor, logged = self.scaled(base)
        if not self.is_plain(exponent):
            return S.One, exponent * logged + self.log_of_factor(power(factor, exponent))
        return power(factor, exponent), exponent * logged

    def _sum(self, node: Expr, terms: list[Expr]) -> Scaled:
        return (S.One, LogSum(*terms)) if all(map(self.is_nonnegative, node.args)) else (node, S.Zero)

    def _total(self, node: Expr, total: LogTotal) -> Scaled:
        return (S.One, total) if self.is_nonnegative(peel(node)[0]) else (node, S.Zero)

    def _product(self, body: Expr, *plates: Basic) -> Scaled:
        return S.One, over(Sum, self.logarithm(body), *plates)

    def _cases(self, node: Piecewise) -> Scaled:
        is_nonnegative = all(self.is_nonnegative(value) for value, _ in node.args)
        return (S.One, self.logarithm(node)) if is_nonnegative else (node, S.Zero)

    def _wrapped(self, node: Expr) -> Scaled:
        return self.scaled(node.args[0])

    def _function(self, node: Expr) -> Scaled:
        first, last = node.args[0], node.args[-1]
        if type(node) in GAMMAS:
            parts = GAMMAS[type(node)](*node.args)
            return mul(*(self._gamma_sign(x) for _, x in parts)), Add(*(sign * LogGamma(x) for sign, x in parts))
        if isinstance(node, special.BesselI):
            return ScaledBesselI(first, last), last
        if isinstance(node, special.BesselK):
            return ScaledBesselK(first, last), -last
        if isinstance(node, _TAILS):
            return S.One, LogTail(node)
        if isinstance(node, special.Det):
            return S.One, LogDet(first)
        return S.One, LogPhi(first) if isinstance(node, Phi) else first

    def _gamma_sign(self, argument: Expr) -> Expr:
        return S.One


def joined(parts: Iterable[Scaled]) -> Scaled:
    """Their product."""
    factors, exponents = zip(*parts, strict=True)
    return Mul(*factors), Add(*exponents)


def _complement(node: Expr) -> Scaled | None:
    """1 − Φ(z) is Φ(−z), and 1 − expit(z) is expit(−z)."""
    if node.as_coeff_Add()[0] is not S.One:
        return None
    if isinstance(rest := 1 - node, Phi):
        return S.One, LogPhi(-rest.args[0])
    if rest.is_Pow and rest.exp == -1 and isinstance(odds := rest.base - 1, sympy.exp):
        return S.One, -LogSum(S.One, S.Zero, S.One, -odds.args[0])
    return None
