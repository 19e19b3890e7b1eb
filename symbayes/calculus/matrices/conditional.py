"""A vector or matrix unknown as one conditional of a trace."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from sympy import Basic, Expr, MatrixBase, MatrixExpr, Mul, Q, S, Tuple, sqrt

from symbayes.algebra.matrices import Mismatch, affine, linear_form, normalised, terms
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.densities import kernel_of
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.matrices.functions import Scalars, as_scalars
from symbayes.calculus.matrices.kernels import Integrated
from symbayes.calculus.matrices.moments import expected
from symbayes.calculus.scope import Scope
from symbayes.errors import UnsupportedError
from symbayes.families import Distribution
from symbayes.families.multivariate_base import Multivariate
from symbayes.families.multivariate_elliptical import Elliptical
from symbayes.families.multivariate_matrix import OfRectangular
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.special import Element, Requirement, free
from symbayes.special.matrices import chain, element, is_matrix, split, trace, transpose


@dataclass(frozen=True)
class MatrixConditional(Conditional):
    found: Integrated | None = None
    """How the kernel was integrated; None where the prior stands."""

    @cached_property
    def law(self) -> Distribution:
        if self.named is None:
            raise UnsupportedError(f"the law of {self.unknown} is no named family of vectors or matrices")
        return self.named

    @property
    def definite(self) -> list[Basic]:
        """What must be positive definite for the integral to be finite."""
        return [Q.positive_definite(matrix) for matrix in (self.found.definite if self.found else ())]

    def average(self, weight: Expr) -> Expr:
        law = self.law
        assert isinstance(law, Multivariate)
        with suppress(Mismatch):
            return expected(weight, self.variable, law)
        try:
            value, scalars = as_scalars(weight, self.variable, law)
        except Mismatch:
            raise UnsupportedError(f"no rule averages {weight} over a {law.family} law") from None
        for conditional in new_conditionals(scalars, self.scope):
            value = conditional.average(value) if conditional.variable in free(value) else value
        return value

    def deviation(self, weight: Expr) -> Expr | None:
        """Up to a constant, the spread of a scalar or vector that is linear in a normal or Student vector."""
        if isinstance(self.named, (OfDefinite, OfRectangular)):
            return self._spread_of_entries(weight, self.named)
        if not isinstance(self.named, Elliptical):
            return None
        try:
            rows = (affine if is_matrix(weight) else linear_form)(weight, self.variable)[0]
        except Mismatch:
            return None
        (size, word), (scale, shape) = (terms(matrix).bracketed() for matrix in (rows, self.named.spread))
        if not self.outer.varies(Tuple(*word, *shape)):
            return size * sqrt(scale)
        spread = normalised(chain(rows, self.named.spread, transpose(rows)))
        return sqrt(spread.trace() if isinstance(spread, MatrixBase) else normalised(trace(spread)))

    def _spread_of_entries(self, weight: Expr, law: OfDefinite | OfRectangular) -> Expr | None:
        """That of entry (j, k) is a multiple of √(UⱼⱼVₖₖ), where U and V are the spreads of the rows and columns."""
        sides = (law.scale,) * 2 if isinstance(law, OfDefinite) else (law.rows, law.columns)
        if self.outer.varies(S(law.parameters.get("df", 0))):
            return None
        if weight == self.variable:
            return sqrt(Mul(*(normalised(trace(side)) for side in sides)))
        if isinstance(weight, Element) and weight.base == self.variable:
            return sqrt(Mul(*(normalised(element(side, k, k)) for side, k in zip(sides, weight.indices, strict=True))))
        return None

    def propriety(self) -> list[Requirement]:
        matrices = [matrix for matrix in (self.found.definite if self.found else ()) if not self.outer.varies(matrix)]
        rules = [
            Requirement(matrix, "positive definite", 0, self._improper(matrix), error="ImproperPosteriorError")
            for matrix in matrices
        ]
        return [*(rule.within(self.unknown.plates) for rule in rules), *super().propriety()]

    def _improper(self, matrix: MatrixExpr) -> str:
        parts = split(matrix)[1]
        is_gram = len(parts) == 2 and parts[0] == transpose(parts[1])
        need = f"{parts[1]} has full column rank" if is_gram else f"{matrix} is positive definite"
        return f"the posterior is improper unless {need}: its integral over {self.unknown} diverges"


def prior_conditional(unknown: Unknown, scope: Scope) -> Conditional:
    """The conditional of an unknown whose prior stands."""
    local, normaliser = unknown.prior_factors()
    return (MatrixConditional if is_matrix(unknown.node) else Conditional)(unknown, local, scope, (), normaliser)


def new_conditionals(laws: Scalars, scope: Scope) -> list[Conditional]:
    """Conditionals for new unknowns, each of whose laws may mention those before it. The last comes first."""
    conditionals = []
    for symbol, law in laws:
        scope = scope.including(symbol).assuming(*law.requirements())
        density = kernel_of(law, symbol, scope)
        conditionals.append(prior_conditional(Unknown(symbol, symbol, (), law, density), scope))
        scope = scope.assuming(*density.conditions)
    return conditionals[::-1]
