"""Chooses between the rules, which derive an answer, and a grid, which estimates one."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from sympy import Basic, Expr, Integral, Inverse, Product, Sum, Tuple

from symbayes.calculus.nodes import dimensions
from symbayes.calculus.rewrite import Restatement
from symbayes.calculus.rules.censoring import censor
from symbayes.calculus.strategies import Plan
from symbayes.errors import SymbayesError, UnsupportedError
from symbayes.inference.gridded import Gridded
from symbayes.inference.posterior import Posterior
from symbayes.model.structure import Graph
from symbayes.oracle import substitute
from symbayes.special import (
    ArgMax,
    Data,
    Element,
    Hyp1F1,
    Hyp2F1,
    Length,
    LevelSet,
    Quantile,
    Requirement,
    TricomiU,
    Where,
    free,
    nodes,
)
from symbayes.special.estimates import Later, TwoRoutes

Result = TypeVar("Result")
# With a plate of this many unknowns, or this many data, nested integrals are slow to write and slower to take.
MANY_MEMBERS, MANY_DATA = 20, 200
# Under an evidence of this many distinct subexpressions, one moment takes seconds to derive.
LONG_EVIDENCE = 64


def grid_of(posterior: Posterior) -> Gridded:
    """For the model as written, with censored data as factors; failing that, with its chains and counts restated."""
    memo = vars(posterior)
    if memo["_is_step"]:
        raise UnsupportedError("")
    if "grid" not in memo:
        for plan in (lambda: _as_written(posterior.resolved), lambda: posterior.planner.first):
            try:
                (grid := Gridded(posterior, plan())).check()
            except UnsupportedError as refusal:
                memo.setdefault("grid", refusal)
            else:
                memo["grid"] = grid
                break
    if isinstance(memo["grid"], UnsupportedError):
        raise memo["grid"]
    return memo["grid"]


def _as_written(graph: Graph) -> Plan:
    return Plan(graph, (found,) if isinstance(found := censor(graph), Restatement) else ())


def is_beyond_rules(posterior: Posterior) -> bool:
    """Whether every value is given, and the rules could at best give integrals that are slow to write and to take."""
    if "is_beyond_rules" not in (memo := vars(posterior)):
        memo["is_beyond_rules"] = False
        with suppress(UnsupportedError):
            memo["is_beyond_rules"] = bool(posterior.values) and (_ties_many(posterior) or _nests_deeply(posterior))
    return memo["is_beyond_rules"]


def censored_on_grid(posterior: Posterior) -> set[str]:
    """The censored variables of a posterior that only a grid can serve. It gives them no quantiles."""
    with suppress(SymbayesError):
        if isinstance(found := censor(posterior.resolved), Restatement) and is_beyond_rules(posterior):
            return {draw.symbols[0].name for draw in found.before.draws if draw not in found.after.draws}
    return set()


def _ties_many(posterior: Posterior) -> bool:
    """A plate of unknowns with so many scalars above it has no closed form, and the search for one is slow."""
    graph = posterior.graph
    unknowns = [graph.layouts.get(symbol.name) for symbol in graph.random - graph.observed]
    scalars = unknowns.count(None)
    if not (2 <= scalars < len(unknowns) and (scalars >= 4 or _has_many(posterior))):
        return False
    return any(tied >= (2 if size >= MANY_MEMBERS else 4) for size, tied in grid_of(posterior).plates if size > 4)


def _nests_deeply(posterior: Posterior) -> bool:
    try:
        _ = posterior.planner.first.trace
    except UnsupportedError:
        # Taken one by one, a plate of labels or of censored data would multiply out.
        if _has_many(posterior, integers=True) or censor(posterior.resolved):
            return grid_of(posterior).dimension > 1
    depth = max((dimensions(base) for base, _ in posterior.trace.remainder.powers), default=0)
    if not depth:
        return False
    if depth > 2 or (depth == 2 and _has_many_data(posterior)):
        return bool(grid_of(posterior).is_smooth)
    return _has_many(posterior) and any(tied and size >= MANY_MEMBERS for size, tied in grid_of(posterior).plates)


def by_rules_or_grid(posterior: Posterior, work: Callable[[Posterior], Result]) -> Result:
    if is_beyond_rules(posterior):
        with suppress(UnsupportedError):
            return work(grid_of(posterior))
    try:
        return work(posterior)
    except UnsupportedError as refusal:
        try:
            return work(grid_of(posterior))
        except UnsupportedError as other:
            raise UnsupportedError("; ".join(filter(None, dict.fromkeys(f"{refusal}; {other}".split("; "))))) from None


def routed(posterior: Posterior, work: Callable[[Posterior], Basic]) -> Basic:
    """An answer that keeps the other route in reserve, for the digits that only it can give."""

    def exact() -> Basic:
        return substitute(work(posterior), posterior.values)

    def is_closed(answer: Basic) -> bool:
        return all(symbol.name in posterior.values for symbol in free(answer))

    with suppress(UnsupportedError):
        if (depth := _depth_if_long(posterior)) and is_closed(found := work(grid_of(posterior))):
            return _with_later(found, exact, depth == 1)
    found, used = by_rules_or_grid(posterior, lambda chosen: (work(chosen), chosen))
    if used is not posterior:
        return _with_later(found, exact, False) if is_closed(found) and is_beyond_rules(posterior) else found
    if (depth := dimensions(found)) > 1 or (
        depth and (_searches_a_mixture(found) or _is_slow_at_a_node(posterior, found))
    ):
        with suppress(SymbayesError):
            return _paired(found, work(grid_of(posterior)))
    return found


def _depth_if_long(posterior: Posterior) -> int:
    """The dimensions of the evidence, if answers under it are slow to derive and a grid gives a few digits sooner."""
    if not posterior.values or is_beyond_rules(posterior):
        return 0
    evidence = Tuple(*(base for base, _ in posterior.planner.first.trace.remainder.powers))
    if len(set(nodes(evidence))) < LONG_EVIDENCE or not (depth := dimensions(evidence)):
        return 0
    return depth if depth > 1 or _is_slow_at_a_node(posterior, evidence) else 0


def _searches_a_mixture(answer: Basic) -> bool:
    """A mode, quantile or HPD set of a density that is itself an integral takes one at each of many points."""
    return any(
        isinstance(part, Integral) and search.args[0] in free(part.function)
        for search in nodes(answer)
        if isinstance(search, (ArgMax, LevelSet, Quantile))
        for part in nodes(search)
    )


def _has_many_data(posterior: Posterior) -> bool:
    return sum(value.array.size for value in posterior.values.values() if isinstance(value, Data)) >= MANY_DATA


def _is_slow_at_a_node(posterior: Posterior, answer: Basic) -> bool:
    """Whether an integrand solves a system in many data, sums many products, or moves a hypergeometric's parameter."""
    for integral in (node for node in nodes(answer) if isinstance(node, Integral)) if posterior.values else ():
        for node in (node for node in nodes(integral.function) if not free(node).isdisjoint(integral.variables)):
            if isinstance(node, Inverse) and _has_many_data(posterior):
                return True
            if isinstance(node, (TricomiU, Hyp1F1, Hyp2F1)) and Tuple(*node.args[:-1]).has(*integral.variables):
                return True
            if isinstance(node, Sum) and node.function.has(Product):
                count = substitute(node.limits[0][2] - node.limits[0][1], posterior.values)
                if count.is_Integer and count >= MANY_DATA:
                    return True
    return False


def _has_many(posterior: Posterior, integers: bool = False) -> bool:
    graph = posterior.graph
    layouts = (graph.layouts.get(s.name) for s in graph.random - graph.observed if s.is_integer or not integers)
    sizes = (substitute(size, posterior.values) for layout in layouts if layout for size in layout.sizes)
    return any(size.is_Integer and size >= MANY_MEMBERS for size in sizes)


def _paired(exact: Basic, estimate: Basic) -> Basic:
    if isinstance(exact, Tuple):
        return Tuple(*map(_paired, exact, estimate)) if isinstance(estimate, Tuple) else exact
    return TwoRoutes(exact, estimate) if isinstance(exact, Expr) else exact


def _with_later(estimate: Basic, exact: Callable[[], Basic], is_single: bool) -> Basic:
    if isinstance(estimate, Tuple):
        entries = (partial(_entry, exact, place, len(estimate)) for place in range(len(estimate)))
        return Tuple(*(_with_later(part, entry, is_single) for part, entry in zip(estimate, entries, strict=True)))
    return TwoRoutes(estimate, Later(exact, is_single)) if isinstance(estimate, Expr) else estimate


def _entry(exact: Callable[[], Basic], place: int, count: int) -> Basic:
    """Of a list, or of an HPD set, whose intervals are known only once it is evaluated."""
    if isinstance(found := exact(), Tuple):
        return found[place]
    message = "the HPD set has several intervals, and the grid gives only one"
    return Where(Element(found, place + 1), Requirement(Length(found), "==", count, message))
