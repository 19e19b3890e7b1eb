"""Completing the square for a vector, in the forms that textbooks use.

Squares are merged one at a time, as a filter would take them. What is left over then reads as the marginal density
of each target, (y − Xm)ᵀ(Σ + XVXᵀ)⁻¹(y − Xm), and no bracket is ever multiplied out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from sympy import Add, Basic, Dummy, Expr, Identity, MatAdd, MatrixExpr, S, Sum, ZeroMatrix

from symbayes.algebra.matrices.forms import Mismatch, Quadratic, Square, trace_form
from symbayes.algebra.matrices.identities import simplified
from symbayes.algebra.matrices.normal import normalised, terms
from symbayes.algebra.matrices.words import written
from symbayes.algebra.polynomials import mentions
from symbayes.algebra.textbook import tidy
from symbayes.special import over
from symbayes.special.matrices import (
    DEFINITE,
    chain,
    declared,
    definiteness,
    det,
    difference,
    inverse,
    quadratic,
    total,
    trace,
    transpose,
)
from symbayes.special.matrix_nodes import DefiniteSymbol, MatrixSum

Known = Callable[[Basic], int]


@dataclass(frozen=True)
class Completed:
    """(θ − centre)ᵀ precision (θ − centre) + rest."""

    precision: MatrixExpr
    covariance: MatrixExpr
    centre: MatrixExpr
    pull: MatrixExpr
    """precision · centre."""
    determinant: Expr
    """Of the precision, as the product that cancels against the densities' own."""
    rest: Expr
    doubtful: MatrixExpr | None
    """The matrix that must be positive definite for all this to hold, unless it is known to be."""


def _together(squares: list[Square], pulls: list[MatrixExpr], known: Known) -> Completed:
    """All in one step, by the normal equations."""
    precision = normalised(total(*(square.precision for square in squares)))
    if isinstance(precision, ZeroMatrix):
        raise Mismatch
    pull, covariance = normalised(total(*(square.pull for square in squares), *pulls)), normalised(inverse(precision))
    centre = simplified(chain(covariance, pull))
    if pulls:
        rest = Add(*(quadratic(s.target, s.weight) for s in squares)) - quadratic(pull, covariance)
    else:
        rest = Add(*(square.at(centre) for square in squares))
    doubtful = None if definiteness(precision, known) == DEFINITE else _deciding(squares, precision, known)
    return Completed(precision, covariance, centre, pull, normalised(det(precision)), simplified(rest), doubtful)


def _deciding(squares: list[Square], precision: MatrixExpr, known: Known) -> MatrixExpr | None:
    """A matrix that is positive definite just when the precision is: XᵀX for XᵀWX, whatever the weight."""
    if not all(definiteness(square.weight, known) for square in squares):
        return precision
    if any(_is_anchor(square, known) for square in squares):
        return None
    parts = (
        chain(transpose(s.design), s.design) if definiteness(s.weight, known) == DEFINITE else s.precision
        for s in squares
    )
    return normalised(total(*parts))


def _is_anchor(square: Square, known: Known) -> bool:
    """Whether it is a proper normal density for θ on its own."""
    return isinstance(square.design, Identity) and definiteness(square.weight, known) == DEFINITE


def _unscaled(square: Square, known: Known) -> tuple[Expr, MatrixExpr] | None:
    """(c, W) with weight = cW for a positive-definite W. The c may be 0: it counts the members of a plate."""
    scale, word = terms(square.weight).bracketed()
    core = written(word, square.weight.shape[0])
    return (scale, core) if known(scale) and definiteness(core, known) == DEFINITE else None


def _updated(state: Completed, square: Square, scale: Expr, core: MatrixExpr) -> Completed:
    design, gap = square.design, square.gap(state.centre)
    reach = chain(state.covariance, transpose(design))
    spread = normalised(total(inverse(core), chain(scale, design, reach)))
    precision = normalised(total(state.precision, square.precision))
    is_plain = len(terms(precision).words) == 1
    determinant = normalised(det(precision) if is_plain else state.determinant * det(core) * det(spread))
    if isinstance(state.covariance, MatAdd) and not is_plain:
        # Kalman's form, which never inverts a covariance that is a sum.
        gain = chain(scale, reach, inverse(spread))
        covariance = normalised(difference(state.covariance, chain(gain, transpose(reach))))
        centre = normalised(total(state.centre, chain(gain, gap)))
    else:
        covariance = normalised(inverse(precision))
        centre = normalised(chain(covariance, total(state.pull, square.pull)))
    if is_plain and len(terms(spread).words) > 1:
        # Under a g-prior the p×p side of Woodbury's identity is the simple one.
        excess = quadratic(gap, square.weight) - quadratic(chain(transpose(design), square.weight, gap), covariance)
    else:
        excess = scale * quadratic(gap, inverse(spread))
    pull, rest = normalised(total(state.pull, square.pull)), state.rest + normalised(excess)
    rest = tidy(rest) if is_plain else rest
    return Completed(precision, covariance, centre, pull, determinant, rest, state.doubtful)


def _of_g_prior(squares: list[Square], known: Known) -> Expr | None:
    """The least value of two squares with one design and proportional weights, of which one can be brought to 0.

    It is the other's least value, and a multiple of the distance between the two centres.
    """
    weights = [terms(square.weight).bracketed() for square in squares]
    is_pair = len(squares) == 2 and squares[0].design == squares[1].design and weights[0][1] == weights[1][1]
    if not is_pair or any(definiteness(square.weight, known) != DEFINITE for square in squares):
        return None
    first, second = (_together([square], [], known) for square in squares)
    if 0 not in (first.rest, second.rest):
        return None
    gap = simplified(difference(first.centre, second.centre))
    share = tidy(weights[1][0] / (weights[0][0] + weights[1][0]))
    return first.rest + second.rest + simplified(quadratic(gap, chain(share, first.precision)))


def completed(form: Quadratic, known: Known = declared, unknowns: frozenset[Basic] = frozenset()) -> Completed:
    """Squares about other `unknowns` are merged last, so that what is left of them reads as a prediction."""

    def stage(square: Square) -> bool:
        return mentions(square.target, unknowns) or mentions(square.design, unknowns)

    squares = sorted(form.squares, key=stage)
    if not squares:
        raise Mismatch
    awkward = [square for square in squares if _unscaled(square, known) is None]
    anchors = [square for square in squares if _is_anchor(square, known)]
    if anchors and not awkward and not form.pulls:
        first = [
            min(anchors, key=lambda square: (stage(square), not isinstance(normalised(inverse(square.weight)), MatAdd)))
        ]
    else:
        first = list(squares)
    state = _together(first, form.pulls, known)
    if not form.pulls and (least := _of_g_prior(first, known)) is not None:
        state = replace(state, rest=least)
    for square in first:
        squares.remove(square)
    for square in squares:
        state = _updated(state, square, *_unscaled(square, known) or (S.One, square.weight))
    parts = {name: simplified(getattr(state, name)) for name in ("precision", "covariance", "centre", "pull")}
    return replace(state, **parts, determinant=tidy(state.determinant), rest=state.rest + form.constant)


def _trace_against(weight: MatrixExpr, matrix: MatrixExpr) -> Expr:
    """tr(WM), with sums over plates outside the trace."""
    parts = []
    for word, scale in terms(matrix).words.items():
        if len(word) == 1 and isinstance(word[0], MatrixSum):
            parts.append(scale * over(Sum, _trace_against(weight, word[0].body), word[0].plate))
        else:
            parts.append(scale * trace(chain(weight, *word)))
    return Add(*parts)


def completed_outer(
    matrix: MatrixExpr, vector: MatrixExpr, known: Known = declared
) -> tuple[Expr, MatrixExpr, MatrixExpr]:
    """(κ, m, S) with matrix = S + κ(θ − m)(θ − m)ᵀ: the square is completed under the trace against any weight."""
    weight = DefiniteSymbol(str(Dummy("W")), *matrix.shape)
    done = completed(Quadratic.of(_trace_against(weight, matrix), vector), known)
    scale, word = terms(done.precision).bracketed()
    rest, inverted, constant = trace_form(done.rest, weight)
    if word != (weight,) or constant != 0 or not isinstance(inverted, ZeroMatrix) or mentions(done.centre, {weight}):
        raise Mismatch
    return scale, done.centre, rest
