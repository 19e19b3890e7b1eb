"""The law of a strictly monotone function of a variable."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sympy import Abs, Basic, Dummy, Expr, S, Tuple, lambdify

from symbayes.errors import UnsupportedError
from symbayes.families.arguments import NOT_NUMBERS, as_float, require_numbers
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import is_infinite
from symbayes.families.moments import affine_moment, inside
from symbayes.families.support import Outline, Support
from symbayes.special import Requirement, cases, free, log, power, replace
from symbayes.special.base import not_text

REFLECTED = {Outline.DECREASING: Outline.INCREASING, Outline.INCREASING: Outline.DECREASING}
_PLACEHOLDER = Dummy("x", real=True)


class Transformed(Distribution):
    """The law of forward(X), where X has the base law.

    `forward` and `inverse` are both written in `variable`. `increasing` is a bool, or a condition on the constants.
    A discrete base takes only an integer shift or reflection.
    """

    def __init__(
        self, base: Distribution, variable: Basic, forward: Expr, inverse: Expr, increasing: Any, support: Support
    ) -> None:
        # A variable of its own, which no later substitution can capture.
        self.variable = Dummy("x", real=True)
        self.forward, self.inverse = (
            replace(not_text(form), {not_text(variable): self.variable}) for form in (forward, inverse)
        )
        self.base, self.increasing, self.image = base.under(()), not_text(increasing), support.map(not_text)
        self.family, self.latex_name = f"Transformed{base.family}", base.latex_name
        self.conditions = base.conditions
        self.derived: dict[str, Expr] = {}
        """The mean and variance, where the engine has worked them out: this class has only quadrature for them."""

    @property
    def parameters(self) -> dict[str, Any]:  # type: ignore[override]
        return {"base": self.base, "forward": self.forward}

    @property
    def support(self) -> Support:
        return self.image

    @property
    def discrete(self) -> bool:
        return self.base.discrete

    @property
    def slope(self) -> Expr | None:
        """The map's derivative, where that is constant."""
        slope = self.forward.diff(self.variable)
        return None if self.variable in free(slope) else slope

    def density(self, x: Expr) -> Expr:
        return self.base._proper_density(self._back(x)) * self._jacobian(x)

    def requirements(self) -> tuple[Requirement, ...]:
        return self.base.requirements()

    def _key(self) -> tuple[Any, ...]:
        return self.base, self._forth(_PLACEHOLDER)

    def _forth(self, x: Expr) -> Expr:
        return replace(self.forward, {self.variable: x})

    def _back(self, y: Expr) -> Expr:
        return replace(self.inverse, {self.variable: y})

    def _by_direction(self, rising: Expr, falling: Expr) -> Expr:
        return cases((rising, self.increasing), (falling, True))

    def _size(self, derivative: Expr) -> Expr:
        return {S.true: derivative, S.false: -derivative}.get(self.increasing) or Abs(derivative)

    def _jacobian(self, y: Expr) -> Expr:
        return replace(self._size(self.inverse.diff(self.variable)), {self.variable: y})

    def _pdf(self, x: Expr) -> Expr:
        if self.slope is not None and not is_infinite(x):
            return self.base._pdf(self._back(x)) * self._jacobian(x)
        if (value := super()._pdf(x)).has(*NOT_NUMBERS):
            raise UnsupportedError(f"no rule gives the limit of this {self.family} density at {x}")
        return value

    def _tails(self, y: Expr) -> tuple[Expr, Expr]:
        """The base law's two tails, split where y splits this law."""
        x = self._back(y)
        if self.discrete:
            x -= self._by_direction(S.Zero, S.One)
        return self.base._cdf(x), self.base._sf(x)

    def _cdf(self, x: Expr) -> Expr:
        return self._by_direction(*self._tails(x))

    def _sf(self, x: Expr) -> Expr:
        return self._by_direction(*reversed(self._tails(x)))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        if self.discrete and self.increasing is not S.true:
            # At a tie, the reflection of the base's quantile is one step off.
            return super()._quantile(p, q)
        return self._forth(self._by_direction(self.base._quantile(p, q), self.base._quantile(q, p)))

    def _images(self, first: Expr, last: Expr) -> tuple[Expr, Expr]:
        first, last = self._forth(first), self._forth(last)
        return self._by_direction(first, last), self._by_direction(last, first)

    def _extremes(self) -> tuple[Expr, Expr]:
        return self._images(*self.base._extremes()) if self.discrete else super()._extremes()

    def _expect(self, weight: Callable[[Expr], Expr]) -> Expr:
        return self.base._expect(lambda x: weight(self._forth(x)))

    def _moment(self, order: int) -> Expr:
        if (slope := self.slope) is None:
            return super()._moment(order)
        return affine_moment(self.base._moment, slope, self._forth(S.Zero), order)

    def _mean(self) -> Expr:
        if self.derived:
            return self.derived["mean"]
        return self._moment(1) if (slope := self.slope) is None else inside(self.base._mean(), self._forth, slope)

    def _variance(self) -> Expr:
        if self.derived:
            return self.derived["variance"]
        if (slope := self.slope) is None:
            return super()._variance()
        return inside(self.base._variance(), lambda variance: power(slope, 2) * variance)

    def _peaks(self) -> tuple[Expr, Expr] | None:
        peaks = None if self.slope is None else self.base._peaks()
        return peaks and self._images(*peaks)

    def _has_one_peak(self) -> Basic:
        return self.base._has_one_peak()

    def _mode(self) -> Expr:
        return super()._mode() if self.slope is None else self._forth(self.base._mode())

    def _outline(self) -> Outline | None:
        outline = None if self.slope is None else self.base._outline()
        if outline not in REFLECTED or self.increasing is S.true:
            return outline
        return REFLECTED[outline] if outline and self.increasing is S.false else None

    def _hpd(self, level: Expr) -> Basic:
        pieces = None if self.slope is None else self.base._hpd(level)
        if not isinstance(pieces, Tuple) or len(pieces) > 1:
            return super()._hpd(level)
        return Tuple(self._images(*pieces[0]))

    def _entropy(self) -> Expr:
        stretch = log(self._size(self.forward.diff(self.variable)))
        if self.slope is None:
            stretch = self.base._expect(lambda x: replace(stretch, {self.variable: x}))
        return self.base._entropy() + stretch

    def _specific(self) -> Distribution | None:
        return None if self.slope is None else self.base.affine(self.slope, self._forth(S.Zero))

    def _scipy(self, stats: Any) -> Any:
        from symbayes.families.scipy_laws import frozen, height

        law, ends = self.base._scipy(stats), (as_float(self.support.lower), as_float(self.support.upper))
        require_numbers(free(self.inverse) - {self.variable})
        back, stretch = (lambdify(self.variable, form) for form in (self.inverse, self._jacobian(self.variable)))
        below, above = (law.cdf, law.sf) if self.increasing else (law.sf, law.cdf)
        step = int(self.discrete and not self.increasing)
        tails = (lambda y: below(back(y) - step), lambda y: above(back(y) - step))
        return frozen(self.discrete, *ends, lambda y: height(law)(back(y)) * stretch(y), *tails)
