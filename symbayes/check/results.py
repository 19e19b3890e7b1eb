"""Holds an answer to the declared densities: at ordinary values, and on both sides of each of its conditions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as updated
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from sympy import Basic, Dummy, Expr, ImmutableMatrix, Or, Rational, S, Symbol, Tuple

from symbayes.budget import renew
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import dimensions, relation
from symbayes.check.arrays import Array, floats, value_of
from symbayes.check.claims import Claim
from symbayes.check.integration import Frame
from symbayes.check.points import ILLEGAL, Point, Sampler, is_met, listed, rational
from symbayes.check.reference import Reference
from symbayes.errors import (
    DomainError,
    ImproperPosteriorError,
    PrecisionError,
    SymbayesError,
    UnsupportedError,
    VerificationError,
)
from symbayes.families import Distribution
from symbayes.model import Ask
from symbayes.oracle import evaluate
from symbayes.special import (
    Element,
    Generic,
    Requirement,
    Undefined,
    Where,
    conjuncts,
    free,
    nodes,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.matrices import is_matrix
from symbayes.special.requirements import split

POINTS, MOST_POINTS, MOST_FAILURES, SECONDS = 2, 12, 4, 20
SCATTER = 3
"""The tolerance, in standard deviations of the runs: over eight standard errors of their mean."""
LOOSEST = 0.25
"""A comparison with a larger relative tolerance shows nothing."""
NESTED_ERROR = 0.01
EDGE, EDGE_ERROR = Fraction(1, 10**4), 0.02
"""What stands for an estimate of 0 that the model's densities do not allow, and the error that this brings."""
_MOMENTS = ("E", "Var", "SD", "Cov", "evidence", "log_evidence")
MASS = "total mass"


@dataclass(frozen=True)
class Comparison:
    what: str
    stated: Any
    runs: Array
    unit: float = 0.0
    """The tolerance is relative to the larger of this and the value."""
    is_bound: bool = False
    """Whether the runs need only be at least what is stated."""


def verify_result(claim: Claim | str) -> tuple[str, tuple[str, ...]] | str:
    """A title for the answer, and what was checked of it; or text that says what was not checked."""
    if isinstance(claim, str):
        return claim
    subject = rewrite(split(claim.subject)[0], _as_call)
    title = claim.title or (f"the law of {subject}" if isinstance(claim.result, Distribution) else str(subject))
    try:
        try:
            return title, tuple(ResultCheck(claim).lines())
        except Unchecked:
            if claim.general is None:
                raise
            general = claim.general()
            return title, (*ResultCheck(general).lines(), _substituted(general, claim))
    except SymbayesError as error:
        if claim.is_optional and isinstance(error, (Unchecked, UnsupportedError)):
            return f"{title}, apart from its steps, as {error}"
        raise VerificationError(f"the result, {title}, is not verified: {error}") from error


def _substituted(general: Claim, claim: Claim) -> str:
    """Where the given values are beyond every route, the answer must at least be the checked formula at them."""
    point = next(Sampler(updated(claim.graph, events=()), (), claim.values).points(1))

    def numbers(result: Any) -> Array:
        is_law = isinstance(result, Distribution)
        parts = (result.mean(), result.variance()) if is_law else (result,)
        return np.hstack([np.array(evaluate(part, point, digits=6, atol=1e-12), float).ravel() for part in parts])

    stated, value = numbers(claim.result), numbers(general.result)
    if stated.shape != value.shape or not np.allclose(stated, value, rtol=1e-4, atol=1e-11):
        raise VerificationError(f"it is {_shown(stated)}, but its formula gives {_shown(value)} at the given values")
    return "all that in small samples; at the given values, which no route reaches, it equals that formula"


def _as_call(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    if not isinstance(node, Ask):
        return rebuild(node, parts)
    return Symbol(f"{node.name}({', '.join(map(str, parts[1:]))})")


class ResultCheck:
    def __init__(self, claim: Claim) -> None:
        self.claim, self.subject, self.result = claim, split(claim.subject)[0], claim.result
        law = self.result if isinstance(self.result, Distribution) else None
        self.law, self.whole = law, expressions_of(law) if law else self.result
        own = (*(law.conditions if law else ()), *(r for n in _entries(self.result) for r in split(n)[1]))
        self.needs = [r for r in own if isinstance(r, Requirement) and not dimensions(r) and r.error is DomainError]
        self.proper = [r for r in own if r.error is ImproperPosteriorError and not dimensions(r)]
        self.depth = dimensions(self.whole)
        self.digits = 9 if self.depth < 2 else 4
        extra = (s for s in free(Tuple(self.subject, self.whole)) if not isinstance(s, Dummy))
        # Whether a requirement on the estimates holds is known only once they are put in.
        rules = [] if claim.estimates else [*self.needs, *self.proper]
        # Nor are the indices drawn until the constants have been.
        rules = [rule for rule in rules if free(rule).isdisjoint(plate.variable for plate in claim.graph.plates)]
        # Only a full conditional needs values of the unknowns at which the observed events hold.
        graph = claim.graph if claim.is_full_conditional else updated(claim.graph, events=())
        self.sampler = Sampler(graph, rules, claim.values, extra)

    def lines(self) -> list[str]:
        """What was checked. Raises a `VerificationError` where the answer is wrong or no route can tell."""
        with np.errstate(all="ignore"):
            is_fixed = all(s.name in self.claim.values for s in (*self.sampler.constants, *self.claim.graph.observed))
            is_single = is_fixed and not self.claim.graph.plates
            wanted = 1 if self.depth > 1 or is_single or self.claim.is_full_conditional else POINTS
            found, troubles = list[tuple[Point, Reference, dict[str, float]]](), list[str]()
            for point in self.sampler.points(MOST_POINTS if not is_fixed or self.claim.is_full_conditional else wanted):
                try:
                    found.append((point, *self._checked(point)))
                except (*ILLEGAL, UnsupportedError) as error:
                    troubles.append(str(error))
                    is_slow = not isinstance(error, DomainError)
                    if is_slow and (found or len(troubles) >= MOST_FAILURES):
                        break
                if len(found) == wanted:
                    break
            if not found:
                raise Unchecked(f"no route can check it: {troubles[-1]}")
            routes = " and ".join(dict.fromkeys(reference.integration.route for _, reference, _ in found))
            tolerances: dict[str, float] = {}
            for *_, own in found:
                tolerances |= {what: min(value, tolerances.get(what, value)) for what, value in own.items()}
            lines = [f"{what} by {routes}, to {tolerance:.0e}" for what, tolerance in tolerances.items()]
            first, reference, _ = found[0]
            return [*lines, *(self._probed(*test, first, reference.integration.frame) for test in self._gaps.items())]

    @cached_property
    def _moments(self) -> dict[str, Basic]:
        found = {}
        for name in ("mean", "variance") if self.law and self.depth < 2 else ():
            with suppress(UnsupportedError, DomainError):
                found[name] = getattr(self.law, name)()
        return {name: value for name, value in found.items() if dimensions(value) < 2}

    @cached_property
    def _gaps(self) -> dict[Expr, str]:
        """What the answer says must be positive, each with the comparison that is then to be finite."""
        tests = [(rule.condition, MASS) for rule in self.proper if not rule.plates]
        for what, answer in (self._moments if self.law else {"value": self.result} if self._is_moment else {}).items():
            for node in nodes(answer):
                if isinstance(node, Generic) and node.args[2].has(S.Infinity, S.NegativeInfinity, Undefined):
                    tests += [(test, what) for test in conjuncts(node.args[1])]
        strict = [(t.gts - t.lts, what) for t, what in tests if getattr(t, "rel_op", "") in ("<", ">")]
        return {gap: what for gap, what in reversed(strict) if not dimensions(gap) and self.sampler.movable(gap)}

    @cached_property
    def _is_moment(self) -> bool:
        """Whether the answer is made of integrals, so that it is infinite or undefined only where one diverges."""
        return all(node.name in _MOMENTS for node in nodes(self.subject) if isinstance(node, Ask))

    def _probed(self, gap: Expr, what: str, point: Point, frame: Frame | None) -> str:
        """A condition that is too weak fails just inside, and one that is too strong just outside."""
        try:
            if not (sides := self.sampler.beside(gap, point)):
                raise UnsupportedError("no legal values were found on both sides of it")
            for side, expected in zip(sides, (what, _divergent(what)), strict=True):
                reference, tolerances = self._checked(side, frame, what)
                if not reference.covers_tails:
                    raise UnsupportedError(f"{reference.integration.route} cannot tell whether an integral diverges")
                if expected not in tolerances:
                    raise UnsupportedError("another condition fails first, or the integral converges too slowly")
        except (*ILLEGAL, UnsupportedError) as error:
            return f"not checked: {gap} > 0, as {error}"
        return f"{gap} > 0 from both sides"

    def _checked(self, point: Point, frame: Frame | None = None, only: str = "") -> tuple[Reference, dict[str, float]]:
        """The relative tolerance of each comparison that shows something; or of the `only` one asked for."""
        renew()
        claim, floor = self.claim, 10.0 ** (2 - self.digits) if self.depth < 3 else NESTED_ERROR
        for symbol, estimate in claim.estimates.items():
            point = {**point, symbol.name: rational(estimate, point, 12)}
            if point[symbol.name] == 0 and not self.sampler.is_legal(point):
                point, floor = {**point, symbol.name: EDGE}, EDGE_ERROR
        evaluate(Where(S.One, *self.needs), point, digits=3)
        member = self.subject if claim.is_full_conditional else None
        reference = Reference(claim.graph, point, self.subject, frame, only=member, collapse=claim.collapse)
        if (reference.log_evidence == -np.inf).any():
            raise DomainError("no value of the unknowns was found at which the data are possible")
        tolerances: dict[str, float] = {}
        for comparison in self._comparisons(reference, point, only):
            if (tolerance := self._judged(comparison, reference, floor, point)) <= LOOSEST:
                what = comparison.what if np.isfinite(comparison.stated).all() else _divergent(comparison.what)
                tolerances[what] = max(tolerance, tolerances.get(what, 0))
        if not tolerances and not only:
            raise UnsupportedError(f"{reference.integration.route} is too coarse for it")
        return reference, tolerances

    def _judged(self, comparison: Comparison, reference: Reference, floor: float, point: Point) -> float:
        runs = comparison.runs.reshape(len(comparison.runs), -1)
        stated, value = np.ravel(comparison.stated), runs.mean(axis=0)
        is_said_finite, is_finite = np.isfinite(stated).all(), np.isfinite(value).all()
        # Any other reference that is not finite is the logarithm or the ratio of something that the nodes missed.
        is_divergent = not reference.is_borderline and (comparison.what == MASS or self._is_moment)
        if is_said_finite and not is_finite and not is_divergent:
            return np.inf
        scale = max(abs(value).max(), comparison.unit) or 1.0
        tolerance = SCATTER * runs.std(axis=0, ddof=1).max() + floor * scale
        if is_said_finite and is_finite:
            gaps = stated - value if stated.size in (1, value.size) else np.inf
            is_right = np.max(gaps if comparison.is_bound else abs(gaps)) <= tolerance
            if is_right or tolerance > LOOSEST * scale:
                return tolerance / scale
        elif not is_said_finite and not is_finite:
            if stated[0] * value[0] != -np.inf:
                return floor
        elif is_finite and not (reference.covers_tails and tolerance < scale / 10):
            return np.inf
        said = "undefined or improper" if np.isnan(stated).all() else _shown(stated)
        found = f"{_shown(value)} ± {tolerance:.1e}" if is_finite else "an integral that diverges"
        names = free(Tuple(self.whole, *self.proper)) | self.claim.graph.observed
        at = listed(point, (s for s in names if s.name not in self.claim.values)) or "the given values"
        raise VerificationError(
            f"the {comparison.what} is said to be {'at least ' * comparison.is_bound}{said}, but "
            f"{reference.integration.route} gives {found}, at {at}"
        )

    def _value(self, answer: Basic, point: Point, unit: float = 0, may_diverge: bool = False) -> Array:
        """NaN where the answer says that there is none."""
        if dimensions(answer) > 2:
            # The oracle would take minutes over these, and a few digits are enough.
            if not np.isfinite(value := value_of(answer, floats(point))[0]).all():
                raise UnsupportedError("its nested integrals could not be evaluated")
            return value
        atol = unit * 10.0**-self.digits
        try:
            return np.array(evaluate(answer, point, digits=self.digits, atol=atol, timeout=SECONDS), dtype=float)
        except (ImproperPosteriorError, DomainError):
            if may_diverge:
                return np.full(1, np.nan)
            raise

    def _comparisons(self, reference: Reference, point: Point, only: str) -> Iterator[Comparison]:
        subject, logs = self.subject, reference.log_evidence
        if only == MASS or not np.isfinite(logs).all() or not all(is_met(rule, point) for rule in self.proper):
            stated = self._value(Where(S.One, *self.proper), point, may_diverge=True)
            yield Comparison(MASS, stated, np.exp(logs - special.logsumexp(logs)) * len(logs))
        elif self.law:
            yield from self._of_law(self.law, reference, point, only)
        elif isinstance(subject, Ask) and subject.name in _OPTIMA:
            yield from _OPTIMA[subject.name](reference, self._value(self.result, point, 1e-3), *subject.arguments)
        else:
            runs = reference.of(subject)
            unit = max((_unit(reference, ask) for ask in nodes(subject) if isinstance(ask, Ask)), default=0)
            size = max(unit, np.nan_to_num(abs(runs).max(), posinf=0))
            yield Comparison("value", self._value(self.result, point, size, self._is_moment), runs, unit)

    def _of_law(self, law: Distribution, reference: Reference, point: Point, only: str) -> Iterator[Comparison]:
        subject = self.subject
        entry = Element(subject, *[1] * (1 + (subject.shape[1] != 1))) if is_matrix(subject) else subject
        unit = reference.spread(entry)
        for name, moment in self._moments.items():
            if only in ("", name):
                runs = reference.mean(subject) if name == "mean" else reference.covariance(subject, subject)
                own = unit if name == "mean" else unit**2 / 100
                with suppress(PrecisionError):
                    yield Comparison(name, self._value(moment, point, own, True), runs, own)
        if only:
            return
        with suppress(*((UnsupportedError, AttributeError) if is_matrix(subject) else ())):
            scalar = law.element(*entry.indices) if entry != subject else law  # type: ignore[attr-defined]
            for level in (0.2, 0.5, 0.85) if self.depth < 2 else (0.3,):
                # Just above, so that rounding cannot put it on the wrong side of an atom.
                at = _exact(reference.quantile(entry, level)[0] + unit / 1e4)
                runs = reference.probability(relation(entry, "<=", at))
                yield Comparison("distribution function", self._value(scalar.cdf(at), point, 1), runs, 1)


class Unchecked(VerificationError):
    """No route can tell whether an answer is right."""


def _divergent(what: str) -> str:
    return f"divergence of the {what}"


def _entries(result: Any) -> list[Basic]:
    if isinstance(result, Distribution):
        return []
    return [entry for part in result for entry in _entries(part)] if isinstance(result, Tuple) else [result]


def _exact(value: float) -> Expr:
    return Rational(f"{value:.15g}")


def _shown(values: Array) -> str:
    return np.array2string(values.squeeze(), precision=7, separator=", ", threshold=12)


def _unit(reference: Reference, ask: Ask) -> float:
    """A size beside which an error in an answer near 0 is judged."""
    if ask.name in ("E", "Cov", "median", "quantile", "isf", "interval"):
        scalars = [q for q in ask.arguments[: 1 + (ask.name == "Cov")] if not is_matrix(q)]
        return float(np.prod([reference.spread(quantity) for quantity in scalars])) / 2
    return 1.0 if ask.name.startswith(("log", "entropy")) else 0.05 * (ask.name in ("P", "cdf", "sf"))


def _least_loss(reference: Reference, best: Array, loss: Expr, action: Basic, *ends: Expr) -> Iterator[Comparison]:
    """No step from the action, long or short, along any of its entries, lowers the expected loss."""
    low, high = (float(evaluate(end, reference.point, digits=15)) for end in ends) if ends else (-np.inf, np.inf)

    def loss_at(entries: Array) -> Expr:
        exact = [_exact(entry) for entry in entries]
        names = list(action) if isinstance(action, Tuple) else [action]
        return replace(loss, dict(zip(names, [ImmutableMatrix(exact)] if is_matrix(action) else exact, strict=True)))

    best = best.ravel()
    least = reference.of(Ask("E", loss_at(best)))
    if not all(low - 1e-7 <= entry <= high + 1e-7 for entry in best):
        raise VerificationError(f"the action {_shown(best)} is outside its bounds")
    for step in (sign * size * unit for unit in np.eye(len(best)) for size in (0.003, 0.05, 1) for sign in (1, -1)):
        other = np.clip(best + step * (abs(best).max() or 1), low, high)
        # Outside the loss's domain there is no action to compare with.
        if np.isfinite(reference.of(loss_at(other))).all():
            excess = reference.of(Ask("E", loss_at(other))) - least
            yield Comparison("excess loss of another action", 0, excess, abs(least).mean(), is_bound=True)


def _highest(reference: Reference, mode: Array, quantity: Expr) -> Iterator[Comparison]:
    deciles, unit = reference.quantile(quantity, np.array([0.1, 0.5, 0.9]))[0], reference.spread(quantity)
    is_discrete = reference.is_discrete(quantity)
    # At an end of the range the density is a limit.
    top = reference.log_pdf(quantity, _exact(mode + (deciles[1] - mode) * 1e-7 * (not is_discrete)))
    for other in (*deciles, *(mode + sign * (1 if is_discrete else unit / 50) for sign in (1, -1))):
        fall = 1 - np.exp(reference.log_pdf(quantity, _exact(other)) - top)
        yield Comparison("fall in density from the mode", 0, fall, 1, is_bound=True)


def _densest(reference: Reference, pieces: Array, quantity: Expr, level: Expr) -> Iterator[Comparison]:
    """The set has the mass, and the density just inside each of its ends is at least that just outside any."""
    is_discrete, unit = reference.is_discrete(quantity), reference.spread(quantity)
    ends = np.clip(pieces.reshape(-1, 2), -1e100, 1e100)
    inside = Or(*(relation(quantity, ">=", _exact(low)) & relation(quantity, "<=", _exact(high)) for low, high in ends))
    yield Comparison("mass", float(evaluate(level, reference.point)), reference.probability(inside), 1, is_discrete)
    inward, outward = (0, 1) if is_discrete else (unit / 1e4, unit / 1e4)
    within = [x for low, high in ends for x in (low + inward, high - inward)]
    beyond = [x for low, high in ends for x in (low - outward, high + outward)]
    heights = [[reference.log_pdf(quantity, _exact(x)) for x in side if abs(x) < 1e99] for side in (within, beyond)]
    if heights[0]:
        fall = 1 - np.exp(np.max(heights[1], axis=0) - np.min(heights[0], axis=0))
        yield Comparison("fall in density out of the set", 0, fall, 1, is_bound=True)


def _likeliest(reference: Reference, estimates: Array, *constants: Basic) -> Iterator[Comparison]:
    """No other value of a constant gives the data a higher marginal density."""
    for symbol, estimate in zip(constants, estimates, strict=True):
        for step in (0.02, -0.02, 0.5, -0.5):
            point = {**reference.point, symbol.name: Fraction(estimate + step * (abs(estimate) or 1))}
            if all(is_met(rule, point) for rule in reference.graph.requirements):
                other = Reference(reference.graph, point, symbol, reference.integration.frame)
                fall = reference.log_evidence - other.log_evidence
                yield Comparison("fall in log evidence from the estimate", 0, fall, 1, is_bound=True)


_OPTIMA: dict[str, Any] = {"bayes_action": _least_loss, "mode": _highest, "hpd": _densest, "estimates": _likeliest}
