"""The generic formula for each summary of a law, from its density and its support alone."""

from __future__ import annotations

from collections.abc import Callable
from itertools import starmap

import sympy
from sympy import Basic, Dummy, Eq, Expr, Integral, Lt, Mul, Ne, S, Sum, Tuple, oo

from symbayes.budget import budgeted_methods
from symbayes.errors import DomainError, UnsupportedError
from symbayes.families.formulas import Powers, as_generic, log_of, not_unique
from symbayes.families.moments import generic_value, inside, may_diverge, where_defined
from symbayes.families.support import Outline, Support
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
    cases,
    ceiling,
    floor,
    is_infinite,
    over,
    power,
)


@budgeted_methods
class Defaults:
    """A subclass states `support` and `density`, and overrides the underscored formulas that it has closed forms for.

    Those may assume that their argument lies in the support, and is an integer where the law is `on_integers`.
    """

    family: str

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
