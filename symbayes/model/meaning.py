"""Reads an expression in the names of a checked model, and collects what must hold for it to have a meaning."""

from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field

from sympy import Abs, And, Basic, Not, Or, S, Tuple, oo

from symbayes.algebra import Facts
from symbayes.errors import DomainError
from symbayes.model.domains import guarded
from symbayes.model.expressions import Reader
from symbayes.model.parents import Parents
from symbayes.model.reads import Part, index_rules, is_partial, legality, parts
from symbayes.model.scope import Need, Scope, at
from symbayes.model.structure import Ask, Bar, Graph
from symbayes.model.syntax import Term
from symbayes.model.tokens import Place
from symbayes.special import Length, Requirement, conjuncts, free, nodes, rebuild, rewrite
from symbayes.special.matrices import is_matrix

LIST_DEPTHS = {"interval": 1, "hpd": 2}


def terms_of(term: Term, closed: Container[str] = ()) -> Iterator[Term]:
    """The term and its parts, without entering calls of the `closed` functions."""
    yield term
    for part in () if term.kind == "call" and term.value in closed else term.parts:
        yield from terms_of(part, closed)


@dataclass
class Level:
    """What was read inside one call, or outside all, apart from what is inside the calls there."""

    restricted: dict[Part, Place] = field(default_factory=dict)
    asked: list[Part] = field(default_factory=list)


class MeaningReader(Reader):
    """A name that the model lacks is a new real constant."""

    def __init__(self, graph: Graph, whole: Term) -> None:
        scope = Scope(
            dict(graph.symbols),
            dict(graph.layouts),
            {each.symbol.name: each for each in graph.definitions if each.symbol not in graph.observed},
            {plate.variable: plate for plate in graph.plates},
        )
        scope.arrangements, scope.values = graph.arrangements, graph.values
        loops = {term.value for term in terms_of(whole) if term.kind == "loop"}
        for name in (term.value for term in terms_of(whole) if term.kind == "name" and term.value not in loops):
            if name in graph.refusals:
                raise copy(graph.refusals[name])
        scope.reserved = {term.value for term in terms_of(whole) if term.kind == "name"} - loops
        # An index of the model whose name the query uses for a constant cannot be shared.
        scope.indices = {index: plate for index, plate in scope.indices.items() if index.name not in scope.reserved}
        scope.restricted_in = {name: list(each.partial) for name, each in scope.definitions.items()}
        super().__init__(scope)
        self.graph, self.unknowns = graph, graph.random - graph.observed
        self.random_names = {symbol.name for symbol in graph.random}
        self.random_names |= {name for name, each in scope.definitions.items() if free(each.value) & graph.random}
        self.asked: list[Part] = []
        """The calls at the level that is being read."""
        self.levels: dict[Basic, tuple[Level, Level]] = {}
        """For each call, the level of its arguments and that of what follows its bar."""

    def defines(self, name: str) -> bool:
        return super().defines(name) or name in self.random_names

    def _keep(self, ask: Ask, inside: Level, after: Level) -> None:
        for kept, level in zip(self.levels.setdefault(ask, (Level(), Level())), (inside, after), strict=True):
            kept.restricted |= level.restricted
            kept.asked += level.asked
        self.asked.append(Part(ask, self.scope.plates, And(*self.scope.guards)))

    @contextmanager
    def _level(self) -> Iterator[Level]:
        outer, level = (self.scope.restricted, self.asked), Level()
        self.scope.restricted, self.asked = level.restricted, level.asked
        yield level
        self.scope.restricted, self.asked = outer

    def _and(self, term: Term) -> Basic:
        return And(*self._in_turn(term.parts, lambda condition: condition))

    def _or(self, term: Term) -> Basic:
        return Or(*self._in_turn(term.parts, Not))

    def _in_turn(self, terms: Iterable[Term], going_on: Callable[[Basic], Basic]) -> Iterator[Basic]:
        """A condition is reached only where those before it leave the matter open: `t > 0 and log(t) < 1`."""
        with ExitStack() as guards:
            for term in terms:
                yield (condition := self.condition(term))
                guards.enter_context(self.scope.where(going_on(condition)))

    def requirements(self, value: Basic, term: Term) -> list[Requirement]:
        """What gives the value a meaning. One that mentions an unknown must hold with probability 1.

        Where there is a bar, the rules for what is inside each call are left to `with_rules`.
        """
        whole = Level(dict(self.scope.restricted), list(self.asked))
        for inside, _ in () if self.has_bar else self.levels.values():
            whole.restricted |= inside.restricted
            whole.asked += inside.asked
        return [*self.index_requirements(value, term), *self._rules(whole, value, is_evaluated=True)]

    @property
    def has_bar(self) -> bool:
        """`KL` and `solve` count, since they too are about more than one posterior."""
        return any(ask.bar is not None or ask.name in ("KL", "solve") for ask in self.levels)

    def with_rules(self, value: Basic) -> Basic:
        """With each call carrying its own requirements, since each is about the law given its own bar."""

        def attached(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
            if node not in self.levels or not node.arguments:
                return rebuild(node, arguments)
            written, sides = (node.arguments, node.bar.given if node.bar else ()), self.levels[node]
            rules = (map(self.with_rules, self._rules(a, Tuple(*b))) for a, b in zip(sides, written, strict=True))
            ask = Ask(*arguments)
            return Ask(ask.name, *ask.arguments, Bar(ask.bar.given if ask.bar else (), *rules))

        return rewrite(value, attached) if self.has_bar else value

    def _rules(self, level: Level, value: Basic, is_evaluated: bool = False) -> list[Requirement]:
        """The oracle checks what it has to evaluate, so only what is inside a call, or has cancelled, needs a rule."""
        found, kept = [], set(nodes(value))
        is_evaluated &= bool(level.asked) and not self.has_bar
        evaluated = kept.difference(*(nodes(Tuple(*p.node.arguments)) for p in level.asked)) if is_evaluated else ()
        needs = [(legality(part.node), part) for part in level.restricted if part.node not in evaluated]
        for part in level.asked:
            if part.node not in kept and part.node.name not in LIST_DEPTHS and not any(map(is_matrix, part.node.args)):
                needs.append(
                    (Requirement(Abs(part.node), "<", oo, f"a {part.node.name}(...) that cancels must be finite"), part)
                )
        for rule, (_, plates, guard) in needs:
            guard = And(*(c for c in conjuncts(guard) if not any(symbol.is_Dummy for symbol in free(c))))
            rule = rule if guard is S.true else Requirement(Or(~guard, rule.condition), "holds", 0, rule.message)
            found.append(rule.within(plates))
        return found

    def _check_random_index(self, rule: Requirement, place: Place) -> None:
        parents = Parents(self.graph.draws)
        if not Facts([*self.graph.assumptions, *parents.facts([rule.left, rule.right])]).holds(rule):
            raise place.error(f"{rule.message}, but `{rule}` cannot be shown for every value")

    def index_requirements(self, value: Basic, term: Term) -> list[Requirement]:
        """What the model does not already hold of the indices."""
        rules = (
            (rule, part)
            for part in parts([value])
            for rule in index_rules(part, self.scope.layouts, self.scope.arrangements)
        )
        needs = [*self.scope.needs, *(Need(rule, term.place, *part[1:]) for rule, part in rules)]
        facts = Facts(self.graph.assumptions if needs else ())
        found = []
        for rule, place, plates, guard in needs:
            if isinstance(rule.left, Length) and rule.relation == "==":
                continue  # The model fixes it.
            if free(rule) & self.unknowns:
                self._check_random_index(rule, place)
                continue
            if verdict := facts.holds(rule):
                continue
            if verdict is False and guard is S.true:
                with at(place):
                    raise DomainError(f"{rule.message}, but {rule} is false")
            found.append(guarded(rule, guard, self.unknowns).within(plates))
        return list(dict.fromkeys(found))


def requirements_of(expression: Basic) -> list[Requirement]:
    """That each partial operation in a SymPy expression is legal, within the branch that holds it."""
    found = ((legality(node), plates, guard) for node, plates, guard in parts([expression]) if is_partial(node))
    return [Requirement(Or(~guard, r.condition), "holds", 0, r.message).within(plates) for r, plates, guard in found]


def index_requirements(graph: Graph, expression: Basic) -> list[Requirement]:
    """That the elements in an expression exist, where the model leaves that open."""
    term = Term("list", None)
    return MeaningReader(graph, term).index_requirements(Tuple(expression), term)
