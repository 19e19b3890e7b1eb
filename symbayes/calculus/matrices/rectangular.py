"""Puts what is asked of a rectangular unknown in terms of a vector, so that the rules for vectors answer it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as updated

from sympy import Add, Basic, Dummy, Expr, MatrixExpr, MatrixSymbol, Transpose, ZeroMatrix

from symbayes.algebra import mentions
from symbayes.algebra.matrices import Mismatch, Quadratic, affine, normalised, simplified, terms
from symbayes.algebra.matrices.forms import over_plates, summands, tabulated_rows, word_of
from symbayes.algebra.matrices.identities import weight as length
from symbayes.algebra.matrices.words import Word, transposed, written
from symbayes.calculus.factors.gaussian import Gaussian, Known, completed
from symbayes.special import Diagonal, Element, MatrixMean, Member, Plate, Scalar, Trace, rebuild, replace, rewrite
from symbayes.special.array_nodes import Vec
from symbayes.special.arrays import kron, vec
from symbayes.special.matrices import (
    as_scalar,
    chain,
    difference,
    is_matrix,
    is_symmetric,
    quadratic,
    stack,
    total,
    trace,
    transpose,
)
from symbayes.special.matrix_nodes import Unit


def fresh(name: str, rows: Expr, columns: Expr | int = 1) -> MatrixSymbol:
    """No model can spell its name."""
    return MatrixSymbol(str(Dummy(name)), rows, columns)


@dataclass(frozen=True)
class ByColumns:
    """Q = tr(weight·((B − centre)ᵀ precision (B − centre) + scatter)) + constant, where B may be transposed."""

    square: Gaussian
    """Its centre and information are matrices, and its remainder is all that is free of B."""
    weight: MatrixExpr
    scatter: MatrixExpr
    constant: Expr
    is_transposed: bool

    def oriented(self, spread: MatrixExpr) -> dict[str, MatrixExpr]:
        """The parameters of the unknown's law, for that spread between the columns of B."""
        centre, sides = self.square.centre, (self.square.covariance, spread)
        if self.is_transposed:
            centre, sides = normalised(transpose(centre)), sides[::-1]
        return {"mean": centre, "rows": sides[0], "columns": sides[1]}


def completed_by_columns(
    form: Expr, matrix: MatrixExpr, known: Known, unknowns: frozenset[Basic], shared: MatrixExpr | None = None
) -> ByColumns:
    """For Q = Σ tr(Ω(T − DB)ᵀW(T − DB)) with one Ω. With uuᵀ for Ω it is a quadratic in the vector Bu, for any u."""
    form = without_rows(form, matrix)
    other = fresh("B", *matrix.shape[::-1])
    for variable, whole in ((matrix, matrix), (other, Transpose(other))):
        with suppress(Mismatch):
            found = _by_columns(replace(form, {matrix: whole}), variable, known, unknowns)
            if shared in (None, found.weight):
                return updated(found, is_transposed=variable is other)
    raise Mismatch


def _by_columns(form: Expr, matrix: MatrixExpr, known: Known, unknowns: frozenset[Basic]) -> ByColumns:
    column, u = fresh("column", matrix.shape[0]), fresh("u", matrix.shape[1])
    weights, squares, constants, scatters = set(), [], [], []
    for plates, scale, part in summands(normalised(form), matrix):
        if not mentions(part, {matrix}):
            constants.append(over_plates(scale * part, plates))
            continue
        target, design, weight, across = _square(word_of(part), matrix)
        if mentions(across, {plate.variable for plate in plates}):
            raise Mismatch
        weights.add(across)
        weight = chain(scale, weight)
        for depth, plate in reversed(list(enumerate(plates))):
            target, design, weight, scatter = _joined(target, design, weight, plate)
            scatters += [over_plates(scatter, plates[: depth + 1])] if scatter is not None else []
        squares.append(quadratic(difference(chain(target, u), chain(design, column)), weight))
    if len(weights) != 1:
        raise Mismatch
    done, across, constant = (
        completed(Quadratic.of(Add(*squares), column), known, unknowns),
        weights.pop(),
        Add(*constants),
    )
    scatter = normalised(total(Quadratic.of(done.remainder, u).precision, *scatters))
    centre, information = (simplified(affine(part, u)[0]) for part in (done.centre, done.information))
    centre = min(simplified(chain(done.covariance, information)), centre, key=length)
    rest = normalised(trace(chain(across, scatter))) + constant
    square = updated(done, centre=centre, information=information, remainder=rest, squares=())
    return ByColumns(square, across, scatter, constant, False)


def _square(word: Word, matrix: MatrixExpr) -> tuple[MatrixExpr, ...]:
    """(T, D, W, Ω), where the trace of the word is tr(Ω(T − DB)ᵀW(T − DB))."""
    places = [k for k, atom in enumerate(word) if mentions(atom, {matrix})]
    for start in places if len(places) == 2 else ():
        gap, *rest = word[start:] + word[:start]
        end = next(k for k, atom in enumerate(rest) if mentions(atom, {matrix}))
        across, weight = written(tuple(rest[:end]), gap.shape[1]), written(tuple(rest[end + 1 :]), gap.shape[0])
        found = linear_parts(gap, matrix)
        is_mirrored = terms(rest[end]).words == terms(gap).transposed().words
        if found and is_mirrored and all(map(is_symmetric, (across, weight))):
            maps, offset = found
            if all(right.is_Identity for _, right in maps):
                return normalised(chain(-1, offset)), normalised(total(*(left for left, _ in maps))), weight, across
    raise Mismatch


def _joined(target: MatrixExpr, design: MatrixExpr, weight: MatrixExpr, plate: Plate) -> tuple[MatrixExpr | None, ...]:
    """One square for a plate of them, and each member's scatter about their mean where it is left over."""
    if not mentions(design, {plate.variable}) and not mentions(weight, {plate.variable}):
        gap = difference(target, mean := MatrixMean(target, plate))
        return mean, design, chain(plate.size, weight), chain(transpose(gap), weight, gap)
    if weight.shape != (1, 1):
        raise Mismatch
    return tabulated_rows(target, plate), tabulated_rows(design, plate), Diagonal(stack(as_scalar(weight), plate)), None


def without_rows(expression: Basic, matrix: MatrixExpr) -> Basic:
    """With each row Bᵢ written as Bᵀeᵢ."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        is_row = isinstance(node, Member) and node.base == matrix
        return chain(transpose(matrix), Unit(*parts[1], matrix.shape[0])) if is_row else rebuild(node, parts)

    return rewrite(expression, rule)


def linear_parts(value: MatrixExpr, matrix: MatrixExpr) -> tuple[list[tuple[MatrixExpr, ...]], MatrixExpr] | None:
    """The pairs (A, C) and the D with value = Σ ABC + D; None where it is no such sum."""
    found = terms(value, frozenset((matrix,)))
    maps, offsets = [], [ZeroMatrix(*found.shape)]
    for word, scale in found.words.items():
        own = [atom for atom in word if mentions(atom, {matrix})]
        if mentions(scale, {matrix}) or own not in ([], [matrix]):
            return None
        if own:
            left, right = around(word, matrix)
            maps.append((chain(scale, left), right))
        else:
            offsets.append(chain(scale, written(word, found.shape[0])))
    return maps, total(*offsets)


def around(word: Word, matrix: MatrixExpr) -> tuple[MatrixExpr, MatrixExpr]:
    """The products before and after the matrix."""
    place = word.index(matrix)
    return written(word[:place], matrix.shape[0]), written(word[place + 1 :], matrix.shape[1])


def in_vector(expression: Basic, matrix: MatrixExpr, vector: MatrixExpr) -> Basic:
    """A scalar, a condition or a column in terms of vector = vec B, by vec(ABC) = (Cᵀ ⊗ A) vec B."""
    opened = frozenset((matrix,))

    def stacked(word: Word) -> MatrixExpr:
        """vec of a product that holds the matrix once."""
        own = [atom for atom in word if mentions(atom, opened)]
        if len(own) == 1 and isinstance(own[0], Vec) and word[-1] == own[0]:
            return chain(*word[:-1], column(own[0].args[0]))
        if own == [Transpose(matrix)] and 1 in (word[0].shape[0], word[-1].shape[1]):
            return stacked(transposed(word))
        if own != [matrix]:
            raise Mismatch
        left, right = around(word, matrix)
        return chain(kron(transpose(right), left), vector)

    def column(value: MatrixExpr) -> MatrixExpr:
        found = terms(value, opened)
        whole = ((written(word, found.shape[0]), word, visit(scale)) for word, scale in found.words.items())
        parts = (chain(scale, stacked(word) if mentions(body, opened) else vec(body)) for body, word, scale in whole)
        return total(vec(ZeroMatrix(*found.shape)), *parts)

    def scalar(word: Word) -> Expr:
        if any(isinstance(atom, Vec) or isinstance(getattr(atom, "arg", None), Vec) for atom in word):
            ends = (transpose(column(transpose(a))) if a.shape[0] == 1 else column(a) for a in (word[0], word[-1]))
            return as_scalar(chain(next(ends), *word[1:-1], *ends))
        word = word if matrix in word else transposed(word)
        if matrix not in word:
            raise Mismatch
        rest = word[word.index(matrix) + 1 :] + word[: word.index(matrix)]
        if Transpose(matrix) in rest:
            across, weight = around(rest, Transpose(matrix))
            return quadratic(vector, kron(transpose(across), weight))
        return as_scalar(chain(transpose(vec(written(transposed(rest), matrix.shape[0]))), vector))

    def visit(node: Basic) -> Basic:
        if not mentions(node, opened):
            return node
        if is_matrix(node):
            if node.shape[1] != 1:
                raise Mismatch
            return column(node)
        if isinstance(node, (Scalar, Trace)) or (isinstance(node, Element) and is_matrix(node.base)):
            return scalar(word_of(node))
        return rebuild(node, tuple(map(visit, node.args)))

    if mentions(value := visit(normalised(without_rows(expression, matrix), opened)), opened):
        raise Mismatch
    return value
