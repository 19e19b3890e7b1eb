"""The matrix that a plate reads row by row, so that a sum over the plate becomes a product of matrices."""

from __future__ import annotations

from sympy import (
    Identity,
    MatrixExpr,
)

from symbayes.algebra.polynomials import mentions
from symbayes.special import Plate
from symbayes.special.arrays import window
from symbayes.special.matrices import (
    chain,
    is_matrix,
    same_size,
)
from symbayes.special.matrix_nodes import Member, Unit


def all_rows_of(row: MatrixExpr, plate: Plate) -> MatrixExpr | None:
    """The matrix whose rows a vector runs through as the plate's index does."""
    if plate.lower != 1:
        return None
    if isinstance(row, Unit) and row.position == plate.variable and same_size(row.shape[0], plate.upper):
        return Identity(plate.upper)
    is_row = isinstance(row, Member) and is_matrix(row.base) and row.indices == (plate.variable,)
    return row.base if is_row and same_size(row.base.shape[0], plate.upper) else None


def rows_of(row: MatrixExpr, plate: Plate) -> MatrixExpr | None:
    """The same as `all_rows_of`, where the plate may reach only some of the rows."""
    if isinstance(row, Unit):
        index, base = row.position, Identity(row.shape[0])
    elif isinstance(row, Member) and is_matrix(row.base):
        (index,), base = row.indices, row.base
    else:
        return None
    if mentions(shift := index - plate.variable, {plate.variable}) or mentions(base, {plate.variable}):
        return None
    return chain(window(plate.lower + shift, plate.upper + shift, base.shape[0]), base)
