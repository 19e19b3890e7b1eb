"""The values that random variables can take."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sympy import Basic, Expr, Mul, Piecewise, S, oo

from symbayes.families import CRP, Dirichlet, Distribution, Mixture, Multivariate, Truncated
from symbayes.families.built import Kernel, Objective
from symbayes.families.multivariate_correlation import LKJ
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.model.scope import node_indices
from symbayes.model.structure import Draw
from symbayes.special import Element, Requirement, compared, free, nodes, replace
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_nodes import Det, Member, Stack, Trace
from symbayes.special.requirements import RELATIONS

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
    if isinstance(law, CRP):
        return [Span(S.One, law.shape[0], open=False, integer=True)]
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
    while isinstance(node, (Element, Member)) or (isinstance(node, Stack) and node.sequence is not None):
        node = node.sequence if isinstance(node, Stack) else node.base
    return node


def _misses(own: Expr, index: Expr, starts: dict[Basic, Expr]) -> bool:
    """Whether a statement's left side plainly does not cover an index."""
    return bool(index.is_Integer and (own != index if own.is_Integer else (starts.get(own, own) - index).is_positive))


class Parents:
    """The draws of each variable, parents first."""

    def __init__(self, draws: Iterable[Draw]) -> None:
        self.draws: dict[Basic, list[Draw]] = {}
        for draw in draws:
            for symbol in draw.symbols:
                self.draws.setdefault(symbol, []).append(draw)
        self.order = {symbol: place for place, symbol in enumerate(self.draws)}

    def laws(self, symbol: Basic) -> list[Distribution]:
        return [draw.law for draw in self.draws.get(symbol, ())]

    def is_free(self, symbol: Basic) -> bool:
        """Whether it lives on whatever the likelihood allows."""
        return any(isinstance(law, Objective) for law in self.laws(symbol))

    def spans(self, node: Basic) -> list[Span]:
        symbol = owner(node)
        if isinstance(node, Element) and node.base.is_Matrix and node.base.shape[1] != 1:
            return [Span(S.Zero) if len(set(node.indices)) == 1 and self.is_definite(node.base) else Span()]
        indices = node_indices(node.base if isinstance(getattr(node, "base", None), Member) else node)
        found = []
        for draw in self.draws[symbol]:
            own = node_indices(draw.nodes[draw.symbols.index(symbol)])
            starts = {plate.variable: plate.lower for plate in draw.plates}
            if any(_misses(old, new, starts) for old, new in zip(own, indices, strict=False)):
                continue
            swaps = {old: new for old, new in zip(own, indices, strict=False) if old.is_Symbol and old != new}
            for span in spans_of(draw.law):
                # An end that is an earlier element of the chain says nothing on its own.
                lower = -oo if symbol in free(span.lower) else replace(span.lower, swaps)
                upper = oo if symbol in free(span.upper) else replace(span.upper, swaps)
                found.append(span._replace(lower=lower, upper=upper))
        return list(dict.fromkeys(found)) or [Span()]

    def implies(self, rule: Requirement) -> bool:
        """Whether a variable's range plainly meets a numeric bound. This spares most models any algebra."""
        side = rule.relation[0]
        if side not in "<>" or owner(rule.left) not in self.draws:
            return False
        ends = [(span.lower if side == ">" else span.upper, span.open) for span in self.spans(rule.left)]
        return all(
            end.is_Number and compared(RELATIONS[f"{side}=" if missed else rule.relation], end, rule.right)
            for end, missed in ends
        )

    def is_definite(self, value: Basic) -> bool:
        """Whether it is a random matrix whose law makes it positive definite."""
        laws = self.laws(owner(value)) if is_matrix(value) and value.shape[1] != 1 else []
        if laws and not any(law.normalised for law in laws):
            # A kernel states no range, so a matrix that serves as a covariance ranges over covariances.
            rules = (rule for draws in self.draws.values() for draw in draws for rule in draw.law.requirements())
            return any(rule.relation == "positive definite" and rule.left == value for rule in rules)
        return bool(laws) and all(isinstance(law, (OfDefinite, LKJ)) for law in laws)

    def matrix_facts(self, expression: Basic) -> Iterator[Requirement]:
        for node in nodes(expression):
            if isinstance(node, (Det, Trace)) and self.is_definite(node.matrix):
                yield Requirement(node, ">")

    def restrictions(self, symbols: Iterable[Basic]) -> Iterator[Basic]:
        """The conditions outside which these variables' kernels are 0."""
        for laws in map(self.laws, symbols):
            for factor in Mul.make_args(laws[0].kernel) if len(laws) == 1 and isinstance(laws[0], Kernel) else ():
                if isinstance(factor, Piecewise) and len(factor.args) == 2 and factor.args[1].expr == 0:
                    yield factor.args[0].cond

    def nodes_in(self, expression: Basic) -> list[Basic]:
        """The random scalars in an expression, children first."""
        found: dict[Basic, None] = {}
        pending = [expression]
        while pending:
            node = pending.pop()
            if owner(node) in self.draws:
                found.update({} if node.is_Matrix else {node: None})
            elif any(symbol in self.draws for symbol in free(node)):
                pending.extend(node.args)
        return sorted(found, key=lambda node: -self.order[owner(node)])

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
