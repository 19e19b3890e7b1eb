"""The log scale for any formula: it keeps signs, powers of 0 and conditions."""

from collections.abc import Iterable
from functools import reduce

import sympy
from sympy import Basic, Eq, Expr, Piecewise, S, Sum

import symbayes.special as special
from symbayes.lowering.definitions import with_expm1
from symbayes.lowering.logs import LogScale, Scaled
from symbayes.lowering.nodes import (
    Better,
    DetSign,
    GammaSign,
    Log,
    LogDet,
    LogPower,
    LogSum,
    LogTotal,
    PowerSign,
    Share,
    SignOfProduct,
    Top,
)
from symbayes.special import Expm1, cases, over
from symbayes.special.held import extremum


class SignedLogScale(LogScale):
    def __init__(self, never_negative: Iterable[Expr]) -> None:
        known = set(never_negative)
        super().__init__(lambda node: bool(node in known or node.is_nonnegative))

    def log_of_factor(self, factor: Expr) -> Expr:
        return Log(factor)

    def log_size(self, node: Expr) -> Expr:
        """log |node|."""
        factor, exponent = self.scaled(node)
        if factor is S.One:
            return exponent
        return exponent + Log(factor if self.is_nonnegative(node) else sympy.Abs(factor, evaluate=False))

    def _decide(self, node: Basic) -> bool:
        return not node.args[0].is_nonpositive if isinstance(node, Expm1) else super()._decide(node)

    def _split(self, node: Expr) -> Scaled:
        return super()._split(node) if (rewritten := with_expm1(node)) is node else self.scaled(rewritten)

    def _power(self, base: Expr, exponent: Expr) -> Scaled:
        if self.is_plain(exponent):
            return super()._power(base, exponent)
        factor, logged = self.scaled(base)
        sign = S.One if self.is_nonnegative(base) or factor is S.One else PowerSign(factor, exponent)
        if logged is S.Zero:
            return sign, LogPower(base, exponent)
        logged = exponent * self.log_size(base)
        return sign, logged if exponent.is_nonzero else cases((0, Eq(exponent, 0, evaluate=False)), (logged, True))

    def _sum(self, node: Expr, terms: list[Expr]) -> Scaled:
        if node.as_coeff_Add()[0] == 1 and (rest := node - 1).is_nonnegative and not rest.is_Add:
            return S.One, LogSum(S.One, S.Zero, S.One, self.log_size(rest))
        return self._total(node, LogSum(*terms))

    def _total(self, node: Expr, total: LogSum | LogTotal) -> Scaled:
        return Share(total), Top(total)

    def _product(self, body: Expr, *plates: Basic) -> Scaled:
        factor, logged = self.scaled(body)[0], over(Sum, self.log_size(body), *plates)
        if factor is S.One or self.is_nonnegative(body):
            return S.One, logged
        return reduce(SignOfProduct, plates, PowerSign(factor, S.One)), logged

    def _cases(self, node: Piecewise) -> Scaled:
        pairs = [(self.scaled(value), condition) for value, condition in node.args]
        factor = cases(*((factor, condition) for (factor, _), condition in pairs))
        return factor, cases(*((exponent, condition) for (_, exponent), condition in pairs), (0, True))

    def _wrapped(self, node: Expr) -> Scaled:
        factor, exponent = self.scaled(node.args[0])
        if isinstance(node, special.Where):
            return special.Where(factor, *node.args[1:]), special.Where(exponent, *node.args[1:])
        if type(node) is special.Either:
            sizes, (other, logged) = list(map(self.log_size, node.args)), self.scaled(node.args[1])
            return factor if factor == other else Better(factor, other, *sizes), Better(exponent, logged, *sizes)
        return factor, exponent

    def _function(self, node: Expr) -> Scaled:
        x = node.args[0]
        if isinstance(node, Expm1):
            top = extremum(sympy.Max, x, S.Zero)
            return Expm1(extremum(sympy.Min, x, S.Zero)) - Expm1(-top), top
        return (DetSign(x), LogDet(x)) if isinstance(node, special.Det) else super()._function(node)

    def _gamma_sign(self, argument: Expr) -> Expr:
        return S.One if self.is_nonnegative(argument) else GammaSign(argument)
