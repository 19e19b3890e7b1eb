"""Integrates over one real or integer unknown, or over the general member of a plate of them."""

from __future__ import annotations

from sympy import Basic, Expr, S, log

from symbayes.calculus.conditional import Conditional, divergence
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.parts import Unsolvable
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Known, Piece, Solver
from symbayes.errors import DomainError, ImproperPosteriorError
from symbayes.special.matrices import is_matrix


def integrate_scalar(factors: FactorGraph, unknown: Unknown) -> Conditional | NoMatch:
    if is_matrix(unknown.node):
        return NoMatch()
    solver, scope = Solver(unknown.variable, _known_prior(unknown)), factors.scope
    try:
        pieces = solver.pieces(factors.kernel, scope)
        pieces = [
            piece if factors.proper or piece.diverges or _is_safe(piece, scope) else solver.numeric(piece.part)
            for piece in pieces
        ]
    except Unsolvable as refusal:
        return NoMatch(str(refusal))
    if not pieces:
        raise DomainError(f"what is observed is impossible, whatever {unknown} is")
    for piece in pieces:
        if piece.diverges:
            gap = next(gap for gap in piece.convergence if piece.part.scope.facts.at_most(gap, S.Zero))
            raise ImproperPosteriorError(f"the posterior is improper: {divergence(unknown, piece, gap)}")
    return Conditional(unknown, factors.kernel, scope, tuple(pieces))


def _known_prior(unknown: Unknown) -> Known | None:
    """An unknown that only events bear on keeps its prior, truncated."""
    prior = unknown.prior
    if (
        prior is None
        or unknown.density is None
        or not prior.normalised
        or prior.atoms()
        or not (prior.continuous or prior.on_integers)
    ):
        return None
    local, normaliser = unknown.prior_factors()
    return Known(prior, local.powers, normaliser)


def _is_safe(piece: Piece, scope: Scope) -> bool:
    """Whether the formula holds for almost every value of the unknowns that are left."""

    def is_sum_of_squares(gap: Expr) -> bool:
        # A rate that comes from an exponent bounded above cannot be negative, however it has been rearranged.
        return scope.bounded_exponent and not gap.has(log) and piece.match is not None and gap not in _orders(piece)

    open_gaps = [gap for gap in piece.convergence if scope.varies(gap) and not piece.part.scope.facts.nonnegative(gap)]
    return all(map(is_sum_of_squares, open_gaps))


def _orders(piece: Piece) -> set[Expr]:
    """The conditions that come from a power, not from the exponent."""
    shape = piece.shape
    if shape is None:
        return set(piece.convergence)
    exponents = Basic(*(line.exponent for line in shape.lines), *shape.curves.values())
    return set(piece.convergence) if shape.scope.varies(exponents) else set()
