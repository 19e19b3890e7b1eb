"""From relations, requirements and cases to boxes."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import sympy
from sympy import Add, Basic, Expr, S
from sympy.core.relational import Relational

from symbayes.calculus.conditions import MIRRORED
from symbayes.calculus.nodes import restricted
from symbayes.render.bounds import as_bound, chained, essential
from symbayes.render.boxes import (
    Atom,
    Box,
    Call,
    Fence,
    Rank,
    Row,
    Style,
    connective,
    listed,
    word,
)
from symbayes.render.order import signed
from symbayes.render.products import minus, multiplied, without_sign
from symbayes.render.scalars import IN, ScalarPrinter, related
from symbayes.render.stacks import Grid
from symbayes.special import Length, Requirement, free, nodes, replace

WIDEST_BEFORE_INDICATOR = 120


class ConditionPrinter(ScalarPrinter):
    def _compared(self, left: Expr, relation: str, right: Expr) -> Box:
        if not free(left) and free(right):
            left, relation, right = right, MIRRORED[relation], left
        if left.is_Pow and (left.exp, relation, right) == (2, ">", 0) and len(terms := Add.make_args(left.base)) <= 2:
            first, *rest = sorted(terms, key=lambda term: signed(term)[0])
            left, relation, right = first, "!=", -Add(*rest)
        return related(self.show(left), relation, self.show(right))

    def _Relational(self, node: Relational) -> Box:
        return self._compared(node.lhs, node.rel_op, node.rhs)

    def conjunction(self, conditions: Iterable[Basic]) -> list[Box]:
        """Conditions that all hold. Two that bound one quantity become 0 < θ < 1, or the stricter alone."""
        pending, boxes = essential(conditions), []
        bounds = {x: found for x in pending if (found := as_bound(x))}
        while pending:
            own = bounds.get(first := pending.pop(0))
            if _ends_of_bound(first) and (alike := [x for x in pending if _can_join(first, x)]):
                pending = [x for x in pending if x not in alike]
                each = self.conjunction(_at_indices_of(first, x) for x in (first, *alike))
                boxes.append(self._throughout(listed(each, connective("and")), first.plates))
                continue
            if _is_definite(first) and (alike := list(filter(_is_definite, pending))):
                pending = [x for x in pending if x not in alike]
                *most, last = (self.show(_uninverted(x.left)) for x in (first, *alike))
                boxes.append(Row(listed(most), connective("and"), last, word(" are positive definite")))
                continue
            partner = next((x for x in pending if own and x in bounds and chained(own, bounds[x])), None)
            if own is None or partner is None:
                boxes.append(self.show(first))
                continue
            pending.remove(partner)
            low, high = (
                (own, bounds[partner]) if own[2] == bounds[partner][0] and free(own[2]) else (bounds[partner], own)
            )
            if (low[:2], high[1:]) == ((0, "<="), ("<=", 1)) and low[2].is_integer:
                boxes.append(related(self.show(low[2]), "=", listed([Atom("0"), Atom("1")])))
                continue
            boxes.append(related(related(self.show(low[0]), low[1], self.show(low[2])), high[1], self.show(high[2])))
        return boxes

    def _And(self, node: Basic) -> Box:
        choices = [x for x in node.args if isinstance(x, sympy.Or)]
        plain = self.conjunction(x for x in node.args if x not in choices)
        return listed([*plain, *(Fence(self.show(x)) for x in choices)], connective("and"))

    def _Or(self, node: Basic) -> Box:
        parts = (Fence(self.show(x)) if isinstance(x, sympy.And) else self.show(x) for x in node.args)
        return listed(parts, connective("or"))

    def _Not(self, node: Basic) -> Box:
        return Row(word("not "), Fence(self.show(node.args[0])), rank=Rank.RELATION)

    def _Contains(self, node: Basic) -> Box:
        return Row(self.show(node.args[0]), IN, self.show(node.args[1]), rank=Rank.RELATION)

    def _Requirement(self, node: Requirement) -> Box:
        if node.relation in MIRRORED:
            box = self._compared(node.left, node.relation, node.right)
        elif node.relation == "holds":
            box = self.show(node.left)
        else:
            trait = "an integer" if node.relation == "integer" else node.relation
            subject = _uninverted(node.left) if trait == "positive definite" else node.left
            box = Row(self.show(subject), word(f" is {trait}"), rank=Rank.RELATION)
        return self._throughout(box, node.plates) if node.plates else box

    def _throughout(self, condition: Box, plates: Collection[Any]) -> Box:
        spans = (Row(word("all "), self.show(p[0])) if p[2].has(Length) else self.span(p) for p in plates)
        return Row(condition, connective("for"), listed(spans, connective("and")), rank=Rank.RELATION)

    def _Piecewise(self, node: Expr) -> Box:
        if (found := restricted(node)) and self.show(found[0]).set(Style.DISPLAY).width < WIDEST_BEFORE_INDICATOR:
            indicator = Call(Atom(r"\mathbf{1}", "𝟙", 5.8), Fence(self.show(found[1]), "{}", hugs=True))
            negative, size = without_sign(self.show(found[0]))
            box = multiplied([size] * (found[0] not in (1, -1)) + [indicator])
            return minus(box) if negative else box
        rows = [
            [self.show(value), word("otherwise") if when is S.true else Row(word("if "), self.show(when))]
            for value, when in node.args
        ]
        return Grid("cases", rows)


def _is_definite(condition: Basic) -> bool:
    return isinstance(condition, Requirement) and condition.relation == "positive definite" and not condition.plates


def _uninverted(matrix: Basic) -> Basic:
    return matrix.arg if isinstance(matrix, sympy.Inverse) else matrix


def _ends_of_bound(condition: Basic) -> list[Any]:
    """Those of the plates over which it is an inequality."""
    is_bound = isinstance(condition, Requirement) and condition.relation in MIRRORED
    return [plate[1:] for plate in condition.plates] if is_bound else []


def _can_join(first: Basic, other: Basic) -> bool:
    """Whether the other has the same ranges, and no use of its own for the indices of the first."""
    if _ends_of_bound(first) != _ends_of_bound(other):
        return False
    foreign = {plate[0].name for plate in first.plates} - {plate[0].name for plate in other.plates}
    return not any(node.is_Symbol and node.name in foreign for node in nodes(other))


def _at_indices_of(model: Requirement, bound: Requirement) -> Requirement:
    swaps = {own[0]: other[0] for own, other in zip(bound.plates, model.plates, strict=True)}
    return Requirement(replace(bound.left, swaps), bound.relation, replace(bound.right, swaps))
