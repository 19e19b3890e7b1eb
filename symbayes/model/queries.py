"""Reads queries, and other expressions, in the names of a model."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack

from sympy import Basic, Dummy, Eq, MatrixSymbol, S, Tuple
from sympy.core.symbol import Str

from symbayes.errors import ModelError
from symbayes.model import functions
from symbayes.model.expressions import is_condition
from symbayes.model.meaning import LIST_DEPTHS, Level, MeaningReader, terms_of
from symbayes.model.outline import suggestion
from symbayes.model.parents import owner
from symbayes.model.printed import parse_expression
from symbayes.model.reads import Part
from symbayes.model.structure import Ask, Bar, Graph
from symbayes.model.syntax import Term
from symbayes.special import Element, Requirement, Where, free
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_nodes import Sized
from symbayes.special.partials import Slope

SIGNATURES = {
    **dict.fromkeys(("E", "Var", "SD", "median", "mode", "entropy"), ("q",)),
    **dict.fromkeys(("pdf", "logpdf", "cdf", "sf", "logcdf", "logsf"), ("q", "at")),
    **dict.fromkeys(("quantile", "isf"), ("q", "p")),
    **dict.fromkeys(("interval", "hpd"), ("q", "level")),
    **dict.fromkeys(("P", "bayes_factor"), ("event",)),
    **dict.fromkeys(("evidence", "log_evidence"), ()),
    "KL": ("q",),
    "solve": ("condition", "n"),
    "diff": ("answer", "name"),
    "Cov": ("q1", "q2"),
    "bayes_action": ("loss", "a"),
}
_RANDOM_SLOTS = ("q", "q1", "q2", "event", "loss")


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
    for term in (term for term in terms_of(loss) if term.kind == "sum"):
        indexed = [part.parts if part.kind == "index" else (part,) for part in term.parts]
        ranks = {base.value: len(indices) for base, *indices in indexed if base.kind == "name"}
        for other in (other for other in ranks if name in ranks and other in graph.layouts):
            if (layout := graph.layouts[other]).shape[1:] == (1,) and len(layout.extents) == ranks[other]:
                return MatrixSymbol(name, *layout.shape)
    return Dummy(name, real=True)


class QueryReader(MeaningReader):
    """Reads the calls of `SIGNATURES`, and their bars."""

    def unknown_function(self, name: str) -> ModelError:
        if right := next((right for right, spelt in functions.OTHER_QUERIES.items() if name in spelt.split()), None):
            return ModelError(f"there is no query {name}; write {right}")
        return functions.unknown_function(name, tuple(SIGNATURES))

    def _index(self, term: Term) -> Basic:
        base, indices = term.parts[0], term.parts[1:]
        while base.kind == "index":
            base, indices = base.parts[0], (*base.parts[1:], *indices)
        if base.kind != "call" or len(indices) != LIST_DEPTHS.get(base.value):
            return super()._index(term)
        return Element(self.value(base), *map(self.scalar, indices))

    def operand(self, term: Term) -> Basic:
        if term.kind == "call" and term.value in LIST_DEPTHS:
            end = f"{term.value}(...){[1, 2][-LIST_DEPTHS[term.value] :]}"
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
        if term.value == "solve":
            return self._solve(term)
        if term.value == "diff":
            return self._diff(term)
        written = [part for part in term.parts if part.kind != "given"]
        slots = SIGNATURES[term.value] * (max(len(written), 1) if term.value == "KL" else 1)
        if len(written) != len(slots) or (term.parts and not slots):
            raise ModelError(f"write {term.value}({', '.join(slots)})")
        with self._level() as after:
            bar = [self.bar(part) for part in term.parts if part.kind == "given"]
        outer = self.scope.bound
        if "a" in slots:
            if written[1].kind != "name":
                raise written[1].place.error("the action is a name, as in bayes_action((theta - a)^2, a)")
            action = written[1].value
            self.scope.bound = {**outer, action: action_symbol(self.graph, action, written[0])}
        with self._level() as inside:
            arguments = [self._slot(slot, part, term.value, bar) for slot, part in zip(slots, written, strict=True)]
        self.scope.bound = outer
        if "a" in slots and arguments[1] not in free(arguments[0]):
            raise written[1].place.error(f"the loss does not depend on the action {written[1].value}")
        ask, shape = Ask(term.value, *arguments, *bar), _shape_of(term.value, arguments)
        self._keep(ask, inside, after)
        return Sized(ask, *shape) if shape else ask

    def _solve(self, term: Term) -> Basic:
        if len(term.parts) != 2 or term.parts[1].kind != "name":
            raise ModelError("write solve(condition, n), where n names a constant; the inverse of a matrix is inv(A)")
        with self._level() as inside:
            condition = self.condition(term.parts[0])
        if not inside.asked:
            raise ModelError("the condition asks nothing; write one such as P(d > c) >= 0.8")
        self.check_known(condition, term, self.known(part.node.bar for part in inside.asked))
        if (name := term.parts[1].value) not in self.scope.symbols:
            raise ModelError(f"the model has no {name}{suggestion(name, self.scope.symbols)}")
        if self.defines(name) or name in self.scope.layouts:
            raise ModelError(f"{name} is not a single constant, so it cannot be solved for")
        self._keep(ask := Ask("solve", condition, self.scope.symbols[name]), inside, Level())
        return ask

    def _diff(self, term: Term) -> Basic:
        if len(term.parts) != 2 or term.parts[1].kind not in ("name", "index"):
            raise ModelError("write diff(answer, name), as in diff(cdf(y, x), a) or diff(E(mu), y[2])")
        before, (base, *indices) = len(self.asked), term.parts[1].parts or term.parts[1:]
        inner, places = self.operand(term.parts[0]), list(map(self.scalar, indices))
        if not (calls := self.asked[before:]):
            raise ModelError("diff takes a query, such as cdf(y, x)")
        if base.kind != "name" or not all(place.is_Integer and place > 0 for place in places):
            raise term.parts[1].place.error("a derivative is in a name, or in one entry such as x[2]")
        if (symbol := self.scope.symbols.get(base.value)) is None or base.value in self.scope.definitions:
            raise base.place.error(f"{base.value} is no constant or datum{suggestion(base.value, self.scope.symbols)}")
        self.check_known(symbol, term.parts[1], self.known(part.node.bar for part in calls))
        slope = Slope(inner, Str(symbol.name + str(places) * bool(places)))
        return Sized(slope, *inner.shape) if is_matrix(inner) else slope

    def bar(self, term: Term) -> Bar:
        """An item is reached only where the events before it hold: `| t > 0, log(t) < 1`."""
        found = []
        with ExitStack() as guards:
            for part in term.parts:
                before = len(self.asked)
                found.append(item := self._item(part))
                self._require_random(part, self.asked[before:], "what follows a bar")
                if is_condition(item) and free(item).isdisjoint(each.symbol for each in self.graph.definitions):
                    guards.enter_context(self.scope.where(item))
        return Bar(dict.fromkeys(found))

    def _item(self, term: Term) -> Basic:
        """A name stays whole: a plate is not made a vector, and a derived quantity is not written out."""
        if term.kind == "keyword":
            raise term.place.error(f"equality is written `{term.value} == ...`")
        if self._is_variable(term):
            definition = self.scope.definitions.get(term.value)
            is_event = definition is not None and is_condition(definition.value)
            for part in () if definition is None or is_event else definition.partial:
                self.scope.restricted.setdefault(part, term.place)
            return self.value(term) if is_event else self.graph.symbols[term.value]
        if term.kind == "comparison" and [sign.text for sign in term.value] == ["=="]:
            for name, other in (term.parts, term.parts[::-1]):
                is_derived = self._is_variable(name) and name.value in self.scope.definitions
                is_number = is_derived and name.value not in self.graph.layouts and not is_condition(self.value(name))
                if is_number and free(value := self.scalar(other)).isdisjoint(self.unknowns):
                    return Eq(self.graph.symbols[name.value], value, evaluate=False)
        value = self.value(term)
        if isinstance(value, Tuple):
            raise term.place.error("separate what follows a bar by commas, with no brackets")
        return value

    def _is_variable(self, term: Term) -> bool:
        return term.kind == "name" and term.value in self.random_names and term.value not in self.scope.bound

    def known(self, bars: Iterable[Bar | None]) -> frozenset[Basic]:
        """The variables, members and expressions that these bars give values to, and that an answer may mention."""
        items = (item for bar in bars if bar is not None for item in bar.given)
        return frozenset(item for item in items if not is_condition(item) and item not in self.graph.observed)

    def _slot(self, slot: str, term: Term, query: str, bars: list[Bar]) -> Basic:
        before = len(self.asked)
        if term.kind == "keyword" and term.value == slot and slot not in _RANDOM_SLOTS:
            term = term.parts[0]
        if slot == "event":
            value = self.condition(term)
        elif slot in ("p", "level", "loss"):
            value = self.scalar(term)
        else:
            value = self.value(term) if slot == "at" and term.kind == "list" else self.operand(term)
        if value.has(Slope):
            raise term.place.error("diff goes outside the other calls of a query")
        if slot not in _RANDOM_SLOTS:
            self.check_known(value, term, self.known(bars))
        else:
            self._require_random(term, self.asked[before:], f"this {query}(...)")
        return value

    def _require_random(self, term: Term, calls: list[Part], what: str) -> None:
        """An inner answer is a function of the unknowns after its bar, and otherwise a constant."""
        names = [
            name for name in terms_of(term, SIGNATURES) if name.kind == "name" and name.value not in self.scope.bound
        ]
        if any(name.value in self.random_names for name in names) or self.known(part.node.bar for part in calls):
            return
        hints = ((name, suggestion(name.value, sorted(self.random_names))) for name in names)
        place, hint = next(((name.place, hint) for name, hint in hints if hint), (term.place, ""))
        listed = ", ".join(name for name in self.graph.symbols if name in self.random_names)
        if calls and not hint:
            hint = f": an inner {calls[0].node.name}(...) varies only with the unknowns after its bar"
        raise place.error(f"{what} is about no random variable{hint or f'; the model has {listed}'}")

    def check_known(self, value: Basic, term: Term, known: frozenset[Basic] = frozenset()) -> None:
        pending = [value]
        while pending:
            node = pending.pop()
            if node in known or owner(node) in known:
                continue
            if node in self.unknowns:
                raise term.place.error(f"{node} is unknown, so it has no one value; ask about it, as in E({node})")
            if not isinstance(node, Ask) and free(node) & self.unknowns:
                pending.extend(node.args)


def read_query(graph: Graph, text: str) -> Basic:
    """Each query call is an `Ask`. The whole is inside a `Where` if it may have no meaning, as x[9] or log(t) may."""
    term = parse_expression(text)
    reader = QueryReader(graph, term)
    value = reader.value(term)
    reader.check_known(value, term, reader.known(part.node.bar for part in reader.asked))
    if not reader.asked:
        raise term.place.error(f"this asks nothing; a query calls one of {', '.join(SIGNATURES)}")
    if is_condition(value):
        value = reader.operand(term)
    elif isinstance(value, Sized) and isinstance(value.args[0], Ask):
        value = value.args[0]
    return reader.with_rules(Where(value, *reader.requirements(value, term)))


def read_expression(graph: Graph, text: str) -> Basic:
    """An expression or event in the model's names."""
    return read_quantity(graph, text)[0]


def read_quantity(graph: Graph, text: str, bound: Mapping[str, Basic] | None = None) -> tuple[Basic, list[Requirement]]:
    """An expression or event, in which `bound` names shadow the model's; and what gives it a meaning."""
    term = parse_expression(text)
    reader = QueryReader(graph, term)
    reader.scope.bound = dict(bound or {})
    value = reader.value(term)
    return reader.with_rules(value), list(map(reader.with_rules, reader.requirements(value, term)))
