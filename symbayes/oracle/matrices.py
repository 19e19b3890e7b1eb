"""How each matrix node is compiled. Every error names the matrix that causes it."""

from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import pairwise
from operator import mul
from typing import Any

import sympy
from flint import fmpq, fmpq_mat
from sympy import Basic, ImmutableMatrix, MatrixExpr, MatrixSymbol

from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle import loops
from symbayes.oracle import matrix_blocks as blocks
from symbayes.oracle import matrix_grids as grids
from symbayes.oracle import matrix_parts as built
from symbayes.oracle import matrix_values as values
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.logic import RELATIONS
from symbayes.oracle.matrix_blocks import Blocks, Elimination
from symbayes.oracle.matrix_values import Dense, Lazy, Matrix
from symbayes.oracle.numbers import ONE, ZERO, Number
from symbayes.special import Data, Element, Length, free
from symbayes.special.array_nodes import Block, Kron, SymmetricTabulated, Tabulated, Vec, Window
from symbayes.special.matrices import is_matrix, is_symmetric, split
from symbayes.special.matrix_nodes import (
    Det,
    Diagonal,
    MatrixMean,
    MatrixSum,
    Member,
    Scalar,
    Selector,
    Sized,
    Stack,
    Trace,
    Unit,
)


def _named(node: Basic, value: Matrix) -> str:
    return f"{node!s:.80} ({value.shape[0]}×{value.shape[1]})"


def loaded(engine: Engine, node: Basic, value: Any) -> Matrix:
    """A user's array or lone number as a matrix. A flat sequence is a vector."""
    if isinstance(value, (Dense, Lazy)):
        return value
    if type(value) is list:
        rows = [values.grid(engine, loaded(engine, node, row)).transpose() for row in value]
        return Dense(grids.stacked(engine, rows))
    if type(value) is not Data:
        return Dense(grids.grid_of(engine, 1, 1, [value]))
    if Dense not in value.statistics:
        value.require_rectangular(f"{node!s:.80}")
        array = value.array
        if array.ndim > 2:
            raise DomainError(f"{node!s:.80} must be a vector or matrix, but its value has {array.ndim} dimensions")
        flat = Data(array.ravel()).entries
        value.statistics[Dense] = Dense(
            grids.grid_of(engine, len(array), array.shape[1] if array.ndim == 2 else 1, flat)
        )
    return value.statistics[Dense]


def _shaped(engine: Engine, node: MatrixExpr, value: Any, rows: int | None, columns: int | None) -> Matrix:
    matrix = loaded(engine, node, value)
    if rows not in (None, matrix.shape[0]) or columns not in (None, matrix.shape[1]):
        wanted = "×".join(
            str(size if given is None else given) for size, given in zip(node.shape, (rows, columns), strict=True)
        )
        raise DomainError(f"{_named(node, matrix)} has the wrong shape: it must be {wanted}")
    return matrix


def operand(compiler: Compiler, node: MatrixExpr) -> str:
    """The source of a matrix's value, as a `Matrix`."""
    if not isinstance(node, MatrixSymbol):
        return compiler.call(loaded, compiler.constant(node), compiler.value(node))
    sizes = (str(int(size)) if size.is_Integer else "None" for size in node.shape)
    return compiler.call(_shaped, compiler.constant(node), compiler.value(node), *sizes)


def of_matrices(*kinds: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register `algorithm(engine, names, *matrices)` for a node whose matrix arguments are all that it needs."""

    def register(algorithm: Callable[..., Any]) -> Callable[..., Any]:
        @rule(*kinds)
        def compile_node(compiler: Compiler, node: Basic) -> str:
            parts = tuple(filter(is_matrix, node.args))
            return compiler.call(algorithm, compiler.constant(parts), *(operand(compiler, part) for part in parts))

        return algorithm

    return register


Names = tuple[MatrixExpr, ...]


def _algebra(*matrices: Matrix) -> Any:
    """The module whose operations keep the structure of these."""
    return blocks if any(isinstance(matrix, Blocks) for matrix in matrices) else values


def _square(names: Names, matrix: Matrix) -> Matrix:
    if matrix.shape[0] != matrix.shape[1]:
        raise DomainError(f"{_named(names[0], matrix)} has the wrong shape: it must be square")
    return matrix


def _check_alike(names: Names, matrices: tuple[Matrix, ...]) -> None:
    for name, matrix in zip(names, matrices, strict=True):
        if matrix.shape != matrices[0].shape:
            raise DomainError(f"{_named(names[0], matrices[0])} and {_named(name, matrix)} must have one shape")


@of_matrices(sympy.MatAdd)
def _sum(engine: Engine, names: Names, *terms: Matrix) -> Matrix:
    _check_alike(names, terms)
    return _algebra(*terms).total(engine, terms)


@of_matrices(sympy.HadamardProduct)
def _entrywise_product(engine: Engine, names: Names, *factors: Matrix) -> Matrix:
    _check_alike(names, factors)
    return Dense(grids.entrywise(engine, lambda *xs: reduce(mul, xs), *(values.grid(engine, m) for m in factors)))


@rule(sympy.MatMul)
def _compile_product(compiler: Compiler, node: MatrixExpr) -> str:
    scale, parts = split(node)
    return compiler.call(
        _product, compiler.constant(parts), compiler.value(scale), *(operand(compiler, p) for p in parts)
    )


def _product(engine: Engine, names: Names, scale: Number, *factors: Matrix) -> Matrix:
    for k, (left, right) in enumerate(pairwise(factors)):
        if left.shape[1] != right.shape[0]:
            raise DomainError(f"{_named(names[k], left)} cannot multiply {_named(names[k + 1], right)}")
    algebra = _algebra(*factors)
    return algebra.scaled(engine, algebra.product(engine, list(factors)), scale)


@of_matrices(sympy.Inverse)
def _inverse(engine: Engine, names: Names, matrix: Matrix) -> Matrix:
    try:
        if isinstance(matrix, Blocks) and is_symmetric(names[0]):
            return matrix.inverse
        return values.inverse(engine, _square(names, matrix))
    except ZeroDivisionError:
        raise DomainError(f"{_named(names[0], matrix)} is singular, so it has no inverse") from None


@of_matrices(Det, sympy.Determinant)
def _determinant(engine: Engine, names: Names, matrix: Matrix) -> Number:
    if isinstance(matrix, Blocks) and isinstance(elimination := _inverse(engine, names, matrix), Elimination):
        return elimination.determinant
    return values.determinant(engine, _square(names, matrix))


@of_matrices(Scalar)
def _scalar(engine: Engine, names: Names, matrix: Matrix) -> Number:
    return values.entry(engine, _shaped(engine, names[0], matrix, 1, 1), 0, 0)


@of_matrices(Diagonal, sympy.DiagMatrix)
def _diagonal(engine: Engine, names: Names, vector: Matrix) -> Matrix:
    entries = values.grid(engine, _shaped(engine, names[0], vector, None, 1)).entries()
    return Lazy(engine, len(entries), entries)


of_matrices(sympy.Transpose, sympy.Adjoint)(lambda engine, _, matrix: _algebra(matrix).transposed(engine, matrix))
of_matrices(Trace, sympy.Trace)(lambda engine, names, matrix: values.trace(engine, _square(names, matrix)))


def _sizes(compiler: Compiler, *sizes: Any) -> list[str]:
    return [loops.position(compiler, sympy.S(size)) for size in sizes]


def _filled(engine: Engine, value: fmpq, rows: int, columns: int) -> Matrix:
    if rows == columns and not value:
        return Lazy(engine, rows, ZERO)
    grids.check_size(rows, columns)
    return Dense(fmpq_mat(rows, columns, [value] * (rows * columns)))


def _check_index(position: int, size: int) -> None:
    if not 1 <= position <= size:
        raise DomainError(f"the index {position} is out of range: indices run from 1 to {size}")


def _selector(engine: Engine, position: int, count: int, size: int) -> Matrix:
    _check_index(position, count)
    return blocks.selector(engine, position, count, size)


def _unit(engine: Engine, position: int, size: int) -> Matrix:
    _check_index(position, size)
    grids.check_size(size, 1)
    grid = fmpq_mat(size, 1)
    grid[position - 1, 0] = 1
    return Dense(grid)


rule(sympy.Identity)(lambda compiler, node: compiler.call(Lazy, *_sizes(compiler, node.rows), compiler.constant(ONE)))
rule(sympy.ZeroMatrix)(lambda compiler, node: compiler.call(_filled, "fmpq(0)", *_sizes(compiler, *node.shape)))
rule(sympy.OneMatrix)(lambda compiler, node: compiler.call(_filled, "fmpq(1)", *_sizes(compiler, *node.shape)))
rule(Unit)(lambda compiler, node: compiler.call(_unit, *_sizes(compiler, *node.args)))
rule(Selector)(lambda compiler, node: compiler.call(_selector, *_sizes(compiler, *node.args)))


@rule(sympy.ImmutableDenseMatrix, sympy.ImmutableSparseMatrix)
def _compile_explicit(compiler: Compiler, node: ImmutableMatrix) -> str:
    entries = compiler.pack(map(compiler.value, node))
    return f"{compiler.constant(Dense)}({compiler.call(grids.grid_of, *_sizes(compiler, *node.shape), entries)})"


@rule(Sized)
def _compile_sized(compiler: Compiler, node: Sized) -> str:
    return compiler.call(_shaped, compiler.constant(node), compiler.value(node.args[0]), *_sizes(compiler, *node.shape))


@rule(Tabulated)
def _compile_table(compiler: Compiler, node: Tabulated) -> str:
    body = compiler.function(node.body, *node.bound_symbols, counters=True)
    ranges = (loops.compile_range(compiler, *plate[1:]) for plate in node.plates)
    return compiler.call(built.table, body, *ranges, str(isinstance(node, SymmetricTabulated)))


@rule(Window)
def _compile_window(compiler: Compiler, node: Window) -> str:
    return compiler.call(built.window, *(loops.position(compiler, size) for size in node.args))


@rule(Block)
def _compile_block(compiler: Compiler, node: Block) -> str:
    rows = (compiler.pack(operand(compiler, part) for part in row) for row in node.grid)
    return compiler.call(built.block, compiler.constant(node), compiler.pack(rows))


of_matrices(Kron)(lambda engine, _, first, second: built.kron(engine, first, second))
of_matrices(Vec)(lambda engine, _, matrix: built.vec(engine, matrix))


@rule(Member)
def _compile_member(compiler: Compiler, node: Member) -> str:
    name, indices = compiler.constant(node), _sizes(compiler, *node.indices)
    if is_matrix(node.base):
        value = compiler.call(_row, compiler.constant(node.base), operand(compiler, node.base), *indices)
    else:
        label = compiler.constant(getattr(node.base, "name", "a sequence"))
        value = compiler.call(loops.element, label, compiler.value(node.base), *indices)
    return compiler.call(_shaped, name, value, *_sizes(compiler, *node.shape))


def _check_position(name: MatrixExpr, matrix: Matrix, *position: int) -> None:
    if not all(1 <= index <= size for index, size in zip(position, matrix.shape, strict=False)):
        raise DomainError(f"{_named(name, matrix)} has no entry {list(position)}: indices start at 1")


def _row(engine: Engine, name: MatrixExpr, matrix: Matrix, row: int) -> Matrix:
    _check_position(name, matrix, row)
    entries = [values.entry(engine, matrix, row - 1, column) for column in range(matrix.shape[1])]
    return Dense(grids.grid_of(engine, len(entries), 1, entries))


@rule(Element)
def _compile_element(compiler: Compiler, node: Element) -> str:
    if not is_matrix(node.base):
        return loops.compile_element(compiler, node)
    return compiler.call(
        _element, compiler.constant(node.base), operand(compiler, node.base), *_sizes(compiler, *node.indices)
    )


def _element(engine: Engine, name: MatrixExpr, matrix: Matrix, row: int, column: int | None = None) -> Number:
    if column is None:
        matrix, column = _shaped(engine, name, matrix, None, 1), 1
    _check_position(name, matrix, row, column)
    return values.entry(engine, matrix, row - 1, column - 1)


@rule(Length)
def _compile_length(compiler: Compiler, node: Length) -> str:
    base, axis = node.args
    if not is_matrix(base):
        return loops.compile_length(compiler, node)
    return f"fmpq({compiler.call(loaded, compiler.constant(base), compiler.value(base))}.shape[{int(axis) - 1}])"


@rule(Stack)
def _compile_stack(compiler: Compiler, node: Stack) -> str:
    index, lower, upper = node.plate
    return compiler.call(
        _stack, compiler.function(node.body, index, counters=True), loops.compile_range(compiler, lower, upper)
    )


def _stack(engine: Engine, body: loops.Body, indices: range) -> Matrix:
    entries = [body(index) for stretch in loops.stretches(engine, indices) for index in stretch]
    return Dense(grids.grid_of(engine, len(entries), 1, entries))


@rule(MatrixSum, MatrixMean)
def _compile_loop(compiler: Compiler, node: MatrixSum | MatrixMean) -> str:
    index, lower, upper = node.plate
    scale, factors = split(node.body)
    units = [factor.arg if isinstance(factor, sympy.Transpose) else factor for factor in factors]
    is_outer = len(factors) == 1 or (len(factors) == 2 and isinstance(factors[0], Selector))
    if isinstance(node, MatrixSum) and is_outer and all(isinstance(u, Selector) and u.shape[1] == 1 for u in units):
        row = units[0].position if isinstance(factors[0], Selector) else sympy.S.One
        column = sympy.S.One if isinstance(factors[-1], Selector) else units[-1].position
        parts = (compiler.function(part, index, counters=True) for part in (scale, row, column))
        indices = loops.compile_range(compiler, lower, upper)
        kept = "{}" if free(node) else compiler.constant(_kept(node))
        return compiler.call(_scattered, compiler.pack(parts), indices, kept, *_sizes(compiler, *node.shape))
    zero = sympy.ZeroMatrix(*node.shape)
    # A dimension that only names of matrices mention has no value of its own.
    empty = compiler.lazy(zero) if free(zero) <= free(node) else "None"
    body, indices = compiler.function(node.body, index, counters=True), loops.compile_range(compiler, lower, upper)
    return compiler.call(_loop, compiler.constant(node), body, indices, empty)


@lru_cache(maxsize=64)
def _kept(node: MatrixSum) -> dict[tuple[int, int], Number]:
    """Holds the entries of a sum over given data once they are known exactly, for every query on those data."""
    return {}


def _scattered(engine: Engine, parts: list[loops.Body], indices: range, kept: dict, height: int, width: int) -> Matrix:
    """A sum whose every term has one entry that is not 0, with no matrix made for each."""
    (value, row, column), entries = parts, dict(kept)
    for index in (index for stretch in loops.stretches(engine, () if kept else indices) for index in stretch):
        place = loops.integer(engine, row(index)), loops.integer(engine, column(index))
        entries[place] = engine.tame(entries[place] + value(index)) if place in entries else value(index)
    if all(type(entry) is fmpq for entry in entries.values()):
        kept.update(entries)
    for j, k in entries:
        _check_index(j, height)
        _check_index(k, width)
    return blocks.sparse(engine, (height, width), {(j - 1, k - 1): entry for (j, k), entry in entries.items()})


def _loop(engine: Engine, node: Any, body: loops.Body, indices: range, empty: Callable[[], Matrix] | None) -> Matrix:
    if not indices:
        if empty is None:
            raise DomainError(f"{node!s:.80} has no terms, so its shape is unknown")
        return empty()
    terms = (loaded(engine, node, body(index)) for stretch in loops.stretches(engine, indices) for index in stretch)
    first = next(terms)
    if isinstance(first, Blocks):
        total = blocks.total(engine, (first, *terms))
    else:
        total = reduce(lambda left, right: Dense(values.grid(engine, values.plus(engine, left, right))), terms, first)
    return blocks.scaled(engine, total, fmpq(1, len(indices))) if isinstance(node, MatrixMean) else total


def _is_definite(engine: Engine, matrix: Matrix) -> bool:
    return _algebra(matrix).is_definite(engine, matrix)


def _test(holds: Callable[[Engine, Matrix], bool]) -> Callable[[Engine, Any, Any], bool]:
    return lambda engine, matrix, _: holds(engine, loaded(engine, sympy.Symbol("a covariance"), matrix))


RELATIONS.update({"symmetric": _test(values.is_symmetric), "positive definite": _test(_is_definite)})


@rule(sympy.AppliedPredicate)
def _compile_predicate(compiler: Compiler, node: sympy.AppliedPredicate) -> str:
    test = {sympy.Q.symmetric: values.is_symmetric, sympy.Q.positive_definite: _is_definite}.get(node.function)
    if test is None:
        raise UnsupportedError(f"{node.function} is not a condition that can be evaluated")
    return compiler.call(test, operand(compiler, *node.arguments))
