"""The law of a model's data when some of its unknowns are held fixed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from dataclasses import replace as updated
from functools import cached_property, partial
from typing import Any

from sympy import Basic, ImmutableMatrix, MatrixBase, S, Tuple

from symbayes.algebra import Facts, mentions, tidy
from symbayes.calculus.ancestry import constrained
from symbayes.calculus.factors.densities import expressions_of, support_of
from symbayes.calculus.factors.kernel import Constraint, Kernel
from symbayes.calculus.nodes import relation
from symbayes.calculus.plates import members
from symbayes.calculus.scope import Scope
from symbayes.errors import ModelError, UnsupportedError
from symbayes.families.built import Objective
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import real_where
from symbayes.model.parents import owner
from symbayes.model.structure import Draw, Graph
from symbayes.oracle import substitute
from symbayes.special import Fold, Plate, Requirement, free, nodes, rebuild, replace, rewrite
from symbayes.special.definiteness import DEFINITE, definiteness
from symbayes.special.matrices import has_matrix, is_matrix

MOST_UNFOLDED_STEPS = 60


def parents_of(draw: Draw) -> frozenset[Basic]:
    return free(expressions_of(draw.law)).difference(draw.symbols)


def is_chained(graph: Graph, symbol: Basic) -> bool:
    """Whether the law of one member of the sequence mentions another."""
    own = (draw for draw in graph.draws if symbol in draw.symbols)
    return any(set(members(expressions_of(draw.law), symbol)) - set(draw.nodes) for draw in own)


def roots(graph: Graph) -> frozenset[Basic]:
    """The variables with no random parent in any of their statements."""
    children = (symbol for draw in graph.draws if parents_of(draw) & graph.random for symbol in draw.symbols)
    return frozenset(symbol for draw in graph.draws for symbol in draw.symbols).difference(children)


def unfolded(expression: Basic, values: Mapping[str, Any]) -> Basic:
    """With each short scalar recursion of known length written out, so that its form in the data shows."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, Fold) or any(map(has_matrix, parts)):
            return rebuild(node, parts)
        result, state, now, step, (index, *ends) = parts
        first, last = (substitute(end, values) for end in ends)
        if not (first.is_Integer and last.is_Integer and last - first < MOST_UNFOLDED_STEPS):
            return rebuild(node, parts)
        for place in range(first, last + 1):
            now = [tidy(value) for value in replace(step, {index: S(place), **dict(zip(state, now, strict=True))})]
        return tidy(replace(result, dict(zip(state, now, strict=True))))

    return rewrite(expression, rule) if any(isinstance(node, Fold) for node in nodes(expression)) else expression


def descendants(graph: Graph, symbols: Iterable[Basic]) -> set[Basic]:
    """Without the symbols themselves."""
    own = set(symbols)
    reached = set(own)
    for draw in graph.draws:
        reached.update(draw.symbols if parents_of(draw) & reached else ())
    return reached - own


def ancestors(graph: Graph, symbols: Iterable[Basic], stop: Iterable[Basic] = ()) -> set[Basic]:
    """With the symbols themselves. The parents of those in `stop` are not followed."""
    reached, ends = set(symbols), set(stop)
    for draw in reversed(graph.draws):
        reached |= parents_of(draw) if (reached - ends).intersection(draw.symbols) else set()
    return reached & graph.random


def data_of(graph: Graph) -> frozenset[Basic]:
    """What is observed; where nothing is, the variables that have a random parent and no child."""
    if graph.observed or graph.events:
        return graph.observed
    used = frozenset().union(*map(parents_of, graph.draws))
    return frozenset(s for draw in graph.draws if parents_of(draw) & graph.random for s in draw.symbols) - used


def with_fixed(graph: Graph, draws: Iterable[Draw], facts: Iterable[Basic] = ()) -> Graph:
    """The model of these draws alone, with nothing observed: every other variable is a constant in its support."""
    kept = tuple(draws)
    bounds = [
        bound
        for draw in graph.draws
        if draw not in kept
        for node in draw.nodes
        for bound in support_of(draw.law, node, draw.law.continuous)
    ]
    rules = [Requirement(fact, "holds") for fact in (*bounds, *facts)]
    return updated(
        graph, draws=kept, definitions=(), events=(), observed=frozenset(), requirements=(*graph.requirements, *rules)
    )


@dataclass(frozen=True)
class Likelihood:
    """The data that depend on some parameters, with the latent variables between them."""

    model: Graph
    parameters: tuple[Basic, ...]
    """Nodes: a symbol, or the general member of a plate."""
    values: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Those of the constants are used, where the latent variables can be integrated out only at known sizes."""

    def posterior(self, graph: Graph) -> Posterior:
        data = {symbol.name for symbol in self.model.observed}
        return Posterior(graph, {name: value for name, value in self.values.items() if name not in data})

    @property
    def symbols(self) -> frozenset[Basic]:
        return frozenset(map(owner, self.parameters))

    @property
    def names(self) -> str:
        return ", ".join(map(str, self.parameters))

    @cached_property
    def plates(self) -> tuple[Plate, ...]:
        own = {draw.plates for draw in self.model.draws if self.symbols.intersection(draw.symbols)}
        if len(own) > 1:
            raise UnsupportedError(f"{self.names} are not under the same plates")
        return next(iter(own), ())

    @cached_property
    def data(self) -> frozenset[Basic]:
        below = descendants(self.model, self.symbols)
        if hidden := constrained(self.model) & self.model.random & (below | self.symbols):
            raise UnsupportedError(
                f"{min(map(str, hidden))} is observed through an event or a derived quantity, so the model does not "
                f"say what else might have been observed; give the data a law of their own, or {self.names} a Density"
            )
        if not (found := data_of(self.model) & below):
            raise ModelError(f"nothing observed depends on {self.names}, so there is no likelihood")
        return found

    @cached_property
    def draws(self) -> tuple[Draw, ...]:
        """Of the data and the latent variables. Any other unknown, and any other datum, is held fixed."""
        graph = self.model
        below = descendants(graph, self.symbols)
        # A plate of effects that enter beside the parameters is as latent as one drawn from them.
        effects = {s for d in graph.draws if len(d.plates) > len(self.plates) and d.law.normalised for s in d.symbols}
        moving = below | (effects - data_of(graph) - self.symbols)
        needed = ancestors(graph, self.data, graph.random - moving) & moving
        found = tuple(draw for draw in graph.draws if needed.intersection(draw.symbols))
        if any(isinstance(draw.law, Objective) for draw in found):
            raise UnsupportedError(f"another objective prior depends on {self.names}")
        return found

    @property
    def latent(self) -> frozenset[Basic]:
        return frozenset(symbol for draw in self.draws for symbol in draw.symbols) - self.data

    @cached_property
    def allowed(self) -> tuple[Constraint, ...]:
        """What the laws need of the parameters, and what makes a kernel that the user wrote a density."""
        if all(draw.law.normalised for draw in self.draws):
            return self._declared
        graph = updated(with_fixed(self.model, self.draws, (c for c, _ in self._declared)), observed=self.data)
        rules = Posterior(graph).joint.requirements[len(graph.assumptions) :]
        return *self._declared, *((rule.condition, rule.plates) for rule in rules if mentions(rule, self.symbols))

    @cached_property
    def _declared(self) -> tuple[Constraint, ...]:
        rules = (
            (condition, (*draw.plates, *plates))
            for draw in self.model.draws
            if parents_of(draw) & self.symbols
            for condition, plates in self._needs(draw)
            if mentions(condition, self.symbols)
        )
        return tuple(
            dict.fromkeys(
                (condition, tuple(p for p in plates if p.variable in free(condition) and p not in self.plates))
                for condition, plates in rules
            )
        )

    def _needs(self, draw: Draw) -> Iterator[Constraint]:
        yield from ((c, ()) for c in real_where(expressions_of(draw.law), self.symbols, poles=False))
        for rule in (rule for rule in draw.law.requirements() if mentions(rule, self.symbols)):
            if rule.relation[0] in "<>" and not is_matrix(rule.left):
                yield relation(rule.left, rule.relation[0], rule.right), rule.plates
            elif rule.relation == "positive definite" and isinstance(rule.left, MatrixBase):
                corners = (ImmutableMatrix(rule.left[:k, :k]) for k in range(1, rule.left.rows + 1))
                yield from ((relation(tidy(corner.det("berkowitz")), ">"), ()) for corner in corners)
            elif rule.relation == "integer":
                raise UnsupportedError(f"{rule.left} is an integer, and a likelihood has no slope in one")
            elif not self._is_plain(rule):
                raise UnsupportedError(f"no rule tells for which {self.names} it holds that {rule}")

    def _is_plain(self, rule: Requirement) -> bool:
        if rule.relation == "positive definite":
            return definiteness(rule.left) == DEFINITE
        return rule.relation == "!=" or (rule.relation == "==" and tidy(rule.left - rule.right) == 0)

    @cached_property
    def graph(self) -> Graph:
        return with_fixed(self.model, self.draws, (condition for condition, _ in self.allowed))

    @cached_property
    def sampling(self) -> Posterior:
        """Expectations over the data."""
        return self.posterior(self.graph)

    @cached_property
    def observed(self) -> Posterior:
        return self.posterior(updated(self.graph, observed=self.data))

    @cached_property
    def kernel(self) -> Kernel:
        """The density of the data, with the latent variables integrated out."""
        return self.observed.trace.remainder.map(partial(unfolded, values=self.observed.values))

    @cached_property
    def scope(self) -> Scope:
        """The parameters are its unknowns, and it knows their range."""
        return Scope(Facts(self.observed.graph.assumptions), self.symbols)

    @cached_property
    def outer_scope(self) -> Scope:
        """Knows the constants and the other variables, and nothing of the parameters."""
        return Scope(Facts(r for r in self.graph.requirements if not mentions(r, self.symbols)), self.symbols)

    @property
    def requirements(self) -> list[Requirement]:
        """What the data's laws need of the constants and the parameters."""
        moving = self.data | self.latent
        own = (rule.within(draw.plates) for draw in self.draws for rule in draw.law.requirements())
        used = frozenset().union(*(free(Tuple(expressions_of(d.law), *d.plates)) for d in self.draws))
        known = (rule for rule in self.model.requirements if free(rule) <= used)
        return [rule for rule in (*known, *own) if not mentions(rule, moving)]
