"""What every law offers, and the generic formulas for whatever a law does not state."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any, Self

import sympy
from sympy import Basic, Dummy, Eq, Expr, Integral, Le, Lt, Mul, Ne, S, Sum, Tuple, oo

from symbayes.budget import budgeted_methods
from symbayes.errors import DomainError, UnsupportedError
from symbayes.families.arguments import as_probability, as_scalar, undecided
from symbayes.families.formulas import Powers, as_generic, log_of, log_tail, not_unique, root, smaller
from symbayes.families.moments import generic_value, inside, may_diverge, no_moment, where_defined
from symbayes.families.support import Change, Outline, Support
from symbayes.special import (
    ArgMax,
    Either,
    Element,
    Generic,
    IntegerArgMax,
    IntegerLevelSet,
    IntegerQuantile,
    Length,
    LevelSet,
    Quantile,
    Requirement,
    Where,
    cases,
    ceiling,
    floor,
    guarded,
    is_infinite,
    over,
    power,
)

HIGHEST_MOMENT = 200


@budgeted_methods
class Distribution:
    """A law. Its public methods accept any argument, and their answers carry `conditions`.

    A subclass states `support` and `density`, and overrides the underscored formulas that it has closed forms for.
    Those may assume that their argument lies in the support, and is an integer where the law is `on_integers`.
    """

    family: str
    latex_name: str
    parameters: dict[str, Any]
    conditions: tuple[Requirement, ...] = ()

    @property
    def normalised(self) -> bool:
        """False where `density` is known only up to a constant."""
        return True

    @property
    def support(self) -> Support:
        return Support()

    @property
    def discrete(self) -> bool:
        """Whether all the mass is in atoms."""
        return False

    @property
    def continuous(self) -> bool:
        """Whether there are no atoms. A law that mixes atoms with a density is neither this nor `discrete`."""
        return not self.discrete

    @property
    def on_integers(self) -> bool:
        """Whether every value is known to be an integer. `Finite` and `Point` can be discrete and not so."""
        return self.discrete

    def density(self, x: Expr) -> Expr:
        """The density or mass inside the support, as a product of powers, exponentials and gamma functions."""
        return Mul(*starmap(power, self.powers(x)))

    def powers(self, x: Expr) -> Powers:
        """`density`, factor by factor. A law states one of the two; this one spares SymPy's slow multiplication."""
        raise NotImplementedError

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

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        return None

    def _specific(self) -> Distribution | None:
        return None

    def _general(self) -> Distribution:
        """The same law in the widest family that holds it."""
        return self

    def _scipy(self, stats: Any) -> Any:
        raise UnsupportedError(f"SciPy has no counterpart of this {self.family} law")

    def _edges(self) -> tuple[Expr | None, Expr | None]:
        """The density's limits at the lower and upper end, where `density` itself cannot be evaluated there."""
        return None, None

    def _extremes(self) -> tuple[Expr, Expr]:
        """The least and greatest value. They are inside the support's ends where a parameter is at its edge."""
        return self.support.lower, self.support.upper

    def _searched_extremes(self) -> tuple[Expr, Expr]:
        """`_extremes`, for a density that may be 0 towards an end of the support."""
        pieces = self._level_set(S.One)
        return Element(pieces, 1, 1), Element(pieces, Length(pieces), 2)

    def _spans(self) -> list[tuple[Support, Basic]]:
        """Ranges with no known gap that together hold all the probability, each with the condition that it has some."""
        return [(self.support, S.true)]

    def _outline(self) -> Outline | None:
        return None

    def _peaks(self) -> tuple[Expr, Expr] | None:
        """The first and last maximiser of a density that turns at most once."""
        return None

    def _has_one_peak(self) -> Basic:
        """Where a density that has `_peaks` rises and then falls. Elsewhere it is highest at an end of any range."""
        return S.true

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

    def _proper_density(self, x: Expr) -> Expr:
        """`density`, divided by its integral where the law is not `normalised`."""
        return self.density(x)

    def _pdf(self, x: Expr) -> Expr:
        if is_infinite(x):
            return S.Zero
        lower, upper = self.support.lower, self.support.upper
        outside = [x < lower if lower != -oo else S.false, x > upper if upper != oo else S.false]
        if self.on_integers and not x.is_integer:
            outside.append(Ne(x, floor(x)))
        if S.true in outside:
            return S.Zero
        value = self._proper_density(x)
        at_lower, at_upper = self._edges()
        if at_lower is not None:
            value = Generic(value, x > lower, at_lower)
        if at_upper is not None:
            value = Generic(value, x < upper, at_upper)
        return cases((0, sympy.Or(*outside)), (value, True))

    def _tail(self, x: Expr, formula: Callable[[Expr], Expr], below: Expr, above: Expr) -> Expr:
        if is_infinite(x):
            return above if x == oo else below
        lower, upper = self.support.lower, self.support.upper
        is_below = S.false if lower == -oo else x <= lower if self.continuous else x < lower
        is_above = S.false if upper == oo else x >= upper
        if S.true in (is_below, is_above):
            return below if is_below is S.true else above
        return cases((below, is_below), (above, is_above), (formula(floor(x) if self.on_integers else x), True))

    def _on_range(self, chance: Callable[[Expr, Expr], Expr], lower: Expr, upper: Expr) -> Expr:
        is_filled = smaller(lower, upper) == lower or Le(lower, upper, evaluate=lower.is_Number and upper.is_Number)
        return self._answer(Generic(chance(lower, upper), is_filled, 0))

    def _mass(self, lower: Expr, upper: Expr) -> Expr:
        """For lower ≤ upper, as is `_between`."""
        if (before := self._up_to(lower)) == 0:
            return self._up_to(upper)
        if (after := self._beyond(upper)) == 0:
            return self._beyond(lower)
        return Either(self._up_to(upper) - before, self._beyond(lower) - after)

    def _up_to(self, x: Expr) -> Expr:
        """The cdf, with an x outside the support as the exception: SymPy would divide by a `Piecewise`'s 0."""
        return as_generic(self._tail(x, self._cdf, S.Zero, S.One))

    def _beyond(self, x: Expr) -> Expr:
        return as_generic(self._tail(x, self._sf, S.One, S.Zero))

    def _between(self, lower: Expr, upper: Expr) -> Expr:
        return self._mass(ceiling(lower) - 1 if self.on_integers else lower, upper)

    def _inverse(self, p: Expr, q: Expr) -> Expr:
        """The quantile for any p in [0, 1], where q = 1 − p."""
        is_inner = (p > 0) & (q > 0)
        if is_inner is S.true:
            return self._quantile(p, q)
        least, greatest = self._extremes()
        end = cases((least, Eq(p, 0)), (greatest, True))
        return end if is_inner is S.false else Generic(self._quantile(p, q), is_inner, end)

    def _equal_tails(self, level: Expr) -> Tuple:
        tail, rest = (1 - level) / 2, (1 + level) / 2
        return Tuple(self._inverse(tail, rest), self._inverse(rest, tail))

    def _total(self, weight: Callable[[Expr], Expr], lower: Expr, upper: Expr) -> Expr:
        """The integral or sum of weight × density over an inclusive range within the support."""
        t = self._scanned("expectation")
        return over(Sum if self.discrete else Integral, weight(t) * self._proper_density(t), (t, lower, upper))

    def _dummy(self) -> Dummy:
        return Dummy("k", integer=True) if self.on_integers else Dummy("t", real=True)

    def _scanned(self, purpose: str) -> Dummy:
        """A variable that runs over the support, for what is worked out from the density."""
        if not (self.discrete or self.continuous):
            raise DomainError(f"a law that mixes atoms with a density has no {purpose}")
        if self.discrete and not self.on_integers:
            raise UnsupportedError(
                f"no rule gives the {purpose} of this {self.family} law, whose atoms are not integers"
            )
        return self._dummy()

    def _expect(self, weight: Callable[[Expr], Expr]) -> Expr:
        return self._expect_over(weight, self.support)

    def _expect_over(self, weight: Callable[[Expr], Expr], part: Support) -> Expr:
        return self._total(weight, part.lower, part.upper)

    def _cdf(self, x: Expr) -> Expr:
        return self._total(lambda _: S.One, self.support.lower, x)

    def _sf(self, x: Expr) -> Expr:
        return self._total(lambda _: S.One, x + 1 if self.discrete else x, self.support.upper)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self._search(p, q, S.Zero)

    def _search(self, p: Expr, q: Expr, start: Expr) -> Expr:
        """The quantile as the solution of its equation."""
        x, lower, upper = self._dummy(), self.support.lower, self.support.upper
        if self.continuous:
            return Quantile(x, self._cdf(x), self._sf(x), self._proper_density(x), lower, upper, p, q, start)
        tails = self._tail(x, self._cdf, S.Zero, S.One), self._tail(x, self._sf, S.One, S.Zero)
        return (IntegerQuantile if self.on_integers else Quantile)(x, *tails, 0, lower, upper, p, q, start)

    def _moment(self, order: int) -> Expr:
        return self._expect(lambda t: t**order)

    def _mean(self) -> Expr:
        return self._moment(1)

    def _variance(self) -> Expr:
        square, mean = self._moment(2), self._mean()
        if may_diverge(generic_value(square)) and any(map(is_infinite, (self.support.lower, self.support.upper))):
            square = Generic(square, Lt(square, oo, evaluate=False), oo)
        return where_defined(mean, inside(square, lambda finite: finite - power(generic_value(mean), 2)))

    def _mode(self) -> Expr:
        if (peaks := self._peaks()) is not None:
            return Generic(peaks[1], Eq(*peaks), not_unique("mode", self.family))
        x = self._scanned("mode")
        return (IntegerArgMax if self.discrete else ArgMax)(
            x, self._proper_density(x), self.support.lower, self.support.upper
        )

    def _hpd(self, level: Expr) -> Basic:
        lower, upper = self.support.lower, self.support.upper
        match self._outline():
            case Outline.SYMMETRIC:
                return Tuple(self._equal_tails(level))
            case Outline.DECREASING:
                return Tuple((lower, self._inverse(level, 1 - level)))
            case Outline.INCREASING if self.continuous:
                return Tuple((self._inverse(1 - level, level), upper))
            case Outline.FLAT:
                tie = not_unique("HPD set", self.family)
                is_whole = level > 1 - self._proper_density(lower) if self.discrete else Eq(level, 1)
                return Tuple(tuple(Generic(end, is_whole, tie) for end in (lower, upper)))
        return self._level_set(level)

    def _level_set(self, level: Expr) -> Basic:
        x, lower, upper = self._scanned("HPD set"), self.support.lower, self.support.upper
        if self.discrete:
            cdf = self._tail(x, self._cdf, S.Zero, S.One)
            return IntegerLevelSet(x, self.density(x), self._proper_density(x), cdf, lower, upper, level)
        return LevelSet(x, self.density(x), self._proper_density(x), self._cdf(x), lower, upper, level)

    def _entropy(self) -> Expr:
        self._scanned("entropy")

        def information(t: Expr) -> Expr:
            # A mass may be 0 inside the support, where 0·log 0 counts as 0.
            density = self._proper_density(t)
            return Generic(-log_of(density), density > 0, 0) if self.discrete else -log_of(density)

        return self._expect(information)


def _mapped(value: Any, change: Change) -> Any:
    if isinstance(value, (Distribution, Support)):
        return value.map(change)
    if isinstance(value, dict):
        return {name: _mapped(entry, change) for name, entry in value.items()}
    if isinstance(value, (tuple, Tuple)):
        entries = tuple(_mapped(entry, change) for entry in value)
        return Tuple(*entries) if isinstance(value, Tuple) else entries
    return change(value) if isinstance(value, Basic) else value
