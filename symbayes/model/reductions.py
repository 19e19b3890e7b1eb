"""Reads sum, prod, mean, max and min: of a list, of a loop, or of a whole sequence."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import sympy
from sympy import Add, Basic, Expr, ImmutableMatrix, Mul, Product, S

from symbayes.errors import ModelError
from symbayes.model import functions
from symbayes.model.arrangements import Partial
from symbayes.model.outline import unrolled
from symbayes.model.reader import Reader
from symbayes.model.syntax import Term
from symbayes.special import Largest, Mean, Plate, Smallest, matrices, nodes, over
from symbayes.special.array_nodes import Window
from symbayes.special.matrices import as_scalar, is_matrix
from symbayes.special.matrix_nodes import MatrixMean, Stack

_LOOPS = {
    "sum": matrices.sum_over,
    "prod": lambda body, plate: over(Product, as_scalar(body), plate),
    "mean": lambda body, plate: (MatrixMean if is_matrix(body) else Mean)(body, plate),
    "max": lambda body, plate: Largest(as_scalar(body), plate),
    "min": lambda body, plate: Smallest(as_scalar(body), plate),
}
_LISTS = {
    "sum": Add,
    "prod": Mul,
    "mean": lambda *values: Add(*values) / len(values),
    "max": partial(functions.extreme_of, sympy.Max),
    "min": partial(functions.extreme_of, sympy.Min),
}


def reduction(reader: Reader, name: str, arguments: tuple[Term, ...]) -> Basic:
    if not arguments:
        raise ModelError(f"{name} needs an argument, as in {name}(x) or {name}(x[i] for i in 1..n)")
    if len(arguments) > 1:
        return _LISTS[name](*map(reader.scalar, arguments))
    only = arguments[0]
    if only.kind == "generator":
        body, loops = unrolled(only)
        with reader.loops(loops, _over_gap(reader, loops[0])) as plates:
            return _reduced(name, reader.operand(body), plates)
    if only.kind == "name" and reader.scope.rank(only.value):
        extents = reader.scope.layouts[only.value].extents
        if len(extents) > 1 or reader.scope.layouts[only.value].shape:
            return _over_members(reader, name, only, extents)
    value = reader.whole(only)
    if isinstance(value, ImmutableMatrix):
        return _LISTS[name](*value)
    if not is_matrix(value) or value.shape[1] != 1:
        raise only.place.error(f"{name} takes a sequence or a vector, as in {name}(x) or {name}(x[i] for i in 1..n)")
    inner = frozenset(nodes(value)).difference(value.bound_symbols if isinstance(value, Stack) else ())
    plate = reader.scope.plate("i", S.One, value.shape[0], inner)
    return _reduced(name, entry_of(value, plate.variable), [plate])


def _over_gap(reader: Reader, loop: Term) -> dict[str, tuple[Expr, ...]]:
    """A loop over the unobserved members of a plate counts them from 1, as their own plate does."""
    parts = [each for each in reader.scope.arrangements.values() if isinstance(each, Partial) and not each.whole]
    ends = tuple(map(reader.scalar, loop.parts)) if parts else ()
    gaps = [each for part in parts for each in part.stretches if each[1:3] == ends and each.offset]
    return {loop.value: gaps[0][1:]} if gaps else {}


def _over_members(reader: Reader, name: str, sequence: Term, extents: Sequence[Expr]) -> Basic:
    with ExitStack() as entered:
        plates: list[Plate] = []
        for _ in extents:
            ends = reader.scope.ends(sequence.value, [plate.variable for plate in plates])
            plates.append(reader.scope.plate("i", *ends))
            entered.enter_context(reader.scope.inside("", plates[-1]))
        return _reduced(name, reader.named(sequence, [plate.variable for plate in plates]), plates)


def entry_of(vector: Basic, index: Expr) -> Expr:
    """An entry, taken inside sums and multiples."""
    if vector.is_MatAdd:
        return Add(*(entry_of(term, index) for term in vector.args))
    scale, factors = matrices.split(vector)
    if isinstance(factors[0], Window):
        return scale * entry_of(matrices.chain(*factors[1:]), index + factors[0].first - 1)
    return matrices.element(vector, index) if scale == 1 else scale * entry_of(matrices.chain(*factors), index)


def _reduced(name: str, body: Basic, plates: Sequence[Plate]) -> Basic:
    if name == "mean" and any(plate.size.has(*(outer.variable for outer in plates)) for plate in plates):
        return matrices.product(1 / _reduced("sum", S.One, plates), _reduced("sum", body, plates))
    for plate in reversed(plates):
        body = _LOOPS[name](body, plate)
    return body
