"""Integrates the unknowns out one at a time, the easiest first. It is the one place that picks an order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace as updated
from math import prod

from sympy import Basic, Expr, Integral, Max, Min, Piecewise, Sum

from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.inversion import levelling
from symbayes.calculus.nodes import Dirac, dimensions, ranges, relation
from symbayes.calculus.order import by_preference
from symbayes.calculus.parts import MOST_PARTS, Unsolvable
from symbayes.calculus.plates import localised, spans_plate_of
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.rules.matrix import integrate_matrix
from symbayes.calculus.rules.piecewise import integrate_piecewise
from symbayes.calculus.rules.scalar import integrate_scalar
from symbayes.calculus.rules.table import before_network, sum_network
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade
from symbayes.calculus.trace import Trace
from symbayes.errors import UnsupportedError
from symbayes.families import Mixture
from symbayes.special import free, nodes
from symbayes.special.matrices import is_matrix

MOST_DIMENSIONS = 3
Rule = Callable[[FactorGraph, Unknown], Conditional | NoMatch]
"""It is handed just the factors that mention the unknown, written in its `variable`."""
RULES: tuple[Rule, ...] = (integrate_matrix, integrate_piecewise, integrate_scalar)


def eliminate(factors: FactorGraph, keep: Sequence[Sequence[Unknown]] = ()) -> Trace:
    """The kept unknowns go last, stage by stage, so that the trace ends in their marginal law."""
    kept = [unknown for stage in keep for unknown in stage]
    symbols = {unknown.symbol for unknown in kept}
    others = [u for u in factors.unknowns if u.symbol not in factors.states]
    first = [u for u in by_preference(others, factors.kernel) if u.symbol not in symbols]
    left = updated(factors, unknowns=(*first, *kept, *(u for u in factors.unknowns if u.symbol in factors.states)))
    early = before_network(factors) if factors.states else {unknown.symbol for unknown in first}
    stages = [[u for u in first if (u.symbol in early) is side] for side in (True, False)]
    conditionals: list[Conditional] = []
    tried: dict[Basic, Conditional] = {}
    for pending in (*stages, *map(list, keep)):
        if pending is stages[1] and factors.states:
            summed, kernel = sum_network(left)
            conditionals += summed
            left = updated(left, kernel=kernel, unknowns=(*pending, *kept))
        while pending:
            conditionals.append(found := _easiest(left, pending, tried))
            pending.remove(unknown := found.unknown)
            left = updated(
                left,
                kernel=left.kernel.split(unknown.symbol)[1] * found.message,
                unknowns=tuple(other for other in left.unknowns if other is not unknown),
                scope=left.scope.assuming(*(relation(gap, ">") for gap in found.convergence)),
            )
            _check_dimensions(found, conditionals, left.unknowns)
            _check_terms(found, left.unknowns)
    return Trace(tuple(conditionals), left.kernel, left.scope, factors, tuple(factors.kernel.conditions))


def integrate(local: FactorGraph, unknown: Unknown) -> Conditional | NoMatch:
    """By the first rule that applies."""
    reason = ""
    for rule in RULES:
        if not isinstance(found := rule(local, unknown), NoMatch):
            return found
        reason = reason or found.reason
    return NoMatch(reason)


def _easiest(factors: FactorGraph, pending: list[Unknown], tried: dict[Basic, Conditional]) -> Conditional:
    """Earlier unknowns win ties."""
    best, reasons = None, []
    for unknown in pending:
        found = _attempt(factors, unknown, tried.get(unknown.symbol))
        if isinstance(found, NoMatch):
            reasons.append(found.reason)
            continue
        tried[unknown.symbol] = found
        # Where only quadrature is left, later unknowns go inside: a child is sharper than its parent.
        if best is None or found.grade < best.grade or best.grade is Grade.NUMERIC:
            best = found
        if best.grade is Grade.NAMED:
            break
    if best is None:
        reason = next(filter(None, reasons), f"the plates of {', '.join(map(str, pending))} cross")
        # For a lone unknown, this is what `conditional` itself would meet.
        advice = "; `conditional` still gives each unknown's law given the others" * (len(factors.unknowns) > 1)
        raise Unsolvable(reason + advice)
    return best


def _attempt(factors: FactorGraph, unknown: Unknown, earlier: Conditional | None) -> Conditional | NoMatch:
    if isinstance(found := localised(factors.kernel, unknown), NoMatch):
        return found
    local, rest = found
    if spans_plate_of(local, [other for other in factors.unknowns if other is not unknown]):
        return NoMatch()
    if (factor := _vanishing_slope(unknown, local, factors.kernel, factors.scope)) is not None:
        return NoMatch(f"no rule solves for {unknown} where {factor} may be 0")
    if earlier is not None and earlier.local == local:
        return earlier
    return integrate(updated(factors, kernel=local, scope=local_scope(unknown, rest, factors.scope)), unknown)


def _vanishing_slope(unknown: Unknown, local: Kernel, whole: Kernel, scope: Scope) -> Expr | None:
    """y = z·x cannot be solved for x where z is 0 with some probability."""
    if unknown.variable.is_integer or is_matrix(unknown.node) or not (gaps := _atom_gaps(local)):
        return None
    pinned = (free(gap) & scope.unknowns for gap in _atom_gaps(whole))
    with_atoms = frozenset().union(*(symbols for symbols in pinned if len(symbols) == 1))
    facts = scope.facts.assuming(*whole.conditions)
    for factor in (factor for gap in gaps for factor in levelling(gap, unknown.variable, facts)):
        own = free(factor) & scope.unknowns
        if own and (factor.has(Piecewise, Max, Min) or all(symbol.is_integer for symbol in own - with_atoms)):
            return factor
    return None


def _atom_gaps(kernel: Kernel) -> list[Expr]:
    return [node.args[0] for base, _ in kernel.powers for node in nodes(base) if isinstance(node, Dirac)]


def local_scope(unknown: Unknown, rest: Kernel, scope: Scope) -> Scope:
    return scope.including(unknown.variable).assuming(*rest.conditions, *ranges(unknown.plates))


def _check_dimensions(conditional: Conditional, conditionals: list[Conditional], remaining: Sequence[Unknown]) -> None:
    if conditional.grade is not Grade.NUMERIC:
        return
    total = Basic(*(base for base, _ in conditional.normaliser.powers))
    # Each continuous unknown inside the integral will need one too, bar one that an equation may yet remove.
    inside = sum(not parent.is_integer for parent in conditional.parents & free(total))
    if dimensions(total) + max(inside - 1, bool(conditional.parents)) > MOST_DIMENSIONS:
        bound = {variable for node in nodes(total) if isinstance(node, (Integral, Sum)) for variable in node.variables}
        names = [str(other.unknown) for other in conditionals if other.variable in bound] + list(map(str, remaining))
        raise UnsupportedError(
            f"no closed form removes {', '.join(sorted(names))}, and quadrature goes up to "
            f"{MOST_DIMENSIONS} dimensions; "
            "`conditional` gives each unknown's law given the others"
        )


def _check_terms(conditional: Conditional, remaining: Sequence[Unknown]) -> None:
    """Mixtures that are tied together multiply out. Counting first makes the refusal quick."""
    scalars = (other for other in remaining if not other.plates and other.symbol in conditional.parents)
    tied = {str(other): len(other.prior.components) for other in scalars if isinstance(other.prior, Mixture)}
    if len(conditional.solved) > 1 and len(conditional.solved) * prod(tied.values()) > MOST_PARTS:
        names = ", ".join((str(conditional.unknown), *tied))
        raise UnsupportedError(
            f"the joint law of {names} has more than {MOST_PARTS} mixture terms; "
            "`conditional` gives each one's law given the others"
        )
