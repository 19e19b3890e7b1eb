"""What a scope knows of the signs of scalars and the definiteness of matrices."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from sympy import Basic, Inverse, MatrixExpr

from symbayes.algebra import Facts
from symbayes.algebra.matrices import Mismatch, terms
from symbayes.algebra.matrices.kernels import Kernels
from symbayes.algebra.matrices.words import written
from symbayes.calculus.scope import Scope
from symbayes.special.array_nodes import SymmetricTabulated
from symbayes.special.definiteness import DEFINITE, SEMIDEFINITE, UNKNOWN, declared
from symbayes.special.matrices import is_matrix


@lru_cache(maxsize=1 << 10)
def _spellings(matrix: MatrixExpr) -> frozenset[MatrixExpr]:
    """The normal forms under which a positive-definite matrix turns up."""
    scale, word = terms(matrix).bracketed()
    core = written(word, matrix.shape[0])
    return frozenset((core, core.arg if isinstance(core, Inverse) else core) if scale.is_positive else ())


@dataclass(frozen=True)
class Knowledge:
    """The `known` that `definiteness` takes."""

    facts: Facts
    definite: frozenset[MatrixExpr]

    @staticmethod
    def of(scope: Scope) -> Knowledge:
        return Knowledge(scope.facts, frozenset().union(*map(_spellings, scope.definite)))

    def __call__(self, value: Basic) -> int:
        if type(value) is SymmetricTabulated and value not in self.definite:
            with suppress(Mismatch):
                signs = Kernels(*value.plates).semidefinite(value.body).signs
                return SEMIDEFINITE if all(self.facts.nonnegative(sign) for sign, _ in signs) else UNKNOWN
        if is_matrix(value):
            return DEFINITE if value in self.definite else declared(value)
        return DEFINITE if self.facts.positive(value) else SEMIDEFINITE if self.facts.nonnegative(value) else UNKNOWN
