"""Values defined by an equation. All are kinds of `Root`: none counts as a closed form.

The bound variable comes first. It is a `Dummy` that occurs in no limit and no probability.
"""

from sympy import Basic, Expr, Symbol

from symbayes.special.base import Node, not_text
from symbayes.special.sequences import Binder


class Root(Binder):
    """Root(x, f, lower, upper) is inf{x in [lower, upper]: f(x) ≥ 0} for an f that changes sign once, upwards.

    It is `upper` when f stays negative.
    """

    def __new__(cls, *arguments: Basic) -> Expr:
        return Expr.__new__(cls, *map(not_text, arguments))

    @property
    def bound_symbols(self) -> tuple[Symbol, ...]:
        return (self.args[0],)

    def _eval_derivative(self, symbol: Basic) -> Expr | None:
        if type(self) is not Root:
            return None
        x, function = self.args[:2]
        return (-function.diff(symbol) / function.diff(x)).subs(x, self)


class Quantile(Root):
    """Quantile(x, cdf, sf, density, lower, upper, p, q, start) is inf{x: cdf(x) ≥ p}, where q = 1 − p.

    `sf` is 1 − cdf. `density` is the cdf's slope and `start` a first guess; both only speed the search, and are 0
    where unknown. The cdf may have jumps and flat stretches.
    """


class IntegerQuantile(Quantile):
    """The same over the integers."""

    is_integer = True


class Least(Root):
    """Least(x, condition, lower, upper) is inf{x in [lower, upper]: condition}, over the integers where x is one.

    The condition need not hold from there on. It is an equation, or inequalities joined by `And` and `Or`.
    """

    def _eval_is_integer(self) -> bool | None:
        return self.args[0].is_integer


class ArgMax(Root):
    """ArgMax(x, f, lower, upper) is the global maximiser of f on the closed range; an error where it is not unique."""


class IntegerArgMax(ArgMax):
    """The same over the integers."""

    is_integer = True


class LevelSet(Root):
    """LevelSet(x, height, density, cdf, lower, upper, level) is {x: height(x) ≥ c}, as a list of closed intervals.

    c is the largest for which the set has probability `level` or more; an error where the set is not unique.
    `density` is normalised, and `cdf` is its integral from `lower`. For an HPD set, `height` is the density up to a
    constant.
    """


class IntegerLevelSet(LevelSet):
    """The same over the integers: `density` is the mass, and each interval is a run of integers."""


class Convergent(Node):
    """Convergent(normaliser) is its argument, an integral or series; an `ImproperPosteriorError` where that diverges.

    Outside this node, one that diverges is ±∞, or a `DomainError` where it has no sign.
    """

    is_nonnegative = True

    def _eval_derivative(self, symbol: Basic) -> Expr:
        return self.args[0].diff(symbol)
