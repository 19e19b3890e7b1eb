"""Answers the calls of a query from the inside out. An inner answer is a random variable to the call round it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as updated

from sympy import And, Basic, Dummy, Expr, Integral, Or, S, Sum, Symbol, Tuple, oo

from symbayes.calculus.conditions import simplified
from symbayes.calculus.existence import has_guard, unguarded
from symbayes.calculus.nodes import as_plain_sums, dimensions, indicator, relation
from symbayes.errors import DomainError, ImproperPosteriorError, UnsupportedError
from symbayes.families import Multivariate
from symbayes.inference.conditioning import Conditioned, conditioned
from symbayes.inference.posed import almost_surely
from symbayes.inference.posterior import Posterior
from symbayes.inference.requirements import IMPOSSIBLE
from symbayes.inference.solving import least_value
from symbayes.model.expressions import is_condition
from symbayes.model.reads import parts
from symbayes.model.structure import Ask, Bar
from symbayes.special import Requirement, Stack, Where, cases, free, nodes, rebuild, replace, rewrite
from symbayes.special.matrices import is_matrix
from symbayes.special.requirements import split

Answered = tuple[Basic, list[Requirement]]


@dataclass(frozen=True)
class Stage:
    """One call with the answers inside it put in, as a query with no bar to the posterior that its bar gives."""

    call: Ask
    """As it was written."""
    posterior: Posterior
    query: Basic
    answer: Basic

    @property
    def restored(self) -> Basic:
        """The answer in the model's own names."""
        return self.posterior.restore(self.answer) if isinstance(self.posterior, Conditioned) else self.answer


class Nested:
    def __init__(self, posterior: Posterior, plain: Callable[[Posterior, Basic], Basic]) -> None:
        """`plain` answers a query with no bar."""
        self.posterior, self.plain = posterior, plain
        self.stages: dict[Ask, Stage] = {}
        """Each after those that it rests on."""
        self._on_sought: list[Requirement] = []
        """What the indices in the query need of a constant that is solved for."""

    def answer(self, query: Basic) -> Basic:
        sought = {str(node.arguments[1]) for node in nodes(query) if isinstance(node, Ask) and node.name == "solve"}
        if not sought.isdisjoint(values := self.posterior.values):
            self.posterior = self.posterior.with_values({name: values[name] for name in values.keys() - sought})
        bare, own = split(query)
        self._on_sought = [r for r in own if not r.has(Ask) and not sought.isdisjoint(map(str, free(r)))]
        value, rules = self._outermost(self.restated(Where(bare, *(r for r in own if r not in self._on_sought))))
        return Where(value, *rules)

    def restated(self, query: Basic) -> Basic:
        """E(KL(θ | y)) is H(θ) − E(H(θ | y)). For a vector, that spares the mean of a long quadratic form."""

        def rule(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
            node = rebuild(node, arguments)
            if not (isinstance(node, Ask) and node.name == "E" and node.bar == Bar()):
                return node
            if not (isinstance(gain := node.arguments[0], Ask) and gain.name == "KL" and gain.bar is not None):
                return node
            (subject, *others), given = gain.arguments, gain.bar.given
            if others or not is_matrix(subject) or isinstance(subject, Stack) or any(map(is_condition, given)):
                return node
            # Given itself, a vector has no density, and so no entropy of the same kind.
            if not isinstance(self.given(gain.bar)[0].law(subject), Multivariate):
                return node
            after = Ask("E", Ask("entropy", subject, gain.bar), Bar())
            return Ask("entropy", subject, Bar((), gain.bar.rules)) - after

        return rewrite(query, rule)

    def inner(self, expression: Basic, may_be_infinite: bool = False) -> Answered:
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

    def _outermost(self, expression: Basic) -> Answered:
        """The unknowns after each bar stay as symbols."""

        def answered(call: Ask) -> Answered:
            value, rules = split(self._stage(call).restored)
            is_part = call != split(expression)[0] and isinstance(value, Expr) and not is_matrix(value)
            # Inside a `Where`, SymPy cannot cancel it against another that may diverge.
            if is_part and (has_guard(value) or dimensions(value)):
                value = Where(value, Requirement(value, "<=", oo, f"{named(call)} must be defined"))
            return value, list(rules)

        return _with_calls(expression, answered)

    def _stage(self, call: Ask) -> Stage:
        if call not in self.stages:
            self.stages[call] = self._solved(call) if call.name == "solve" else self._asked(call)
        return self.stages[call]

    def _solved(self, call: Ask) -> Stage:
        (condition, own), rules = self._outermost(Tuple(call.arguments[0], Tuple(*(call.bar or Bar()).rules)))
        n = call.arguments[1]
        rules += [*own, *self._on_sought, *(rule for rule in self.posterior.graph.assumptions if free(rule) == {n})]
        return Stage(call, self.posterior, condition, least_value(condition, list(dict.fromkeys(rules)), n))

    def _asked(self, call: Ask) -> Stage:
        bar = call.bar or Bar()
        here, needs = self.given(bar)
        # The mean of a quantity that may be infinite is defined; most other uses of it are not.
        arguments, inside = self.inner(Tuple(*call.arguments), call.name == "E" and isinstance(call.arguments[0], Ask))
        own, further = self.inner(bar.args[1])
        query = Where(Ask(call.name, *arguments), *own, *inside, *further, *needs)
        try:
            found = self._put(call, here, query)
        except UnsupportedError:
            if (ratio := self._as_ratio(call, here, query)) is None:
                raise
            return ratio
        except DomainError as error:
            if not bar.given or not str(error).startswith(IMPOSSIBLE.partition(" under")[0]):
                raise
            raise DomainError(f"what follows the bar in {named(call)} has probability 0") from None
        ratio = self._as_ratio(call, here, query) if dimensions(found.answer) else None
        return ratio if ratio and dimensions(ratio.answer) < dimensions(found.answer) else found

    def _put(self, call: Ask, here: Posterior, query: Basic) -> Stage:
        query = here.translate(query) if isinstance(here, Conditioned) else query
        return Stage(call, here, query, self.plain(here, query))

    def _as_ratio(self, call: Ask, here: Posterior, query: Basic) -> Stage | None:
        """E(q | A) is E(q·1_A) / P(A), whose two parts need no elimination of the model with A observed."""
        ask, rules = split(query)
        if not (isinstance(here, Conditioned) and here.events and ask.name in ("E", "P")):
            return None
        (subject,), event, wider = ask.arguments, And(*here.events), here.without_events
        if is_matrix(subject) or wider.joint.is_improper:
            return None
        chance = Ask("P", event)
        part = Ask("P", subject & event) if ask.name == "P" else Ask("E", cases((subject, event), (0, True)))
        possible = Requirement(chance, ">", 0, f"what follows the bar in {named(call)} has probability 0")
        within = (_only_where(event, rule) if wider.joint.base.varies(rule) else rule for rule in rules)
        with suppress(UnsupportedError):
            return self._put(call, wider, Where(part / chance, possible, *within))
        return None

    def _random_variable(self, call: Ask, may_be_infinite: bool) -> Answered:
        stage = self._stage(call)
        here, (value, rules) = stage.posterior, _apart_from_rules(stage.answer)
        if not isinstance(here, Conditioned):
            return value, rules
        if here.symbols:
            rules = [*self._not_automatic(here, rules), *_possible(here, call)]
            value = here.simplified(here.with_totals(as_plain_sums(value, here.symbols)))
        if here.symbols and isinstance(value, Expr) and not is_matrix(value) and has_guard(value):
            formula, existence = unguarded(value)
            legal, word = (existence.defined, "defined") if may_be_infinite else (existence.finite, "finite")
            rules.append(Requirement(legal, "holds", 0, f"{named(call)} must be {word}"))
            is_finite = not may_be_infinite or legal == existence.finite
            value = formula if is_finite else updated(existence, reason=S.Zero).around(formula)
        return here.written_out(_apart(value, self.posterior.resolved.random)), list(map(here.written_out, rules))

    def _not_automatic(self, here: Conditioned, rules: Iterable[Requirement]) -> Iterator[Requirement]:
        """Values drawn from a proper posterior are possible with probability 1, and leave a proper posterior."""
        automatic = {*here.requirements, *here.requirements_for(Ask("E", S.One))}
        for rule in rules:
            if rule not in automatic or free(rule).isdisjoint(here.symbols) or free(rule) & here.fixed.keys():
                yield rule
        if self.posterior.joint.is_improper:
            yield from (rule for rule in self.posterior.requirements if rule.error is ImproperPosteriorError)


def _possible(here: Conditioned, call: Ask) -> Iterator[Requirement]:
    """That the events after the bar have positive probability, given the values there."""
    if here.events:
        wider = here.without_events
        chance = wider.simplified(wider.expectation(indicator(And(*here.events))))
        rule = simplified(relation(chance, ">"), wider.scope.facts)
        yield Requirement(rule, "holds", 0, f"the event after the bar in {named(call)} must be possible")


def named(call: Ask) -> str:
    """The call as it is written."""

    def written(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, Ask):
            return rebuild(node, arguments)
        ask = Ask(*arguments)
        lists = (", ".join(map(str, items)) for items in (ask.arguments, ask.bar.given if ask.bar else ()) if items)
        return Symbol(f"{ask.name}({' | '.join(lists)})", real=True)

    return str(rewrite(call, written))


def _apart_from_rules(answer: Basic) -> Answered:
    if not isinstance(answer, Tuple):
        return split(answer)[0], list(split(answer)[1])
    entries = list(map(_apart_from_rules, answer))
    return Tuple(*(value for value, _ in entries)), [rule for _, rules in entries for rule in rules]


def _only_where(guard: Basic, rule: Requirement) -> Requirement:
    if guard is S.true or rule.relation in ("symmetric", "positive definite"):
        return rule
    return Requirement(Or(~guard, rule.condition), "holds", 0, *rule.args[3:])


def _with_calls(expression: Basic, answered: Callable[[Ask], Answered]) -> Answered:
    """With an answer in place of each outermost call; and the answers' requirements, where each call is reached."""
    found: dict[Ask, Answered] = {}

    def put(node: Basic) -> Basic:
        if not isinstance(node, Ask):
            return rebuild(node, tuple(map(put, node.args))) if node.has(Ask) else node
        if node not in found:
            found[node] = answered(node)
        return found[node][0]

    value, reached = put(expression), list(_reached(expression, found))
    return value, [
        _only_where(put(guard), rule).within(plates) for call, plates, guard in reached for rule in found[call][1]
    ]


def _reached(expression: Basic, calls: Mapping[Ask, Answered]) -> Iterator[tuple[Basic, tuple, Basic]]:
    """Each call with the plates round it and the condition under which it is reached, inside a requirement too."""
    rules = [node for node in nodes(expression) if isinstance(node, Requirement) and node.has(Ask)]
    places = [*parts([expression]), *(part for rule in rules for part in parts(rule.args[:3], rule.plates))]
    return (part for part in dict.fromkeys(places) if part.node in calls)


def _apart(value: Basic, variables: frozenset[Basic]) -> Basic:
    """An integral over an unknown gets a variable of its own, which the call round it cannot mistake for that one."""

    def rule(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
        own = variables.intersection(node.variables) if isinstance(node, (Integral, Sum)) else ()
        fresh = {symbol: Dummy(symbol.name, **symbol.assumptions0) for symbol in own}
        return rebuild(node, tuple(replace(argument, fresh) for argument in arguments) if fresh else arguments)

    return rewrite(value, rule)
