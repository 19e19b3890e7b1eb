"""Words: products of matrix atoms. An atom is any matrix that is not a product; a bracketed sum is one too."""

from __future__ import annotations

import hashlib
from functools import lru_cache

from sympy import Basic, Expr, Identity, Inverse, MatrixBase, MatrixExpr, MatrixSymbol, Transpose

from symbayes.algebra.textbook import tidy
from symbayes.special.matrices import chain, same_size, split, transpose
from symbayes.special.matrix_nodes import MatrixMean, Member

Word = tuple[MatrixExpr, ...]

LARGEST_MULTIPLIED_OUT = 64


def is_square(matrix: MatrixExpr) -> bool:
    return same_size(*matrix.shape)


def written(word: Word, size: Expr) -> MatrixExpr:
    """The product; the empty one is the identity of the size given."""
    return chain(*word) if word else Identity(size)


def transposed(word: Word) -> Word:
    return tuple(map(transpose, reversed(word)))


def bare(atom: MatrixExpr) -> MatrixExpr:
    return atom.arg if isinstance(atom, Transpose) else atom


def undone_by(atom: MatrixExpr) -> Word | None:
    """The word that an atom is the inverse of."""
    if not isinstance(bare(atom), Inverse):
        return None
    word = split(bare(atom).arg)[1]
    return transposed(word) if isinstance(atom, Transpose) else word


def inverted(word: Word) -> Word:
    """The inverse of a square word."""
    if len(word) == 1 and (inner := undone_by(word[0])) is not None:
        return inner
    if len(word) == 1 and isinstance(word[0], Transpose):
        return (Transpose(Inverse(word[0].arg)),)
    if len(word) != 1 and all(map(is_square, word)):
        return tuple(part for atom in reversed(word) for part in inverted((atom,)))
    return (Inverse(chain(*word)),)


def cancelled(word: Word) -> Word:
    """The word without any A⁻¹A or AA⁻¹, and with small written-out neighbours multiplied."""
    for place, atom in enumerate(word):
        before, after = word[:place], word[place + 1 :]
        if inner := undone_by(atom):
            if after[: len(inner)] == inner:
                return cancelled(before + after[len(inner) :])
            if before[-len(inner) :] == inner:
                return cancelled(before[: -len(inner)] + after)
        elif isinstance(atom, MatrixBase):
            if atom.is_square and atom.is_Identity:
                return cancelled(before + after)
            if after and isinstance(after[0], MatrixBase) and atom.rows * after[0].cols <= LARGEST_MULTIPLIED_OUT:
                return cancelled((*before, (atom * after[0]).applyfunc(tidy), *after[1:]))
    return word


@lru_cache(maxsize=1 << 16)
def _fingerprint(node: Basic) -> bytes:
    # SymPy's own sort keys take time exponential in the depth of a filter's shared subexpressions.
    parts = b"".join(map(_fingerprint, node.args)) if node.args else str(node).encode()
    return hashlib.blake2b(type(node).__name__.encode() + parts, digest_size=8).digest()


@lru_cache(maxsize=1 << 14)
def _rank(atom: MatrixExpr) -> tuple[int, tuple[int, ...], bytes]:
    """Data before names before the rest. Vectors go backwards through the alphabet, which gives x − μ and θ − m."""
    core = bare(atom).arg if isinstance(bare(atom), Inverse) else bare(atom)
    if isinstance(core, MatrixSymbol):
        direction = -1 if core.shape[1] == 1 else 1
        return 1, tuple(direction * ord(letter) for letter in core.name), _fingerprint(atom)
    return {Member: -1, MatrixMean: 0}.get(type(core), 2), (), _fingerprint(atom)


def order(word: Word) -> tuple[int, tuple[tuple[int, tuple[int, ...], bytes], ...]]:
    """A total order that multiplication respects: shorter words first."""
    return len(word), tuple(map(_rank, word))


def plainness(word: Word) -> tuple:
    """Chooses between a scalar's word and its transpose: Hm before mᵀHᵀ."""
    return sum(isinstance(atom, Transpose) for atom in word), order(word)
