"""Integrates over one vector or matrix unknown, or over the general member of a plate of them."""

from __future__ import annotations

from sympy import S, oo

from symbayes.algebra.matrices import Mismatch
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.matrices.conditional import MatrixConditional
from symbayes.calculus.matrices.kernels import Divergent, Integrated, integrated
from symbayes.calculus.parts import Part
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.solve import Grade, Piece
from symbayes.errors import ImproperPosteriorError
from symbayes.families.multivariate_base import Multivariate
from symbayes.special.matrices import is_matrix


def integrate_matrix(factors: FactorGraph, unknown: Unknown) -> Conditional | NoMatch:
    if not is_matrix(unknown.node):
        return NoMatch()
    local, scope = factors.kernel, factors.scope
    try:
        found = _known_prior(unknown, local) or integrated(local, unknown.variable, unknown.prior, scope)
        if any(scope.facts.at_most(gap, S.Zero) for gap in found.positive):
            raise Divergent
    except Divergent:
        raise ImproperPosteriorError(f"the posterior is improper: its integral over {unknown} diverges") from None
    except Mismatch:
        return NoMatch(f"no rule integrates over the vector or matrix {unknown}")
    gaps = tuple(gap for gap in found.positive if not scope.facts.positive(gap))
    piece = Piece(Part(local, -oo, oo, scope, scope), found.normaliser, Grade.NAMED, found.law, gaps)
    return MatrixConditional(unknown, local, scope, (piece,), None, found)


def _known_prior(unknown: Unknown, local: Kernel) -> Integrated | None:
    if unknown.density is None or not isinstance(unknown.prior, Multivariate):
        return None
    own, normaliser = unknown.prior_factors()
    return Integrated(unknown.prior, normaliser) if own == local else None
