"""Interval arithmetic on arrays of cells, in floats that are rounded outwards.

The last two axes of an array are (row, cell). Row 0 is the whole cell, and the next three are its centre and its two
extreme corners. Each further variable adds a row that is the whole cell again, with the slope along that variable.
A ball would not do: over a wide cell, its radius swallows the smaller end.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

Array = Any
Range = tuple[Array, Array]
ROUNDING, TINY, HUGE = 2.0**-50, 1e-300, 1e300
# A function is smooth on a cell if its argument moves by less than this: by a difference, or by a ratio.
SMOOTH_STEP, SMOOTH_RATIO = 4.0, 5.0
# Bounds are loose if they are this many times wider than the values at points suggest.
LOOSE = 16
WHOLE_ROWS = np.array([True, False, False, False, *[True] * 16])[:, None]
UNKNOWN: Range = -np.inf, np.inf


class Jet(NamedTuple):
    """Bounds on a function over each cell.

    `slope` bounds its derivative times the cell's radius, and is None for a constant. `rough` bounds the part of it
    that may vary on a scale far shorter than the cell, which samples may therefore miss.
    """

    low: Array
    high: Array
    slope: Range | None = None
    rough: Array = 0.0

    def crosses_zero(self) -> Array:
        return (self.low <= 0) & (self.high >= 0)

    def __neg__(self) -> "Jet":
        return Jet(-self.high, -self.low, self.slope and (-self.slope[1], -self.slope[0]), self.rough)


def constant(bounds: Range) -> Jet:
    return Jet(np.float64(bounds[0]), np.float64(bounds[1]))


def outwards(low: Array, high: Array, rounding: Array = ROUNDING) -> Range:
    low, high = np.minimum(low, HUGE), np.maximum(high, -HUGE)
    return np.fmax(low - abs(low) * rounding, -np.inf), np.fmin(high + abs(high) * rounding, np.inf)


def largest(x: Any) -> Array:
    return np.maximum(-x[0], x[1])


def scaled(size: Array, factor: Array) -> Array:
    """The product of two bounds, where 0 × ∞ is 0."""
    return np.fmax(size * factor, 0.0)


def times(x: Any, y: Any) -> Range:
    a, b, c, d = x[0] * y[0], x[0] * y[1], x[1] * y[0], x[1] * y[1]
    low, high = np.fmin(np.fmin(a, b), np.fmin(c, d)), np.fmax(np.fmax(a, b), np.fmax(c, d))
    nothing = np.isnan(low)
    return outwards(np.where(nothing, 0.0, low), np.where(nothing, 0.0, high))


def _plus(x: Any, y: Any) -> Any:
    return outwards(x[0] + y[0], x[1] + y[1]) if x and y else x or y


def add(*terms: Jet) -> Jet:
    slope = reduce(_plus, (term.slope for term in terms))
    return Jet(*reduce(_plus, terms)[:2])._replace(slope=slope, rough=sum(term.rough for term in terms))


def _against_underflow(low: Array, high: Array, where: Array) -> Range:
    """Both ends are 0 where a product is too small for a float."""
    slack = TINY * (where & (low == 0) & (high == 0))
    return low - slack, high + slack


def multiply(x: Jet, y: Jet) -> Jet:
    slope = _plus(x.slope and times(x.slope, y), y.slope and times(y.slope, x))
    rough = sum(scaled(one.rough, largest(other)) for one, other in ((x, y), (y, x)) if np.any(one.rough))
    low, high = times(x, y)
    return Jet(*_against_underflow(low, high, (largest(x) > 0) & (largest(y) > 0)), slope, rough)


def total(x: Jet, count: Array) -> Jet:
    """The sum along the first axis, with each term taken `count` times."""

    def summed(low: Array, high: Array) -> Range:
        low, high = low * count, high * count
        slack = ROUNDING * (1 + len(count))
        return outwards(low.sum(0) - slack * abs(low).sum(0), high.sum(0) + slack * abs(high).sum(0))

    return Jet(*summed(x.low, x.high), x.slope and summed(*x.slope), (x.rough * count).sum(0))


def _over_variables(x: Jet, parts: Array) -> Array:
    """In the rows of whole cells, the sum of the parts that are due to each variable."""
    if np.ndim(x.low) < 2 or np.shape(x.low)[-2] <= 4:
        return parts
    whole = WHOLE_ROWS[: x.low.shape[-2]]
    return np.where(whole, np.where(whole, parts, 0.0).sum(-2, keepdims=True), 0.0)


def sharpened(x: Jet) -> Jet:
    """The bounds narrowed by the mean value theorem, which sees terms cancel."""
    if x.slope is None or np.ndim(x.low) < 2 or np.shape(x.low)[-2] == 1:
        return x
    reach, whole = _over_variables(x, largest(x.slope)), WHOLE_ROWS[: x.low.shape[-2]]
    low, high = outwards(x.low[..., 1:2, :] - reach, x.high[..., 1:2, :] + reach)
    return x._replace(
        low=np.where(whole, np.maximum(x.low, low), x.low), high=np.where(whole, np.minimum(x.high, high), x.high)
    )


def interpolated(x: Jet, where: Array) -> Jet:
    """The bounds narrowed to those of the parabola through three points, with a margin, where x is smooth."""
    if x.slope is None or np.ndim(x.low) < 2 or np.shape(x.low)[-2] == 1:
        return x
    centre, left, right = ((x.low[..., row : row + 1, :] + x.high[..., row : row + 1, :]) / 2 for row in (1, 2, 3))
    noise = (x.high - x.low)[..., 1:, :].max(-2, keepdims=True)
    secant, margin = (right - left) / 2, 2 * abs(left + right - 2 * centre) + noise
    chosen = where & (np.arange(x.low.shape[-2])[:, None] == 0) & (x.rough < 1e-3)
    chosen = chosen & (x.slope[1] - x.slope[0] > LOOSE * margin)
    slope = np.where(chosen, secant - margin, x.slope[0]), np.where(chosen, secant + margin, x.slope[1])
    return sharpened(x._replace(slope=slope))


def bend(x: Jet) -> Array:
    """A bound on how far the function is from a straight line."""
    return 0.0 if x.slope is None else np.fmin(_over_variables(x, x.slope[1] - x.slope[0]), x.high - x.low)


def compose(x: Jet, values: Range, derivative: Range, smooth: Array) -> Jet:
    """A function of x, from bounds on its values and its derivative, and from where it is smooth."""
    if x.slope is None:
        return Jet(*values)
    spread = np.fmin(values[1] - values[0], np.inf)
    passed_on = np.fmin(scaled(x.rough, largest(derivative)), spread) if np.any(x.rough) else 0.0
    return Jet(*values, times(derivative, x.slope), np.where(smooth, passed_on, spread))


def between(function: Callable[[Array], Array], x: Any, rounding: Array = ROUNDING) -> Range:
    """The range of a monotone function."""
    one, other = function(x[0]), function(x[1])
    return outwards(np.minimum(one, other), np.maximum(one, other), rounding)


def is_short(x: Jet) -> Array:
    return x.high - x.low <= SMOOTH_STEP


def is_proportionate(x: Jet) -> Array:
    return (x.low > 0) & (x.high <= SMOOTH_RATIO * x.low)


def positive_part(x: Jet) -> Jet:
    return x._replace(low=np.maximum(x.low, 0.0) + 0.0, high=np.maximum(x.high, 0.0) + 0.0)


def exp(x: Jet) -> Jet:
    low, high = between(np.exp, x)
    values = np.where(low < TINY, 0.0, low), high + TINY
    return compose(x, values, values, bend(x) <= SMOOTH_STEP)


def expm1(x: Jet) -> Jet:
    return compose(x, between(np.expm1, x), between(np.exp, x), bend(x) <= SMOOTH_STEP)


def log(x: Jet) -> Jet:
    x = positive_part(x)
    return compose(x, between(np.log, x), between(np.reciprocal, x), is_proportionate(x))


def log1p(x: Jet) -> Jet:
    low, high = between(lambda v: np.log1p(np.maximum(v, -1.0)), x)
    return log(add(x, Jet(1.0, 1.0)))._replace(low=low, high=high)


def absolute(x: Jet) -> Jet:
    values = np.maximum(np.maximum(x.low, -x.high), 0.0), largest(x)
    derivative = np.where(x.low >= 0, 1.0, -1.0), np.where(x.high > 0, 1.0, np.where(x.low >= 0, 1.0, -1.0))
    return compose(x, values, derivative, (x.low >= 0) | (x.high <= 0))


def whole_power(x: Jet, n: int) -> Jet:
    def powers(k: int) -> Range:
        return between(lambda v: v**k, x if k % 2 else (np.maximum(np.maximum(x.low, -x.high), 0.0), largest(x)))

    return compose(x, _against_underflow(*powers(n), largest(x) > 0), times(powers(n - 1), (float(n), float(n))), True)


def reciprocal(x: Jet) -> Jet:
    size = absolute(x)
    least, most = between(np.reciprocal, (size.low + 0.0, size.high + 0.0))
    values = np.where(x.low >= 0, least, np.where(x.high <= 0, -most, -np.inf))
    upper = np.where(x.low >= 0, most, np.where(x.high <= 0, -least, np.inf))
    return compose(x, (values, upper), outwards(-most * most, -least * least), is_proportionate(size))


def _wave(low: Array, high: Array, shift: float) -> Range:
    """The range of cos(x − shift·π)."""
    first, last = outwards(low / np.pi, high / np.pi)
    first, last = outwards(first - shift, last - shift)
    least, most = between(np.sin if shift else np.cos, (low, high))
    has_bottom, has_top = (~(np.floor((last - k) / 2) < (first - k) / 2) for k in (1, 0))
    return np.where(has_bottom, -1.0, least), np.where(has_top, 1.0, most)


def sin(x: Jet) -> Jet:
    return compose(x, _wave(x.low, x.high, 0.5), _wave(x.low, x.high, 0), is_short(x))


def cos(x: Jet) -> Jet:
    least, most = _wave(x.low, x.high, 0.5)
    return compose(x, _wave(x.low, x.high, 0), (-most, -least), is_short(x))


def atan(x: Jet) -> Jet:
    size = absolute(x)
    derivative = between(lambda v: 1 / (1 + v * v), size)
    return compose(x, between(np.arctan, x), derivative, (x.high - x.low < 2) | is_proportionate(size))


def floor(x: Jet) -> Jet:
    low, high = np.floor(x.low), np.floor(x.high)
    return compose(x, (low, high), (0.0, np.where(low == high, 0.0, np.inf)), low == high)


def log_add(x: Jet, y: Jet) -> Jet:
    """log(eˣ + eʸ)."""
    low, high = np.logaddexp(x.low, y.low), np.logaddexp(x.high, y.high)
    values = outwards(low - ROUNDING, high + ROUNDING)
    if x.slope is None and y.slope is None:
        return Jet(*values)
    gap = sharpened(add(x, -y))
    share, rest = (between(lambda v: 1 / (1 + np.exp(-v)), side) for side in (gap, -gap))
    slope = _plus(x.slope and times(share, x.slope), y.slope and times(rest, y.slope))
    one, other = x.slope or (0.0, 0.0), y.slope or (0.0, 0.0)
    slope = np.fmax(slope[0], np.minimum(one[0], other[0])), np.fmin(slope[1], np.maximum(one[1], other[1]))
    # The result is the larger term, plus a corner where the two are alike.
    corner = np.where(is_short(gap), 0.0, np.minimum(share[1], rest[1]))
    return Jet(*values, slope, scaled(x.rough, share[1]) + scaled(y.rough, rest[1]) + corner)


def hull(branches: list[tuple[Array, Jet]], is_cut: bool = False) -> Jet:
    """A function that is one of several, each with the cells where it may be. A jump that `is_cut` is not rough."""

    def extremes(ranges: list[Any]) -> Range:
        pairs = list(zip((possible for possible, _ in branches), ranges, strict=True))
        return (
            reduce(np.minimum, (np.where(possible, x[0], np.inf) for possible, x in pairs)),
            reduce(np.maximum, (np.where(possible, x[1], -np.inf) for possible, x in pairs)),
        )

    low, high = extremes([x for _, x in branches])
    least, most = extremes([x.slope or (0.0, 0.0) for _, x in branches])
    jumps = sum(np.asarray(possible, int) for possible, _ in branches) != 1
    rough = sum(np.where(possible, x.rough, 0.0) for possible, x in branches)
    slope = np.where(jumps, -np.inf, least), np.where(jumps, np.inf, most)
    return Jet(low, high, slope, rough if is_cut else np.where(jumps, np.fmax(high - low, 0.0), rough))


# SciPy's functions are trusted to this relative error.
LIBRARY_ROUNDING = 2.0**-40
GAMMA_BOTTOM = 1.4616321449683623, -0.1214862905358497


def log_gamma(x: Jet) -> Jet:
    """Known for positive arguments only."""
    from scipy.special import digamma, gammaln  # slow to load

    low, high = between(gammaln, x, 8 * ROUNDING)
    low = np.where((x.low < GAMMA_BOTTOM[0]) & (x.high > GAMMA_BOTTOM[0]), GAMMA_BOTTOM[1], low)
    least, most = between(digamma, x, 8 * ROUNDING)
    slack = np.where(x.low > 0, 8 * ROUNDING, np.inf)
    values, derivative = outwards(low - slack, high + slack), outwards(least - slack, most + slack)
    return compose(x, values, derivative, is_proportionate(x))


def log_gamma_ratio(x: Jet, y: Jet, gap: Jet) -> Jet:
    """log Γ(x) − log Γ(y), where x − y is the constant gap. Far out it is gap × ψ(ξ), in which nothing cancels."""
    from scipy.special import digamma  # slow to load

    near, both = (
        add(log_gamma(x), -log_gamma(y)),
        x._replace(low=np.minimum(x.low, y.low), high=np.maximum(x.high, y.high)),
    )
    trigamma = outwards(1 / both.high, 1 / (both.low - 1))
    values = times(gap, between(digamma, both, 8 * ROUNDING))
    far = compose(both, values, times(gap, trigamma), is_proportionate(both))
    is_far = both.low > 100 * (1 + largest(gap) ** 2)

    def either(one: Any, other: Any) -> Any:
        return tuple(np.where(is_far, a, b) for a, b in zip(one, other, strict=True))

    low, high, rough = either((far.low, far.high, far.rough), (near.low, near.high, near.rough))
    return Jet(low, high, far.slope and either(far.slope, near.slope), rough)


def log_phi(x: Jet) -> Jet:
    from scipy.special import erfcx, log_ndtr  # slow to load

    low, high = between(log_ndtr, x, np.where(x.high < 1, 8 * ROUNDING, LIBRARY_ROUNDING))
    derivative = between(lambda v: np.sqrt(2 / np.pi) / erfcx(-v / np.sqrt(2)), x, LIBRARY_ROUNDING)
    return compose(x, (low - TINY, high), derivative, is_short(x) | is_proportionate(-x))


def _distribution(low: Array, high: Array, arguments: tuple[Jet, ...]) -> Jet:
    """A probability with those bounds. It is smooth where its odds change by a modest factor."""
    is_level = (high <= 50 * low + TINY) & (1 - low <= 50 * (1 - high) + LIBRARY_ROUNDING)
    spread = np.fmin(abs(high - low), 1.0)
    rough = np.where(is_level, np.fmin(sum(x.rough / largest(x) for x in arguments) * 1e3 * high, spread), spread)
    values = np.fmax(low * (1 - 2.0**-30) - TINY, 0.0), np.fmin(high * (1 + 2.0**-30) + TINY, 1.0)
    return Jet(*values, UNKNOWN, rough)


def _within(x: Jet, most: float = HUGE) -> Range:
    return np.clip(x.low, TINY, most), np.clip(x.high, TINY, most)


def incomplete_gamma(a: Jet, x: Jet, upper: bool) -> Jet:
    from scipy.special import gammainc, gammaincc  # slow to load

    corners = zip(_within(a)[::-1], _within(x), strict=True)
    one, other = ((gammaincc if upper else gammainc)(*corner) for corner in corners)
    return _distribution(np.minimum(one, other), np.maximum(one, other), (a, x))


def incomplete_beta(a: Jet, b: Jet, x: Jet, y: Jet) -> Jet:
    """y is 1 − x, and the smaller of them holds the digits."""
    from scipy.special import betainc, betaincc  # slow to load

    corners = zip(_within(a)[::-1], _within(b), _within(x, 1), _within(y, 1)[::-1], strict=True)
    ends = []
    for corner in corners:
        p, q, s, t, is_low = np.broadcast_arrays(*corner, x.high < y.high)
        ends.append(betaincc(q, p, t, where=~is_low, out=betainc(p, q, s, where=is_low, out=np.empty(p.shape))))
    return _distribution(ends[0], ends[1], (a, b, x, y))
