"""Bounds on an expression over many cells at once: on its values, its sign, and the part that samples may miss."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, reduce, wraps
from math import inf
from typing import Any, NamedTuple

import numpy as np
import sympy
from flint import fmpq
from sympy import Basic, Dummy, Integral, Mul, Product, S, Sum
from sympy.core.relational import Relational

from symbayes.errors import DomainError
from symbayes.lowering.definitions import GAMMAS, peel
from symbayes.oracle import sums
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ZERO, Infinite, Number, Undecided
from symbayes.oracle.numerical import jets
from symbayes.oracle.numerical.bulk import column
from symbayes.oracle.numerical.elementary import (
    HIGHEST_WHOLE_POWER,
    by_moments,
    confined,
    defined,
    factors_of,
    is_exponential,
    may_overflow,
)
from symbayes.oracle.numerical.formulas import Values, formula
from symbayes.oracle.numerical.jets import SMOOTH_STEP, UNKNOWN, Array, Jet
from symbayes.oracle.numerical.segments import size
from symbayes.special import (
    BetaI,
    Data,
    Element,
    Expm1,
    GammaP,
    GammaQ,
    Log1p,
    Phi,
    Undefined,
    free,
)

NOTHING = Jet(0.0, 0.0)
LONGEST_LOOP, LONG_POLYNOMIAL_LOOP = 200_000, 500
MOST_RIVALS = 16
_ANY = Dummy()


_FUNCTIONS: dict[type, Callable[..., Jet]] = {
    Expm1: jets.expm1,
    sympy.sin: jets.sin,
    sympy.cos: jets.cos,
    sympy.atan: jets.atan,
    GammaP: lambda a, x: jets.incomplete_gamma(a, x, upper=False),
    GammaQ: lambda a, x: jets.incomplete_gamma(a, x, upper=True),
    BetaI: jets.incomplete_beta,
}


class Opaque(Exception):
    """The expression has a function with no bounds here."""


class Size(NamedTuple):
    """The natural logarithm of a bound on |f|, and the share of that bound that may be rough."""

    height: Array
    share: Array


def floats(x: Number) -> jets.Range:
    """Floats either side of a number."""
    if type(x) is Infinite:
        return float(x), float(x)
    if type(x) is not fmpq and not x.is_finite():
        return UNKNOWN
    if (bits := size(x)) > 990:
        return jets.HUGE / 1e3 if x > 0 else -inf, -jets.HUGE / 1e3 if x < 0 else inf
    if bits < -990:
        return 0.0 if x >= 0 else -1e3 * jets.TINY, 0.0 if x <= 0 else 1e3 * jets.TINY
    middle = float(x)
    if type(x) is fmpq and x.q == 1 and bits < 53:
        return middle, middle
    radius = abs(middle) * 2.0**-52 + (0 if type(x) is fmpq else 1.01 * float(x.rad()))
    return middle - radius, middle + radius


def nearest(x: Number) -> float:
    """A float for a rational or an infinity, which may be far out of the floats' range."""
    return float(x) if type(x) is Infinite or size(x) < 1000 else inf if x > 0 else -inf


class Constants:
    """The exact values of subexpressions that no cell changes; None for one that has no value."""

    def __init__(self, engine: Engine, values: Values) -> None:
        self.engine, self.values = engine, values
        self.of = cache(self._of)
        # How many more terms of loops, times cells, may be bounded.
        self.allowance = inf
        # Whether the range has been cut at every kink and jump, so that none counts as rough.
        self.is_cut = False

    def _of(self, node: Basic) -> Any:
        if node.is_Rational:
            return fmpq(node.p, node.q)
        if node in self.values:
            return self.values[node]
        if not free(node) <= self.values.keys():
            raise Opaque
        try:
            return formula(node, _ANY).bind(self.engine, self.values)(ZERO)
        except (DomainError, Undecided):
            return None


def _remembered(method: Callable[[Any, Basic], Any]) -> Callable[[Any, Basic], Any]:
    @wraps(method)
    def remembered(self: "Enclosure", node: Basic) -> Any:
        if (method, node) not in self.known:
            self.known[method, node] = method(self, defined(node))
        return self.known[method, node]

    return remembered


class Enclosure:
    """Bounds over one batch of cells. Call its methods with NumPy's warnings off.

    broken:  the cells where something that was bounded may have a jump, a kink or a pole.
    partial: whether a size leaves out a factor that has no bounds.
    trusted: the cells on which a smooth sum, whose terms cancel too much for bounds, is judged by three points.
    """

    def __init__(self, constants: Constants, variables: Mapping[Basic, Jet], trusted: Array = False) -> None:
        self.constants, self.variables, self.trusted = constants, variables, trusted
        self.known: dict[Any, Any] = {}
        self.broken: Array = False
        self.partial = False
        self.rank = max(np.ndim(x.low) for x in variables.values())

    def _is_constant(self, node: Basic) -> bool:
        return free(node).isdisjoint(self.variables)

    def _sharpened(self, x: Jet) -> Jet:
        return jets.interpolated(jets.sharpened(x), self.trusted) if np.any(self.trusted) else jets.sharpened(x)

    def _note(self, x: Jet, broken: Array) -> None:
        if x.slope is not None:
            self.broken = self.broken | broken

    @_remembered
    def value(self, node: Basic) -> Jet:
        if self._is_constant(node):
            number = self.constants.of(node)
            return jets.constant(UNKNOWN if number is None else floats(number))
        if node in self.variables:
            return self.variables[node]
        if node.is_Add:
            return self._sharpened(jets.add(*map(self.value, node.args)))
        if node.is_Mul:
            return self._product(node)
        if node.is_Pow:
            return self._power(node)
        if isinstance(node, sympy.log) and len(node.args) == 1:
            return self.logarithm(node.args[0])
        if isinstance(node, (sympy.exp, Phi, *GAMMAS, Product)):
            magnitude = jets.exp(self.logarithm(node))
            return magnitude if isinstance(node, (sympy.exp, Phi)) else self._signed(magnitude, self.sign(node))
        if isinstance(node, Sum):
            return self._looped(node, Enclosure.value)
        if isinstance(node, sympy.Piecewise):
            return jets.hull(
                [(possible, self.value(branch)) for possible, branch in self._branches(node)], self.constants.is_cut
            )
        if isinstance(node, Element):
            return self._element(node)
        if type(node) in _FUNCTIONS:
            return _FUNCTIONS[type(node)](*map(self.value, node.args))
        return self._rough_function(node)

    def _product(self, node: Basic) -> Jet:
        """Factors that may overflow are multiplied on the log scale, where one may make up for another."""
        factors = factors_of(node)
        steep = [
            x
            for x in factors
            if is_exponential(x)
            and not (x.is_Pow and x.exp.is_Integer and abs(x.exp) <= HIGHEST_WHOLE_POWER and type(x.base) not in GAMMAS)
        ]
        if len(steep) < 2:
            return reduce(jets.multiply, map(self.value, factors))
        magnitude = jets.exp(self._sharpened(jets.add(*self._logarithms(steep))))
        first = self._signed(magnitude, reduce(np.multiply, map(self.sign, steep)))
        return reduce(jets.multiply, (self.value(x) for x in factors if x not in steep), first)

    def _rough_function(self, node: Basic) -> Jet:
        if not isinstance(node, (sympy.Abs, sympy.floor, Log1p, sympy.loggamma)):
            raise Opaque
        x = self.value(node.args[0])
        if isinstance(node, sympy.Abs):
            self._note(x, x.crosses_zero())
            return self._kinked(jets.absolute(x), x)
        if isinstance(node, sympy.floor):
            self._note(x, np.floor(x.low) != np.floor(x.high))
            return self._kinked(jets.floor(x), NOTHING)
        self._note(x, x.low <= -int(isinstance(node, Log1p)))
        return jets.log1p(x) if isinstance(node, Log1p) else jets.log_gamma(x)

    def _kinked(self, result: Jet, smooth: Jet) -> Jet:
        return result._replace(rough=smooth.rough) if self.constants.is_cut else result

    def _power(self, node: Basic) -> Jet:
        if node.exp.is_Integer and abs(node.exp) <= HIGHEST_WHOLE_POWER:
            x = self.value(node.base)
            if node.exp < 0:
                self._note(x, x.crosses_zero())
                x = jets.reciprocal(x)
            return jets.whole_power(x, abs(int(node.exp))) if abs(node.exp) != 1 else x
        return self._signed(jets.exp(self.logarithm(node)), self.sign(node))

    @staticmethod
    def _signed(magnitude: Jet, sign: Array) -> Jet:
        if np.all(sign > 0):
            return magnitude
        return jets.hull([(sign >= 0, magnitude), (sign <= 0, -magnitude)])

    @_remembered
    def logarithm(self, node: Basic) -> Jet:
        """Of the absolute value."""
        if self._is_constant(node):
            number = self.constants.of(node)
            if number is None or type(number) is Infinite or not (number > 0 or number < 0):
                return jets.log(jets.absolute(self.value(node)))
            return jets.constant(floats(abs(self.constants.engine.ball(number)).log()))
        if node.is_Mul or type(node) in GAMMAS:
            return self._sharpened(jets.add(*self._logarithms(Mul.make_args(node))))
        if node.is_Pow:
            return jets.multiply(self.logarithm(node.base), self.value(node.exp))
        if isinstance(node, sympy.exp):
            return self.value(node.args[0])
        if isinstance(node, Phi):
            return jets.log_phi(self.value(node.args[0]))
        if isinstance(node, Product):
            return self._looped(node, Enclosure.logarithm)
        if isinstance(node, sympy.Piecewise):
            return jets.hull(
                [(possible, self.logarithm(branch)) for possible, branch in self._branches(node)], self.constants.is_cut
            )
        if node.is_Add and may_overflow(node):
            signs = [self.sign(term) for term in node.args]
            if np.any(alike := abs(sum(signs)) == len(signs)):
                summed = reduce(jets.log_add, map(self.logarithm, node.args))
                return summed if np.all(alike) else jets.hull([(alike, summed), (~alike, self._log_of_value(node))])
        return self._log_of_value(node)

    def _logarithms(self, factors: Iterable[Basic]) -> list[Jet]:
        """Terms that add up to the logarithm of the product. Gamma functions that all but cancel go in pairs."""
        terms: list[Jet] = []
        gammas: dict[Basic, dict[int, list[Basic]]] = defaultdict(lambda: {1: [], -1: []})
        for factor in factors:
            base, order = factor.args if factor.is_Pow and factor.exp.is_Rational else (factor, S.One)
            if type(base) not in GAMMAS or self._is_constant(base):
                terms.append(self.logarithm(factor))
                continue
            for sign, x in GAMMAS[type(base)](*base.args):
                gammas[abs(order)][sign if order > 0 else -sign].append(x)
        for order, sides in gammas.items():
            ratios = self._log_gamma_ratios(sides[1], sides[-1])
            terms += ratios if order == 1 else (jets.multiply(x, self.value(order)) for x in ratios)
        return terms

    def _log_gamma_ratios(self, above: list[Basic], below: list[Basic]) -> list[Jet]:
        terms = []
        for x in above:
            y = next((y for y in below if not self._is_constant(y) and self._is_constant(x - y)), None)
            if y is None:
                terms.append(self.value(sympy.loggamma(x, evaluate=False)))
                continue
            below.remove(y)
            for side in map(self.value, (x, y)):
                self._note(side, side.low <= 0)
            terms.append(jets.log_gamma_ratio(self.value(x), self.value(y), self.value(x - y)))
        return [*terms, *(-self.value(sympy.loggamma(y, evaluate=False)) for y in below)]

    def _log_of_value(self, node: Basic) -> Jet:
        x = self.value(node)
        self._note(x, x.crosses_zero())
        return jets.log(jets.absolute(x))

    @_remembered
    def sign(self, node: Basic) -> Array:
        """1 or −1 on the cells where the node has that sign wherever it is real, and 0 on the others."""
        if self._is_constant(node):
            number = self.constants.of(node)
            return np.int64(0 if number is None else 1 if number > 0 else -1 if number < 0 else 0)
        if isinstance(node, (sympy.exp, Phi)):
            return np.int64(1)
        if isinstance(node, (Integral, Sum)) and peel(node)[1][0] in self.variables:
            return self.sign(confined(node))
        if node.is_Mul:
            return reduce(np.multiply, map(self.sign, node.args))
        if node.is_Pow:
            base = self.sign(node.base)
            if node.exp.is_Integer:
                return base if node.exp % 2 else abs(base)
            return abs(base) if node.exp.is_Rational else np.maximum(base, 0)
        if type(node) in GAMMAS:
            return reduce(np.minimum, ((self.sign(x) > 0) * 1 for _, x in GAMMAS[type(node)](*node.args)))
        if isinstance(node, Product):
            return (self._looped(node, lambda inner, body: Jet(*[(inner.sign(body) <= 0) * 1.0] * 2)).high < 0.5) * 1
        x = self.value(node)
        sign = (x.low > 0) * 1 - (x.high < 0)
        if node.is_Add and np.any((sign == 0) & ~(abs(np.log(jets.largest(x))) < 400)):
            # Where floats overflow, one term may outweigh all that oppose it on the log scale.
            terms = [(self.sign(term), self.logarithm(term)) for term in node.args[:MOST_RIVALS]]
            for side, leader in terms if len(terms) == len(node.args) else ():
                rivals = [(other == side, term) for other, term in terms if not np.all(other == side)]
                shares = (
                    np.where(ally, 0, np.exp(self._sharpened(jets.add(term, -leader)).high)) for ally, term in rivals
                )
                sign = np.where((side != 0) & (sum(shares) < 0.999), side, sign)
        return sign

    @_remembered
    def truth(self, node: Basic) -> tuple[Array, Array]:
        """Where a condition may hold, and where it may fail."""
        if self._is_constant(node):
            verdict = self.constants.of(node)
            return np.bool_(verdict is None or verdict), np.bool_(not verdict)
        if isinstance(node, sympy.Not):
            return self.truth(node.args[0])[::-1]
        if isinstance(node, (sympy.And, sympy.Or)):
            order = 1 if isinstance(node, sympy.And) else -1
            every, some = zip(*(self.truth(part)[::order] for part in node.args), strict=True)
            return (reduce(np.logical_and, every), reduce(np.logical_or, some))[::order]
        if not isinstance(node, Relational):
            return np.True_, np.True_
        gap = sympy.Add(node.lhs, -node.rhs, evaluate=False) if node.rhs != 0 else node.lhs
        try:
            sign = self.sign(gap)
        except Opaque:
            # That an inner integral is finite, for one.
            self.partial = True
            return np.True_, np.True_
        if all(self.variables[symbol].slope is None for symbol in free(node) & self.variables.keys()):
            # A condition on data alone is often a tie, which the outward rounding would leave open.
            left, right = map(self.value, node.args)
            is_tie = (left.low == left.high) & (right.low == right.high) & (left.low == right.low)
        else:
            is_tie = np.False_
        outcomes = {"<": (sign <= 0) & ~is_tie, "=": sign == 0, ">": (sign >= 0) & ~is_tie}
        wanted = "<>" if node.rel_op == "!=" else node.rel_op
        holds, fails = ([cells for key, cells in outcomes.items() if (key in wanted) == side] for side in (True, False))
        return reduce(np.logical_or, holds), reduce(np.logical_or, fails)

    def _branches(self, node: Basic) -> list[tuple[Array, Basic]]:
        found, remaining = [], np.True_
        for branch, condition in (pair.args for pair in node.args):
            holds, fails = self.truth(condition)
            self.broken = self.broken | (remaining & holds & fails)
            if np.any(remaining & holds) and not isinstance(branch, Undefined):
                found.append((remaining & holds, branch))
            remaining = remaining & fails
        return found or [(np.True_, S.Zero)]

    def _element(self, node: Basic) -> Jet:
        data = self.constants.of(node.base) if self._is_constant(node.base) else None
        indices = [self.value(index) for index in node.indices]
        if type(data) is not Data or data.array.ndim != len(indices) or any(x.slope for x in indices):
            raise Opaque
        values, errors = column(data)
        places = (np.clip(np.rint(x.low).astype(int), 1, n) - 1 for x, n in zip(indices, values.shape, strict=True))
        value, error = (array[place] for place in [tuple(places)] for array in (values, errors))
        error = np.where(
            (value == np.rint(value)) & (abs(value) < 2.0**53) & (data.array.dtype != object), 0, 2 * error
        )
        return Jet(np.fmax(value - error, -inf), np.fmin(value + error, inf))

    def _looped(self, node: Basic, bound: Callable[["Enclosure", Basic], Jet]) -> Jet:
        """The sum of a bound on the body of a loop."""
        body, (index, *ends) = peel(node)
        first, last = (self._is_constant(end) and self.constants.of(end) for end in ends)
        if type(first) is not fmpq or type(last) is not fmpq:
            raise Opaque
        indices = range(int(first), int(last) + 1)
        if bound is Enclosure.value and len(indices) > LONG_POLYNOMIAL_LOOP and (short := by_moments(node)):
            return self.value(short)
        sequence = sums.only_sequence(body, index)
        groups = sequence in self.constants.values and sums.distinct(self.constants.values[sequence], indices)
        batch = max(1, *(np.size(x.low) for x in self.variables.values()))
        self.constants.allowance -= len(groups or indices) * batch
        if len(groups or indices) > LONGEST_LOOP or self.constants.allowance < 0:
            raise Opaque
        places, counts = np.array(groups, float).T if groups else (np.array(indices, float), np.ones(len(indices)))
        parts, step = [NOTHING], max(1, (1 << 15) // batch)
        for start in range(0, len(places), step):
            self.constants.engine.check()
            place, count = (x[start : start + step].reshape(-1, *[1] * self.rank) for x in (places, counts))
            inner = Enclosure(self.constants, {**self.variables, index: Jet(place, place)}, self.trusted)
            parts.append(jets.total(bound(inner, body), count))
            self.broken = self.broken | np.any(inner.broken | (count < 0), axis=0)
        return self._sharpened(jets.add(*parts))

    @_remembered
    def size(self, node: Basic) -> Size:
        """An integral or series over a variable of the cells counts as its body."""
        if isinstance(node, (Integral, Sum)) and peel(node)[1][0] in self.variables:
            return self.size(confined(node))
        if self._is_constant(node):
            return Size(self.logarithm(node).high, 0.0)
        if isinstance(node, sympy.Piecewise):
            try:
                cases = self._branches(node)
            except Opaque:  # a condition has no bounds, so any branch may be taken
                self.partial = True
                cases = [(np.True_, pair.expr) for pair in node.args if not isinstance(pair.expr, Undefined)]
            branches = [(possible, self.size(branch)) for possible, branch in cases]
            height = reduce(np.maximum, (np.where(possible, x.height, -inf) for possible, x in branches))
            share = sum(np.where(possible, x.share, 0.0) for possible, x in branches)
            jumps = sum(possible * 1 for possible, _ in branches) > 1
            return Size(height, share if self.constants.is_cut else np.where(jumps, 1.0, share))
        if node.is_Add:
            return self._size_of_sum(node)
        if node.is_Pow and node.exp.is_Integer and 0 < node.exp <= HIGHEST_WHOLE_POWER:
            return Size(*(int(node.exp) * part for part in self.size(node.base)))
        if node.is_Mul:
            return self._size_of_product(node)
        try:
            if is_exponential(node):
                return self._size_of_exponential([self.logarithm(node)])
            x = self.value(node)
        except Opaque:
            self.partial = True
            return Size(0.0, 0.0)
        height = jets.largest(x)
        return Size(np.log(height), np.where(x.rough > 0, np.fmin(x.rough / height, 1), 0.0))

    def _size_of_sum(self, node: Basic) -> Size:
        terms = list(map(self.size, node.args))
        height = reduce(np.logaddexp, (term.height for term in terms))
        share = sum(jets.scaled(term.share, np.fmin(np.exp(term.height - height), 1)) for term in terms)
        if not may_overflow(node) or any(term.as_coeff_Mul()[0].is_negative for term in node.args):
            with suppress(Opaque):
                # The terms may cancel; at a point, down to their rounding errors.
                x = self.value(node)
                gain = np.fmax(height - np.log(jets.largest(x)), 0.0)
                gain = np.where(gain < inf, gain, 0.0)
                is_noise = (gain > 30) & x.crosses_zero() & ~jets.WHOLE_ROWS[: len(x.low)]
                return Size(height - gain, np.where(is_noise, 1.0, np.fmin(jets.scaled(share, np.exp(gain)), 1.0)))
        return Size(height, share)

    def _size_of_product(self, node: Basic) -> Size:
        steep, sizes = [], []
        for factor in factors_of(node):
            try:
                if is_exponential(factor):
                    self.logarithm(factor)  # to see that it has bounds
                    steep.append(factor)
                    continue
            except Opaque:
                pass  # its size notes that
            sizes.append(self.size(factor))
        sizes += [self._size_of_exponential(self._logarithms(steep))] if steep else []
        vanishes = reduce(np.logical_or, (x.height == -inf for x in sizes))
        height = np.where(vanishes, -inf, np.fmin(sum(x.height for x in sizes), inf))
        return Size(height, np.minimum(sum(x.share for x in sizes), 1.0))

    def _size_of_exponential(self, exponents: list[Jet]) -> Size:
        x = self._sharpened(jets.add(*exponents))
        # At a point, the bounds differ by rounding alone. Where they differ much, floats cannot tell the size.
        noise = np.where(jets.WHOLE_ROWS[: len(x.low)], 0.0, np.fmax(x.high - x.low, 0.0)) if np.ndim(x.low) == 2 else 0
        is_smooth = (jets.bend(x) <= SMOOTH_STEP) & (noise < 1 / 16)
        return Size(x.high + np.where(noise < inf, 8 * noise, 0), np.where(is_smooth, np.fmin(x.rough, 1.0), 1.0))
