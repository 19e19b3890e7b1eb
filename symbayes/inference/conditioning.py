"""The bar in a query. What follows it is observed in a copy of the model, and the call is put to that posterior."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace as updated
from functools import cached_property, lru_cache
from itertools import count
from typing import Any, Self

from sympy import Basic, Eq, MatrixSymbol, S, Sum, Symbol, Tuple

from symbayes.calculus.rewrite import Restatement
from symbayes.calculus.strategies import Plan, Planner, members_drawn
from symbayes.errors import DomainError, UnsupportedError
from symbayes.inference.posterior import Posterior
from symbayes.model.expressions import is_condition
from symbayes.model.scope import node_indices
from symbayes.model.structure import Definition, Event, Graph, Layout
from symbayes.special import Element, Member, Requirement, conjuncts, free, nodes, rebuild, replace, rewrite
from symbayes.special.matrices import ENTRY, is_matrix

_TRAITS = {"integer": "integer", "positive": ">", "nonnegative": ">="}


class Conditioned(Posterior):
    """A posterior, given further variables, members, expressions and events."""

    def __init__(self, before: Posterior, given: Iterable[Basic]) -> None:
        self.before, self.given = before, tuple(given)
        self.stand_ins: dict[Basic, Basic] = {}
        """The observed symbol for each member or expression that is given, with what it stands for."""
        self.derived: dict[Basic, Definition] = {}
        """The derived quantities that are given by name."""
        self.fixed: dict[Basic, Basic] = {}
        """The symbols that an equation gives a value."""
        self.events: list[Basic] = []
        super().__init__(before.resolved, before.values)
        for item in self.given:
            self._take(item)
        events = (Event(replace(event, self._names)) for event in self.events)
        self.graph = updated(self.graph, events=(*self.graph.events, *events))

    def _take(self, item: Basic) -> None:
        if not is_condition(item):
            self._observe(item)
            return
        for event in conjuncts(item):
            sides = (event.args, event.args[::-1]) if isinstance(event, Eq) else ()
            node, value = next((pair for pair in sides if self._is_open(pair[0]) and self._is_known(pair[1])), (0, 0))
            if isinstance(node, Basic):
                self.fixed[self._observe(node)] = value
            elif event is S.false:
                raise DomainError("the event after the bar has probability 0")
            elif event is not S.true:
                self.events.append(event)

    def _is_open(self, node: Basic) -> bool:
        """As in `observe x == 1`, an equation gives a value only to a variable that the model names."""
        whole = node.args[0] if isinstance(node, Element) else node
        named = self.graph.random.union(each.symbol for each in self.graph.definitions) - self.graph.observed
        return whole in named and node not in self._names and whole not in self.derived

    def _is_known(self, value: Basic) -> bool:
        return free(value).isdisjoint(self.before.resolved.random - self.before.resolved.observed)

    @property
    def _names(self) -> dict[Basic, Basic]:
        return {value: symbol for symbol, value in self.stand_ins.items()}

    def _observe(self, node: Basic) -> Basic:
        graph = self.graph
        definition = next((each for each in graph.definitions if each.symbol == node), None)
        if node in graph.random:
            self.graph = updated(graph, observed=graph.observed | {node})
            return node
        if definition is not None and (definition.plates or is_matrix(node)):
            self.graph, self.derived[node] = updated(graph, observed=graph.observed | {node}), definition
            return node
        value = node if definition is None else definition.value
        if loose := free(value).intersection(plate.variable for plate in graph.plates):
            raise UnsupportedError(f"{value} is given under a loop over {min(map(str, loose))}; write each term out")
        traits = {trait: True for trait in _TRAITS if not is_matrix(value) and getattr(value, f"is_{trait}")}
        name = _fresh(value, graph) if definition is None else node.name
        symbol = MatrixSymbol(name, *value.shape) if is_matrix(value) else Symbol(name, real=True, **traits)
        message = f"{node} cannot take this value"
        rules = tuple(Requirement(symbol, _TRAITS[trait], 0, message) for trait in traits)
        if definition is None:
            self.stand_ins[symbol] = value
        else:
            self.derived[symbol] = definition
        self.graph = updated(
            graph,
            symbols={**graph.symbols, name: symbol},
            definitions=(*(d for d in graph.definitions if d is not definition), Definition(symbol, symbol, value)),
            observed=graph.observed | {symbol},
            data_requirements={**graph.data_requirements, symbol: rules},
            layouts={**graph.layouts, name: Layout((), value.shape)} if is_matrix(value) else graph.layouts,
        )
        return symbol

    def with_values(self, values: Mapping[str, Any]) -> Self:
        return type(self)(self.before.with_values(values), self.given)

    @cached_property
    def planner(self) -> Planner:
        found = members_drawn(self.graph, {}) if self.stand_ins else None
        return Planner(self.graph, self.values, Plan(self.graph, (found,)) if isinstance(found, Restatement) else None)

    @property
    def without_events(self) -> Posterior:
        equations = (Eq(self.stand_ins.get(s, s), value, evaluate=False) for s, value in self.fixed.items())
        given = (*(item for item in self.given if not is_condition(item)), *equations)
        return conditioned(self.before, given) if given else self.before

    @cached_property
    def prior(self) -> Posterior:
        return self.before.prior

    @property
    def symbols(self) -> frozenset[Basic]:
        """Those that an answer is a function of."""
        return self.graph.observed.difference(self.before.resolved.observed, self.fixed)

    def translate(self, expression: Basic) -> Basic:
        """With the observed symbol in place of each member or expression that is given."""
        return replace(expression, self._names | {d.value: s for s, d in self.derived.items() if not d.plates})

    def restore(self, answer: Basic) -> Basic:
        """In the model's own names, and with the values that equations gave."""
        return replace(answer, self.stand_ins | self.fixed)

    def with_totals(self, answer: Basic) -> Basic:
        """With the totals that the support of a given vector fixes: its counts sum to n, or its shares to 1."""
        rules = (rule for symbol in self.symbols for rule in self.graph.data_requirements.get(symbol, ()))
        fixed = {_spelt(rule.left): rule.right for rule in rules if rule.relation == "==" and not rule.plates}
        sums = (node for node in nodes(answer) if isinstance(node, Sum))
        return replace(answer, {node: fixed[key] for node in sums if (key := _spelt(node)) in fixed})

    def written_out(self, answer: Basic) -> Basic:
        """As a function of drawn variables alone, which a further question can average over."""

        def rule(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
            whole = node.args[0] if isinstance(node, (Element, Member)) else node
            if (each := self.derived.get(whole)) is None or (whole is node) == bool(each.plates):
                return rebuild(node, arguments)
            return replace(each.value, dict(zip(node_indices(each.node), node_indices(node), strict=True)))

        answer = rewrite(self.restore(answer), rule) if self.derived else self.restore(answer)
        if left := free(answer).intersection(self.derived):
            raise UnsupportedError(f"no rule averages this function of all of {min(map(str, left))}")
        return answer


def _spelt(total: Basic) -> Basic:
    """One spelling for sums that differ only in their index."""
    if not (isinstance(total, Sum) and len(total.limits) == 1):
        return total
    index, *ends = total.limits[0]
    return Tuple(replace(total.function, {index: ENTRY}), *ends)


def _fresh(value: Basic, graph: Graph) -> str:
    stem = "_".join(map(str, value.args)) if isinstance(value, Element) else "g"
    stem = stem if stem.isidentifier() else "g"
    return next(name for name in (stem + "g" * extra for extra in count()) if name not in graph.symbols)


@lru_cache(maxsize=32)
def conditioned(posterior: Posterior, given: tuple[Basic, ...]) -> Conditioned:
    """Calls with one bar share one elimination."""
    return Conditioned(posterior, given)
