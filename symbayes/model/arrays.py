"""Reads the vectors and matrices that are written in parts: comprehensions, blocks and slices."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from sympy import Basic, MatrixExpr, S, Tuple

from symbayes.errors import ModelError
from symbayes.model.arrangements import Ends
from symbayes.model.outline import unrolled
from symbayes.model.reader import Reader
from symbayes.model.scope import table
from symbayes.model.syntax import Term
from symbayes.special import Requirement, Stack, free
from symbayes.special.arrays import block, sliced
from symbayes.special.matrices import as_matrix, as_scalar, described, element, is_matrix, stack, transpose


def listed(reader: Reader, term: Term) -> Basic:
    """A `Tuple` of scalars or of such lists; or the matrix that a comprehension or a list of blocks makes."""
    if _is_comprehension(term):
        return _comprehension(reader, term.parts[0])
    entries = _entries(reader, term)
    grid = [list(row) if isinstance(row, Tuple) else [row] for row in entries]
    if not any(is_matrix(part) for row in grid for part in row):
        return entries
    if any(isinstance(part, Tuple) for row in grid for part in row):
        return block([[as_matrix(part) if isinstance(part, Tuple) else part for part in row] for row in grid])
    return block(grid)


def _is_comprehension(term: Term) -> bool:
    return len(term.parts) == 1 and term.parts[0].kind == "generator" and len(unrolled(term.parts[0])[1]) == 1


def _entries(reader: Reader, term: Term) -> Tuple:
    if not term.parts:
        raise term.place.error("the list is empty")

    def entry(part: Term) -> Basic:
        if part.kind == "list":
            return transpose(reader.value(part)) if _is_comprehension(part) else _entries(reader, part)
        value = reader.operand(part)
        return as_scalar(value) if is_matrix(value) and value.shape == (1, 1) else value

    return Tuple(*map(entry, term.parts))


def _comprehension(reader: Reader, generator: Term) -> MatrixExpr:
    """A vector of scalars, or a matrix of rows."""
    body, loops = unrolled(generator)
    with reader.loops(loops) as (rows,):
        row = reader.value(body) if body.kind == "list" else reader.operand(body)
        if isinstance(row, Tuple) and not any(isinstance(entry, Tuple) for entry in row):
            return block([[stack(entry, rows) for entry in row]])
        if not is_matrix(row := as_matrix(row) if isinstance(row, Tuple) else row) or row.shape == (1, 1):
            return stack(row, rows)
        if row.shape[1] != 1 or rows.variable in free(S(row.shape[0])):
            raise body.place.error(f"a row of a matrix is a vector of one length for all rows, unlike {described(row)}")
        if isinstance(row, Stack) and not row.plate.variable.is_Dummy:
            return table(row.body, rows, row.plate, reader.is_known)
        columns = reader.scope.plate("j", S.One, S(row.shape[0]))
        return table(element(row, columns.variable), rows, columns, reader.is_known)


def slice_of(reader: Reader, base: Term, written: Sequence[Term]) -> Basic:
    """x[a..b], A[a..b, c..d], and the parts of a row or column A[j, c..d] and A[a..b, k]."""
    scope = reader.scope
    ranges = [_ends(reader, part) for part in written]
    rank = scope.rank(base.value) if base.kind == "name" else 0
    if base.kind == "name" and scope.is_new(base.value):
        scope.declare_sequence(base.value, rank := len(written))
    cuts = [axis for axis, part in enumerate(written) if part.kind == "range"]
    # A sequence stays whole only where a vector of its first members would be printed as its name.
    is_start = rank == len(written) == 1 and ranges[0][0] == 1 and base.value not in scope.definitions
    if cuts[0] < rank and not (is_start and free(ranges[0][1]).isdisjoint(scope.indices)):
        return _of_members(reader, base, ranges, cuts)
    lead = 0 if is_start else rank
    value = scope.value(base.value, [first for first, _ in ranges[:lead]], base.place) if lead else reader.matrix(base)
    if not is_matrix(value) or len(ranges) - lead > 1 + (value.shape[1] != 1):
        raise ModelError(f"{value} has no axis for this slice to run along")
    for (first, last), size in zip(ranges[lead:], value.shape, strict=False):
        message = f"the slice {first}..{last} of {value} must lie within 1..{size}"
        scope.need(Requirement(first, ">=", 1, message), base.place)
        scope.need(Requirement(size, ">=", last, message), base.place)
        if (first - 1).is_negative or (size - last).is_negative:
            raise ModelError(message)
    part = sliced(value, *ranges[lead:])
    return part if lead in cuts else transpose(part)


def _ends(reader: Reader, term: Term) -> Ends:
    first, last = map(reader.scalar, term.parts) if term.kind == "range" else [reader.scalar(term)] * 2
    for end in (first, last):
        reader.scope.need(Requirement(end, "integer", 0, "the ends of a slice must be whole numbers"), term.place)
    if (last - first).is_negative:
        raise term.place.error(f"the slice {first}..{last} is empty")
    reader.scope.need(Requirement(last, ">=", first, f"the slice {first}..{last} must not be empty"), term.place)
    return first, last


def _of_members(reader: Reader, base: Term, ranges: list[Ends], cuts: list[int]) -> MatrixExpr:
    """The comprehension that a slice of a sequence is short for."""
    scope, indices, plates = reader.scope, [first for first, _ in ranges], []
    with ExitStack() as entered:
        for axis in cuts:
            plates.append(scope.plate("i", *ranges[axis]))
            entered.enter_context(scope.inside("", plates[-1]))
            indices[axis] = plates[-1].variable
        body = scope.value(base.value, indices, base.place)
        if is_matrix(body) and body.shape[1] == 1:
            plates.append(scope.plate("j", S.One, S(body.shape[0])))
            body = element(body, plates[-1].variable)
    if is_matrix(body) or len(plates) > 2:
        raise ModelError(f"this slice of {base.value} has more than two axes, so it is no vector or matrix")
    return table(body, plates[0], plates[1], reader.is_known) if plates[1:] else stack(body, plates[0])
