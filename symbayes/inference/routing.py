"""Chooses between the rules, which derive an answer, and a grid, which estimates one."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from sympy import Basic, Expr, Tuple

from symbayes.calculus.nodes import dimensions
from symbayes.calculus.strategies import Plan
from symbayes.errors import SymbayesError, UnsupportedError
from symbayes.inference.gridded import Gridded
from symbayes.inference.posterior import Posterior
from symbayes.oracle import substitute
from symbayes.special import free
from symbayes.special.estimates import Later, TwoRoutes

Result = TypeVar("Result")
# A plate of this many unknowns is slow to derive and slower to evaluate exactly.
MANY_MEMBERS = 20


def grid_of(posterior: Posterior) -> Gridded:
    """For the model as written; failing that, with its chains and counts restated."""
    memo = vars(posterior)
    if memo["_is_step"]:
        raise UnsupportedError("")
    if "grid" not in memo:
        for plan in (lambda: Plan(posterior.resolved), lambda: posterior.planner.first):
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


def is_beyond_rules(posterior: Posterior) -> bool:
    """Whether a plate of unknowns ties together so many others that no closed form is worth seeking."""
    graph = posterior.graph
    unknowns = [graph.layouts.get(symbol.name) for symbol in graph.random - graph.observed]
    scalars = unknowns.count(None)
    if not (0 < scalars < len(unknowns) and posterior.values and (scalars >= 4 or _has_many(posterior))):
        return False
    with suppress(UnsupportedError):
        plates = grid_of(posterior).plates
        if any(tied >= (2 if size >= MANY_MEMBERS else 4) for size, tied in plates if size > 4):
            return True
        if any(size >= MANY_MEMBERS for size, _ in plates):
            return any(dimensions(base) for base, _ in posterior.trace.remainder.powers)
    return False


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
    found, used = by_rules_or_grid(posterior, lambda chosen: (work(chosen), chosen))
    if used is not posterior:
        is_closed = all(symbol.name in posterior.values for symbol in free(found))
        if is_closed and is_beyond_rules(posterior):
            return _with_later(found, lambda: substitute(work(posterior), posterior.values))
        return found
    if dimensions(found) > 1:
        with suppress(SymbayesError):
            return _paired(found, work(grid_of(posterior)))
    return found


def _has_many(posterior: Posterior) -> bool:
    graph = posterior.graph
    layouts = (graph.layouts.get(symbol.name) for symbol in graph.random - graph.observed)
    sizes = (substitute(size, posterior.values) for layout in layouts if layout for size in layout.sizes)
    return any(size.is_Integer and size >= MANY_MEMBERS for size in sizes)


def _paired(exact: Basic, estimate: Basic) -> Basic:
    if isinstance(exact, Tuple):
        return Tuple(*map(_paired, exact, estimate)) if isinstance(estimate, Tuple) else exact
    return TwoRoutes(exact, estimate) if isinstance(exact, Expr) else exact


def _with_later(estimate: Basic, exact: Callable[[], Basic]) -> Basic:
    if isinstance(estimate, Tuple):
        return Tuple(*(_with_later(part, lambda k=k: exact().args[k]) for k, part in enumerate(estimate)))  # type: ignore[misc]
    return TwoRoutes(estimate, Later(exact)) if isinstance(estimate, Expr) else estimate
