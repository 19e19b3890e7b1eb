"""Sequences, and finite loops over them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sympy
from flint import fmpq
from sympy import Basic, Product, Sum, Tuple

from symbayes.errors import DomainError, UnsupportedError
from symbayes.lowering.definitions import peel
from symbayes.oracle import sums
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.arithmetic import power
from symbayes.oracle.functions.elementary import largest, smallest
from symbayes.oracle.logic import RELATIONS, require
from symbayes.oracle.numbers import NEGATIVE_OO, ONE, OO, ZERO, Number, Pole, is_integer, show, whole
from symbayes.oracle.thresholds import by_threshold
from symbayes.special import Data, Element, Largest, Length, Mean, Requirement, Smallest, free, kind_of, nodes
from symbayes.special.sequences import Series

MAX_TERMS = 10**8
LONGEST_CONVERTED = 20_000  # a longer sequence is read one element at a time, to save memory
STRETCH = 16  # terms between looks at the clock and at the length of an exact total
Body = Callable[[int], Any]


def integer(engine: Engine, x: Number) -> int:
    value = whole(x) if is_integer(x) else None
    if value is None:
        raise DomainError(f"an index or the end of a range must be an integer, not {show(x)}")
    return value


def position(compiler: Compiler, index: Basic) -> str:
    """The source of an index as a Python integer."""
    if index.is_Integer:
        return compiler.constant(int(index))
    return compiler.counter(index) or compiler.call(integer, compiler.value(index))


def span(engine: Engine, lower: int, upper: int) -> range:
    if upper - lower >= MAX_TERMS:
        raise UnsupportedError(f"a loop of {upper - lower + 1} terms is past the limit of {MAX_TERMS}")
    return range(lower, upper + 1)


def compile_range(compiler: Compiler, lower: Basic, upper: Basic) -> str:
    return compiler.call(span, position(compiler, lower), position(compiler, upper))


def stretches(engine: Engine, indices: Sequence[int]) -> Iterator[Sequence[int]]:
    for start in range(0, len(indices), STRETCH):
        engine.check()
        yield indices[start : start + STRETCH]


rule(Data)(lambda compiler, node: compiler.constant(node))
rule(sums.Picked)(lambda compiler, node: compiler.call(sums.picked, *map(compiler.value, node.args)))
rule(Tuple)(lambda compiler, node: compiler.pack(map(compiler.value, node.args)))
rule(sympy.IndexedBase, sympy.Idx)(lambda compiler, node: compiler.value(node.label))


@rule(Element, sympy.Indexed)
def compile_element(compiler: Compiler, node: Basic) -> str:
    base, *indices = node.args
    name = compiler.constant(getattr(base, "name", "a sequence"))
    return compiler.call(element, name, compiler.value(base), *(position(compiler, index) for index in indices))


def element(engine: Engine, name: str, entry: Any, *indices: int) -> Any:
    for index in indices:
        if type(entry) is Data:
            size = len(entry.array)
            if 0 < index <= size:
                entry = entry.entries[index - 1] if size <= LONGEST_CONVERTED else entry.entry(index - 1)
                continue
        elif type(entry) is list:
            size = len(entry)
            if 0 < index <= size:
                entry = entry[index - 1]
                continue
        else:
            raise DomainError(f"{name} is used with {len(indices)} indices, but its value has fewer dimensions")
        raise DomainError(f"{name}[{', '.join(map(str, indices))}] is out of range: indices run from 1 to {size}")
    return entry


@rule(Length)
def compile_length(compiler: Compiler, node: Length) -> str:
    base, axis = node.args
    name = compiler.constant(getattr(base, "name", "the value"))
    return compiler.call(length, name, compiler.value(base), position(compiler, axis))


def length(engine: Engine, name: str, entry: Any, axis: int) -> fmpq:
    if type(entry) is list:
        return fmpq(len(entry)) if axis == 1 or not entry else length(engine, name, entry[0], axis - 1)
    if type(entry) is Data and axis > 1:
        entry.require_rectangular(name)
    if type(entry) is Data and (axis <= entry.array.ndim or not entry.array.size):
        return fmpq(entry.array.shape[axis - 1] if axis <= entry.array.ndim else 0)
    raise DomainError(f"{name} must be a sequence" if axis == 1 else f"{name} must have {axis} dimensions")


def total(engine: Engine, body: Body, indices: Sequence[int]) -> Number:
    result = ZERO
    for stretch in stretches(engine, indices):
        result = engine.tame(sum(map(body, stretch), result))
    return result


def product(engine: Engine, body: Body, indices: range) -> Number:
    result = ONE
    for stretch in stretches(engine, indices):
        for index in stretch:
            result *= body(index)
        result = engine.tame(result)
    return result


def mean(engine: Engine, body: Body, indices: range) -> Number:
    return total(engine, body, indices) / len(indices) if indices else ZERO


def _extreme(choose: Callable[..., Number], start: Number) -> Callable[[Engine, Body, range], Number]:
    def extreme(engine: Engine, body: Body, indices: range) -> Number:
        result = start
        for stretch in stretches(engine, indices):
            result = choose(engine, result, *map(body, stretch))
        return result

    return extreme


REDUCTIONS: dict[type, Callable[[Engine, Body, range], Number]] = {
    Sum: total,
    Product: product,
    Mean: mean,
    Largest: _extreme(largest, NEGATIVE_OO),
    Smallest: _extreme(smallest, OO),
}


@rule(*REDUCTIONS)
def compile_loop(compiler: Compiler, node: Basic) -> str:
    kind = kind_of(node)
    body, (index, lower, upper) = peel(node)
    if kind is Sum and (upper is sympy.oo or lower is -sympy.oo):
        return compiler.value(Series(body, (index, lower, upper)))
    group = sums.in_group(body, index) if kind is Sum else None
    if not group and (searched := by_threshold(compiler, kind, body, node.args[-1])):
        return searched
    body = group[1] if group else body
    term = compiler.function(body, index, counters=True)
    indices = compile_range(compiler, lower, upper)
    if kind in (Sum, Mean):
        terms = sums.polynomial(body, index)
        table = compiler.lazy(Tuple(*(Tuple(weight, *key) for key, weight in terms.items()))) if terms else "None"
        if group:
            test, labels = group[0], sums.read_at(group[0].lhs, index)
            sides = compiler.lazy(Tuple(labels, test.rhs))
            source = compiler.call(
                _group_total, term, indices, table, sides, compiler.function(test, index, counters=True)
            )
        else:
            source = compiler.call(
                _data_total, term, indices, table, _sequence(compiler, body, index), str(kind is Mean)
            )
        if key := compiler.repeats(node):
            return compiler.call(
                _remembered, compiler.value(Memory()), f"lambda: {source}", repr(compiler.fresh()), *key
            )
        return source
    if kind is Product:
        return compiler.call(_data_product, term, indices, _sequence(compiler, body, index))
    if sums.sequence_of(body, index) is not None:
        return compiler.call(
            _data_extreme, term, indices, _sequence(compiler, body, index), compiler.constant(REDUCTIONS[kind])
        )
    return compiler.call(REDUCTIONS[kind], term, indices)


class Memory(sympy.Atom):
    """The inner sums of one run, by their indices. A chain of nested sums then takes time linear in its length."""


rule(Memory)(lambda compiler, node: "{}")


def _remembered(engine: Engine, memory: dict, compute: Callable[[], Number], *key: Any) -> Number:
    if (key := (*key, engine.bits, engine.goal)) not in memory:
        memory[key] = compute()
    return memory[key]


def _sequence(compiler: Compiler, body: Basic, index: Basic) -> str:
    sequence = sums.only_sequence(body, index)
    return compiler.value(sequence) if sequence is not None and not sequence.args else "None"


def _data_total(engine: Engine, body: Body, indices: range, table: Any, sequence: Any, averaged: bool) -> Number:
    result = sums.polynomial_total(engine, indices, table) if table else None
    if result is None and (groups := sums.distinct(sequence, indices)):
        result = total(engine, lambda k: groups[k][1] * body(groups[k][0]), range(len(groups)))
    if result is None:
        result = total(engine, body, indices)
    return result / len(indices) if averaged and indices else result


def _group_total(engine: Engine, body: Body, indices: range, table: Any, sides: Any, is_member: Body) -> Number:
    """A sum over the members of one group. `sides` gives every index's label, and the group's."""
    labels, label = sides() if len(indices) >= sums.SHORTEST_BULK else (None, None)
    group = sums.members(labels, label, indices)
    if group is None:
        return total(engine, lambda k: body(k) if is_member(k) else ZERO, indices)
    result = sums.polynomial_total(engine, indices, table, group) if table else None
    return total(engine, body, group.array.tolist()) if result is None else result


def _data_product(engine: Engine, body: Body, indices: range, sequence: Any) -> Number:
    if not (groups := sums.distinct(sequence, indices)):
        return product(engine, body, indices)
    return product(engine, lambda k: power(engine, body(groups[k][0]), fmpq(groups[k][1])), range(len(groups)))


def _data_extreme(engine: Engine, body: Body, indices: range, sequence: Any, reduction: Any) -> Number:
    return reduction(engine, body, sums.extremes(sequence, indices) or indices)


class Check(Basic):
    """Check(requirement, left, right, plates, *indices): a requirement inside the loops over its first plates."""

    @property
    def bound_symbols(self) -> tuple[Basic, ...]:
        return tuple(plate[0] for plate in self.args[3])


class Sealed(sympy.Atom):
    """A requirement whose symbols do not count as free."""

    def __new__(cls, requirement: Requirement) -> "Sealed":
        sealed = sympy.Atom.__new__(cls)
        sealed.requirement = requirement
        return sealed

    def _hashable_content(self) -> tuple[Basic, ...]:
        return (self.requirement,)


@rule(Requirement)
def _compile_requirement(compiler: Compiler, node: Requirement) -> str:
    return _check(compiler, Check(Sealed(node), node.left, node.right, node.args[4]))


@rule(Check)
def _check(compiler: Compiler, node: Check) -> str:
    sealed, left, right, plates, *indices = node.args
    requirement = sealed.requirement
    if plates:
        index, lower, upper = plates[0]
        body = compiler.function(Check(sealed, left, right, plates[1:], *indices, index), index, counters=True)
        indices, sides = compile_range(compiler, lower, upper), Tuple(left, right, plates[1:])
        moving = [sums.read_at(side, index) for side in (left, right) if index in free(side)]
        if len(plates) == len(moving) == 1 and moving[0] is not None and not moving[0].has(Element):
            return compiler.call(_every_entry, body, indices, compiler.value(moving[0]), repr(requirement.relation))
        return compiler.call(_every, body, indices, _sequence(compiler, sides, index))
    operands = compiler.constant(requirement), compiler.constant(RELATIONS[requirement.relation])
    places = (position(compiler, index) for index in indices)
    return compiler.call(require, *operands, *(_side(compiler, side, requirement) for side in (left, right)), *places)


def _side(compiler: Compiler, side: Basic, requirement: Requirement) -> str:
    """A pole breaks the requirement. Left to rise, it would send the whole answer in search of a limit."""
    if not any(node.is_Pow and node.exp is sympy.S.NegativeOne for node in nodes(side)):
        return compiler.value(side)
    return compiler.call(_without_pole, compiler.lazy(side), compiler.constant(requirement))


def _without_pole(engine: Engine, side: Callable[[], Any], requirement: Requirement) -> Any:
    try:
        return side()
    except Pole:
        message = requirement.message or "a condition is broken"
        raise requirement.error(f"{message} (here {requirement!s:.200} divides by zero)") from None


def _every_entry(engine: Engine, body: Body, indices: range, sequence: Any, relation: str) -> bool:
    """An order between an element and a constant holds for all if it holds for the least and the greatest."""
    entries = sums.window(sequence, indices)
    is_whole = relation == "integer" and entries is not None and entries.dtype.kind == "i"
    if (is_whole or relation in (">", ">=", "<", "<=")) and (telling := sums.extremes(sequence, indices)):
        return all(map(body, telling))
    return _every(engine, body, indices, sequence)


def _every(engine: Engine, body: Body, indices: range, sequence: Any) -> bool:
    telling = [k for k, _ in sums.distinct(sequence, indices) or ()]
    return all(all(map(body, stretch)) for stretch in stretches(engine, telling or indices))
