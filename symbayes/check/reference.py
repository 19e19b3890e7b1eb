"""The value of a query from weighted points alone, once for each run of an integration."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace as updated
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from sympy import Basic, Eq, Expr, Le, Not, S, Tuple

from symbayes.calculus.nodes import branches, indicator, plateaus, relation
from symbayes.check.arrays import Array, log_of, value_of
from symbayes.check.declared import whole_of
from symbayes.check.density import Density
from symbayes.check.integration import RUNS, Frame, Nodes, integrated, tail_ratio
from symbayes.check.points import Point
from symbayes.errors import UnsupportedError
from symbayes.families import Point as Atom
from symbayes.model import Ask, Event, Graph
from symbayes.special import conjuncts, free, nodes
from symbayes.special.matrices import is_matrix

CONVERGENT, BORDERLINE, DIVERGENT = 0.4, 0.75, 1.5
"""Ratios of the mass in one stretch of a tail to that in the stretch before it."""
UNSEEN, BINNING = 1e-3, 0.02
"""The probability that nodes may miss altogether, and the error of an entropy from a histogram."""


class Reference:
    """Each method gives an array with one row for each run. A known bias is put in as scatter between the runs."""

    def __init__(self, graph: Graph, point: Point, subject: Basic, frame: Frame | None = None, **options: Any) -> None:
        self.graph, self.point, self.subject, self.options = graph, point, subject, options
        self.density = Density(graph, point, subject, **options)
        self.integration = integrated(self.density, frame)
        self.runs = self.integration.runs
        self.covers_tails = self.runs[0].thirds is not None
        self.is_borderline = False
        """Whether a tail falls too slowly to tell a large integral from an infinite one."""

    def of(self, query: Basic) -> Array:
        asks = [node for node in nodes(query) if isinstance(node, Ask) and node not in self.runs[0].values]
        for ask in sorted(asks, key=lambda ask: len(list(nodes(ask)))):
            if ask.name not in _QUERIES:
                raise UnsupportedError(f"{ask.name} is checked only where it is the whole query")
            for run, value in zip(self.runs, _QUERIES[ask.name](self, *ask.arguments), strict=False):
                run.values[ask] = value[None]  # type: ignore[index]
        return self._each(lambda run: value_of(query, run.values)[0])

    @cached_property
    def _missed_share(self) -> float:
        return self._outer_share(lambda run: np.zeros(1))

    @cached_property
    def log_evidence(self) -> Array:
        share = self._missed_share
        return (
            _blurred(self._each(lambda run: special.logsumexp(run.log_weights)), share)
            if share < np.inf
            else share + np.zeros(RUNS)
        )

    def mean(self, quantity: Basic) -> Array:
        """∞ or NaN where the positive or negative part has no finite integral."""
        logs = {id(run): (log_of(quantity, run.values), value_of(quantity, run.values) < 0) for run in self.runs}
        return self._average(lambda run: logs[id(run)])

    def covariance(self, first: Basic, second: Basic) -> Array:
        """Of two vectors it is a matrix; of a matrix with itself, the variance of each entry."""
        sides = [(side, self.mean(side)) for side in dict.fromkeys((first, second))]
        products = {}
        for place, run in enumerate(self.runs):
            gaps = [value_of(side, run.values) - means[place] for side, means in sides]
            left, right = gaps[0], gaps[-1]
            if left.ndim == 3 or right.ndim == 3:
                left, right = (gap if gap.ndim == 3 else gap[:, None, None] for gap in (left, right))
                right = right.swapaxes(1, 2) if right.shape[2] == 1 else right
            products[id(run)] = np.log(abs(left)) + np.log(abs(right)), (left < 0) != (right < 0)
        value = self._average(lambda run: products[id(run)])
        return value if all(np.isfinite(means).all() for _, means in sides) else value * np.nan

    def deviation(self, quantity: Basic) -> Array:
        variance = self.covariance(quantity, quantity)
        return np.sqrt(variance if variance.ndim == 1 else np.diagonal(variance, axis1=1, axis2=2)[:, :, None])

    def probability(self, event: Basic) -> Array:
        value = self.mean(indicator(event))
        is_seen = len(self.runs) == 1 or (self.covers_tails and value.min() > 0 and value.max() < 1 - 1e-12)
        return value if is_seen else _blurred(value, UNSEEN)

    def quantile(self, quantity: Basic, level: Any) -> Array:
        def found(run: Nodes) -> Array:
            values, masses = self._masses(quantity, run)
            p = value_of(level, run.values)[0] if isinstance(level, Basic) else level
            if not (np.min(p) > 0 and np.max(p) < 1):
                raise UnsupportedError("no node lies at the very end of a range")
            return values[np.searchsorted(np.cumsum(masses)[:-1], p - 1e-12)]

        return self._each(found)

    def spread(self, quantity: Basic) -> float:
        """The size of a change that matters, whether or not the quantity has moments."""
        low, high = self.quantile(quantity, np.array([0.1, 0.9]))[0]
        return float(high - low) / 2 or 1.0

    def is_discrete(self, quantity: Basic) -> bool:
        sites = (site for site in self.density.sites if site.is_unknown and whole_of(site.node) in free(quantity))
        return all(site.draw.law.discrete for site in sites)

    def log_pdf(self, quantity: Expr, at: Expr) -> Array:
        """The evidence, were the quantity seen to have that value too, over the evidence."""
        if self.is_discrete(quantity):
            return np.log(self.probability(Eq(quantity, at, evaluate=False)))
        if is_matrix(quantity):
            raise UnsupportedError("the density of a vector is checked only as part of its law")
        try:
            return special.logsumexp(list(self._log_shares(quantity, at)), axis=0) - self.log_evidence
        except UnsupportedError:
            width = self.spread(quantity) / 10
            near, far = (self.probability(Le(abs(quantity - at), k * width)) / (2 * k * width) for k in (1, 2))
            return np.log(_blurred(near, 2 * abs(near - far).mean()))

    def _log_shares(self, quantity: Expr, at: Expr) -> Iterator[Array]:
        """One for each branch, as of max(x, y), since each may have to be solved for another unknown."""
        cases = branches(quantity, unknowns := frozenset(self.density.unknowns))
        for when, formula in [(S.true, quantity)] if plateaus(quantity, unknowns) else cases:
            graph = updated(self.graph, events=(*self.graph.events, Event(when)))
            options: dict[str, Any] = self.options | {"equations": [formula - at]}
            yield Reference(graph, self.point, self.subject, **options).log_evidence

    def entropy(self, quantity: Basic) -> Array:
        if self.is_discrete(quantity):
            return _blurred(self._each(lambda run: special.entr(self._masses(quantity, run)[1]).sum()), 1e-9)
        levels = special.expit(np.linspace(-7, 7, 43))
        widths, masses = np.diff(self.quantile(quantity, levels)), np.diff(levels)
        return _blurred((masses * np.log(widths / masses)).sum(axis=1) / masses.sum(), BINNING)

    def support(self, event: Basic) -> Array:
        """m(x | event) / m(x)."""
        return self.probability(event) / self._another(event, is_prior=True).probability(event)

    def support_of_value(self, event: Basic) -> Array:
        """The same, for an event that gives values to unknowns, which keeps the other priors as they are."""
        fixed = {a: b for part in conjuncts(event) for a, b in (part.args, part.args[::-1])}
        draws = (updated(d, law=Atom(fixed[d.nodes[0]])) if d.nodes[0] in fixed else d for d in self.graph.draws)
        null = Reference(updated(self.graph, draws=tuple(draws)), self.point, event)
        return np.exp(null.log_evidence - self.log_evidence)

    def support_of_equation(self, event: Eq) -> Array:
        """The same, for any other equation: the Savage–Dickey ratio."""
        after, before = (
            side.log_pdf(event.lhs - event.rhs, S.Zero) for side in (self, self._another(event, is_prior=True))
        )
        return np.exp(after - before)

    def _another(self, subject: Basic | None = None, **options: Any) -> Reference:
        return Reference(self.graph, self.point, self.subject if subject is None else subject, **self.options | options)

    def _each(self, statistic: Callable[[Nodes], Array]) -> Array:
        return np.array([statistic(run) for run in self.runs] * (RUNS // len(self.runs)), dtype=float)

    def _masses(self, quantity: Basic, run: Nodes) -> tuple[Array, Array]:
        """The distinct values in order, and their probabilities."""
        weights = np.exp(run.log_shares)
        values, places = np.unique((value_of(quantity, run.values) + 0 * weights)[weights > 0], return_inverse=True)
        return values, np.bincount(places, weights[weights > 0])

    def _average(self, signed: Callable[[Nodes], tuple[Array, Array]]) -> Array:
        """Of a function given as the logarithm of its size and whether it is negative."""

        def part(is_negative: bool) -> Array:
            def logs(run: Nodes) -> Array:
                size, negative = signed(run)
                return np.where((negative == is_negative) & (size < np.inf), size, -np.inf)

            def total(run: Nodes) -> Array:
                return np.exp((logs(run).T + run.log_shares).T).sum(axis=0)

            value = self._each(total)
            share = self._outer_share(lambda run: (own := logs(run)).reshape(len(own), -1).max(axis=1))
            return np.full_like(value, np.inf) if share == np.inf else _blurred(value, (share + whole) * value.max())

        whole = self._missed_share
        return part(False) - part(True) if whole < np.inf else part(False) * np.nan

    def _outer_share(self, log_size: Callable[[Nodes], Array]) -> float:
        """A bound on the share of an integral that lies beyond the nodes, or ∞ where it diverges."""
        if not self.covers_tails or len(self.runs) == 1:
            return 0.0
        ratio, share = tail_ratio(self.runs, log_size)
        if ratio > BORDERLINE and share > 0.05:
            self.is_borderline |= ratio < DIVERGENT
            return np.inf
        return 2 * share if ratio < CONVERGENT else 100 * share


def _blurred(runs: Array, bias: Any) -> Array:
    return (runs.T + (-1.0) ** np.arange(RUNS) * bias / 3).T


def _at_most(reference: Reference, quantity: Expr, at: Expr) -> Array:
    return reference.probability(relation(quantity, "<=", at))


def _above(reference: Reference, quantity: Expr, at: Expr) -> Array:
    return reference.probability(relation(quantity, ">", at))


_QUERIES: dict[str, Callable[..., Array]] = {
    "E": Reference.mean,
    "Var": lambda r, q: r.covariance(q, q),
    "SD": Reference.deviation,
    "Cov": Reference.covariance,
    "P": Reference.probability,
    "evidence": lambda r: np.exp(r.log_evidence),
    "log_evidence": lambda r: r.log_evidence,
    "pdf": lambda r, q, at: np.exp(r.log_pdf(q, at)),
    "logpdf": Reference.log_pdf,
    "cdf": _at_most,
    "sf": _above,
    "logcdf": lambda r, q, at: np.log(_at_most(r, q, at)),
    "logsf": lambda r, q, at: np.log(_above(r, q, at)),
    "quantile": Reference.quantile,
    "isf": lambda r, q, p: r.quantile(q, 1 - p),
    "median": lambda r, q: r.quantile(q, 0.5),
    "interval": lambda r, q, level: r.quantile(q, Tuple((1 - level) / 2, (1 + level) / 2)),
    "entropy": Reference.entropy,
    "bayes_factor": lambda r, event: r.support(event) / r.support(Not(event)),
    "support": Reference.support,
    "support_of_value": Reference.support_of_value,
    "support_of_equation": Reference.support_of_equation,
}
