"""The values that random variables can take."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sympy import Basic, Expr, S, oo

from symbayes.families import Dirichlet, Distribution, Mixture, Multivariate, Truncated
from symbayes.families.built import Objective
from symbayes.model.scope import node_indices
from symbayes.model.structure import Draw
from symbayes.special import Element, Requirement, free, replace
from symbayes.special.matrix_nodes import Member

MOST_LISTED_VALUES = 4


class Span(NamedTuple):
    """A range of values: one value where the ends agree. The ends of an open one have probability 0."""

    lower: Expr = -oo
    upper: Expr = oo
    open: bool = True
    integer: bool = False


def spans_of(law: Distribution) -> list[Span]:
    """The values of a scalar law, or of an entry of a vector."""
    if isinstance(law, Mixture):
        return [span for part in law.components for span in spans_of(part)]
    if isinstance(law, Dirichlet):
        return [Span(S.Zero, S.One)]
    if isinstance(law, Multivariate):
        return [Span(S.Zero, law.args[0], open=False, integer=True) if law.discrete else Span()]
    if not isinstance(law, Truncated) and (atoms := law.atoms()) is not None:
        return [Span(value, value, open=False) for value, _ in atoms]
    lower, upper = S(law.support.lower), S(law.support.upper)
    if law.on_integers and lower.is_Integer and upper.is_Integer and upper - lower < MOST_LISTED_VALUES:
        return [Span(S(value), S(value), open=False) for value in range(lower, upper + 1)]
    return [Span(lower, upper, open=law.continuous, integer=law.on_integers)]


def owner(node: Basic) -> Basic:
    """The symbol that an element or a member belongs to."""
    while isinstance(node, (Element, Member)):
        node = node.base
    return node


@dataclass
class Parents:
    """The draws of each variable, parents first."""

    draws: dict[Basic, list[Draw]] = field(default_factory=dict)

    def laws(self, symbol: Basic) -> list[Distribution]:
        return [draw.law for draw in self.draws.get(symbol, ())]

    def is_free(self, symbol: Basic) -> bool:
        """Whether it lives on whatever the likelihood allows."""
        return any(isinstance(law, Objective) for law in self.laws(symbol))

    def spans(self, node: Basic) -> list[Span]:
        symbol = owner(node)
        if isinstance(node, Element) and node.base.is_Matrix and node.base.shape[1] != 1:
            diagonal = len(set(node.indices)) == 1 and all(isinstance(law, Multivariate) for law in self.laws(symbol))
            return [Span(S.Zero) if diagonal else Span()]
        indices = node_indices(node.base if isinstance(getattr(node, "base", None), Member) else node)
        found = []
        for draw in self.draws[symbol]:
            own = node_indices(draw.nodes[draw.symbols.index(symbol)])
            swaps = {old: new for old, new in zip(own, indices, strict=False) if old.is_Symbol and old != new}
            for span in spans_of(draw.law):
                # An end that is an earlier element of the chain says nothing on its own.
                lower = -oo if symbol in free(span.lower) else replace(span.lower, swaps)
                upper = oo if symbol in free(span.upper) else replace(span.upper, swaps)
                found.append(span._replace(lower=lower, upper=upper))
        return list(dict.fromkeys(found))

    def nodes_in(self, expression: Basic) -> list[Basic]:
        """The random scalars in an expression, children first."""
        found, pending = {}, [expression]
        while pending:
            node = pending.pop()
            if owner(node) in self.draws:
                found.update({} if node.is_Matrix else {node: None})
            elif not free(node).isdisjoint(self.draws):
                pending.extend(node.args)
        order = list(self.draws)
        return sorted(found, key=lambda node: -order.index(owner(node)))

    def facts(self, expressions: Iterable[Basic], seen: set[Basic] | None = None) -> Iterator[Requirement]:
        """What the ranges say of the random scalars in these expressions, and of those in their ends."""
        seen = set() if seen is None else seen
        for node in (node for expression in expressions for node in self.nodes_in(expression)):
            if node in seen:
                continue
            seen.add(node)
            spans = self.spans(node)
            for ends, relation, outer in (({s.lower for s in spans}, ">", min), ({s.upper for s in spans}, "<", max)):
                if len(ends) == 1 or all(end.is_Number for end in ends):
                    end = outer(ends)
                    reached = any(end in span[:2] and not span.open for span in spans)
                    yield Requirement(node, relation + "=" * reached, end)
                    yield from self.facts([end], seen)
