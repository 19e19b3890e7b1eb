"""Derivatives with respect to a scalar, through products, inverses, determinants and traces."""

from collections.abc import Callable

from sympy import (
    Basic,
    Identity,
    Inverse,
    MatAdd,
    MatMul,
    MatrixBase,
    MatrixSymbol,
    S,
    Transpose,
    ZeroMatrix,
)

from symbayes.errors import UnsupportedError
from symbayes.special.array_nodes import Block, DefiniteTabulated, Kron, SymmetricTabulated, Vec
from symbayes.special.matrices import chain, element, inverse, is_matrix, total, trace
from symbayes.special.matrix_nodes import (
    Det,
    Diagonal,
    MatrixLoop,
    Member,
    Scalar,
    Sized,
    Trace,
)
from symbayes.special.sequences import Element
from symbayes.special.traversal import free


def derivative(value: Basic, symbol: Basic, of_part: Callable[[Basic], Basic] | None = None) -> Basic:
    """The derivative of a scalar or matrix with respect to a scalar. `of_part` gives those of its parts."""
    inner = of_part or (lambda part: derivative(part, symbol))
    if is_matrix(symbol):
        raise UnsupportedError(f"cannot differentiate with respect to the matrix {symbol}")
    if not free(symbol) <= free(value):
        return ZeroMatrix(*value.shape) if is_matrix(value) else S.Zero
    if isinstance(value, (Scalar, Trace)):
        return trace(inner(value.matrix))
    if isinstance(value, Det):
        return value * trace(chain(inverse(value.matrix), inner(value.matrix)))
    if isinstance(value, Element) and is_matrix(value.base) and value != symbol:
        return element(inner(value.base), *value.indices)
    if not is_matrix(value):
        return value.diff(symbol)
    if isinstance(value, MatrixBase):
        return value.applyfunc(inner)
    if isinstance(value, MatMul):
        parts = value.args
        return total(*(chain(*parts[:k], inner(part), *parts[k + 1 :]) for k, part in enumerate(parts)))
    if isinstance(value, Inverse):
        return chain(-1, value, inner(value.arg), value)
    if isinstance(value, MatAdd):
        return total(*(inner(term) for term in value.args))
    if isinstance(value, Kron):
        first, second = value.args
        return total(Kron(inner(first), second), Kron(first, inner(second)))
    if isinstance(value, Block):
        return Block(value.args[0], *(inner(part) for part in value.args[1:]))
    if isinstance(value, (Transpose, Diagonal, MatrixLoop, Sized, Vec)):
        kind = SymmetricTabulated if isinstance(value, DefiniteTabulated) else value.func
        return kind(inner(value.args[0]), *value.args[1:])
    if isinstance(value, Member) and is_matrix(value.base):
        return element(inner(value.base), *value.indices)
    if isinstance(value, (MatrixSymbol, Member, Identity, ZeroMatrix)):
        raise UnsupportedError(f"cannot differentiate {value} with respect to {symbol}")
    return value._eval_derivative(symbol)
