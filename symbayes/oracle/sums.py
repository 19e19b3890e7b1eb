"""Loops over whole arrays of data at once, exactly."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from operator import mul
from typing import Any

import numpy as np
import sympy
from flint import fmpq
from sympy import Basic, S

from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ZERO, Number, dyadic
from symbayes.special import Data, Element, free

SHORTEST_BULK = 16
CHUNK = 1 << 15
MOST_MONOMIALS, HIGHEST_DEGREE = 64, 8
# Each key lists the sequences whose elements are multiplied, with repeats.
Polynomial = dict[tuple[Basic, ...], Basic]


class Picked(Basic):
    """Picked(x, places) is the sequence x[places[1]], x[places[2]], …, as the data that are not missing are."""


def picked(engine: Engine, sequence: Any, places: Any) -> Data | None:
    """None where a loop must read them, and say what is wrong."""
    if not (type(sequence) is type(places) is Data and sequence.array.ndim == places.array.ndim == 1):
        return None
    if (key := (Picked, places)) not in sequence.statistics:
        at = places.array
        is_legal = at.dtype.kind == "i" and at.size and at.min() >= 1 and at.max() <= len(sequence.array)
        sequence.statistics[key] = Data(sequence.array[at - 1]) if is_legal else None
    return sequence.statistics[key]


def sequence_of(node: Basic, index: Basic) -> Basic | None:
    """The x of x[index], or the row x[i] of x[i, index]."""
    if not (isinstance(node, Element) and node.args[-1] == index) or node.base.is_Matrix:
        return None
    outer = node.args[:-1]
    if any(index in free(part) for part in outer):
        return None
    return Element(*outer) if len(outer) > 1 else node.base


def read_at(node: Basic, index: Basic) -> Basic | None:
    """As `sequence_of`, and also for x[places[index]]."""
    is_picked = isinstance(node, Element) and len(node.args) == 2 and (node.base.is_Symbol or type(node.base) is Data)
    if is_picked and (places := sequence_of(node.args[1], index)) is not None:
        return Picked(node.base, places)
    return sequence_of(node, index)


def polynomial(body: Basic, index: Basic) -> Polynomial | None:
    """The body as a short polynomial in elements at the index, if it is one."""
    if index not in free(body):
        return {(): body}
    if (sequence := read_at(body, index)) is not None:
        return {(sequence,): S.One}
    is_power = body.is_Pow and body.exp.is_Integer and 0 < body.exp <= HIGHEST_DEGREE
    if not (is_power or body.is_Add or body.is_Mul):
        return None
    parts = []
    for argument in body.args[:1] if is_power else body.args:
        if (part := polynomial(argument, index)) is None:
            return None
        parts.append(part)
    result, *others = parts * int(body.exp) if is_power else parts
    for part in others:
        terms = [*result.items(), *part.items()]
        if not body.is_Add:
            terms = [(one + other, a * b) for one, a in result.items() for other, b in part.items()]
        grouped = defaultdict(list)
        for factors, coefficient in terms:
            grouped[tuple(sorted(factors, key=hash))].append(coefficient)
        if len(grouped) > MOST_MONOMIALS or max(map(len, grouped)) > HIGHEST_DEGREE:
            return None
        result = {factors: sympy.Add(*coefficients) for factors, coefficients in grouped.items()}
    return result


def window(sequence: Any, indices: range) -> np.ndarray | None:
    """The entries at the indices, if they are all there and are worth taking at once."""
    if type(sequence) is not Data or sequence.array.ndim != 1 or len(indices) < SHORTEST_BULK:
        return None
    return (
        sequence.array[indices[0] - 1 : indices[-1]] if indices[0] > 0 and indices[-1] <= len(sequence.array) else None
    )


def _scaled(numbers: np.ndarray) -> tuple[np.ndarray, int]:
    """Exact Python numbers, and the power of two that they are multiples of."""
    if numbers.dtype.kind != "f":
        return numbers.astype(object), 0
    fractions, exponents = np.frexp(numbers)
    least = int(exponents.min())
    return np.ldexp(fractions, 53).astype(np.int64).astype(object) << (exponents - least).astype(object), least - 53


def moment(engine: Engine, factors: list[Data], indices: range) -> Number:
    """Σ of the product of the sequences' elements. It is kept with the first, for the next time."""
    if not factors:
        return fmpq(len(indices))
    known, key = factors[0].statistics, (indices, *(None if other is factors[0] else other for other in factors[1:]))
    if key in known:
        return known[key]
    total = ZERO
    for start in range(indices[0] - 1, indices[-1], CHUNK):
        engine.check()
        part = slice(start, min(start + CHUNK, indices[-1]))
        distinct = {id(factor): factor for factor in factors}
        scaled = {name: _scaled(factor.array[part]) for name, factor in distinct.items()}
        products = reduce(mul, (scaled[id(factor)][0] for factor in factors))
        total = engine.tame(total + products.sum() * dyadic(1, sum(scaled[id(factor)][1] for factor in factors)))
    if type(total) is fmpq:
        known[key] = total
    return total


def polynomial_total(
    engine: Engine, indices: range, terms: Callable[[], list[Any]], group: Data | None = None
) -> Number | None:
    """Σ from exact power sums; `terms` lists each coefficient with its sequences. None where a loop must do it.

    A `group` lists the only indices that count.
    """
    own = indices if group is None else range(1, len(group.array) + 1)
    if len(own) < SHORTEST_BULK or any(window(x, indices) is None for _, *factors in terms() for x in factors):
        return None
    total = ZERO
    for coefficient, *factors in terms():
        parts: list[Any] = factors if group is None else [picked(engine, x, group) for x in factors]
        total += coefficient * moment(engine, parts, own)
    return total if engine.accurate(total) else None


def in_group(body: Basic, index: Basic) -> tuple[Basic, Basic] | None:
    """For a term that is 0 unless g[index] == label: that equation, and the term where it holds."""
    factors = sympy.Mul.make_args(body)
    for factor in factors:
        if isinstance(factor, sympy.Piecewise) and factor.args[1:] == ((S.Zero, S.true),):
            value, test = factor.args[0].args
            for key, label in (test.args, test.args[::-1]) if isinstance(test, sympy.Eq) else ():
                if read_at(key, index) is not None and index not in free(label):
                    rest = (value if other is factor else other for other in factors)
                    return sympy.Eq(key, label, evaluate=False), sympy.Mul(*rest)
    return None


def members(labels: Any, label: Number, indices: range) -> Data | None:
    """The indices at which the sequence has that label. All its groups are listed in one pass, and kept."""
    if type(label) is not fmpq or (entries := window(labels, indices)) is None:
        return None
    if (key := ("members", indices)) not in labels.statistics:
        groups = defaultdict(list)
        for index, entry in zip(indices, entries.tolist(), strict=True):
            groups[entry].append(index)
        labels.statistics[key] = {labels.entry(own[0] - 1): Data(np.array(own)) for own in groups.values()}
    return labels.statistics[key].get(label, Data(np.arange(0)))


def extremes(sequence: Any, indices: range) -> list[int] | None:
    """The indices of the least and the greatest entry."""
    entries = window(sequence, indices)
    return None if entries is None else [indices[int(entries.argmin())], indices[int(entries.argmax())]]


def distinct(sequence: Any, indices: range) -> list[tuple[int, int]] | None:
    """An index and a count for each distinct entry, where entries repeat much, as counts do."""
    entries = window(sequence, indices)
    if entries is None:
        return None
    key = "distinct", indices
    if key not in sequence.statistics:
        repeats = len(set(entries[:1024].tolist())) * 2 < len(entries[:1024]) or entries.dtype.kind == "i"
        kept = entries if repeats else entries[:0]
        # Exact numbers are told apart by their text, which sorts far faster than they do.
        labels = kept.astype(str) if kept.dtype == object else kept
        _, places, counts = np.unique(labels, return_index=True, return_counts=True)
        sequence.statistics[key] = list(zip((places + indices[0]).tolist(), counts.tolist(), strict=True)) or None
    return sequence.statistics[key]


def only_sequence(body: Basic, index: Basic) -> Basic | None:
    """The one sequence through whose element the body depends on the index."""
    found, seen, pending = set(), set(), [body]
    while pending:
        node = pending.pop()
        if node in seen or index not in free(node):
            continue
        seen.add(node)
        if (sequence := sequence_of(node, index)) is not None:
            found.add(sequence)
        elif node == index:
            return None
        else:
            pending.extend(node.args)
    sequence = found.pop() if len(found) == 1 else None
    return sequence if sequence is not None and free(sequence) <= free(body) else None
