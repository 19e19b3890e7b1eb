"""The source of the module: its data, its start, one sweep, and the driver that repeats it."""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from sympy import Basic, Dummy, Expr, S, Tuple

from symbayes.errors import UnsupportedError
from symbayes.families import Distribution
from symbayes.inference.sweeps import Sweep, Update
from symbayes.lowering.entries import sizes_of
from symbayes.oracle.program import plate_sizes
from symbayes.render.code.source import unquoted
from symbayes.render.code.sweeps import runtime
from symbayes.render.code.sweeps.statements import Statements, is_whole_array
from symbayes.render.code.sweeps.terms import Printer, Term
from symbayes.render.code.sweeps.variables import Variables, key, keys, places_of, whole_of
from symbayes.special import Length, Requirement, replace
from symbayes.special.matrices import is_matrix

_IMPORTS = {
    "Callable": "from collections.abc import Callable",
    "Any": "from typing import Any\n",
    "np": "import numpy as np",
    "scipy": "import scipy.linalg",
    "sc": "import scipy.special as sc",
    "Generator": "from numpy.random import Generator",
    "stats": "from scipy import stats",
}
_QUIET = '@np.errstate(divide="ignore", invalid="ignore", over="ignore")'


def module(sweep: Sweep, language: str) -> str:
    if language != "numpy":
        raise UnsupportedError(f"a sampler or a fit is written in numpy alone, not in {language!r}")
    return Module(sweep).source()


class Module:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.graph = sweep, sweep.graph
        self.variables = Variables(sweep.graph, self._loaded)
        self.code = Statements(self.variables)
        self.is_sampler = any(isinstance(update.value, Distribution) for update in sweep.updates)
        self.targets = {key(update.target): whole_of(update.target) for update in (*sweep.start, *sweep.updates)}
        unknowns = {key(symbol): symbol for symbol in self.graph.random - self.graph.observed}
        self.data: list[str] = []
        self.carried: dict[Any, Basic] = {}
        """What the function in hand reads from the state that it is given."""
        self._is_start = False
        self._evident: set[tuple[Basic, str, Basic]] = set()
        self._sizes = plate_sizes(Tuple(*self.graph.assumptions))
        for name in self.targets:
            self._describe([each for each in (*sweep.start, *sweep.updates) if key(each.target) == name])
        self.targets |= unknowns

    def _describe(self, updates: list[Update]) -> None:
        """Notes the shape and the sign of a target that the model does not have."""
        known, first = self.variables, updates[0]
        name, values = key(first.target), [each.value for each in updates]
        known.identifier(name)
        if name not in self.graph.symbols:
            axes = zip(*(_reaches(each) for each in updates), strict=True)
            known.shapes[name] = (
                *(_largest([end for ends in axis for end in ends]) for axis in axes),
                *sizes_of(first.target),
            )
        if not any(isinstance(value, Distribution) for value in values):
            if all(is_matrix(value) and known.is_symmetric(value) for value in values):
                known.symmetric.add(name)
            if all(map(known.is_nonnegative, values)):
                known.nonnegative.add(name)

    def _loaded(self, symbol: Basic) -> Term:
        code, name = self.code, key(symbol)
        is_whole = name in self.variables.whole_numbers
        reading = f"{_text(name)!r}, {len(self.variables.extents(symbol))}{', int' * is_whole}"
        if name in self.targets:
            self.carried[name] = symbol
            value = f"_read(state, {reading})" if self._is_start else f"state[{_text(name)!r}]"
            term = self.variables.written(symbol, 1)
            code.open[1].insert(len(self.carried) - 1, Term(f"{term.template} = {{0}}", (Term(value),), stem=""))
            return term
        for source, axis in self._sizes.get(name, ()):
            if source not in self.targets:
                length = Length(self.graph.symbols[source], axis)
                self._evident |= {(length, "==", symbol), (symbol, ">=", S.Zero)}
                return code.assign(symbol, code(length, {}).term, 0)
        self.data.append(name)
        return code.assign(symbol, Term(f"_read(data, {reading})"), 0)

    def _run(self, updates: tuple[Update, ...]) -> None:
        once = Counter(key(update.target) for update in (*self.sweep.start, *self.sweep.updates))
        own = Counter(key(each.target) for update in updates for each in (update, *update.own_terms))
        for update in updates:
            symbol, name = whole_of(update.target), key(update.target)
            is_new = name not in self.variables.values and name not in self.graph.symbols
            if is_new and (update.in_turn or not is_whole_array(update, self.variables)) and not self._is_started(name):
                sizes = [self.code(size, {}).term for size in self.variables.extents(symbol)]
                self.code.assign(symbol, Term("np.zeros({0})", (self.code.listed(sizes),), 1))
            self.code.update(
                update, is_last=own[name] == 1, is_constant=once[name] == 1 and is_new and not self._is_start
            )

    def _is_started(self, name: Any) -> bool:
        return not self._is_start and any(key(update.target) == name for update in self.sweep.start)

    def _returned(self, names: Iterable[Any], **more: Term) -> None:
        values = {_text(name): self.variables.read(self.targets[name]) for name in names} | more
        slots = "".join(f"\n    {{{2 * k}}}: {{{2 * k + 1}}}," for k in range(len(values)))
        self.code.add(
            f"return {{{{{slots}\n}}}}" if values else "return {}",
            *(t for name, value in values.items() for t in (Term(repr(name)), value)),
        )

    def _check(self, rules: Iterable[Requirement], wanted: set[Any]) -> None:
        """Those about the wanted names that need no others. Lengths come first, since the rest read the entries."""
        known = self.variables.values.keys() | self._sizes.keys()
        for rule in sorted(dict.fromkeys(rules), key=lambda rule: not rule.has(Length)):
            if (
                keys(rule) <= known
                and keys(rule) & wanted
                and (rule.left, rule.relation, rule.right) not in self._evident
            ):
                self.code.require(rule)

    def source(self) -> str:
        code, sweep, values = self.code, self.sweep, self.variables.values
        self._load_constants()
        with code.block("def sweep(state, rng):" if self.is_sampler else "def sweep(state):"):
            self._run(sweep.updates)
            shown = [key(each.target) for each in sweep.updates]
            shown = [name for name in shown if not self.is_sampler or name in self.graph.symbols]
            more = {}
            if sweep.objective is not None:
                more["objective"] = code.assign(Dummy("objective"), code(sweep.objective, {}).term)
            self._returned(dict.fromkeys([*shown, *self.carried]), **more)
        needed, self.carried, self._is_start = self.carried, {}, True
        for name in self.targets:
            values.pop(name, None)
        with code.block("def begin(state):"):
            self._run(sweep.start)
            self._returned(needed)
            self._check_start()
        code.add("return begin, sweep")
        return self._assembled(Printer(code.open[0], self.variables.fresh).lines)

    def _load_constants(self) -> None:
        used = Tuple(*(part for update in (*self.sweep.start, *self.sweep.updates) for part in _parts(update)))
        wanted = keys(Tuple(used, self.sweep.objective or S.Zero)) - self.targets.keys()
        for name, symbol in self.graph.symbols.items():
            if name in wanted and symbol not in (plate.variable for plate in self.graph.plates):
                self.variables.read(symbol)
        rules = (rule for rule in self.graph.assumptions if keys(rule).isdisjoint(self.targets))
        self._check(rules, set(self.variables.values))

    def _check_start(self) -> None:
        """Placed just after the start is read."""
        body, given = self.code.open[1], set(self.carried)
        rest = body[len(given) :]
        del body[len(given) :]
        for symbol in self.carried.values():
            self.variables.written(symbol, 1)
        own = (rule for rules in self.graph.data_requirements.values() for rule in rules)
        rules = (*self.graph.requirements, *own)
        self._check((rule for rule in rules if keys(rule) & self.targets.keys() <= given), given)
        body += rest

    def _assembled(self, lines: list[str]) -> str:
        driver = runtime.sample if self.is_sampler else runtime.fit
        call = "draws = sample(data, start, np.random.default_rng())" if self.is_sampler else "state = fit(data, start)"
        header = f'"""{call}\n\nDATA and START list what those two dictionaries hold. Labels count from 1.\n"""'
        listed = f"DATA = {self.data!r}\nSTART = {list(map(_text, self.carried))!r}"
        body = ['"""The functions that read a start and that make one sweep, for these data."""']
        for line in lines:
            body += (
                ["", _QUIET, line] if line.startswith("def ") else ["", line] if line.startswith("return") else [line]
            )
        own = "\n".join([_QUIET, "def prepare(data):", *(f"    {line}".rstrip() for line in body)])
        parts = [own, inspect.getsource(driver).strip()]
        for part in parts:
            called = re.findall(r"(?<![\w.])_[a-z]\w+(?=\()", unquoted(part))
            parts += [
                s
                for s in (inspect.getsource(getattr(runtime, name)).strip() for name in dict.fromkeys(called))
                if s not in parts
            ]
        words = set(re.findall(r"(?<![\w.])\w+", unquoted("\n".join(parts))))
        imports = "\n".join(line for word, line in _IMPORTS.items() if word in words)
        return "\n\n\n".join([f"{header}\n\n{imports}\n\n{listed}", *parts]) + "\n"


def _text(name: Any) -> str:
    return getattr(name, "name", name)


def _parts(update: Update) -> Iterator[Basic]:
    yield from (end for plate in update.plates for end in plate[1:])
    if isinstance(update.value, Distribution):
        found: list[Basic] = []
        update.value.under(()).map(lambda part: found.append(part) or part)  # type: ignore[func-returns-value]
        yield from found
    else:
        yield update.value


def _reaches(update: Update) -> list[list[Expr]]:
    """For each index of the target, its values at the two ends of the plates."""
    ends = [{plate.variable: plate[side] for plate in update.plates} for side in (1, 2)]
    return [[replace(place, end) for end in ends] for place in places_of(update.target)]


def _largest(ends: list[Expr]) -> Expr:
    """Sizes are taken to be large."""
    return max(ends, key=lambda end: (not end.is_Number, end.as_coeff_Add()[0]))
