"""What each name is, and the order to read the statements in. It needs only the syntax tree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter

from symbayes.model.syntax import Statement, Term
from symbayes.model.tokens import Place

MOST_STATEMENTS = 2000
MOST_INDICES = 8


def nearest(name: str, names: Iterable[str]) -> str | None:
    """The name that this one is most likely a slip for."""
    folded = {other.casefold(): other for other in names}
    return next((folded[match] for match in get_close_matches(name.casefold(), folded, 1)), None)


def suggestion(name: str, names: Iterable[str]) -> str:
    return f"; did you mean {match}?" if (match := nearest(name, names)) else ""


def head(subject: Term) -> tuple[str, tuple[Term, ...]]:
    """The name and the indices of `x` or `x[i, j]`."""
    base, *indices = subject.parts if subject.kind == "index" else (subject,)
    if base.kind != "name":
        raise subject.place.error("expected a name here, such as theta or x[i]")
    if len(indices) > MOST_INDICES:
        raise subject.place.error(f"a name takes at most {MOST_INDICES} indices")
    return base.value, tuple(indices)


def unrolled(generator: Term) -> tuple[Term, tuple[Term, ...]]:
    """A generator's body and its loops, outermost first."""
    loops: tuple[Term, ...] = ()
    while generator.kind == "generator":
        generator, loops = generator.parts[0], (generator.parts[1], *loops)
    return generator, loops


class Outline:
    """The statements by kind, and the names that each one reads."""

    def __init__(self, statements: tuple[Statement, ...], *, is_random: bool = True) -> None:
        if len(statements) > MOST_STATEMENTS:
            raise statements[MOST_STATEMENTS].place.error(f"a model has at most {MOST_STATEMENTS} statements")
        self.draws: dict[str, list[Statement]] = {}
        self.definitions: dict[str, Statement] = {}
        self.declarations: dict[str, tuple[Term, ...]] = {}
        self.observed: dict[str, tuple[Term, Statement]] = {}
        self.sightings: dict[str, list[tuple[Term, Statement]]] = defaultdict(list)
        """Each place where a name, or a part of it, is observed."""
        self.events: list[tuple[Term, Statement]] = []
        self.assumptions: list[tuple[Term, Statement]] = []
        self.factors: list[tuple[Term, Statement]] = []
        self.places: dict[str, Place] = {}
        """Where each name is first written."""
        self.ranks: dict[str, int] = {}
        """How many indices each name is first written with."""
        self.spans: dict[str, dict[int, Term]] = defaultdict(dict)
        """For an axis of a name, the upper end of a plate that runs along it from 1."""
        self.reads: dict[Statement, dict[str, Place]] = {}
        self._looped: set[str] = set()
        self._loose_indices: list[Term] = []
        for statement in statements:
            self.reads[statement] = {}
            self._file(statement)
        self.recurrences = self._recurrences()
        """For a derived sequence that reads itself, the statements of all those in its circle."""
        if is_random and not self.draws:
            place = statements[0].place if statements else Place()
            raise place.error("the model has no random variable; write one as `theta ~ Normal(0, sd=1)`")
        self._check_observed()
        self._check_indices()

    def _file(self, statement: Statement) -> None:
        loops = self._enter(statement.loops, {}, statement)
        for subject in statement.subjects:
            named = subject.kind == "name" or (subject.kind == "index" and subject.parts[0].kind == "name")
            if statement.kind == "observe" and named:
                self.observed[head(subject)[0]] = subject, statement
                self.sightings[head(subject)[0]].append((subject, statement))
                for index in head(subject)[1]:
                    self._scan(index, loops, statement)
            elif statement.kind in ("observe", "assume", "factor"):
                lists = {"observe": self.events, "assume": self.assumptions, "factor": self.factors}
                lists[statement.kind].append((subject, statement))
                self._scan(subject, loops, statement)
            else:
                name, indices = head(subject)
                self.places.setdefault(name, subject.place)
                for index in indices:
                    self._scan(index, loops, statement)
                (self._declare if statement.value is None else self._introduce)(name, indices, subject, statement)
        if statement.value is not None:
            self._scan(statement.value, loops, statement)

    def _declare(self, name: str, sizes: tuple[Term, ...], subject: Term, statement: Statement) -> None:
        if len(sizes) != (1 if statement.kind == "vector" else 2) or statement.loops:
            raise subject.place.error(f"a shape is written `vector {name}[p]` or `matrix {name}[n, p]`")
        if name in self.declarations:
            raise subject.place.error(f"the shape of {name} is declared twice")
        self.declarations[name] = sizes

    def _introduce(self, name: str, indices: tuple[Term, ...], subject: Term, statement: Statement) -> None:
        earlier = self.definitions.get(name) or next(iter(self.draws.get(name, ())), None)
        if earlier and not (earlier.kind == statement.kind == "~" and len(indices) == self.rank(name) > 0):
            where = f" (first on line {earlier.place.line})" if earlier.place.line else ""
            fix = "; choose between values with `a if condition else b`" if indices else "; rename one of them"
            raise subject.place.error(f"{name} is defined twice{where}{fix}")
        if statement.kind == "~":
            self.draws.setdefault(name, []).append(statement)
        elif len(statement.subjects) > 1:
            raise statement.subjects[1].place.error("`=` defines one name at a time")
        else:
            self.definitions[name] = statement

    def rank(self, name: str) -> int:
        """How many indices a name takes before any of its own shape."""
        statement = self.definitions.get(name) or next(iter(self.draws.get(name, ())), None)
        if statement is None:
            return 0 if name in self.declarations else self.ranks.get(name, 0)
        return next(len(indices) for found, indices in map(head, statement.subjects) if found == name)

    def _enter(self, loops: Iterable[Term], bound: dict[str, Term], statement: Statement) -> dict[str, Term]:
        for loop in loops:
            for end in loop.parts:
                self._scan(end, bound, statement)
            bound = {**bound, loop.value: loop}
            self._looped.add(loop.value)
        return bound

    def _scan(self, term: Term, bound: dict[str, Term], statement: Statement) -> None:
        if term.kind == "generator":
            body, loops = unrolled(term)
            return self._scan(body, self._enter(loops, bound, statement), statement)
        if term.kind in ("name", "symbol") and term.value not in bound:
            self.places.setdefault(term.value, term.place)
            self.reads[statement].setdefault(term.value, term.place)
        elif term.kind == "index" and term.parts[0].kind == "name":
            name, indices = head(term)
            self.ranks.setdefault(name, len(indices))
            for axis, index in enumerate(indices, start=1):
                loop = bound.get(index.value) if index.kind == "name" else None
                self._loose_indices += [index] if index.kind == "name" and not loop else []
                if loop and loop.parts[0].value == "1" and loop.parts[1].kind in ("name", "number"):
                    self.spans[name].setdefault(axis, loop.parts[1])
        for part in term.parts:
            self._scan(part, bound, statement)
        return None

    def _recurrences(self) -> dict[str, list[Statement]]:
        """Each circle then counts as one statement, which reads all that any of its own do."""
        plated = {name: statement for name, statement in self.definitions.items() if statement.loops}

        def reached(name: str) -> set[str]:
            found, pending = set[str](), [name]
            while pending:
                new = (self.reads[plated[pending.pop()]].keys() & plated.keys()) - found
                found |= new
                pending += new
            return found

        below = {name: reached(name) for name in plated}
        circles = {
            name: [n for n in plated if n in below[name] and name in below[n]] for name in plated if name in below[name]
        }
        for name, circle in circles.items():
            reads = {other: place for member in circle for other, place in self.reads[plated[member]].items()}
            self.reads[plated[name]] = {other: place for other, place in reads.items() if other not in circle}
        return {name: [plated[member] for member in circle] for name, circle in circles.items()}

    def is_constant(self, name: str) -> bool:
        return name not in self.draws and name not in self.definitions

    def _check_observed(self) -> None:
        for name, (subject, _) in self.observed.items():
            if self.is_constant(name):
                hint = suggestion(name, [*self.draws, *self.definitions]) or f"; give it a law: `{name} ~ ...`"
                raise subject.place.error(f"{name} is observed but is not a random variable{hint}")

    def _check_indices(self) -> None:
        for index in self._loose_indices:
            if index.value in self._looped and self.is_constant(index.value):
                raise index.place.error(f"the index {index.value} has no plate here; add `for {index.value} in 1..n`")

    def order(self) -> Iterator[Statement]:
        """Draws and definitions, each after what it reads. A chain's first statement comes before its plate."""
        definitions = {
            name: [other for other in self.reads[statement] if other in self.definitions]
            for name, statement in self.definitions.items()
        }
        through: dict[str, dict[str, None]] = {}
        """The draws and definitions that each definition reads, however indirectly."""
        ranked = self._sorted(definitions)
        for name in ranked:
            through[name] = self._reached(self.definitions[name], through)
        parents = {
            name: [
                other
                for statement in statements
                for other in self._reached(statement, through)
                if other in self.draws and statement not in self.draws[other] and other != name
            ]
            for name, statements in self.draws.items()
        }
        done: set[Statement] = set()
        rank = {name: place for place, name in enumerate(ranked)}
        for name in self._sorted(parents):
            for statement in sorted(self.draws[name], key=lambda statement: len(statement.loops)):
                needed = self._reached(statement, through)
                earlier = sorted(needed.keys() & rank.keys(), key=rank.__getitem__)
                for step in (*(self.definitions[other] for other in earlier), statement):
                    if step not in done:
                        done.add(step)
                        yield step
        yield from (self.definitions[name] for name in ranked if self.definitions[name] not in done)

    def _reached(self, statement: Statement, through: dict[str, dict[str, None]]) -> dict[str, None]:
        reached: dict[str, None] = {}
        for name in self.reads[statement]:
            if not self.is_constant(name):
                reached |= {name: None, **through.get(name, {})}
        return reached

    def _sorted(self, parents: dict[str, list[str]]) -> list[str]:
        """Parents first, and otherwise as written."""
        sorter = TopologicalSorter(parents)
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            hint = "only a sequence may read its own earlier elements, as in `z[t] ~ Normal(z[t - 1], sd=q)`"
            if any(each.value and each.value.kind == "law" for name in cycle for each in self.draws.get(name, ())):
                hint = "if a prior is written in earlier data, give those their values first, or rename the new data"
            raise self.places[cycle[0]].error(f"{cycle[0]} depends on itself ({' → '.join(cycle)}); {hint}") from None
        written = {name: place for place, name in enumerate(parents)}
        ready: list[str] = []
        order = []
        while sorter.is_active():
            ready.extend(sorter.get_ready())
            ready.remove(name := min(ready, key=written.__getitem__))
            order.append(name)
            sorter.done(name)
        return order
