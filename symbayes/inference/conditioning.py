"""The bar in a query. What follows it is observed in a copy of the model, and the call is put to that posterior."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import cached_property, lru_cache
from itertools import count
from typing import Any, Self

from sympy import And, Basic, Dummy, Eq, Expr, Integral, MatrixSymbol, Or, S, Sum, Symbol, Tuple, oo

from symbayes.calculus.conditions import simplified
from symbayes.calculus.existence import has_guard, unguarded
from symbayes.calculus.nodes import as_plain_sums, dimensions, indicator
from symbayes.errors import DomainError, ImproperPosteriorError, UnsupportedError
from symbayes.inference.posed import almost_surely
from symbayes.inference.posterior import Posterior
from symbayes.inference.requirements import IMPOSSIBLE
from symbayes.model.expressions import is_condition
from symbayes.model.reads import parts
from symbayes.model.scope import node_indices
from symbayes.model.structure import Ask, Bar, Definition, Event, Graph, Layout
from symbayes.special import Element, Member, Requirement, Where, free, nodes, rebuild, replace, rewrite
from symbayes.special.matrices import is_matrix
from symbayes.special.requirements import split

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
        for event in And.make_args(item):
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


def _fresh(value: Basic, graph: Graph) -> str:
    stem = "_".join(map(str, value.args)) if isinstance(value, Element) else "g"
    stem = stem if stem.isidentifier() else "g"
    return next(name for name in (stem + "g" * extra for extra in count()) if name not in graph.symbols)


@lru_cache(maxsize=32)
def conditioned(posterior: Posterior, given: tuple[Basic, ...]) -> Conditioned:
    """Calls with one bar share one elimination."""
    return Conditioned(posterior, given)


def is_defined(ask: Ask, value: Expr) -> Requirement:
    return Requirement(value, "<=", oo, f"{ask.name}({', '.join(map(str, ask.arguments))}) must be defined")


@dataclass(frozen=True)
class Stage:
    """One call with the answers inside it put in, as a query with no bar to the posterior that its bar gives."""

    call: Ask
    """As it was written."""
    posterior: Posterior
    query: Basic
    answer: Basic


class Nested:
    """Answers the calls of a query from the inside out. An inner answer is a random variable to the call round it."""

    def __init__(self, posterior: Posterior, plain: Callable[[Posterior, Basic], Basic]) -> None:
        """`plain` answers a query with no bar."""
        self.posterior, self.plain = posterior, plain
        self.stages: dict[Ask, Stage] = {}
        """Each after those that it rests on."""

    def answer(self, query: Basic) -> Basic:
        bare = split(query)[0]

        def outermost(call: Ask) -> tuple[Basic, Iterable[Requirement]]:
            stage = self._stage(call)
            restore = stage.posterior.restore if isinstance(stage.posterior, Conditioned) else S
            if isinstance(stage.answer, Tuple):
                return restore(stage.answer), ()
            value, rules = split(restore(stage.answer))
            # Inside a `Where`, SymPy cannot cancel it against another that may diverge.
            is_doubtful = call != bare and not is_matrix(value) and (has_guard(value) or dimensions(value))
            return Where(
                value, Requirement(value, "<=", oo, f"{_named(call)} must be defined")
            ) if is_doubtful else value, rules

        value, rules = _with_calls(query, outermost)
        return Where(value, *rules)

    def inner(self, expression: Basic, may_be_infinite: bool = False) -> tuple[Basic, list[Requirement]]:
        """The expression with its calls answered, and what must then hold with probability 1."""
        return _with_calls(expression, lambda call: self._random_variable(call, may_be_infinite))

    def given(self, bar: Bar) -> tuple[Posterior, list[Requirement]]:
        """The posterior given what follows the bar, and what that needs of the constants and of the given values."""
        if not bar.given:
            return self.posterior, []
        (given, own), rules = self.inner(Tuple(bar.args[0], bar.args[2]))
        known = tuple(item for item in given if not is_condition(item))
        needs = almost_surely(conditioned(self.posterior, known), [*own, *rules]) if own or rules else []
        return conditioned(self.posterior, tuple(given)), needs

    def _stage(self, call: Ask) -> Stage:
        if call not in self.stages:
            bar = call.bar or Bar()
            here, needs = self.given(bar)
            # The mean of a quantity that may be infinite is defined; most other uses of it are not.
            is_mean = call.name == "E" and isinstance(call.arguments[0], Ask)
            arguments, inside = self.inner(Tuple(*call.arguments), is_mean)
            own, further = self.inner(bar.args[1])
            query = Where(Ask(call.name, *arguments), *own, *inside, *further, *needs)
            try:
                found = self.plain(here, here.translate(query) if isinstance(here, Conditioned) else query)
            except DomainError as error:
                if str(error) != IMPOSSIBLE or not bar.given:
                    raise
                raise DomainError(f"what follows the bar in {_named(call)} has probability 0") from None
            self.stages[call] = Stage(call, here, query, found)
        return self.stages[call]

    def _random_variable(self, call: Ask, may_be_infinite: bool) -> tuple[Basic, list[Requirement]]:
        stage = self._stage(call)
        here, leaves = stage.posterior, [node for node in nodes(stage.answer) if isinstance(node, Where)]
        outermost = {node: node.args[0] for node in leaves} if isinstance(stage.answer, Tuple) else {}
        value, rules = split(stage.answer)
        value, rules = replace(value, outermost), [*rules, *(rule for node in outermost for rule in node.args[1:])]
        if not isinstance(here, Conditioned):
            return value, rules
        if here.symbols:
            rules = [*self._not_automatic(here, rules), *self._possible(here, call)]
            value = here.simplified(as_plain_sums(value, here.symbols))
        if here.symbols and isinstance(value, Expr) and not is_matrix(value) and has_guard(value):
            formula, existence = unguarded(value)
            legal, word = (existence.defined, "defined") if may_be_infinite else (existence.finite, "finite")
            rules.append(Requirement(legal, "holds", 0, f"{_named(call)} must be {word}"))
            value = updated(existence, reason=S.Zero).around(formula) if may_be_infinite else formula
        return here.written_out(_apart(value, self.posterior.resolved.random)), [here.written_out(r) for r in rules]

    def _not_automatic(self, here: Conditioned, rules: Iterable[Requirement]) -> Iterator[Requirement]:
        """Values drawn from a proper posterior are possible with probability 1, and leave a proper posterior."""
        automatic = set(here.requirements_for(Tuple(Ask("E", Tuple(*here.graph.random)))))
        yield from (rule for rule in rules if rule not in automatic or free(rule).isdisjoint(here.symbols))
        if self.posterior.joint.is_improper:
            yield from (rule for rule in self.posterior.requirements if rule.error is ImproperPosteriorError)

    def _possible(self, here: Conditioned, call: Ask) -> Iterator[Requirement]:
        """That the events after the bar have positive probability, given the values there."""
        if here.events:
            known = [item for item in here.given if not is_condition(item)]
            wider = conditioned(
                self.posterior, (*known, *(Eq(here.stand_ins.get(s, s), v) for s, v in here.fixed.items()))
            )
            chance = wider.simplified(wider.expectation(indicator(And(*here.events))))
            rule = simplified(chance > 0, wider.scope.facts)
            yield Requirement(rule, "holds", 0, f"the event after the bar in {_named(call)} must be possible")
        yield from (
            r for r in here.graph.assumptions if not free(r).isdisjoint(here.fixed) and free(r).isdisjoint(here.symbols)
        )


def _named(call: Ask) -> str:
    """The call as it is written."""

    def written(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, Ask):
            return rebuild(node, arguments)
        ask = Ask(*arguments)
        lists = (", ".join(map(str, items)) for items in (ask.arguments, ask.bar.given if ask.bar else ()) if items)
        return Symbol(f"{ask.name}({' | '.join(lists)})", real=True)

    return str(rewrite(call, written))


def _with_calls(
    expression: Basic, answered: Callable[[Ask], tuple[Basic, Iterable[Requirement]]]
) -> tuple[Basic, list[Requirement]]:
    """With an answer in place of each outermost call; and the answers' requirements, where each call is reached."""
    calls, pending = {}, [expression]
    while pending:
        if isinstance(node := pending.pop(), Ask):
            calls[node] = Dummy(real=True)
        elif node.has(Ask):
            pending += reversed(node.args)
    found = {call: answered(call) for call in calls}
    values, rules = {call: value for call, (value, _) in found.items()}, []
    reached = [part for part in parts([expression]) if part.node in found]
    places = {part.node for part in reached}
    for call, plates, guard in [*reached, *((call, (), S.true) for call in found if call not in places)]:
        guard = replace(guard, values)
        for rule in found[call][1]:
            if guard is not S.true and rule.relation not in ("symmetric", "positive definite"):
                rule = Requirement(Or(~guard, rule.condition), "holds", 0, *rule.args[3:])
            rules.append(rule.within(plates))
    return replace(expression, values), rules


def _apart(value: Basic, variables: frozenset[Basic]) -> Basic:
    """An integral over an unknown gets a variable of its own, which the call round it cannot mistake for that one."""

    def rule(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
        own = variables.intersection(node.variables) if isinstance(node, (Integral, Sum)) else ()
        fresh = {symbol: Dummy(symbol.name, **symbol.assumptions0) for symbol in own}
        return rebuild(node, tuple(replace(argument, fresh) for argument in arguments) if fresh else arguments)

    return rewrite(value, rule)
