"""The derivative of an answer, and the points at which that formula may fail.

SymPy's `diff` takes each case of a formula by itself, and so gives a slope at a kink or a jump, where there is none.
"""

from collections.abc import Callable
from functools import cache, lru_cache

import sympy
from sympy import (
    Abs,
    Add,
    Basic,
    Dummy,
    Eq,
    Expr,
    Integral,
    MatrixSymbol,
    Max,
    Min,
    Mul,
    Or,
    Piecewise,
    Product,
    S,
    Sum,
    Tuple,
)
from sympy.core.relational import Relational

from symbayes.errors import DomainError, UnsupportedError
from symbayes.special import functions
from symbayes.special.arithmetic import power
from symbayes.special.base import free
from symbayes.special.held import beta, cases, extremum, floor, log, over, polygamma
from symbayes.special.implicit import ArgMax, Convergent, IntegerQuantile, Quantile, Root
from symbayes.special.matrices import is_matrix, zeros
from symbayes.special.matrix_calculus import derivative
from symbayes.special.matrix_nodes import Det, MatrixLoop, MultiGamma, OfMatrix
from symbayes.special.noncentral import PoissonMixture
from symbayes.special.partials import PARAMETERS, AtKink, Partial
from symbayes.special.requirements import Either, Generic, Where, Wrapper, undefined
from symbayes.special.sequences import Element, Fold, Largest, Loop, Smallest
from symbayes.special.shortcuts import Shortcut
from symbayes.special.traversal import replace

_NO_SLOPE = undefined("the value is not finite here, so it has no derivative")


def _compared(kind: type, left: Expr, right: Expr | int) -> Basic:
    return kind(left, right, evaluate=False)


def _as_cases(node: Basic) -> Basic | None:
    """A function with a kink, as the formulas on its two sides."""
    if isinstance(node, (Max, Min)):
        first, rest = node.args[0], extremum(type(node), *node.args[1:])
        return cases((first, _compared(sympy.Ge if isinstance(node, Max) else sympy.Le, first, rest)), (rest, True))
    if isinstance(node, (Abs, sympy.sign)):
        size = node.args[0] if isinstance(node, Abs) else S.One
        return cases((size, _compared(sympy.Ge, node.args[0], 0)), (-size, True))
    return None


class Differentiator:
    def __init__(self, x: Basic) -> None:
        self.x = x
        self.slope: Callable[[Basic], Basic] = cache(self._slope)
        self.kinks: Callable[[Basic], Expr] = cache(self._kinks)

    def _slope(self, node: Basic) -> Basic:
        """Away from kinks."""
        d = self.slope
        if self.x not in free(node):
            return zeros(*node.shape) if is_matrix(node) else S.Zero
        if node == self.x:
            return S.One
        if isinstance(node, (Piecewise, Wrapper)):
            return self._by_cases(node, d)
        if is_matrix(node) or isinstance(node, OfMatrix) or (isinstance(node, Element) and is_matrix(node.base)):
            return derivative(node, self.x, d)
        if isinstance(node, Tuple):
            return Tuple(*map(d, node))
        if isinstance(node, Element) and isinstance(node.base, Tuple):
            return Element(d(node.base), *node.indices)
        if node.is_Add:
            return Add(*map(d, node.args))
        if node.is_Mul:
            return Add(*(Mul(*node.args[:k], d(part), *node.args[k + 1 :]) for k, part in enumerate(node.args)))
        if node.is_Pow:
            base, exponent = node.args
            in_exponent = node * log(base) * d(exponent) if d(exponent) != 0 else 0
            return in_exponent + (exponent * power(base, exponent - 1) * d(base) if d(base) != 0 else 0)
        if isinstance(node, sympy.log):
            return self._relative(node.args[0])
        if isinstance(node, (Product, MultiGamma)):
            return node * self._relative(node)
        if isinstance(node, (Sum, Loop, Integral)):
            return self._of_loop(node)
        if isinstance(node, Convergent):
            return d(node.args[0])
        if isinstance(node, Root):
            return self._of_root(node)
        if isinstance(node, Fold):
            return self._of_fold(node)
        if isinstance(node, (sympy.floor, sympy.ceiling, sympy.sign, sympy.KroneckerDelta)):
            return S.Zero
        if (sides := _as_cases(node)) is not None:
            return d(sides)
        if isinstance(node, Partial) or node.is_Function:
            moving = node.arguments if isinstance(node, Partial) else node.args
            return Add(*(_partial(node, k) * d(part) for k, part in enumerate(moving) if d(part) != 0))
        found = node._eval_derivative(self.x)
        if found is None or found.has(sympy.Derivative):
            raise UnsupportedError(f"there is no rule for the derivative of {type(node).__name__}")
        return found

    def _by_cases(self, node: Basic, change: Callable[[Basic], Basic]) -> Basic:
        def own(value: Basic) -> Basic:
            is_lost = value.is_infinite or type(value) is type(_NO_SLOPE)
            return _NO_SLOPE if is_lost or (value == 0 and change == self._relative) else change(value)

        if isinstance(node, Piecewise):
            return cases(*((own(value), condition) for value, condition in node.args))
        if isinstance(node, Generic):
            # The exception of an earlier derivative is at a kink, which this one looks at afresh.
            otherwise = _NO_SLOPE if isinstance(node.args[2], AtKink) else own(node.args[2])
            return Generic(change(node.args[0]), node.args[1], otherwise)
        if isinstance(node, Shortcut):
            written = change(node.args[0])
            try:
                return Shortcut(written, change(node.args[1]))
            except UnsupportedError:
                return written
        if isinstance(node, Either):
            return Either(*map(change, node.args))
        return Where(change(node.args[0]), *node.args[1:]) if isinstance(node, Where) else change(node.args[0])

    def _relative(self, node: Basic) -> Basic:
        """The derivative of its logarithm, factor by factor."""
        d, relative = self.slope, self._relative
        if isinstance(node, (Piecewise, Wrapper)):
            return self._by_cases(node, relative)
        if self.x not in free(node):
            return S.Zero
        if node.is_Mul:
            return Add(*map(relative, node.args))
        if node.is_Pow:
            return (log(node.base) * d(node.exp) if d(node.exp) != 0 else 0) + node.exp * relative(node.base)
        if isinstance(node, sympy.exp):
            return d(node.args[0])
        if isinstance(node, Product):
            self._require_fixed(node.limits)
            return over(Sum, relative(node.function), *node.limits)
        if isinstance(node, MultiGamma):
            return relative(node.as_product())
        if isinstance(node, (sympy.gamma, sympy.factorial)):
            return polygamma(0, node.args[0] + int(isinstance(node, sympy.factorial))) * d(node.args[0])
        is_factor = isinstance(node, (sympy.beta, sympy.binomial, Det))
        return Add(*(term / node for term in Add.make_args(d(node)))) if is_factor else d(node) / node

    def _require_fixed(self, limits: tuple[Basic, ...]) -> None:
        if any(self.slope(end) != 0 for limit in limits for end in limit[1:]):
            raise DomainError(f"{self.x.name} counts the terms of a sum, so there is no derivative in it")

    def _of_loop(self, node: Expr) -> Expr:
        body, *limits = node.args
        if not isinstance(node, Integral):
            self._require_fixed(tuple(limits))
            if isinstance(node, (Largest, Smallest)):
                return over(Sum, cases((self.slope(body), _compared(Eq, body, node)), (0, True)), *limits)
            inner = self.slope(body)
            return (
                inner
                if inner == 0
                else over(Sum, inner, *limits)
                if isinstance(node, Sum)
                else node.func(inner, *limits)
            )
        *others, (variable, lower, upper) = limits
        body = over(Integral, body, *others) if others else body
        if _jumps(body, self.x, variable):
            raise UnsupportedError(f"an integrand jumps at a place that moves with {self.x.name}")
        ends = (
            side * replace(body, {variable: end}) * self.slope(end)
            for side, end in ((1, upper), (-1, lower))
            if self.slope(end) != 0
        )
        return Add(*ends) + (over(Integral, inner, limits[-1]) if (inner := self.slope(body)) != 0 else 0)

    def _of_root(self, node: Root) -> Expr:
        """By the implicit function theorem."""
        d, (t, function, *rest) = self.slope, node.args
        along = Differentiator(t).slope
        if isinstance(node, IntegerQuantile):
            return S.Zero
        if type(node) is Quantile:
            sf, _, _, _, p, q, _ = rest
            return replace(Either(d(p) - d(function), d(sf) - d(q)) / along(function), {t: node})
        if type(node) not in (Root, ArgMax):
            raise UnsupportedError(f"there is no rule for the derivative of {type(node).__name__}")
        function = along(function) if type(node) is ArgMax else function
        at_ends = ((d(end), _compared(Eq, node, end)) for end in rest if not end.is_infinite)
        return cases(*at_ends, (replace(-d(function) / along(function), {t: node}), True))

    def _of_fold(self, node: Fold) -> Expr:
        """Carries the slope of each part of the state along beside it."""
        result, state, start, step, plate = node.args
        self._require_fixed((plate,))
        changes = [
            MatrixSymbol(f"d{x.name}", *x.shape) if x.is_Matrix else Dummy(f"d{x.name}", real=True) for x in state
        ]
        along = Differentiator(h := Dummy("h", real=True))
        moved = {x: x + h * change for x, change in zip(state, changes, strict=True)}
        if self.kinks(Tuple(result, start, step)) != 0 or along.kinks(replace(Tuple(result, step), moved)) != 0:
            raise UnsupportedError("there is no rule for the derivative of a recursion with cases")

        def total(value: Expr) -> Expr:
            through_state = replace(along.slope(replace(value, moved)), {new: old for old, new in moved.items()})
            return self.slope(value) + replace(through_state, {h: S.Zero})

        return Fold(
            total(result), (*state, *changes), (*start, *map(self.slope, start)), (*step, *map(total, step)), plate
        )

    def _kinks(self, node: Basic) -> Expr:
        """It is 0 where every case that the formula takes is taken for all nearby x too."""
        count = self.kinks
        if self.x not in free(node) or not node.args:
            return S.Zero
        if isinstance(node, Generic):
            otherwise = S.One if isinstance(node.args[2], AtKink) else count(node.args[2])
            at_kink = [] if isinstance(node.args[2], AtKink) else [(1, self._tie(node.args[1]))]
            return cases(*at_kink, (count(node.args[0]), node.args[1]), (otherwise, True))
        if isinstance(node, Wrapper):
            return count(node.args[0])
        if isinstance(node, Piecewise):
            return cases(*(pair for value, when in node.args for pair in ((1, self._tie(when)), (count(value), when))))
        if (sides := _as_cases(node)) is not None:
            return count(sides)
        if isinstance(node, (sympy.floor, sympy.ceiling, sympy.KroneckerDelta)):
            other = node.args[1] if isinstance(node, sympy.KroneckerDelta) else floor(node.args[0])
            return cases((1, _compared(Eq, node.args[0], other)), (count(node.args[0]), True))
        if isinstance(node, (Sum, Product, Loop, MatrixLoop)):
            inner, limits = count(node.args[0]), node.args[1:]
            if isinstance(node, (Largest, Smallest)):
                return over(Sum, inner + cases((1, _compared(Eq, node.body, node)), (0, True)), *limits) - 1
            return inner if free(inner).isdisjoint(limit[0] for limit in limits) else over(Sum, inner, *limits)
        if isinstance(node, Root):
            t, function = node.args[:2]
            if isinstance(node, IntegerQuantile):
                return cases((1, _compared(Eq, replace(function, {t: node}), node.args[6])), (0, True))
            return replace(count(function) + Differentiator(t).kinks(function), {t: node})
        # A kink inside an integral has no width.
        parts = node.args[1:] if isinstance(node, Integral) else () if isinstance(node, Fold) else node.args
        return Add(*map(count, parts))

    def _tie(self, condition: Basic) -> Basic:
        if isinstance(condition, Relational):
            is_moving = self.x in free(condition) and not any(side.is_infinite for side in condition.args)
            return _compared(Eq, *condition.args) if is_moving else S.false
        return Or(*map(self._tie, condition.args)) if condition.is_Boolean and self.x in free(condition) else S.false


@lru_cache(maxsize=1 << 12)
def _jumps(node: Basic, x: Basic, variable: Basic) -> bool:
    if not {x, variable} <= free(node):
        return False
    if isinstance(node, (sympy.floor, sympy.ceiling, sympy.sign, Relational)):
        return True
    parts = node.args[:1] if isinstance(node, (Where, Generic)) else node.args
    return any(_jumps(part, x, variable) for part in parts)


def _partial(node: Basic, place: int) -> Expr:
    """In one argument."""
    kind = node.function if isinstance(node, Partial) else type(node)
    arguments = node.arguments if isinstance(node, Partial) else node.args
    number = PARAMETERS.get(kind.__name__, 0)
    orders = node.orders if isinstance(node, Partial) else (0,) * number
    if place < number:
        raised = tuple(order + (k == place) for k, order in enumerate(orders))
        found = Partial(kind.__name__, raised, *arguments)
        # A probability next to 1 holds its change only in its last digits.
        if kind in (functions.GammaP, functions.GammaQ):
            return Either(found, -Partial("GammaP" if kind is functions.GammaQ else "GammaQ", raised, *arguments))
        if kind is functions.BetaI:
            a, b, x, y = arguments
            return Either(found, -Partial("BetaI", raised[::-1], b, a, y, x))
        return found
    stand_ins = [Dummy(real=True) for _ in arguments]
    found = _in_argument(kind(*stand_ins) if not isinstance(node, sympy.polygamma) else node, place)
    for symbol, order in zip(stand_ins, orders, strict=False):
        for _ in range(order):
            found = Differentiator(symbol).slope(found)
    return replace(found, dict(zip(stand_ins, arguments, strict=True)))


def _in_argument(node: Expr, place: int) -> Expr:
    if isinstance(node, functions.BetaI):
        a, b, x, y = node.args
        return power(x, a - 1) * power(y, b - 1) / beta(a, b) if place == 2 else S.Zero  # y only repeats x
    if isinstance(node, PoissonMixture):
        return node.slope(place)
    if isinstance(node, functions.IncompleteBesselK):
        order, z, u = node.args
        return -sympy.exp(order * u - z * sympy.cosh(u)) / 2
    if isinstance(node, functions.IncompleteBesselI):
        return (2 * place - 3) * sympy.exp(node.args[0] * sympy.cos(node.args[place])) / (2 * S.Pi)
    if isinstance(node, functions.AppellF1):
        a, first, second, c, x, y = node.args
        raised = functions.AppellF1(a + 1, first + (place == 4), second + (place == 5), c + 1, x, y)
        return a * node.args[place - 3] / c * raised
    try:
        found = node.fdiff(place + 1)
    except sympy.core.function.ArgumentIndexError:
        found = None
    if found is None or found.has(sympy.Derivative):
        raise UnsupportedError(f"there is no rule for the derivative of {type(node).__name__} in argument {place + 1}")
    return found
