"""A compiled expression, and how named values become its arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

from flint import fmpq
from sympy import Basic, Indexed, Integral, Sum, Symbol

from symbayes.deferred import np
from symbayes.errors import DomainError
from symbayes.oracle.compiler import Compiler
from symbayes.oracle.inputs import exact
from symbayes.oracle.numbers import ZERO, show
from symbayes.special import Convergent, Data, Element, Length, Requirement, Root, free, nodes
from symbayes.special.estimates import Estimate
from symbayes.special.solutions import Solution

# Each test takes a number or a NumPy array, and the zero to compare it with.
ASSUMPTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "positive": lambda x, zero: x > zero,
    "negative": lambda x, zero: x < zero,
    "nonnegative": lambda x, zero: x >= zero,
    "nonpositive": lambda x, zero: x <= zero,
    "nonzero": lambda x, zero: x != zero,
    "integer": lambda x, zero: x == np.floor(x) if type(x) is np.ndarray else type(x) is fmpq and x.q == 1,
    "even": lambda x, zero: x % 2 == 0 if type(x) is np.ndarray else x.p % 2 == 0,
    "odd": lambda x, zero: x % 2 == 1 if type(x) is np.ndarray else x.p % 2 == 1,
}


def assumptions_of(symbol: Basic) -> list[str]:
    """The fewest of ASSUMPTIONS that say what the symbol assumes."""
    if not isinstance(symbol, Symbol):
        return []
    stated = symbol.assumptions0
    held = [word for word in ASSUMPTIONS if stated.get(word) or stated.get(f"extended_{word}")]
    signs = [word for word in held if word not in ("integer", "even", "odd")]
    return signs[:1] + held[len(signs) :]


def broken_assumption(name: str, value: Any, word: str) -> DomainError | None:
    """The error for a value that is not what its symbol assumes."""
    test = ASSUMPTIONS[word]
    if type(value) is Data:
        array = value.array
        met = test(array, 0) if array.dtype != object else np.array([test(entry, ZERO) for entry in array.flat])
        if met.all():
            return None
        place = np.unravel_index(met.argmin(), array.shape)
        name, value = f"{name}[{', '.join(str(index + 1) for index in place)}]", exact(array[place])
    elif test(value, ZERO):
        return None
    return DomainError(f"{name} must be {'an integer' if word == 'integer' else word}, but it is {show(value)}")


def plate_sizes(expression: Basic) -> dict[str, list[tuple[str, int]]]:
    """For each size that a requirement or a matrix's shape ties to the length of a value: those names and axes."""
    sizes: dict[str, list[tuple[str, int]]] = {}
    for node in nodes(expression):
        if isinstance(node, Requirement) and node.relation == "==":
            for length, size in ((node.left, node.right), (node.right, node.left)):
                if isinstance(length, Length) and isinstance(size, Symbol) and hasattr(length.args[0], "name"):
                    sizes.setdefault(size.name, []).append((length.args[0].name, int(length.args[1])))
    for matrix in sorted((symbol for symbol in free(expression) if symbol.is_Matrix), key=str):
        for axis, size in enumerate(matrix.shape, 1):
            if isinstance(size, Symbol):
                sizes.setdefault(size.name, []).append((matrix.name, axis))
    return sizes


def infer_sizes(sizes: Mapping[str, list[tuple[str, int]]], known: dict[str, Any]) -> None:
    """Add to the exact values each missing plate size that follows from them."""
    for name, sources in sizes.items():
        for source, axis in sources:
            if type(data := known.get(source)) is Data and data.array.ndim >= axis:
                known.setdefault(name, fmpq(data.array.shape[axis - 1]))


def symbols_by_name(expression: Basic) -> dict[str, list[Basic]]:
    """The free symbols, found from the leaves up so that no depth overflows the stack."""
    seen, pending = set(), [(expression, False)]
    while pending:
        node, ready = pending.pop()
        if ready:
            hash(node)
            free(node)
        elif id(node) not in seen:
            seen.add(id(node))
            pending += [(node, True), *((argument, False) for argument in node.args)]
    groups: dict[str, list[Basic]] = {}
    for symbol in sorted(free(expression), key=lambda symbol: symbol.name):
        groups.setdefault(symbol.name, []).append(symbol)
    return groups


def iterates(node: Basic) -> bool:
    endless = isinstance(node, Sum) and any(end.is_infinite for limit in node.limits for end in limit[1:])
    return endless or isinstance(node, (Integral, Root, Estimate, Convergent, Solution))


def is_iterative(expression: Basic) -> bool:
    """Whether a value of the expression costs a quadrature or a search."""
    return any(map(iterates, nodes(expression)))


class Program:
    """`run(engine, *arguments)` computes the expression from the exact values of `names`."""

    def __init__(self, expression: Basic) -> None:
        self.expression = expression
        self.symbols = symbols_by_name(expression)
        self.names = list(self.symbols)
        compiler = Compiler(self.symbols.values())
        self.run = compiler.compile(expression)
        self.thunk_count = compiler.thunk_count
        self.iterates = is_iterative(expression)
        self.sizes = plate_sizes(expression)
        self.assumptions = [
            (place, word, ASSUMPTIONS[word])
            for place, symbols in enumerate(self.symbols.values())
            for word in dict.fromkeys(word for symbol in symbols for word in assumptions_of(symbol))
        ]

    @cached_property
    def watched(self) -> Callable[..., Any]:
        """`run`, for the search for a limit."""
        return Compiler(self.symbols.values(), watched=True).compile(self.expression)

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        known = {name: exact(values[name], name) for name in self.names if name in values}
        if len(known) < len(self.names):
            infer_sizes(self.sizes, known)
            if missing := [name for name in self.names if name not in known]:
                raise DomainError(f"no value is given for {', '.join(missing)}")
        return [known[name] for name in self.names]

    def misused_sequence(self, arguments: list[Any]) -> DomainError | None:
        """The error for a sequence, or a row of a table, that the expression takes for a number."""
        ranks = {name: x.array.ndim for name, x in zip(self.names, arguments, strict=True) if type(x) is Data}
        for node in nodes(self.expression):
            if isinstance(node, (Element, Indexed)) and not (base := node.args[0]).is_Matrix:
                rank = base.array.ndim if type(base) is Data else ranks.get(getattr(base, "name", ""), 0)
                if rank >= len(node.args):
                    return DomainError(f"{base} has {rank} dimensions, but it is used as {node}")
        holders = (
            node for node in nodes(self.expression) if not (isinstance(node, (Element, Length)) or node.is_Matrix)
        )
        plain = {part.name for node in holders for part in node.args if isinstance(part, Symbol)}
        name = next((name for name in ranks if name in plain), None)
        return DomainError(f"{name} is a sequence, but it is used as one number") if name else None

    def broken_assumption(self, arguments: list[Any]) -> DomainError | None:
        for place, word, test in self.assumptions:
            value = arguments[place]
            if type(value) is not Data and test(value, ZERO):
                continue
            if error := broken_assumption(self.names[place], value, word):
                return error
        return None


@lru_cache(maxsize=512)
def program_of(expression: Basic) -> Program:
    return Program(expression)
