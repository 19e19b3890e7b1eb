"""Scalar functions of matrices that hold the variable, as terms.

Such a matrix is a sum of constant ones, each times a scalar. With two of them, aA + bB is diagonalised once for all
a and b. A product of low rank is never written out. Any other matrix is eliminated entry by entry, if it is small.
"""

from functools import reduce
from itertools import combinations
from operator import mul
from typing import Any

import sympy
from flint import acb_mat, arb, arb_mat, arb_poly, ctx, fmpq, fmpq_mat
from sympy import Basic

from symbayes.oracle.loops import integer
from symbayes.oracle.matrices import loaded
from symbayes.oracle.numbers import ONE, ZERO, Number, is_zero
from symbayes.oracle.numerical.cache import CACHE, identity
from symbayes.oracle.numerical.proofs.terms import Operand, Term, Unproved, add, combination, multiply, power, subtract
from symbayes.special import Element, Where, kind_of
from symbayes.special.matrix_nodes import Det, Diagonal, MatrixSum, Scalar, Sized, Stack, Trace

Grid = Any  # an fmpq_mat or an arb_mat
# Each scalar with its constant matrix. None stands for the scalar 1.
Blend = dict[Term | None, Grid]
LARGEST_DIAGONALISED, LARGEST_ELIMINATED, MOST_ENTRIES = 100, 8, 10**6
TOO_LARGE = "its matrices are too large"


def _grid(rows: list[list[Number]]) -> Grid:
    return (fmpq_mat if all(type(x) is fmpq for row in rows for x in row) else arb_mat)(rows)


def _alike(x: Grid, y: Any) -> tuple[Grid, Any]:
    if type(x) is fmpq_mat and type(y) in (fmpq, fmpq_mat):
        return x, y
    return arb_mat(x), arb(y) if type(y) in (fmpq, arb) else arb_mat(y)


def _parts(x: Operand) -> list[tuple[Term | None, Number]]:
    if type(x) is not Term:
        return [(None, x)]
    if x.op != "sum":
        return [(x, ONE)]
    return [*zip(x.args, x.data[1], strict=True), *([] if is_zero(x.data[0]) else [(None, x.data[0])])]


def _blend(pairs: Any) -> Blend:
    """Σ operand × grid."""
    total: Blend = {}
    for operand, grid in pairs:
        for scalar, weight in _parts(operand):
            part = grid if weight == ONE else mul(*_alike(grid, weight))
            if scalar in total:
                before, part = _alike(total[scalar], part)
                part = part + before
            total[scalar] = part
    return total


def _scaled(factor: Operand, x: Blend) -> Blend:
    return _blend((multiply(factor, scalar or ONE), grid) for scalar, grid in x.items())


def _total(*blends: Blend) -> Blend:
    return _blend((scalar or ONE, grid) for x in blends for scalar, grid in x.items())


def _times(x: Blend, y: Blend | None) -> Blend:
    if y is None:
        return x
    return _blend((multiply(a or ONE, b or ONE), mul(*_alike(x[a], y[b]))) for a in x for b in y)


def _shape(x: Blend) -> tuple[int, int]:
    grid = next(iter(x.values()))
    return grid.nrows(), grid.ncols()


def _entry(x: Blend, row: int, column: int) -> Operand:
    return combination((grid[row, column], scalar or ONE) for scalar, grid in x.items())


def _from_entries(rows: list[list[Operand]]) -> Blend:
    found = [[dict(_parts(x)) for x in row] for row in rows]
    scalars = dict.fromkeys(scalar for row in found for entry in row for scalar in entry)
    if len(scalars) * len(rows) * len(rows[0]) > MOST_ENTRIES:
        raise Unproved(TOO_LARGE)
    return {s: _grid([[entry.get(s, ZERO) for entry in row] for row in found]) for s in scalars}


def _diagonal(entries: list[Operand]) -> Blend:
    if len(entries) ** 2 > MOST_ENTRIES:
        raise Unproved(TOO_LARGE)
    return _from_entries([[x if i == j else ZERO for j in range(len(entries))] for i, x in enumerate(entries)])


class Pencil:
    """aA + bB, through the eigenvalues μ of A⁻¹B, which must be real."""

    def __init__(self, first: Grid, second: Grid) -> None:
        first, second = _alike(first, second)
        self.inverse, self.scale = first.inv(), first.det()
        self.ratio = self.inverse * second
        self.bits = ctx.prec + 64 * first.nrows()
        self.vectors: Any = None
        if type(first) is fmpq_mat:
            self.roots = self._exact_roots()
        else:
            values, *self.vectors = acb_mat(self.ratio).eig(left=True, right=True)
            self.roots = [(value.real, 1) for value in values]
            # A complex eigenvalue would share its real part with its conjugate.
            if any(x.real.overlaps(y.real) for x, y in combinations(values, 2)):
                raise ValueError

    def _exact_roots(self) -> list[tuple[Number, int]]:
        roots = []
        for factor, count in self.ratio.charpoly().factor()[1]:
            with ctx.workprec(self.bits):
                found = [root for root, _ in factor.complex_roots()]
            if not all(root.imag.is_zero() for root in found):
                raise ValueError
            roots += [(-factor[0] / factor[1] if factor.degree() == 1 else root.real, count) for root in found]
        if len(roots) < self.ratio.nrows() and self.ratio.minpoly().degree() != len(roots):
            raise ValueError
        return roots

    def shares(self, grid: Grid) -> list[Grid]:
        """The parts of A⁻¹ × grid in each eigenspace: by the eigenvectors, or by Lagrange's polynomials in A⁻¹B."""
        start = mul(*_alike(self.inverse, grid))
        if self.vectors:
            left, right = self.vectors
            rows, columns = (left * acb_mat(start)).tolist(), right.transpose().tolist()
            return [(acb_mat([c]).transpose() * acb_mat([r])).real for c, r in zip(columns, rows, strict=True)]
        with ctx.workprec(self.bits):
            values, powers, ratio = [arb(root) for root, _ in self.roots], [arb_mat(start)], arb_mat(self.ratio)
            for _ in values[1:]:
                powers.append(ratio * powers[-1])
            bases = [arb_poly.from_roots(values[:k] + values[k + 1 :]) for k in range(len(values))]
            weights = arb_mat([[c / q(x) for c in q.coeffs()] for q, x in zip(bases, values, strict=True)])
            parts = weights * arb_mat([x.entries() for x in powers])
        return [arb_mat(start.nrows(), start.ncols(), row) for row in parts.tolist()]


def _pencil(x: Blend) -> tuple[Pencil, list[Operand]] | None:
    """With a + bμ for each eigenvalue."""
    if len(x) > 2 or _shape(x)[0] > LARGEST_DIAGONALISED:
        return None
    pairs = [*x.items(), (None, next(iter(x.values())) * 0)][:2]
    # The sparser matrix is the cheaper to invert.
    pairs.sort(key=lambda pair: -sum(map(is_zero, pair[1].entries())))
    for (a, first), (b, second) in (pairs, pairs[::-1]):
        key = "pencil", identity(first), identity(second), ctx.prec
        try:
            pencil = CACHE.get(key, lambda first=first, second=second: Pencil(first, second))  # type: ignore[misc]
        except (ZeroDivisionError, ValueError):
            continue
        return pencil, [add(a or ONE, multiply(root, b or ONE)) for root, _ in pencil.roots]
    return None


def _eliminated(x: Blend, right: Blend | None) -> tuple[list[Operand], list[list[Operand]]]:
    """The pivots, and x⁻¹ × right, by Gauss and Jordan's method with no exchange of rows."""
    size = _shape(x)[0]
    if size > LARGEST_ELIMINATED:
        raise Unproved(TOO_LARGE)
    sides = [x, right] if right else [x]
    rows = [[_entry(side, i, j) for side in sides for j in range(_shape(side)[1])] for i in range(size)]
    pivots = []
    for k in range(size):
        pivots.append(rows[k][k])
        rows[k] = [multiply(entry, power(pivots[k], -ONE)) for entry in rows[k]]
        for i in (i for i in range(size) if i != k):
            rows[i] = [subtract(a, multiply(rows[i][k], b)) for a, b in zip(rows[i], rows[k], strict=True)]
    return pivots, [row[size:] for row in rows]


def _solved(x: Blend, right: Blend) -> Blend:
    if not (found := _pencil(x)):
        return _from_entries(_eliminated(x, right)[1])
    pencil, values = found
    return _blend(
        (multiply(scalar or ONE, power(value, -ONE)), share)
        for scalar, grid in right.items()
        for value, share in zip(values, pencil.shares(grid), strict=True)
    )


def _determinant(x: Blend) -> Operand:
    if not (found := _pencil(x)):
        return multiply(*_eliminated(x, None)[0])
    pencil, values = found
    return multiply(pencil.scale, *(power(v, fmpq(count)) for v, (_, count) in zip(values, pencil.roots, strict=True)))


class Matrices:
    """The matrix nodes under one `Translator`."""

    def __init__(self, translator: Any) -> None:
        self.translator = translator

    def _size(self, node: Basic) -> int:
        if not self.translator.is_fixed(node):
            raise Unproved("the variable is an index")
        return integer(self.translator.engine, self.translator.constant(node))

    def scalar(self, node: Basic) -> Operand | None:
        """None for a node of another kind."""
        if isinstance(node, Scalar):
            return _entry(self.applied(node.args[0], None), 0, 0)
        if isinstance(node, Trace):
            whole = self.applied(node.args[0], None)
            return add(*(_entry(whole, k, k) for k in range(_shape(whole)[0])))
        if isinstance(node, Element) and node.base.is_Matrix:
            whole, (row, column) = self.applied(node.base, None), [*map(self._size, node.indices), 1][:2]
            return _entry(whole, row - 1, column - 1)
        if not isinstance(node, (Det, sympy.Determinant)):
            return None
        if not (found := self._low_rank(node.args[0])):
            return _determinant(self.applied(node.args[0], None))
        level, _, left, _, core = found
        return multiply(power(level, fmpq(_shape(left)[0] - _shape(left)[1])), _determinant(core))

    def applied(self, node: Basic, right: Blend | None) -> Blend:
        """node × right, from the right, so that a product with a vector stays thin. None is the identity."""
        if isinstance(node, sympy.MatMul):
            for factor in reversed([x for x in node.args if x.is_Matrix]):
                right = self.applied(factor, right)
            assert right is not None
            return _scaled(multiply(*(self.translator.of(x) for x in node.args if not x.is_Matrix)), right)
        if isinstance(node, sympy.MatAdd):
            return _total(*(self.applied(part, right) for part in node.args))
        if isinstance(node, sympy.Identity):
            return right or _diagonal([ONE] * self._size(node.rows))
        if isinstance(node, (Sized, Where)):
            for requirement in node.args[1:] if isinstance(node, Where) else ():
                self.translator.required(None, requirement)
            return self.applied(node.args[0], right)
        if self.translator.is_fixed(node):
            value = loaded(self.translator.engine, node, self.translator.constant(node))
            if mul(*value.shape) > MOST_ENTRIES or not mul(*value.shape):
                raise Unproved(TOO_LARGE)
            rows = [row if type(row) is list else [row] for row in value.tolist()]
            return _times({None: _grid(rows)}, right)
        if isinstance(node, sympy.MatPow) and node.exp.is_Integer:
            for _ in range(abs(node.exp)):
                right = self._divided(node.base, right) if node.exp < 0 else self.applied(node.base, right)
            return right or self.applied(sympy.Identity(node.rows), None)
        return _times(self._written_out(node), right)

    def _written_out(self, node: Basic) -> Blend:
        if isinstance(node, sympy.Transpose):
            return {scalar: grid.transpose() for scalar, grid in self.applied(node.args[0], None).items()}
        if isinstance(node, sympy.MatrixBase):
            return _from_entries([list(map(self.translator.of, row)) for row in node.tolist()])
        if isinstance(node, Diagonal):
            vector = self.applied(node.args[0], None)
            return _diagonal([_entry(vector, k, 0) for k in range(_shape(vector)[0])])
        if isinstance(node, (Stack, MatrixSum)) and (members := [x for _, x in self.translator.members(node)]):
            if isinstance(node, MatrixSum):
                return _total(*members)
            if type(members[0]) is not dict:
                return _from_entries([[x] for x in members])
        raise Unproved(f"{kind_of(node).__name__} has no bounds")

    def _divided(self, node: Basic, right: Blend | None) -> Blend:
        if right is None or not (found := self._low_rank(node)):
            whole = self.applied(node, None)
            return _solved(whole, right or _diagonal([ONE] * _shape(whole)[0]))
        level, weight, left, other, core = found
        inner = _times(left, _solved(core, self.applied(other, right)))
        return _scaled(power(level, -ONE), _total(right, _scaled(multiply(-ONE, weight), inner)))

    def _low_rank(self, node: Basic) -> tuple[Operand, Operand, Blend, Basic, Blend] | None:
        """For aI + bUV with a tall U, the parts of Woodbury's identity: a, b, U, V and aI + bVU."""
        if not isinstance(node, sympy.MatAdd):
            return None
        levels, others = [], []
        for part in node.args:
            factors = part.args if isinstance(part, sympy.MatMul) else [part]
            weight = multiply(*(self.translator.of(x) for x in factors if not x.is_Matrix))
            matrices = [x for x in factors if x.is_Matrix and not isinstance(x, sympy.Identity)]
            levels += [] if matrices else [weight]
            others += [(weight, matrices)] if matrices else []
        if not levels or len(others) != 1 or len(others[0][1]) < 2:
            return None
        level, (weight, (first, *rest)) = add(*levels), others[0]
        left, other = self.applied(first, None), reduce(sympy.MatMul, rest)
        rows, rank = _shape(left)
        if rows <= rank:
            return None
        return level, weight, left, other, _total(_diagonal([level] * rank), _scaled(weight, self.applied(other, left)))
