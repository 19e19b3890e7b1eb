"""Frozen SciPy distributions for the laws that are built from others. Importing this loads SciPy.

SciPy's generic sums, quadrature and searches stop at the first gap in a density. So tails come from the parts' own
SciPy laws, expectations are taken part by part, and moments, entropy and doubtful quantiles come from the oracle.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import comb, inf, isfinite, nan
from typing import Any

from scipy import integrate, special, stats
from sympy import Add, Expr, Rational

from symbayes.deferred import np
from symbayes.errors import DomainError, PrecisionError
from symbayes.families.distribution import Distribution
from symbayes.oracle import evaluate
from symbayes.special import power

Function = Callable[[Any], Any]
TAIL_ERROR = 1e-13
"""The relative error allowed for in SciPy's tails."""
TOLERANCE = 1e-9
MOST_PIECES, MOST_TERMS = 200, 1 << 21


@dataclass(frozen=True)
class Curves:
    """A law in floats. `integral(f, a, b)` is the expectation of f(X) over a ≤ X ≤ b."""

    discrete: bool
    log_height: Function
    cdf: Function
    sf: Function
    integral: Callable[[Function, float, float], float]

    def between(self, lower: Any, upper: Any) -> Any:
        before = np.ceil(lower) - 1 if self.discrete else lower
        below = self.cdf(before)
        return np.where(below < 0.5, self.cdf(upper) - below, self.sf(before) - self.sf(upper))


def curves(law: Any) -> Curves:
    """Those of a frozen SciPy law."""
    if isinstance(law.dist, _Built):
        return law.dist.curves
    discrete = isinstance(law.dist, stats.rv_discrete)
    return Curves(discrete, law.logpmf if discrete else law.logpdf, law.cdf, law.sf, partial(_integral, law))


def restricted(whole: Curves, lower: float, upper: float) -> Curves:
    """The law given lower ≤ X ≤ upper."""
    total = float(whole.between(lower, upper))
    if not total > max(1e-290, TAIL_ERROR / 1e-6 * min(whole.cdf(upper), whole.sf(lower))):
        raise PrecisionError("the range holds too little probability for SciPy's floats; use the law's own methods")
    return Curves(
        whole.discrete,
        lambda x: np.where((x < lower) | (x > upper), -inf, whole.log_height(x) - np.log(total)),
        lambda x: np.clip(whole.between(lower, x) / total, 0, 1),
        lambda x: np.clip(whole.between(np.floor(x) + 1 if whole.discrete else x, upper) / total, 0, 1),
        lambda f, a, b: whole.integral(f, max(a, lower), min(b, upper)) / total,
    )


def mixed(parts: list[tuple[float, Curves]]) -> Curves:
    return Curves(
        parts[0][1].discrete,
        lambda x: special.logsumexp([np.log(weight) + part.log_height(x) for weight, part in parts], axis=0),
        lambda x: sum(weight * part.cdf(x) for weight, part in parts),
        lambda x: sum(weight * part.sf(x) for weight, part in parts),
        lambda f, a, b: sum(weight * part.integral(f, a, b) for weight, part in parts),
    )


def transformed(
    base: Curves, forth: Function, back: Function, jacobian: Function, increasing: bool, lower: float, upper: float
) -> Curves:
    """The law of forth(X), which lies between lower and upper. A count is only shifted or reflected."""
    ends = (-inf, inf) if increasing else (inf, -inf)

    def source(y: Any) -> Any:
        with np.errstate(all="ignore"):
            return np.where(y < lower, ends[0], np.where(y > upper, ends[1], back(np.asarray(y, float))))

    def log_height(y: Any) -> Any:
        with np.errstate(all="ignore"):
            inner = base.log_height(source(y))
            return np.where(inner > -inf, inner + np.log(jacobian(np.asarray(y, float))), -inf)

    def integral(f: Function, a: float, b: float) -> float:
        first, last = ends[0] if a <= lower else float(source(a)), ends[1] if b >= upper else float(source(b))
        return base.integral(lambda x: f(forth(x)), *((first, last) if increasing else (last, first)))

    def split(y: Any) -> Any:
        return np.ceil(source(y)) - 1 if base.discrete and not increasing else source(y)

    below, above = (base.cdf, base.sf) if increasing else (base.sf, base.cdf)
    return Curves(base.discrete, log_height, lambda y: below(split(y)), lambda y: above(split(y)), integral)


def _integral(law: Any, f: Function, lower: float, upper: float) -> float:
    """For one of SciPy's own laws, in pieces that double in width away from its median."""
    if hasattr(law.dist, "xk"):
        kept = (law.dist.xk >= lower) & (law.dist.xk <= upper)
        return float(np.sum(f(law.dist.xk[kept]) * law.dist.pk[kept]))
    discrete = isinstance(law.dist, stats.rv_discrete)
    lower, upper = max(lower, law.support()[0]), min(upper, law.support()[1])
    first, centre, last = law.ppf([0.25, 0.5, 0.75])
    height = law.pmf if discrete else law.pdf
    if discrete:
        lower, upper, last = np.ceil(lower), np.floor(upper) + 1, last + 1
    if lower >= upper:
        return 0.0

    def piece(start: float, stop: float) -> float:
        if not discrete:
            term = lambda x: f(x) * weight if (weight := height(x)) else 0  # noqa: E731
            return float(integrate.quad(term, start, stop, epsabs=1e-300, epsrel=TOLERANCE / 100, limit=200)[0])
        counts = np.arange(start, stop)
        masses = height(counts)
        return float(np.sum(f(counts[masses > 0]) * masses[masses > 0]))

    pieces, unfinished = [], 0.0
    for end, direction in ((lower, -1), (upper, 1)):
        edge, width = np.clip(centre, lower, upper), last - first
        for _ in range(MOST_PIECES):
            if edge == end or (discrete and width > MOST_TERMS):
                break
            further = np.clip(edge + direction * width, lower, upper)
            pieces.append(piece(*sorted((edge, further))))
            edge, width = further if height(further) else end, 2 * width
        if edge != end:
            unfinished += abs(pieces[-1]) if pieces else inf
    if not unfinished <= TOLERANCE * sum(map(abs, pieces)) < inf:
        raise PrecisionError("the expectation converges slowly or not at all")
    return sum(pieces)


def _least(is_reached: Function, lower: float, upper: float, size: int) -> Any:
    """The least float at which each of `size` rising conditions holds."""
    ends = []
    for end, direction in ((lower, -1), (upper, 1)):
        x = float(np.clip(direction, lower, upper))
        while x != end and (is_reached(np.array([x])) != (direction > 0)).any():
            x = float(np.clip(x + direction * max(abs(x), 1), lower, upper))
        ends.append(x)
    # Floats are in the order of their bits, so 64 halvings reach neighbours at any scale.
    low, high = (np.full(size, int(np.sign(x)) * int(np.float64(abs(x)).view(np.int64))) for x in ends)
    while (low < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        reached = is_reached(np.sign(middle) * np.abs(middle).view(float))
        low, high = np.where(reached, low, np.minimum(middle + 1, high)), np.where(reached, middle, high)
    return np.sign(high) * np.abs(high).view(float)


def _number(answer: Expr, scale: float = 1e-290) -> float:
    """As SciPy has it, what is undefined is NaN. A value far below `scale` may be 0."""
    try:
        return float(evaluate(answer, digits=15, atol=scale * 1e-20))
    except DomainError:
        return nan


class _Built:
    """What takes the place of SciPy's generic methods."""

    law: Distribution
    curves: Curves
    a: float
    b: float

    def _logpdf(self, x: Any) -> Any:
        return self.curves.log_height(x)

    def _pdf(self, x: Any) -> Any:
        return np.exp(self._logpdf(x))

    _logpmf, _pmf = _logpdf, _pdf

    def _cdf(self, x: Any) -> Any:
        return self.curves.cdf(x)

    def _sf(self, x: Any) -> Any:
        return self.curves.sf(x)

    def _ppf(self, p: Any) -> Any:
        return self._quantiles(p, upper=False)

    def _isf(self, q: Any) -> Any:
        return self._quantiles(q, upper=True)

    def _quantiles(self, levels: Any, upper: bool) -> Any:
        flat = np.ravel(levels)
        is_lower = np.tile((flat <= 0.5) != upper, 2)
        tail = np.minimum(flat, 1 - flat)
        goal = np.concatenate([tail * (1 - TAIL_ERROR), tail * (1 + TAIL_ERROR)])

        def is_reached(x: Any) -> Any:
            return np.where(is_lower, self._cdf(x) >= goal, self._sf(x) <= goal)

        one, other = np.split(_least(is_reached, self.a, self.b, goal.size), 2)
        found = np.where(one == other, one, one / 2 + other / 2)
        # Between far modes, and at a tie, the floats of a tail do not tell where the quantile is.
        for place in np.flatnonzero(abs(one - other) > (0 if self.curves.discrete else TOLERANCE * abs(found))):
            answer = (self.law.isf if upper else self.law.quantile)(flat[place])
            found[place] = _number(answer, max(abs(one[place]), abs(other[place])))
        return found.reshape(np.shape(levels))

    def _scale(self) -> float:
        return float(max(abs(self._ppf(np.array([0.3, 0.7]))))) or 1.0

    def moment(self, order: int) -> float:
        return _number(self.law.moment(order), self._scale() ** order if order % 2 and self.a < 0 else 1e-290)

    def entropy(self) -> float:
        return _number(self.law.entropy(), 1)

    def stats(self, moments: str = "mv") -> Any:
        formulas = {
            "m": lambda: self.moment(1),
            "v": lambda: _number(self.law.variance()),
            "s": lambda: self._standardised(3),
            "k": lambda: self._standardised(4) - 3,
        }
        found = tuple(np.float64(formula()) for letter, formula in formulas.items() if letter in moments)
        return found[0] if len(found) == 1 else found

    def _standardised(self, order: int) -> float:
        if not 0 < _number(variance := self.law.variance()) < inf:
            return nan
        if not isfinite(highest := self.moment(order)):
            return highest
        terms = (comb(order, k) * self.law.moment(k) * (-self.law.mean()) ** (order - k) for k in range(order + 1))
        return _number(Add(*terms) / power(variance, Rational(order, 2)), 1)

    def expect(self, function: Function | None, *arguments: Any, **options: Any) -> float:
        lower, upper, conditional = arguments[-3:]
        lower, upper = -inf if lower is None else lower, inf if upper is None else upper
        mass = float(self.curves.between(max(lower, self.a), min(upper, self.b))) if lower <= upper else 0.0
        if abs(self.curves.integral(np.ones_like, lower, upper) - max(mass, 0)) > 100 * TOLERANCE:
            raise PrecisionError("quadrature in floats misses a part of this law")
        total = self.curves.integral(function or (lambda x: x), lower, upper)
        return total / mass if conditional else total


def frozen(law: Distribution, floats: Curves) -> Any:
    kind = stats.rv_discrete if floats.discrete else stats.rv_continuous
    lower, upper = map(_number, law._extremes())
    # Freezing makes a new instance from the class alone, so the class holds the law.
    return type("Law", (_Built, kind), {"law": law, "curves": floats})(a=lower, b=upper, name=law.family)()
