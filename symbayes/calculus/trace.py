"""The record of an elimination, from which answers, derivations and their checks are all read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as updated
from functools import cached_property
from typing import Any

from sympy import And, Basic, Eq, Expr, Ne, Piecewise, S

from symbayes.algebra import size
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.graph import FactorGraph
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import Alternatives, surface
from symbayes.calculus.products import polished
from symbayes.calculus.rewrite import Rewrite
from symbayes.calculus.scope import Scope
from symbayes.special import Generic, free, holds_kind, replace

LARGEST_SIMPLIFIED = 20_000
Source = tuple[Conditional, Basic, Basic]
"""A conditional, its unknown or one member of its plate, and the symbol that stands for that in another trace."""


@dataclass(frozen=True)
class Trace:
    """A joint law as a product of conditionals, in the order of elimination. Each depends only on later unknowns."""

    conditionals: tuple[Conditional, ...]
    remainder: Kernel
    """The integral over all the unknowns."""
    scope: Scope
    factors: FactorGraph | None = None
    """What was integrated."""
    bounds: tuple[Basic, ...] = ()
    """What holds of the unknowns wherever they have mass."""
    abbreviations: dict[Basic, Expr] = field(default_factory=dict)
    """Constants of an earlier trace that this one knows only by a symbol."""
    definitions: tuple[tuple[Basic, Expr], ...] = ()
    """The unknowns that a change of variable added, each with its value."""
    sources: tuple[Source, ...] = ()
    """The laws of an earlier trace whose product this one integrates."""

    @cached_property
    def supports(self) -> Scope:
        return self.scope.assuming(*self.bounds)

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """Answers that have been worked out over this trace."""
        return {}

    def mentioned(self, expression: Basic) -> list[Conditional]:
        return [each for each in self.conditionals if each.unknown.symbol in free(expression)]

    def ancestry(self, expression: Basic) -> list[Conditional]:
        """The conditionals of the expression's unknowns, and of those that their laws depend on."""
        needed, found = set(free(expression)), []
        for conditional in self.conditionals:
            if conditional.unknown.symbol in needed:
                found.append(conditional)
                needed |= conditional.parents
        return found

    def assuming(self, *facts: Basic) -> Trace:
        if not facts:
            return self
        conditionals = tuple(updated(each, outer=each.outer.assuming(*facts)) for each in self.conditionals)
        return updated(self, conditionals=conditionals, scope=self.scope.assuming(*facts))

    def extended(self, new: Sequence[Conditional]) -> Trace:
        """With further unknowns, whose laws may mention these."""
        bounds = (*self.bounds, *(bound for each in new for bound in each.local.conditions))
        scope = self.scope.including(*(each.variable for each in new))
        return updated(self, conditionals=(*new, *self.conditionals), scope=scope, bounds=bounds)

    def written_out(self, expression: Basic) -> Basic:
        return replace(expression, self.abbreviations)

    def simplified(self, value: Basic) -> Basic:
        if size(value) > LARGEST_SIMPLIFIED and not holds_kind(value, Alternatives):
            return value
        return _with_distinct_constants(polished(self.scope.facts.refine(value)))


@dataclass(frozen=True)
class Reduction:
    """A question rewritten: to its answer, or to a simpler question about the unknowns of `trace`."""

    rule: str
    before: Any
    after: Any
    trace: Trace
    substeps: tuple[Rewrite, ...] = ()
    conditions: tuple[Basic, ...] = ()


class Working:
    """Collects the reductions that an answer rests on."""

    def __init__(self, trace: Trace, steps: Iterable[Rewrite] = ()) -> None:
        self.trace, self.steps = trace, list(steps)

    def __call__(self, step: Rewrite) -> Any:
        self.steps.append(step)
        return step.after

    def gives(self, rule: str, before: Any, after: Any) -> Reduction:
        return Reduction(rule, before, after, self.trace, tuple(self.steps))


def _with_distinct_constants(value: Basic) -> Basic:
    """Treats two atoms that happen to coincide as an exception, so that the formula need not mention it."""
    if not isinstance(value, Expr) or value.is_Matrix or not holds_kind(value, Piecewise):
        return value
    tests = {c for node in surface(value, free(value)) if isinstance(node, Piecewise) for _, c in node.args}
    ties = [
        c for c in tests if isinstance(c, (Eq, Ne)) and c.lhs.is_Symbol and c.rhs.is_Symbol and not c.lhs.is_integer
    ]
    if not ties:
        return value
    generic = polished(replace(value, {tie: S(isinstance(tie, Ne)) for tie in ties}))
    return (
        value
        if generic.has(S.NaN, S.ComplexInfinity)
        else Generic(generic, And(*(Ne(*tie.args) for tie in ties)), value)
    )
