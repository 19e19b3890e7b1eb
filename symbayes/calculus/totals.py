"""Sums over a plate of unknowns, and how they are taken apart."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Add, Basic, Dummy, Expr, Integral, Mul, S, Sum, Tuple

from symbayes.algebra import collect, mentions
from symbayes.calculus.conditions import simplified
from symbayes.calculus.nodes import indicator, negation, relation
from symbayes.calculus.plates import indices_of, members, renamed_apart
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, summed
from symbayes.special import Largest, Mean, Plate, Root, Smallest, free, nodes, over, rebuild, replace, rewrite

EXTREMES = (Largest, Smallest)
LOOPS = (Sum, Mean, *EXTREMES)


def totals(expression: Basic, symbols: frozenset[Basic], kinds: tuple[type, ...] = (Sum, Mean)) -> Iterator[Basic]:
    """The outermost loops of these kinds that run over members of these sequences."""
    seen, pending = set(), [expression]
    for node in pending:
        if node in seen or not mentions(node, symbols):
            continue
        seen.add(node)
        if isinstance(node, kinds):
            found = [member for symbol in symbols & free(node) for member in members(node, symbol)]
            if any(not free(member) <= free(node) for member in found):
                yield node
        elif not (bound := getattr(node, "bound_symbols", ())):
            pending.extend(node.args)
        elif isinstance(node, (Root, Integral)):  # as in a quantile of a posterior given the plate
            inner = (total for total in totals(Basic(*node.args), symbols, kinds) if free(total).isdisjoint(bound))
            pending.extend(inner)


def opened(total: Basic) -> tuple[Expr, Expr, Plates]:
    """(scale, body, plates), where the sum or mean, with any directly inside it, is scale × Σ body."""
    if not isinstance(total, (Sum, Mean)):
        return S.One, total, ()
    plates = tuple(Plate(*limit) for limit in reversed(total.args[1:]))
    scale, body, inner = opened(total.args[0])
    if mentions(scale, {plate.variable for plate in plates}):
        scale, body = S.One, scale * body
    return scale / plates[0].size if isinstance(total, Mean) else scale, body, (*plates, *inner)


def as_sum(total: Basic) -> tuple[Expr, Expr]:
    """(scale, Sum)."""
    scale, body, plates = opened(total)
    return scale, over(Sum, body, *reversed(plates))


def runs_once_over(member: Basic, plates: Plates) -> bool:
    """Whether each repeat of the plates has a member of its own."""
    return all(any((index - plate.variable).is_Integer for index in indices_of(member)) for plate in plates)


def throughout(condition: Basic, plates: tuple[Plate, ...], scope: Scope) -> Basic:
    """That a condition holds for every index, as it does where there is none."""
    if condition is S.true:
        return condition
    if mentions(Tuple(condition, *(plate.size for plate in plates)), {plate.variable for plate in plates}):
        return relation(over(Sum, indicator(negation(condition)), *reversed(plates)), "==")
    return condition | simplified(relation(Mul(*(plate.size for plate in plates)), "=="), scope.facts)


@dataclass(frozen=True)
class Statistics:
    """An expression written in plain sums of functions of one member: Σ(x − x̄)² is Σx² − (Σx)²/n."""

    written: Basic
    bodies: dict[Basic, Expr]
    """For the symbol of each sum, its term."""
    member: Basic
    plate: Plate

    @staticmethod
    def of(expression: Basic, symbol: Basic, scope: Scope) -> Statistics | None:
        """None unless all its sums have one range, and it mentions the sequence nowhere else."""
        loops = [node for node in nodes(expression) if isinstance(node, (Sum, Mean)) and symbol in free(node)]
        if len({tuple(limit[1:] for limit in loop.args[1:]) for loop in loops}) != 1 or len(loops[0].args) != 2:
            return None
        (plate,) = renamed_apart((Plate(*loops[0].args[1]),))[1]
        names: dict[Expr, Basic] = {}

        def total(term: Expr) -> Expr:
            if symbol not in free(term):
                return summed(term, (plate,), scope)
            sign = {"nonnegative": True} if scope.facts.nonnegative(term) else {}
            return names.setdefault(term, Dummy("T", real=True, **sign))

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if node not in loops:
                return rebuild(node, parts)
            body = replace(parts[0], {parts[1][0]: plate.variable})
            terms = collect(body, frozenset((*names.values(), symbol, plate.variable))).items()
            split = [(c, *f.as_independent(symbol, plate.variable, as_Add=False)) for f, c in terms]
            whole = Add(*(c * outside * total(inside) for c, outside, inside in split))
            return whole / plate.size if isinstance(node, Mean) else whole

        written, terms = rewrite(expression, rule), Tuple(*names)
        found = members(terms, symbol)
        # The terms are independent only if each has its own member, and no other sum or outer index in it.
        is_plain = len(found) == 1 and free(Tuple(terms, *plate)) <= free(expression) | {plate.variable}
        if symbol in free(written) or not is_plain or not runs_once_over(found[0], (plate,)):
            return None
        return Statistics(
            written, {name: term for term, name in names.items() if name in free(written)}, found[0], plate
        )
