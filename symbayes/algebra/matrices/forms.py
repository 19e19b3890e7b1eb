"""Reads an expression as a linear or quadratic form in a vector, or as a trace against a matrix."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from sympy import Add, Basic, Expr, Identity, Inverse, MatrixExpr, Mul, S, Sum, Transpose, ZeroMatrix

from symbayes.algebra.matrices.normal import as_product, normalised, terms
from symbayes.algebra.matrices.rows import rows_of
from symbayes.algebra.matrices.words import Word, transposed, written
from symbayes.algebra.polynomials import collect, mentions
from symbayes.special import Element, Mean, Plate, free, over
from symbayes.special.array_nodes import SymmetricTabulated
from symbayes.special.arrays import tabulated
from symbayes.special.matrices import (
    as_matrix,
    as_scalar,
    chain,
    difference,
    element,
    index_over,
    is_matrix,
    is_symmetric,
    quadratic,
    split,
    stack,
    total,
    transpose,
)
from symbayes.special.matrix_nodes import Diagonal, MatrixMean, MatrixSum, Scalar, Trace


class Mismatch(Exception):
    """The expression does not have the form asked for."""


def symmetrised(matrix: MatrixExpr) -> MatrixExpr:
    matrix = normalised(matrix)
    return matrix if is_symmetric(matrix) else normalised(chain(S.Half, total(matrix, transpose(matrix))))


def word_of(atom: Basic) -> Word:
    """The factors of a `Scalar`, a `Trace` or an entry of a matrix."""
    if isinstance(atom, Element) and is_matrix(atom.base):
        return split(as_product(atom))[1]
    if not isinstance(atom, (Scalar, Trace)):
        raise Mismatch
    return split(atom.matrix)[1]


def _free_product(word: Word, variable: Basic, size: Expr) -> MatrixExpr:
    if any(mentions(atom, {variable}) for atom in word):
        raise Mismatch
    return written(word, size)


def over_plates(value: Basic, plates: tuple[Plate, ...]) -> Basic:
    for plate in reversed(plates):
        if is_matrix(value):
            value = MatrixSum(value, plate)
        else:
            outside, inside = value.as_independent(plate.variable, as_Add=False)
            value = outside * (over(Sum, inside, plate) if mentions(inside, {plate.variable}) else plate.size * inside)
    return value


def summands(expression: Expr, variable: Basic, plates: tuple[Plate, ...] = (), scale: Expr = S.One) -> Iterator[tuple]:
    """(plates, scale, part) for each part of a sum, looking inside sums over plates and free multiples."""
    inside = [factor for factor in Mul.make_args(expression) if mentions(factor, {variable})]
    if len(inside) == 1 and expression.is_Mul:
        outside = Mul(*(factor for factor in expression.args if factor is not inside[0]))
        yield from summands(inside[0], variable, plates, scale * outside)
    elif inside and expression.is_Add:
        for term in expression.args:
            yield from summands(term, variable, plates, scale)
    elif inside and isinstance(expression, (Sum, Mean)):
        inner = tuple(Plate(*limit) for limit in reversed(expression.args[1:]))
        share = 1 / inner[0].size if isinstance(expression, Mean) else 1
        yield from summands(expression.args[0], variable, plates + inner, scale * share)
    else:
        yield plates, scale, expression


def linear_form(expression: Expr, vector: MatrixExpr) -> tuple[MatrixExpr, Expr]:
    """(row, constant) with expression = row·vector + constant."""
    rows, constants = [ZeroMatrix(1, vector.shape[0])], []
    for plates, scale, part in summands(normalised(expression, frozenset((vector,))), vector):
        if not mentions(part, {vector}):
            constants.append(over_plates(scale * part, plates))
            continue
        word = word_of(part)
        word = word if word[-1] == vector else transposed(word)
        if word[-1] != vector:
            raise Mismatch
        rows.append(over_plates(chain(scale, _free_product(word[:-1], vector, S.One)), plates))
    return normalised(total(*rows)), Add(*constants)


def affine(value: Basic, vector: MatrixExpr) -> tuple[MatrixExpr, MatrixExpr]:
    """(B, c) with value = B·vector + c, for a vector or a scalar."""
    found = terms(as_matrix(value), frozenset((vector,)))
    size = found.shape[0]
    designs, offsets = [ZeroMatrix(size, vector.shape[0])], [ZeroMatrix(size, 1)]
    for word, coefficient in found.words.items():
        if word and word[-1] == vector and not mentions(coefficient, {vector}):
            designs.append(chain(coefficient, _free_product(word[:-1], vector, size)))
        else:
            row, constant = linear_form(coefficient, vector)
            designs.append(chain(_free_product(word, vector, size), row))
            offsets.append(chain(constant, written(word, size)))
    return normalised(total(*designs)), normalised(total(*offsets))


def affine_rows(value: Expr, vector: MatrixExpr, plate: Plate) -> tuple[MatrixExpr, MatrixExpr]:
    """The same for the vector of a scalar's values over a plate."""
    row, constant = linear_form(value, vector)
    design = _stacked_rows(row, plate) or tabulated_rows(row, plate)
    return normalised(design), normalised(stack(constant, plate))


@dataclass(frozen=True)
class Square:
    """(target − design·θ)ᵀ weight (target − design·θ). For a scalar θ the three are scalars, and have no methods."""

    target: MatrixExpr
    design: MatrixExpr
    weight: MatrixExpr

    def gap(self, vector: MatrixExpr) -> MatrixExpr:
        return normalised(difference(self.target, chain(self.design, vector)))

    def at(self, vector: MatrixExpr) -> Expr:
        return normalised(quadratic(self.gap(vector), self.weight))

    @property
    def precision(self) -> MatrixExpr:
        return chain(transpose(self.design), self.weight, self.design)

    @property
    def information(self) -> MatrixExpr:
        return chain(transpose(self.design), self.weight, self.target)


@dataclass
class Quadratic:
    """Σ squares − 2 Σ linearᵀθ + constant, for a vector θ. Sums over plates have become means and scatters."""

    vector: MatrixExpr
    squares: list[Square] = field(default_factory=list)
    linear: list[MatrixExpr] = field(default_factory=list)
    constant: Expr = S.Zero
    by_rows: bool = False
    """Whether any plate of scalars becomes one square, so that a kernel matrix need not be inverted to add them."""

    @classmethod
    def of(cls, expression: Expr, vector: MatrixExpr) -> Quadratic:
        form = cls(vector, by_rows=expression.has(SymmetricTabulated))
        loose: dict[tuple[Plate, ...], Expr] = {}
        for plates, scale, part in summands(normalised(expression), vector):
            if not mentions(part, {vector}):
                form.constant += over_plates(scale * part, plates)
            elif (square := _as_square(part, scale, vector)) is not None:
                form._add(square, plates)
            else:
                loose[plates] = loose.get(plates, S.Zero) + scale * part
        for plates, rest in loose.items():
            form._add_expanded(rest, plates)
        return form

    @property
    def precision(self) -> MatrixExpr:
        size = self.vector.shape[0]
        return normalised(total(ZeroMatrix(size, size), *(square.precision for square in self.squares)))

    @property
    def information(self) -> MatrixExpr:
        return normalised(total(ZeroMatrix(*self.vector.shape), *(s.information for s in self.squares), *self.linear))

    def expression(self) -> Expr:
        linear = (as_scalar(chain(transpose(part), self.vector)) for part in self.linear)
        return Add(*(square.at(self.vector) for square in self.squares), self.constant) - 2 * Add(*linear)

    def _add(self, square: Square, plates: tuple[Plate, ...]) -> None:
        if not plates:
            self._include(square)
            return
        *rest, plate = plates
        outer, index = tuple(rest), {plate.variable}
        if not mentions(square.design, index) and not mentions(square.weight, index):
            average = _mean(square.target, plate)
            self.constant += over_plates(
                normalised(quadratic(difference(square.target, average), square.weight)), plates
            )
            self._add(Square(average, square.design, chain(plate.size, square.weight)), outer)
        elif square.weight.shape == (1, 1) and ((design := _stacked_rows(square.design, plate)) or self.by_rows):
            design = design or tabulated_rows(square.design, plate)
            weight = Diagonal(stack(as_scalar(square.weight), plate))
            self._add(Square(stack(as_scalar(square.target), plate), design, weight), outer)
        else:
            self._add_moments(square.precision, square.information, plates)
            self.constant += over_plates(normalised(quadratic(square.target, square.weight)), plates)

    def _include(self, square: Square) -> None:
        scale, word = terms(square.design).bracketed()
        # A multiple that is certainly not 0 moves out of the design, so that θ − m and 2θ − m both have the design I.
        scale = scale if (scale.is_nonzero and not word) or scale == -1 else S.One
        parts = chain(1 / scale, square.target), chain(1 / scale, square.design), chain(scale**2, square.weight)
        self.squares.append(Square(*map(normalised, parts)))

    def _add_moments(self, precision: MatrixExpr, information: MatrixExpr, plates: tuple[Plate, ...]) -> None:
        precision, information = (
            symmetrised(over_plates(precision, plates)),
            normalised(over_plates(information, plates)),
        )
        if not isinstance(precision, ZeroMatrix):
            self.squares.append(Square(ZeroMatrix(*information.shape), Identity(information.shape[0]), precision))
        if not isinstance(information, ZeroMatrix):
            self.linear.append(information)

    def _add_expanded(self, expression: Expr, plates: tuple[Plate, ...]) -> None:
        vector, size = self.vector, self.vector.shape[0]
        found = collect(normalised(expression, frozenset((vector,))), frozenset((vector,)))
        self.constant += over_plates(found.pop(S.One, S.Zero), plates)
        for function in [function for function in found if function.is_Pow and function.exp == 2]:
            # a·t² + b·t, for one linear function t, is the square that it came from.
            varying = free(found[function]).intersection(plate.variable for plate in plates)
            is_square = not varying or free(found[function]) <= free(found.get(function.base, S.Zero))
            if found[function].is_nonzero and is_square:
                a, shift = found.pop(function), found.pop(function.base, S.Zero) / 2
                self.constant -= over_plates(shift**2 / a, plates)
                self._add(_scalar_square(function.base + shift / a, a, vector), plates)
        precisions, linear = [ZeroMatrix(size, size)], [ZeroMatrix(size, 1)]
        for function, scale in found.items():
            factors = [function.base] * 2 if function.is_Pow and function.exp == 2 else Mul.make_args(function)
            if len(factors) == 1 and (middle := middle_of(function, vector)) is not None:
                precisions.append(chain(scale, middle))
            elif len(factors) == 1 and isinstance(function, Sum):
                for inner, weight, part in summands(function, vector, plates, scale):
                    self._add_expanded(weight * part, inner)
            elif len(factors) == 1:
                linear.append(chain(-scale / 2, transpose(linear_form(function, vector)[0])))
            elif len(factors) == 2:
                (left, a), (right, b) = (linear_form(factor, vector) for factor in factors)
                precisions.append(chain(scale, transpose(left), right))
                linear.append(chain(-scale / 2, transpose(total(chain(b, left), chain(a, right)))))
                self.constant += over_plates(scale * a * b, plates)
            else:
                raise Mismatch
        self._add_moments(total(*precisions), total(*linear), plates)


def middle_of(atom: Basic, vector: MatrixExpr) -> MatrixExpr | None:
    """A, where the atom is θᵀAθ."""
    word = word_of(atom) if isinstance(atom, Scalar) else ()
    if len(word) < 2 or word[-1] != vector or word[0] != Transpose(vector):
        return None
    return _free_product(word[1:-1], vector, vector.shape[0])


def _scalar_square(base: Expr, weight: Expr, vector: MatrixExpr) -> Square:
    row, constant = linear_form(base, vector)
    return Square(as_matrix(-constant), row, as_matrix(weight))


def _as_square(part: Expr, scale: Expr, vector: MatrixExpr) -> Square | None:
    if part.is_Pow and part.exp == 2 and part.base.is_Add:
        return _scalar_square(part.base, scale, vector)
    word = word_of(part) if isinstance(part, Scalar) else ()
    half = (len(word) - 1) // 2 if len(word) % 2 else len(word) // 2
    places = [k for k, atom in enumerate(word) if mentions(atom, {vector})]
    if len(places) < 2 or places[-1] != len(word) - 1:
        return None
    # The longest mirrored ends are the design: θᵀXᵀXθ is the square of Xθ.
    depth = next((k for k in range(half, 0, -1) if word[:k] == transposed(word[-k:])), 0)
    if not depth:
        return None
    side = chain(*word[-depth:])
    design, offset = affine(side, vector)
    weight = symmetrised(chain(scale, _free_product(word[depth:-depth], vector, side.shape[0])))
    return Square(normalised(chain(-1, offset)), design, weight)


def _mean(vector: MatrixExpr, plate: Plate) -> MatrixExpr:
    index = frozenset((plate.variable,))
    found = terms(vector, index)
    parts = [ZeroMatrix(*found.shape)]
    for word, coefficient in found.words.items():
        body = written(word, found.shape[0])
        for weight, scale in collect(coefficient, index).items():
            if mentions(body, index):
                parts.append(chain(scale, MatrixMean(chain(weight, body), plate)))
            else:
                parts.append(chain(scale * (weight if weight == 1 else Mean(weight, plate)), body))
    return normalised(total(*parts))


def _stacked_rows(row: MatrixExpr, plate: Plate) -> MatrixExpr | None:
    """The matrix with this row for each index, where it can be written."""
    parts = [ZeroMatrix(plate.size, row.shape[1])]
    for word, coefficient in terms(row, frozenset((plate.variable,))).words.items():
        column, varying = stack(coefficient, plate), [atom for atom in word if mentions(atom, {plate.variable})]
        if not varying:
            parts.append(chain(column, written(word, S.One)))
        elif varying == [word[0]] and (rows := rows_of(transpose(word[0]), plate)) is not None:
            parts.append(chain(Diagonal(column), rows, *word[1:]))
        else:
            return None
    return total(*parts)


def tabulated_rows(row: MatrixExpr, plate: Plate) -> MatrixExpr:
    """The matrix with this row for each index, entry by entry."""
    scale, word = terms(transpose(row)).bracketed()
    across, sign = index_over(S(row.shape[1]), "k"), -1 if scale.could_extract_minus_sign() else 1
    return chain(sign, tabulated(normalised(sign * scale * element(chain(*word), across.variable)), plate, across))


def trace_form(expression: Expr, matrix: MatrixExpr) -> tuple[MatrixExpr, MatrixExpr, Expr]:
    """Symmetric (A, B) and c with expression = tr(AW) + tr(BW⁻¹) + c, for a symmetric matrix W."""
    zero = ZeroMatrix(*matrix.shape)
    found, constants = {matrix: [zero], Inverse(matrix): [zero]}, []
    for plates, scale, part in summands(normalised(expression, frozenset((matrix,))), matrix):
        if not mentions(part, {matrix}):
            constants.append(over_plates(scale * part, plates))
            continue
        word = word_of(part)
        place = next((k for k, atom in enumerate(word) if atom in found), None)
        if place is None:
            raise Mismatch
        others = _free_product(word[place + 1 :] + word[:place], matrix, matrix.shape[0])
        found[word[place]].append(over_plates(chain(scale, others), plates))
    direct, inverse = (symmetrised(total(*parts)) for parts in found.values())
    return direct, inverse, Add(*constants)
