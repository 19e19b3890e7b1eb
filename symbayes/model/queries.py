"""Reads queries, and other expressions, in the names of a model."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import ExitStack

from sympy import Abs, And, Basic, Dummy, MatrixSymbol, Not, Or, S, Tuple, oo

from symbayes.algebra import Facts
from symbayes.errors import DomainError, ModelError
from symbayes.model import functions
from symbayes.model.domains import guarded
from symbayes.model.expressions import Reader, is_condition
from symbayes.model.outline import suggestion
from symbayes.model.parents import Parents
from symbayes.model.reads import Part, index_rules, is_partial, legality, parts
from symbayes.model.scope import Need, Scope, at
from symbayes.model.structure import Ask, Graph
from symbayes.model.syntax import Term, parse_expression
from symbayes.model.tokens import Place
from symbayes.special import Element, Length, Requirement, Where, free, nodes
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_nodes import Sized

SIGNATURES = {
    **dict.fromkeys(("E", "Var", "SD", "median", "mode", "entropy"), ("q",)),
    **dict.fromkeys(("pdf", "logpdf", "cdf", "sf", "logcdf", "logsf"), ("q", "at")),
    **dict.fromkeys(("quantile", "isf"), ("q", "p")),
    **dict.fromkeys(("interval", "hpd"), ("q", "level")),
    **dict.fromkeys(("P", "bayes_factor"), ("event",)),
    **dict.fromkeys(("evidence", "log_evidence"), ()),
    "Cov": ("q1", "q2"),
    "bayes_action": ("loss", "a"),
}
_RANDOM_SLOTS = ("q", "q1", "q2", "event", "loss")
_LIST_DEPTHS = {"interval": 1, "hpd": 2}
_OTHER_QUERIES = {
    "E(q)": "expectation Mean",
    "Var(q)": "variance V",
    "SD(q)": "std stdev",
    "P(event)": "Pr prob Prob",
    "pdf(q, at)": "pmf density",
    "quantile(q, p)": "ppf",
    "hpd(q, level)": "hdi",
    "mode(q)": "MAP",
}


def _terms(term: Term, closed: Container[str] = ()) -> Iterator[Term]:
    """The term and its parts, without entering calls of the `closed` functions."""
    yield term
    for part in () if term.kind == "call" and term.value in closed else term.parts:
        yield from _terms(part, closed)


def _shape_of(query: str, arguments: list[Basic]) -> tuple[Basic, ...]:
    """The shape of an answer that is a vector or a matrix."""
    shapes = [argument.shape if is_matrix(argument) else (S.One, S.One) for argument in arguments]
    if query == "bayes_action":
        return shapes[1] if is_matrix(arguments[1]) else ()
    if not any(map(is_matrix, arguments)) or query not in ("E", "SD", "median", "mode", "Var", "Cov"):
        return ()
    return (shapes[0][0], shapes[-1][0]) if query in ("Var", "Cov") and shapes[0][1] == 1 else shapes[0]


def action_symbol(graph: Graph, name: str, loss: Term) -> Basic:
    """A number; or a vector, where the loss adds it to one or subtracts it from one."""
    for term in (term for term in _terms(loss) if term.kind == "sum"):
        indexed = [part.parts if part.kind == "index" else (part,) for part in term.parts]
        ranks = {base.value: len(indices) for base, *indices in indexed if base.kind == "name"}
        for other in (other for other in ranks if name in ranks and other in graph.layouts):
            if (layout := graph.layouts[other]).shape[1:] == (1,) and len(layout.extents) == ranks[other]:
                return MatrixSymbol(name, *layout.shape)
    return Dummy(name, real=True)


class QueryReader(Reader):
    """A name that the model lacks is a new real constant."""

    def __init__(self, graph: Graph, whole: Term) -> None:
        scope = Scope(
            dict(graph.symbols),
            dict(graph.layouts),
            {each.symbol.name: each for each in graph.definitions if each.symbol not in graph.observed},
            {plate.variable: plate for plate in graph.plates},
        )
        loops = {term.value for term in _terms(whole) if term.kind == "loop"}
        scope.reserved = {term.value for term in _terms(whole) if term.kind == "name"} - loops
        # An index of the model whose name the query uses for a constant cannot be shared.
        scope.indices = {index: plate for index, plate in scope.indices.items() if index.name not in scope.reserved}
        scope.restricted_in = {name: list(each.partial) for name, each in scope.definitions.items()}
        super().__init__(scope)
        self.graph, self.unknowns = graph, graph.random - graph.observed
        self.random_names = {symbol.name for symbol in graph.random}
        self.random_names |= {name for name, each in scope.definitions.items() if free(each.value) & graph.random}
        self.asked: list[Part] = []

    def defines(self, name: str) -> bool:
        return super().defines(name) or name in self.random_names

    def unknown_function(self, name: str) -> ModelError:
        if right := next((right for right, spelt in _OTHER_QUERIES.items() if name in spelt.split()), None):
            return ModelError(f"there is no query {name}; write {right}")
        return functions.unknown_function(name, tuple(SIGNATURES))

    def _index(self, term: Term) -> Basic:
        base, indices = term.parts[0], term.parts[1:]
        while base.kind == "index":
            base, indices = base.parts[0], (*base.parts[1:], *indices)
        if base.kind != "call" or len(indices) != _LIST_DEPTHS.get(base.value):
            return super()._index(term)
        return Element(self.value(base), *map(self.scalar, indices))

    def operand(self, term: Term) -> Basic:
        if term.kind == "call" and term.value in _LIST_DEPTHS:
            end = f"{term.value}(...){[1, 2][-_LIST_DEPTHS[term.value] :]}"
            raise term.place.error(f"{term.value} gives a list, not a number; its upper end is {end}")
        return super().operand(term)

    def _call(self, term: Term) -> Basic:
        if (
            term.value == "mean"
            and len(term.parts) == 1
            and (name := term.parts[0].value) in self.random_names
            and name not in self.scope.layouts
        ):
            raise ModelError(f"mean averages a sequence; the posterior mean is E({name})")
        if term.value not in SIGNATURES:
            return super()._call(term)
        slots = SIGNATURES[term.value]
        if len(term.parts) != len(slots):
            raise ModelError(f"write {term.value}({', '.join(slots)})")
        outer = self.scope.bound
        if "a" in slots:
            if term.parts[1].kind != "name":
                raise term.parts[1].place.error("the action is a name, as in bayes_action((theta - a)^2, a)")
            action = term.parts[1].value
            self.scope.bound = {**outer, action: action_symbol(self.graph, action, term.parts[0])}
        arguments = [self._slot(slot, part, term.value) for slot, part in zip(slots, term.parts, strict=True)]
        self.scope.bound = outer
        if "a" in slots and arguments[1] not in free(arguments[0]):
            raise term.parts[1].place.error(f"the loss does not depend on the action {term.parts[1].value}")
        ask, shape = Ask(term.value, *arguments), _shape_of(term.value, arguments)
        self.asked.append(Part(ask, self.scope.plates, And(*self.scope.guards)))
        return Sized(ask, *shape) if shape else ask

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

        The oracle checks what it has to evaluate, so only what is inside a query, or has cancelled, needs a rule.
        """
        found, kept = self.index_requirements(value, term), set(nodes(value))
        evaluated = kept.difference(*(nodes(Tuple(*part.node.arguments)) for part in self.asked)) if self.asked else ()
        needs = [(legality(part.node), part) for part in self.scope.restricted if part.node not in evaluated]
        for part in self.asked:
            if part.node not in kept and part.node.name not in _LIST_DEPTHS and not any(map(is_matrix, part.node.args)):
                needs.append(
                    (Requirement(Abs(part.node), "<", oo, f"a {part.node.name}(...) that cancels must be finite"), part)
                )
        for rule, (_, plates, guard) in needs:
            guard = And(*(c for c in And.make_args(guard) if not any(symbol.is_Dummy for symbol in free(c))))
            rule = rule if guard is S.true else Requirement(Or(~guard, rule.condition), "holds", 0, rule.message)
            found.append(rule.within(plates))
        return found

    def _slot(self, slot: str, term: Term, query: str) -> Basic:
        if term.kind == "keyword" and term.value == slot and slot not in _RANDOM_SLOTS:
            term = term.parts[0]
        if slot == "event":
            value = self.condition(term)
        elif slot in ("p", "level", "loss"):
            value = self.scalar(term)
        else:
            value = self.value(term) if slot == "at" and term.kind == "list" else self.operand(term)
        if slot not in _RANDOM_SLOTS:
            self.check_known(value, term)
            return value
        names = [
            name for name in _terms(term, SIGNATURES) if name.kind == "name" and name.value not in self.scope.bound
        ]
        if not any(name.value in self.random_names for name in names):
            hints = ((name, suggestion(name.value, sorted(self.random_names))) for name in names)
            place, hint = next(((name.place, hint) for name, hint in hints if hint), (term.place, ""))
            listed = ", ".join(name for name in self.graph.symbols if name in self.random_names)
            raise place.error(f"this {query}(...) is about no random variable{hint or f'; the model has {listed}'}")
        return value

    def check_known(self, value: Basic, term: Term) -> None:
        pending = [value]
        while pending:
            node = pending.pop()
            if node in self.unknowns:
                raise term.place.error(f"{node} is unknown, so it has no one value; ask about it, as in E({node})")
            if not isinstance(node, Ask) and free(node) & self.unknowns:
                pending.extend(node.args)

    def _check_random_index(self, rule: Requirement, place: Place) -> None:
        parents = Parents(self.graph.draws)
        if not Facts([*self.graph.assumptions, *parents.facts([rule.left, rule.right])]).holds(rule):
            raise place.error(f"{rule.message}, but `{rule}` cannot be shown for every value")

    def index_requirements(self, value: Basic, term: Term) -> list[Requirement]:
        """What the model does not already hold of the indices."""
        rules = ((rule, part) for part in parts([value]) for rule in index_rules(part, self.scope.layouts))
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


def read_query(graph: Graph, text: str) -> Basic:
    """Each query call is an `Ask`. The whole is inside a `Where` if it may have no meaning, as x[9] or log(t) may."""
    term = parse_expression(text)
    reader = QueryReader(graph, term)
    value = reader.value(term)
    reader.check_known(value, term)
    if not reader.asked:
        raise term.place.error(f"this asks nothing; a query calls one of {', '.join(SIGNATURES)}")
    if is_condition(value):
        value = reader.operand(term)
    elif isinstance(value, Sized) and isinstance(value.args[0], Ask):
        value = value.args[0]
    return Where(value, *reader.requirements(value, term))


def read_expression(graph: Graph, text: str) -> Basic:
    """An expression or event in the model's names."""
    return read_quantity(graph, text)[0]


def read_quantity(graph: Graph, text: str, bound: Mapping[str, Basic] | None = None) -> tuple[Basic, list[Requirement]]:
    """An expression or event, in which `bound` names shadow the model's; and what gives it a meaning."""
    term = parse_expression(text)
    reader = QueryReader(graph, term)
    reader.scope.bound = dict(bound or {})
    value = reader.value(term)
    return value, reader.requirements(value, term)


def requirements_of(expression: Basic) -> list[Requirement]:
    """That each partial operation in a SymPy expression is legal, within the branch that holds it."""
    found = ((legality(node), plates, guard) for node, plates, guard in parts([expression]) if is_partial(node))
    return [Requirement(Or(~guard, r.condition), "holds", 0, r.message).within(plates) for r, plates, guard in found]


def index_requirements(graph: Graph, expression: Basic) -> list[Requirement]:
    """That the elements in an expression exist, where the model leaves that open."""
    term = Term("list", None)
    return QueryReader(graph, term).index_requirements(Tuple(expression), term)
