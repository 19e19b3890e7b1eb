"""A vector or matrix unknown as one link of a chain."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from sympy import Basic, Expr, MatrixExpr, Q, S, Tuple, oo, sqrt

from symbayes.algebra.matrices import Mismatch, linear_form, normalised, terms
from symbayes.calculus.densities import kernel_of
from symbayes.calculus.kernel import Kernel
from symbayes.calculus.link import Link, Unknown
from symbayes.calculus.matrices.images import Scalars, as_scalars
from symbayes.calculus.matrices.kernels import Divergent, Integrated, integrated
from symbayes.calculus.matrices.moments import expected
from symbayes.calculus.parts import Part, Unsolvable
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade, Piece
from symbayes.errors import ImproperPosteriorError, UnsupportedError
from symbayes.families import Distribution, Multivariate, MvNormal
from symbayes.families.multivariate_elliptical import Elliptical
from symbayes.special import Requirement, free
from symbayes.special.matrices import as_scalar, chain, is_matrix, split, transpose


@dataclass(frozen=True)
class MatrixLink(Link):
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
        for link in standing_links(scalars, self.scope):
            value = link.average(value) if link.variable in free(value) else value
        return value

    @property
    def random_scale(self) -> Expr | None:
        """A scale that must have a mean for this normal vector to have one."""
        if not isinstance(self.named, MvNormal):
            return None
        scale, word = terms(self.named.spread).bracketed()
        return sqrt(scale) if self.outer.varies(scale) and not self.outer.varies(Tuple(*word)) else None

    def deviation(self, weight: Expr) -> Expr | None:
        """Up to a constant, the spread of a weight that is linear in a normal or Student vector."""
        if not isinstance(self.named, Elliptical):
            return None
        with suppress(Mismatch):
            row, _ = linear_form(weight, self.variable)
            (size, word), (scale, shape) = (terms(matrix).bracketed() for matrix in (row, self.named.spread))
            if not self.outer.varies(Tuple(*word, *shape)):
                return size * sqrt(scale)
            return sqrt(normalised(as_scalar(chain(row, self.named.spread, transpose(row)))))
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


def matrix_link(unknown: Unknown, local: Kernel, scope: Scope) -> MatrixLink:
    try:
        found = _known_prior(unknown, local) or integrated(local, unknown.variable, unknown.prior, scope)
        if any(scope.facts.at_most(gap, S.Zero) for gap in found.positive):
            raise Divergent
    except Divergent:
        raise ImproperPosteriorError(f"the posterior is improper: its integral over {unknown} diverges") from None
    except Mismatch:
        raise Unsolvable(f"no rule integrates over the vector or matrix {unknown}") from None
    gaps = tuple(gap for gap in found.positive if not scope.facts.positive(gap))
    piece = Piece(Part(local, -oo, oo, scope, scope), found.normaliser, Grade.NAMED, found.law, gaps)
    return MatrixLink(unknown, local, scope, (piece,), None, found)


def _known_prior(unknown: Unknown, local: Kernel) -> Integrated | None:
    if unknown.density is None or not isinstance(unknown.prior, Multivariate):
        return None
    own, normaliser = unknown.standing()
    return Integrated(unknown.prior, normaliser) if own == local else None


def standing_link(unknown: Unknown, scope: Scope) -> Link:
    """The link of an unknown whose prior stands."""
    local, normaliser = unknown.standing()
    return (MatrixLink if is_matrix(unknown.node) else Link)(unknown, local, scope, (), normaliser)


def standing_links(laws: Scalars, scope: Scope) -> list[Link]:
    """Links for new unknowns, each of whose laws may mention those before it. The last comes first."""
    links = []
    for symbol, law in laws:
        scope = scope.including(symbol).assuming(*law.requirements())
        density = kernel_of(law, symbol, scope)
        links.append(standing_link(Unknown(symbol, symbol, (), law, density), scope))
        scope = scope.assuming(*density.conditions)
    return links[::-1]
