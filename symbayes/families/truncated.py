"""A law restricted to a range."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sympy
from sympy import Basic, Eq, Expr, Ne, S, Tuple, oo

from symbayes.families.arguments import as_float, as_scalar, undecided
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import larger, smaller, when
from symbayes.families.support import Outline, Support
from symbayes.special import Generic, Requirement, cases, ceiling, floor, is_infinite


class Truncated(Distribution):
    """The base law given lower ≤ X ≤ upper."""

    base: Distribution
    lower: Expr
    upper: Expr

    def __init__(self, base: Distribution, lower: Any = -oo, upper: Any = oo) -> None:
        vars(self).update(vars(self.of(base, as_scalar(lower), as_scalar(upper))))
        self.conditions = undecided([*base.conditions, *self._bound_requirements()])

    @classmethod
    def of(cls, base: Distribution, lower: Expr = -oo, upper: Expr = oo) -> Truncated:
        """Unchecked, and with no conditions."""
        if isinstance(base, Truncated):
            return cls.of(base.base, larger(base.lower, lower), smaller(base.upper, upper))
        law = object.__new__(cls)
        law.base, law.lower, law.upper = base.under(()), sympy.S(lower), sympy.S(upper)
        law.family, law.latex_name = f"Truncated{base.family}", base.latex_name
        law.parameters = {**base.parameters, "lower": law.lower, "upper": law.upper}
        return law

    @property
    def discrete(self) -> bool:
        return self.base.discrete

    @property
    def continuous(self) -> bool:
        return self.base.continuous

    @property
    def on_integers(self) -> bool:
        return self.base.on_integers

    @property
    def normalised(self) -> bool:
        return self.base.normalised

    @property
    def support(self) -> Support:
        whole, lower, upper = self.base.support, self.lower, self.upper
        if self.on_integers:
            lower, upper = ceiling(lower), floor(upper)
        lower, upper = larger(whole.lower, lower), smaller(whole.upper, upper)
        return Support(
            lower, upper, whole.lower_open and lower == whole.lower, whole.upper_open and upper == whole.upper
        )

    @property
    def normaliser(self) -> Expr:
        """The base law's probability of the range."""
        return self.base._between(self.lower, self.upper)

    def relative_mass(self, other: Distribution) -> Expr:
        """Another law's probability of the range, over the base law's."""
        return other._between(self.lower, self.upper) / self.normaliser

    def density(self, x: Expr) -> Expr:
        return self.base._proper_density(x) / self.normaliser

    def atoms(self) -> list[tuple[Expr, Expr]] | None:
        if (atoms := self.base.atoms()) is None:
            return None
        kept = [(value, when((value >= self.lower) & (value <= self.upper), mass)) for value, mass in atoms]
        total = sympy.Add(*(mass for _, mass in kept))
        return [(value, mass / total) for value, mass in kept if mass != 0]

    def requirements(self) -> tuple[Requirement, ...]:
        return (*self.base.requirements(), *(rule for rule in self._bound_requirements() if not rule.decided()))

    def _bound_requirements(self) -> list[Requirement]:
        whole, lower, upper = self.base.support, self.lower, self.upper
        relation = "<" if self.continuous else "<="
        if self.on_integers:
            lower, upper = ceiling(lower), floor(upper)
        message = f"{self.base.family}'s lower and upper must leave it some probability"
        if not self.continuous and self.normaliser == 0:
            return [Requirement(S.Zero, ">", 0, message)]
        pairs = [(lower, upper), (lower, whole.upper), (whole.lower, upper)]
        return [
            Requirement(low, relation, high, message)
            for low, high in pairs
            if (low != -oo and high != oo) or low == high
        ]

    def _key(self) -> tuple[Any, ...]:
        return self.base, self.lower, self.upper

    def _listed(self) -> Distribution | None:
        return self.base._within(self) if self.base.atoms() else None

    def _pdf(self, x: Expr) -> Expr:
        if is_infinite(x) or (outside := (x < self.lower) | (x > self.upper)) is S.true:
            return S.Zero
        return cases((0, outside), (self.base._pdf(x) / self.normaliser, True))

    def _cdf(self, x: Expr) -> Expr:
        return self.base._between(self.lower, x) / self.normaliser

    def _sf(self, x: Expr) -> Expr:
        return self.base._mass(x, self.upper) / self.normaliser

    def _between(self, lower: Expr, upper: Expr) -> Expr:
        if self.continuous or self.on_integers:
            return super()._between(lower, upper)
        lower, upper = larger(lower, self.lower), smaller(upper, self.upper)
        return when(lower <= upper, self.base._between(lower, upper) / self.normaliser)

    def _extremes(self) -> tuple[Expr, Expr]:
        return listed._extremes() if (listed := self._listed()) else self.base._extremes_within(self)

    def _spans(self) -> list[tuple[Support, Basic]]:
        clip = self.support.clip
        return [(span.map(clip), present) for span, present in self.base._spans()]

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        if not self.continuous:
            return listed._quantile(p, q) if (listed := self._listed()) else super()._quantile(p, q)
        below, above, kept = self.base._up_to(self.lower), self.base._beyond(self.upper), self.normaliser
        quantile = self.base._quantile(below + p * kept, above + q * kept)
        if self.base._outline() is Outline.SYMMETRIC and not (is_infinite(self.lower) or is_infinite(self.upper)):
            # No rounding could find the centre's exact 0.
            centre = self.base._mode()
            return Generic(quantile, Ne(p, q) | Ne(centre - self.lower, self.upper - centre), centre)
        return quantile

    def _expect(self, weight: Callable[[Expr], Expr]) -> Expr:
        if listed := self._listed():
            return listed._expect(weight)
        if self.continuous or self.on_integers:
            return self.base._expect_over(weight, self.support) / self.normaliser
        return self.base._expect(lambda x: when((x >= self.lower) & (x <= self.upper), weight(x))) / self.normaliser

    def _moment(self, order: int) -> Expr:
        closed = self.base._moment_within(order, self)
        return super()._moment(order) if closed is None else closed

    def _variance(self) -> Expr:
        closed = self.base._variance_within(self)
        return super()._variance() if closed is None else closed

    def _entropy(self) -> Expr:
        closed = listed._entropy() if (listed := self._listed()) else self.base._entropy_within(self)
        return super()._entropy() if closed is None else closed

    def _peaks(self) -> tuple[Expr, Expr] | None:
        if (peaks := self.base._peaks()) is None:
            return None
        support, is_peaked = self.support, self.base._has_one_peak()
        first, last = map(support.clip, peaks)
        if is_peaked is S.true:
            return first, last
        lower, upper = support.lower, support.upper
        left, right = self.base._pdf(lower), self.base._pdf(upper)
        first_end = cases((lower, sympy.Ge(left, right, evaluate=False)), (upper, True))
        last_end = cases((upper, sympy.Ge(right, left, evaluate=False)), (lower, True))
        return Generic(first, is_peaked, first_end), Generic(last, is_peaked, last_end)

    def _has_one_peak(self) -> Basic:
        return self.base._has_one_peak()

    def _mode(self) -> Expr:
        return listed._mode() if (listed := self._listed()) else super()._mode()

    def _outline(self) -> Outline | None:
        outline = self.base._outline()
        return None if outline is Outline.SYMMETRIC else outline

    def _hpd(self, level: Expr) -> Basic:
        if self.base._outline() is not Outline.SYMMETRIC:
            return listed._hpd(level) if (listed := self._listed()) else super()._hpd(level)
        lower, upper, centre = self.support.lower, self.support.upper, self.base._mode()
        if level == 1:
            return Tuple((lower, upper))
        # The base law's own interval, unless that would pass the nearer bound.
        share = level * self.normaliser
        tail, rest = (1 - share) / 2, (1 + share) / 2
        pieces = [((lower, upper), Eq(level, 1))]
        is_lower_nearer = sympy.S(upper == oo) if oo in (upper, -lower) else lower + upper >= 2 * centre
        if lower != -oo:
            is_cut = _at_most(tail, self.base._up_to(lower)) | (centre <= lower)
            pieces.append(((lower, self._quantile(level, 1 - level)), is_lower_nearer & is_cut))
        if upper != oo:
            is_cut = _at_most(tail, self.base._beyond(upper)) | (centre >= upper)
            pieces.append(((self._quantile(1 - level, level), upper), ~is_lower_nearer & is_cut))
        pieces.append(((self.base._quantile(tail, rest), self.base._quantile(rest, tail)), S.true))
        return Tuple(tuple(cases(*((ends[side], condition) for ends, condition in pieces)) for side in (0, 1)))

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        base = self.base.affine(scale, shift)
        if base is None or not (scale.is_positive or scale.is_negative):
            return None
        direction = 1 if scale.is_positive else -1
        ends = [direction * end if is_infinite(end) else scale * end + shift for end in (self.lower, self.upper)]
        return Truncated.of(base, *ends[::direction])

    def _specific(self) -> Distribution | None:
        if self.support == self.base.support:
            return self.base
        if (base := self.base.specific()) != self.base:
            return Truncated.of(base, self.lower, self.upper)
        return self.base._within(self)

    def _scipy(self, stats: Any) -> Any:
        from symbayes.families.scipy_laws import curves, frozen, restricted

        if listed := self._listed():
            return listed._scipy(stats)
        ends = as_float(self.support.lower), as_float(self.support.upper)
        own = self.base._scipy_within(stats, *ends)
        return frozen(self, curves(own) if own else restricted(curves(self.base._scipy(stats)), *ends))


def _by_case(name: str) -> Callable[..., Expr]:
    def formula(self: TruncatedByCase, *arguments: Any) -> Expr:
        return cases(*((getattr(law, name)(*arguments), when) for law, when in self.sides))

    return formula


class TruncatedByCase(Truncated):
    """One whose range is picked by a datum, as a probit latent's is. Each case has its own formulas, since an end may
    be infinite in some of them."""

    @property
    def sides(self) -> list[tuple[Truncated, Basic]]:
        lowers, uppers = (end.args if end.is_Piecewise else [(end, S.true)] for end in (self.lower, self.upper))
        return [
            (Truncated.of(self.base, lower, upper), first & second)
            for lower, first in lowers
            for upper, second in uppers
            if first == second or len(lowers) == 1 or len(uppers) == 1 or _tests(lowers) != _tests(uppers)
        ]

    @property
    def normaliser(self) -> Expr:
        return cases(*((law.normaliser, when) for law, when in self.sides))

    _pdf, _cdf, _sf, _mass, _between = map(_by_case, ("_pdf", "_cdf", "_sf", "_mass", "_between"))
    _moment, _mean, _variance, _expect = map(_by_case, ("_moment", "_mean", "_variance", "_expect"))
    _quantile, _mode, _entropy = map(_by_case, ("_quantile", "_mode", "_entropy"))

    def _hpd(self, level: Expr) -> Basic:
        sets = [(law._hpd(level), when) for law, when in self.sides]
        if not all(isinstance(pieces, Tuple) and len(pieces) == 1 for pieces, _ in sets):
            return self._level_set(level)
        return Tuple(tuple(cases(*((pieces[0][end], when) for pieces, when in sets)) for end in (0, 1)))


def _tests(options: Any) -> list[Basic]:
    return [when for _, when in options]


def _at_most(first: Expr, second: Expr) -> Basic:
    # Left for the oracle to decide: SymPy would compare the two at a fixed precision.
    return sympy.Le(first, second, evaluate=False)
