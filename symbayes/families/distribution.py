"""What every law offers."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterable
from typing import Any, Self

from sympy import Basic, Expr, Le, S, Tuple, oo

from symbayes.budget import budgeted_methods
from symbayes.errors import DomainError, UnsupportedError
from symbayes.families.arguments import as_probability, as_scalar, undecided
from symbayes.families.defaults import Defaults
from symbayes.families.formulas import log_of, log_tail, root, smaller
from symbayes.families.moments import inside, no_moment
from symbayes.families.support import Change, Support
from symbayes.special import Generic, Requirement, Where, guarded

HIGHEST_MOMENT = 200


@budgeted_methods
class Distribution(Defaults):
    """A law. Its public methods accept any argument, and their answers carry `conditions`."""

    latex_name: str
    parameters: dict[str, Any]
    conditions: tuple[Requirement, ...] = ()

    def atoms(self) -> list[tuple[Expr, Expr]] | None:
        """Each value with its probability, where the law is a written list of them.

        >>> sb.Finite([1, 5], ["0.25", "0.75"]).atoms()
        [(1, 1/4), (5, 3/4)]
        """
        return None

    def requirements(self) -> tuple[Requirement, ...]:
        """What the parameters must meet, as they were written."""
        return ()

    def map(self, change: Change) -> Self:
        """The same law with `change` applied to every expression in it, and to each of its conditions."""
        law = copy.copy(self)
        vars(law).update({name: _mapped(value, change) for name, value in vars(self).items()})
        return law

    def under(self, conditions: Iterable[Requirement]) -> Self:
        """The same law, whose answers carry exactly these conditions."""
        law = copy.copy(self)
        law.conditions = tuple(conditions)
        return law

    def affine(self, scale: Any, shift: Any = 0) -> Distribution | None:
        """The law of scale·X + shift for a scale that is not 0, where that has a name.

        >>> sb.Normal(0, sd=1).affine(2, 1)
        Normal(mean=1, var=4)
        """
        scale, shift = as_scalar(scale), as_scalar(shift)
        if (scale, shift) == (1, 0):
            return self
        law = None if scale.is_zero else self._affine(scale, shift)
        return law and law.under(self.conditions)

    def specific(self) -> Distribution:
        """The same law under its most specific name.

        >>> sb.BetaPrime(1, 3).specific().family
        'Lomax'
        """
        law = self._specific()
        return self if law is None else law.specific().under(self.conditions)

    def pdf(self, x: Any) -> Expr:
        """The density, or the mass of a discrete law. At an end of the support it is the limit from inside.

        >>> sb.Beta(2, 2).pdf("0.5")
        3/2
        """
        return self._answer(self._pdf(as_scalar(x)))

    def logpdf(self, x: Any) -> Expr:
        """The logarithm of the density, or of the mass.

        >>> sb.Exponential(rate=1).logpdf(3)
        -3
        """
        return self._answer(log_of(self._pdf(as_scalar(x))))

    def cdf(self, x: Any) -> Expr:
        """P(X ≤ x).

        >>> sb.Uniform(0, 4).cdf(1)
        1/4
        """
        return self._answer(self._tail(as_scalar(x), self._cdf, S.Zero, S.One))

    def sf(self, x: Any) -> Expr:
        """P(X > x).

        >>> sb.Exponential(rate=2).sf(1)
        exp(-2)
        """
        return self._answer(self._tail(as_scalar(x), self._sf, S.One, S.Zero))

    def logcdf(self, x: Any) -> Expr:
        """log P(X ≤ x).

        >>> sb.evaluate(sb.Uniform(0, 4).logcdf(2), digits=4)
        -0.6931
        """
        return self._answer(self._tail(as_scalar(x), lambda t: log_tail(self._cdf(t), self._sf(t)), -oo, S.Zero))

    def logsf(self, x: Any) -> Expr:
        """log P(X > x).

        >>> float(sb.Exponential(rate=2).logsf(1000))
        -2000.0
        """
        return self._answer(self._tail(as_scalar(x), lambda t: log_tail(self._sf(t), self._cdf(t)), S.Zero, -oo))

    def mass(self, lower: Any, upper: Any) -> Expr:
        """P(lower < X ≤ upper).

        >>> float(sb.Binomial(2, "0.5").mass(0, 1))
        0.5
        """
        return self._on_range(self._mass, as_scalar(lower), as_scalar(upper))

    def between(self, lower: Any, upper: Any) -> Expr:
        """P(lower ≤ X ≤ upper).

        >>> float(sb.Binomial(2, "0.5").between(0, 1))
        0.75
        """
        return self._on_range(self._between, as_scalar(lower), as_scalar(upper))

    def quantile(self, p: Any) -> Expr:
        """inf{x: P(X ≤ x) ≥ p}; at p = 0, the least value.

        >>> sb.Uniform(0, 4).quantile("0.25")
        1
        """
        p, rules = as_probability(p, "a quantile's probability")
        return self._answer(self._inverse(p, 1 - p), *rules)

    def isf(self, q: Any) -> Expr:
        """inf{x: P(X > x) ≤ q}, the quantile that leaves q in the upper tail.

        >>> sb.Uniform(0, 4).isf("0.25")
        3
        """
        q, rules = as_probability(q, "a quantile's probability")
        return self._answer(self._inverse(1 - q, q), *rules)

    def median(self) -> Expr:
        """The quantile at 1/2.

        >>> sb.Exponential(rate=1).median()
        log(2)
        """
        return self.quantile(S.Half)

    def interval(self, level: Any) -> Tuple:
        """The interval with equal tails: the quantiles at (1 − level)/2 and (1 + level)/2.

        >>> sb.Uniform(0, 4).interval("0.5")
        (1, 3)
        """
        level, rules = as_probability(level, "an interval's level")
        return self._answer(self._equal_tails(level), *rules)

    def hpd(self, level: Any) -> Basic:
        """The highest-density set {x: f(x) ≥ k} that has this probability, as closed intervals.

        >>> sb.evaluate(sb.Normal(0, sd=1).hpd("0.95"), digits=4)
        [[-1.96, 1.96]]
        """
        level, rules = as_probability(level, "an HPD set's level", above_zero=True)
        return self._answer(self._hpd(level), *rules)

    def moment(self, order: int) -> Expr:
        """E(X^order) for a whole order.

        >>> sb.Normal(0, sd=1).moment(4)
        3
        """
        if not hasattr(order, "__index__") or order < 0:
            raise DomainError(f"a moment's order must be a whole number, not {order!r}")
        if order > HIGHEST_MOMENT:
            raise UnsupportedError(f"moments go up to order {HIGHEST_MOMENT}")
        value = self._moment(operator.index(order)) if order else S.One
        return self._answer(no_moment(self.family, order) if value is S.NaN else value)

    def mean(self) -> Expr:
        """E(X).

        >>> sb.Gamma(3, rate=2).mean()
        3/2
        """
        return self._answer(no_moment(self.family, 1) if (mean := self._mean()) is S.NaN else mean)

    def variance(self) -> Expr:
        """E((X − E X)²). For a vector it is the covariance matrix.

        >>> sb.Gamma(3, rate=2).variance()
        3/4
        """
        return self._answer(self._variance())

    def sd(self) -> Expr:
        """The square root of the variance.

        >>> sb.Poisson(9).sd()
        3
        """
        return self._answer(inside(self._variance(), root))

    def mode(self) -> Expr:
        """The value at which the density or mass is greatest. It is a `DomainError` if there are several.

        >>> sb.Beta(3, 2).mode()
        2/3
        """
        return self._answer(self._mode())

    def entropy(self) -> Expr:
        """−E log f(X), in nats, for the density or mass f.

        >>> sb.Uniform(0, 2).entropy()
        log(2)
        """
        return self._answer(self._entropy())

    def to_scipy(self) -> Any:
        """The frozen SciPy distribution. Every parameter must be a number.

        >>> float(sb.Gamma(3, rate=2).to_scipy().mean())
        1.5
        """
        from scipy import stats  # slow to load, and only needed here

        undecided(self.conditions)
        return self._scipy(stats)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Distribution) and type(self) is type(other) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash((self.family, self._key()))

    def __repr__(self) -> str:
        shown = (
            f"{name}={list(value) if isinstance(value, (tuple, Tuple)) else value}"
            for name, value in self.parameters.items()
        )
        return f"{self.family}({', '.join(shown)})"

    def _latex(self, printer: Any = None) -> str:
        from symbayes.render.formulas import latex  # SymPy and Jupyter call back here, against the direction of imports

        return latex(self)

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self._latex()}$"

    def __reduce__(self) -> tuple[Any, ...]:
        # Constructors check their arguments, and may return another class.
        return object.__new__, (type(self),), vars(self)

    def _key(self) -> tuple[Any, ...]:
        return tuple(self.parameters.values())

    def _answer(self, value: Basic, *requirements: Requirement) -> Basic:
        return guarded(Where(value, *self.conditions, *requirements))

    def _on_range(self, chance: Callable[[Expr, Expr], Expr], lower: Expr, upper: Expr) -> Expr:
        is_filled = smaller(lower, upper) == lower or Le(lower, upper, evaluate=lower.is_Number and upper.is_Number)
        return self._answer(Generic(chance(lower, upper), is_filled, 0))

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        return None

    def _specific(self) -> Distribution | None:
        return None

    def _general(self) -> Distribution:
        """The same law in the widest family that holds it."""
        return self

    def _scipy(self, stats: Any) -> Any:
        raise UnsupportedError(f"SciPy has no counterpart of this {self.family} law")

    # What a law can say in closed form about a `Truncated` part of itself.

    def _within(self, part: Any) -> Distribution | None:
        return None

    def _extremes_within(self, part: Any) -> tuple[Expr, Expr]:
        least, greatest = map(part.support.clip, self._extremes())
        return least, greatest

    def _moment_within(self, order: int, part: Any) -> Expr | None:
        return None

    def _variance_within(self, part: Any) -> Expr | None:
        return None

    def _entropy_within(self, part: Any) -> Expr | None:
        return None

    def _scipy_within(self, stats: Any, lower: float, upper: float) -> Any:
        return None


def _mapped(value: Any, change: Change) -> Any:
    if isinstance(value, (Distribution, Support)):
        return value.map(change)
    if isinstance(value, dict):
        return {name: _mapped(entry, change) for name, entry in value.items()}
    if isinstance(value, (tuple, Tuple)):
        entries = tuple(_mapped(entry, change) for entry in value)
        return Tuple(*entries) if isinstance(value, Tuple) else entries
    return change(value) if isinstance(value, Basic) else value
