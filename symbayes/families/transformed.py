"""The law of a strictly monotone function of a variable."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sympy import Abs, Basic, Dummy, Expr, S, Tuple, lambdify, oo

from symbayes.errors import UnsupportedError
from symbayes.families.arguments import NOT_NUMBERS, as_float, require_numbers
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import when
from symbayes.families.moments import affine_moment, inside
from symbayes.families.support import Outline, Support
from symbayes.families.truncated import Truncated
from symbayes.oracle import holds
from symbayes.special import Requirement, cases, ceiling, floor, free, is_infinite, log, power, replace
from symbayes.special.base import not_text

REFLECTED = {Outline.DECREASING: Outline.INCREASING, Outline.INCREASING: Outline.DECREASING}
_PLACEHOLDER = Dummy("x", real=True)


class Transformed(Distribution):
    """The law of forward(X), where X has the base law.

    `forward` and `inverse` are both written in `variable`. `increasing` is a bool, or a condition on the constants.
    """

    def __init__(
        self, base: Distribution, variable: Basic, forward: Expr, inverse: Expr, increasing: Any, support: Support
    ) -> None:
        # A variable of its own, which no later substitution can capture.
        self.variable = Dummy("x", real=True)
        self.forward, self.inverse = (
            replace(not_text(form), {not_text(variable): self.variable}) for form in (forward, inverse)
        )
        self.base, self.increasing, self.image = base.under(()), not_text(increasing), support
        self.family, self.latex_name = f"Transformed{base.family}", base.latex_name
        self.conditions = base.conditions
        self.derived: dict[str, Expr] = {}
        """The mean and variance, where the engine has worked them out: this class has only quadrature for them."""

    @classmethod
    def linear(cls, base: Distribution, scale: Expr, shift: Expr, increasing: bool) -> Transformed:
        """The law of scale·X + shift."""
        x, own, direction = Dummy("x", real=True), base.support, 1 if increasing else -1
        ends = [direction * end if is_infinite(end) else scale * end + shift for end in (own.lower, own.upper)]
        return cls(base, x, scale * x + shift, (x - shift) / scale, increasing, Support(*ends[::direction]))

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
    def continuous(self) -> bool:
        return self.base.continuous

    @property
    def on_integers(self) -> bool:
        slope = self.slope if self.base.on_integers else None
        return slope is not None and bool(slope.is_integer and self._forth(S.Zero).is_integer)

    @property
    def _is_sparse(self) -> bool:
        """Whether its atoms are anything but a run of integers."""
        return self.discrete and not (self.on_integers and self.slope in (1, -1))

    @property
    def slope(self) -> Expr | None:
        """The map's derivative, where that is constant."""
        slope = self.forward.diff(self.variable)
        return None if self.variable in free(slope) else slope

    def density(self, x: Expr) -> Expr:
        if self._is_sparse:
            return self._pdf(x)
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
        if self.discrete:
            return S.One
        return replace(self._size(self.inverse.diff(self.variable)), {self.variable: y})

    def _pdf(self, x: Expr) -> Expr:
        if self.slope is not None and not is_infinite(x):
            return self.base._pdf(self._back(x)) * self._jacobian(x)
        if self.discrete and not is_infinite(x):
            is_inside = (x >= self.support.lower) & (x <= self.support.upper)
            return S.Zero if is_inside is S.false else when(is_inside, self.base._pdf(self._back(x)))
        if (value := super()._pdf(x)).has(*NOT_NUMBERS):
            raise UnsupportedError(f"no rule gives the limit of this {self.family} density at {x}")
        return value

    def _tails(self, y: Expr) -> tuple[Expr, Expr]:
        """The base law's two tails, split where y splits this law."""
        x = self._back(y)
        if self.base.on_integers:
            x = self._by_direction(floor(x), ceiling(x) - 1)
        elif not self.continuous:
            atom = self._by_direction(S.Zero, self.base._between(x, x))
            return self.base._cdf(x) - atom, self.base._sf(x) + atom
        return self.base._cdf(x), self.base._sf(x)

    def _source(self, lower: Expr, upper: Expr) -> tuple[Expr, Expr]:
        """The range of the base law that is mapped into a range."""
        first, last = (
            self._by_direction(y, -y) if is_infinite(y) else self._back(self.support.clip(y)) for y in (lower, upper)
        )
        return self._by_direction(first, last), self._by_direction(last, first)

    def _between(self, lower: Expr, upper: Expr) -> Expr:
        if self.continuous or self.on_integers:
            return super()._between(lower, upper)
        meets = (lower <= self.support.upper) & (upper >= self.support.lower)
        return when(meets, self.base._between(*self._source(lower, upper)))

    def _cdf(self, x: Expr) -> Expr:
        return self._by_direction(*self._tails(x))

    def _sf(self, x: Expr) -> Expr:
        return self._by_direction(*reversed(self._tails(x)))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        if not self.continuous and self.increasing is not S.true:
            # At a tie, the reflection of the base's quantile is one step off.
            mirror = Transformed.linear(self.base, S.NegativeOne, S.Zero, increasing=False)
            return self._forth(self._by_direction(self.base._quantile(p, q), -mirror._search(p, q, S.Zero)))
        return self._forth(self._by_direction(self.base._quantile(p, q), self.base._quantile(q, p)))

    def _images(self, first: Expr, last: Expr) -> tuple[Expr, Expr]:
        first, last = self._forth(first), self._forth(last)
        return self._by_direction(first, last), self._by_direction(last, first)

    def _extremes(self) -> tuple[Expr, Expr]:
        return self._images(*self.base._extremes()) if self.discrete else super()._extremes()

    def _extremes_within(self, part: Truncated) -> tuple[Expr, Expr]:
        if not self._is_sparse:
            return super()._extremes_within(part)
        return self._images(*Truncated.of(self.base, *self._source(part.lower, part.upper))._extremes())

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
        peaks = None if self.slope is None or self._is_sparse else self.base._peaks()
        return peaks and self._images(*peaks)

    def _has_one_peak(self) -> Basic:
        return self.base._has_one_peak()

    def _mode(self) -> Expr:
        return super()._mode() if self.slope is None and not self.discrete else self._forth(self.base._mode())

    def _outline(self) -> Outline | None:
        outline = None if self.slope is None or self._is_sparse else self.base._outline()
        if outline not in REFLECTED or self.increasing is S.true:
            return outline
        return REFLECTED[outline] if outline and self.increasing is S.false else None

    def _hpd(self, level: Expr) -> Basic:
        if self._is_sparse and Tuple(self.support.lower, self.support.upper).has(oo, -oo):
            raise UnsupportedError(f"no rule gives the HPD set of this {self.family} law; take that of the count")
        pieces = None if self.slope is None or self._is_sparse else self.base._hpd(level)
        if not isinstance(pieces, Tuple) or len(pieces) > 1:
            return super()._hpd(level)
        return Tuple(self._images(*pieces[0]))

    def _entropy(self) -> Expr:
        if self.discrete:
            return self.base._entropy()
        stretch = log(self._size(self.forward.diff(self.variable)))
        if self.slope is None:
            stretch = self.base._expect(lambda x: replace(stretch, {self.variable: x}))
        return self.base._entropy() + stretch

    def _specific(self) -> Distribution | None:
        return None if self.slope is None else self.base.affine(self.slope, self._forth(S.Zero))

    def _scipy(self, stats: Any) -> Any:
        from symbayes.families.scipy_laws import curves, frozen, transformed

        if self._is_sparse:
            return super()._scipy(stats)
        base, ends = curves(self.base._scipy(stats)), (as_float(self.support.lower), as_float(self.support.upper))
        require_numbers(free(self.inverse) - {self.variable})
        forms = self.forward, self.inverse, self._jacobian(self.variable)
        forth, back, jacobian = (lambdify(self.variable, form) for form in forms)
        return frozen(self, transformed(base, forth, back, jacobian, holds(self.increasing), *ends))
