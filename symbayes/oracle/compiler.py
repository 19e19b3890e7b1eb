"""Turns an expression into the source of one Python function, with each subexpression computed at most once.

Every body that binds variables is a nested function, a `Scope`. A node lives in the innermost scope that binds one
of its symbols. It is written in line where it is first needed; needed again where that line may not have run, or
from an inner scope, it becomes a *thunk*: a function of its own scope that fills the same variable on demand.

Only generated names enter the source. Numbers, messages and algorithms are passed to it as constants.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from itertools import count
from typing import Any, TypeVar

from flint import fmpq
from sympy import Basic, MatrixSymbol, Symbol

from symbayes.errors import UnsupportedError
from symbayes.lowering.definitions import definition
from symbayes.special import free

Rule = Callable[["Compiler", Any], str]
Registered = TypeVar("Registered", bound=Callable[..., Any])
RULES: dict[type, Rule] = {}
# Deeper nodes become thunks, which keeps the compiler's recursion and the source's indentation shallow.
DEEPEST_INLINE = 24


def rule(*kinds: type) -> Callable[[Registered], Registered]:
    """Register `compile(compiler, node)`, which returns the source of the node's value."""

    def register(compile_node: Registered) -> Registered:
        RULES.update(dict.fromkeys(kinds, compile_node))
        return compile_node

    return register


def function(*kinds: type) -> Callable[[Registered], Registered]:
    """Register `algorithm(engine, *values)` for a node whose arguments are all evaluated first."""

    def register(algorithm: Registered) -> Registered:
        rule(*kinds)(lambda compiler, node: compiler.call(algorithm, *map(compiler.value, node.args)))
        return algorithm

    return register


@dataclass(eq=False)
class Scope:
    name: str
    parent: "Scope | None"
    parameters: dict[Basic, str]
    counters: bool = False
    watched: bool = False
    body: list[str] = field(default_factory=list)
    variables: dict[Basic, str] = field(default_factory=dict)
    thunks: dict[str, list[str]] = field(default_factory=dict)
    children: list["Scope"] = field(default_factory=list)
    hoists: bool = False

    def source(self) -> list[str]:
        lines = [f"{variable} = None" for variable in self.thunks]
        if self.hoists:
            lines.append(f"bits_{self.name}, goal_{self.name} = E.bits, E.goal")
        for child in self.children:
            lines += child.source()
        own = set(self.variables.values())
        for variable, body in self.thunks.items():
            shared = own.intersection(line.split()[0] for line in body).intersection(self.thunks) | {variable}
            lines += [f"def get_{variable}():", f" nonlocal {', '.join(sorted(shared))}"]
            lines += [f" if {variable} is not None: return {variable}", *(f" {line}" for line in body)]
        header = f"def {self.name}({', '.join(self.parameters.values())}):"
        return [header, *(f" {line}" for line in (*lines, *self.body))]


class Compiler:
    """What a rule works with. Its methods take expressions, and return *operands*: names of values in the source."""

    def __init__(self, inputs: Iterable[Iterable[Basic]], watched: bool = False) -> None:
        """Each group of symbols shares one argument of the compiled function."""
        import_module("symbayes.oracle.rules")
        self.constants: dict[str, Any] = {"fmpq": fmpq}
        self.heights: dict[str, int] = {}
        self._constant_names: dict[int, str] = {}
        self._serial = count()
        groups = [(self.fresh(), list(symbols)) for symbols in inputs]
        self._inputs = {symbol: name for name, symbols in groups for symbol in symbols}
        parameters: dict[Any, str] = {None: "E", **{name: name for name, _ in groups}}
        self._scope = self._top = Scope("program", None, parameters, watched=watched)
        self._lines, self._indent, self._depth = self._top.body, "", 0
        self._known: ChainMap[tuple[Scope, Basic], str] = ChainMap()
        self._waiting: list[tuple[Scope, Basic]] = []
        self.thunk_count = 0

    def compile(self, expression: Basic) -> Callable[..., Any]:
        """The function of an engine and the inputs."""
        self.write(f"return {self.value(expression)}")
        while self._waiting:
            scope, node = self._waiting.pop()
            variable = scope.variables[node]
            with self._writing(scope, scope.thunks[variable]):
                self.write(f"{variable} = {self._source(node)}")
                self.write(f"return {variable}")
        exec(compile("\n".join(self._top.source()), "<symbayes program>", "exec"), self.constants)
        return self.constants["program"]

    def value(self, node: Basic) -> str:
        """The operand of an expression, computed here unless it is known already."""
        home = self._home(node)
        if isinstance(node, (Symbol, MatrixSymbol)) and not home.counters:
            return self._inputs[node] if home is self._top else home.parameters[node]
        if (home, node) in self._known:
            return self._known[home, node]
        if not node.args and home is self._top and (source := self._source(node)).isidentifier():
            self._known[home, node] = source
            return source
        if home is self._scope and node not in home.variables and self._depth < DEEPEST_INLINE:
            variable = home.variables[node] = self.fresh()
            self._depth += 1
            source = self._source(node)
            self._depth -= 1
            self.write(f"{variable} = {source}")
            self.heights[variable] = self.heights.get(source, 1)
        else:
            variable = self._thunk(home, node)
            self.write(f"if {variable} is None: {self._force(home, variable)}")
        self._known[home, node] = variable
        return variable

    def lazy(self, node: Basic) -> str:
        """The operand of a callable of no arguments that returns the expression's value."""
        if not node.args:
            return f"(lambda: {self.value(node)})" if self._is_plain(node) else self.function(node)
        home = self._home(node)
        variable = self._thunk(home, node)
        return f"get_{variable}" if home is self._scope else f"(lambda: {self._force(home, variable)})"

    def function(self, body: Basic, *variables: Basic, counters: bool = False, watched: bool = False) -> str:
        """The operand of a callable of the variables. It takes `fmpq` and balls; as `counters`, Python integers."""
        scope = Scope(self.fresh(), self._scope, {variable: self.fresh() for variable in variables}, counters, watched)
        self._scope.children.append(scope)
        with self._writing(scope, scope.body):
            self.write(f"return {self.value(body)}")
        return scope.name

    @property
    def watched(self) -> bool:
        """Whether the sums written here tell the engine their terms, which the search for a limit needs."""
        return self._scope.watched

    def counter(self, node: Basic) -> str | None:
        """The operand of a loop's index as a Python integer, if the node is one."""
        home = self._home(node)
        return home.parameters.get(node) if home.counters else None

    def repeats(self, node: Basic) -> list[str] | None:
        """The operands of the node's indices, where a loop round them has a variable that it does not mention."""
        found, is_repeated, scope = list[str](), False, self._home(node)
        while scope.parent is not None:
            own = [operand for symbol, operand in scope.parameters.items() if symbol in free(node)]
            if scope.watched or (own and not scope.counters):
                return None
            found, is_repeated, scope = found + own, is_repeated or not own, scope.parent
        return found if is_repeated and not scope.watched else None

    def outlives(self, node: Basic, other: Basic) -> bool:
        """Whether one value of the node serves for many values of the other."""
        home, scope = self._home(node), self._home(other)
        while scope.parent is not None and not scope.watched:
            if (scope := scope.parent) is home:
                return True
        return False

    def constant(self, thing: Any) -> str:
        """The operand of any Python object."""
        if id(thing) not in self._constant_names:
            name = self._constant_names[id(thing)] = self.fresh()
            self.constants[name] = thing
        return self._constant_names[id(thing)]

    def call(self, algorithm: Callable[..., Any], *operands: str) -> str:
        """The source of `algorithm(engine, *operands)`."""
        return f"{self.constant(algorithm)}({', '.join(('E', *operands))})"

    def pack(self, operands: Iterable[str]) -> str:
        """The operand of a list."""
        return f"[{', '.join(operands)}]"

    def fresh(self) -> str:
        return f"v{next(self._serial)}"

    def write(self, line: str) -> None:
        self._lines.append(self._indent + line)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """Lines under an `if` or an `else`. What they compute is not known after them."""
        self.write(header)
        known, indent = self._known, self._indent
        self._known, self._indent, self._depth = known.new_child(), indent + " ", self._depth + 1
        yield
        self._known, self._indent, self._depth = known, indent, self._depth - 1

    @contextmanager
    def _writing(self, scope: Scope, lines: list[str]) -> Iterator[None]:
        before = self._scope, self._lines, self._indent, self._known
        self._scope, self._lines, self._indent, self._known = scope, lines, "", ChainMap()
        yield
        self._scope, self._lines, self._indent, self._known = before

    def _is_plain(self, node: Basic) -> bool:
        return node.is_Rational or (isinstance(node, Symbol) and not self._home(node).counters)

    def _home(self, node: Basic) -> Scope:
        scope = self._scope
        while scope.parent is not None and free(node).isdisjoint(scope.parameters):
            if scope.watched and not (node.is_Rational or isinstance(node, (Symbol, MatrixSymbol))):
                break  # each point of a limit needs it to more bits
            scope = scope.parent
        return scope

    def _source(self, node: Basic) -> str:
        if index := self.counter(node):
            return f"fmpq({index})"
        for kind in type(node).__mro__:
            if kind in RULES:
                return RULES[kind](self, node)
        if (plainer := definition(node)) is None:
            raise UnsupportedError(f"{type(node).__name__} is not a function that can be evaluated")
        return self.value(plainer)

    def _thunk(self, home: Scope, node: Basic) -> str:
        variable = home.variables.setdefault(node, self.fresh())
        if variable not in home.thunks:
            home.thunks[variable] = []
            self._waiting.append((home, node))
            self.thunk_count += 1
        return variable

    def _force(self, home: Scope, variable: str) -> str:
        if home is self._scope:
            return f"get_{variable}()"
        home.hoists = True
        return f"E.hoist(get_{variable}, bits_{home.name}, goal_{home.name})"
