"""The Gaussian factor exp(−Q/2), over a scalar or a vector: completing its square, and conditioning it.

Squares are merged one at a time, as a filter would take them. What is left over then reads as the marginal density
of each target, (y − Xm)ᵀ(Σ + XVXᵀ)⁻¹(y − Xm), and no bracket is ever multiplied out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from sympy import (
    Add,
    Basic,
    Dummy,
    Expr,
    Identity,
    Inverse,
    MatAdd,
    MatrixExpr,
    MatrixSymbol,
    Mul,
    S,
    Sum,
    Tuple,
    ZeroMatrix,
)

from symbayes.algebra import coefficients, mentions, tidy, without
from symbayes.algebra import linear as as_line
from symbayes.algebra.matrices.forms import Mismatch, Quadratic, Square, linear_form, trace_form
from symbayes.algebra.matrices.identities import simplified
from symbayes.algebra.matrices.normal import normalised, terms
from symbayes.algebra.matrices.words import written
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import scaled
from symbayes.special import Diagonal, MatrixMean, add, holds_kind, minus, mul, over, power, quotient
from symbayes.special import replace as substituted
from symbayes.special.array_nodes import Kron, SymmetricTabulated, Window
from symbayes.special.definiteness import DEFINITE, declared, definiteness
from symbayes.special.matrices import (
    chain,
    det,
    difference,
    inverse,
    is_matrix,
    product,
    quadratic,
    total,
    trace,
    transpose,
)
from symbayes.special.matrix_nodes import DefiniteSymbol, MatrixSum

Known = Callable[[Basic], int]


@dataclass(frozen=True)
class Gaussian:
    """Q = (θ − centre)ᵀ precision (θ − centre) + remainder. For a scalar θ, every part is a scalar."""

    precision: Expr
    covariance: Expr
    centre: Expr
    information: Expr
    """precision · centre."""
    determinant: Expr
    """Of the precision, as the product that cancels against the densities' own."""
    remainder: Expr
    doubtful: MatrixExpr | None = None
    """The matrix that must be positive definite for all this to hold, unless it is known to be."""
    squares: tuple[Square, ...] = ()
    """What went in, in the order of merging: Q = Σ squares − 2 Σ linearᵀθ + constant."""
    linear: tuple[Expr, ...] = ()
    constant: Expr = S.Zero

    @property
    def log_height(self) -> Expr:
        """The exponent at the centre."""
        return scaled(-S.Half, self.remainder)

    @property
    def covariance_form(self) -> Update | None:
        """The same centre and covariance by Woodbury's identity, where a prior on a vector meets one observation."""
        if len(self.squares) != 2 or self.linear or not isinstance(self.squares[0].design, Identity):
            return None
        if any(isinstance(square.weight, MatAdd) for square in self.squares):
            return None
        (prior, datum), (before, noise) = self.squares, (normalised(inverse(s.weight)) for s in self.squares)
        reach = chain(before, transpose(datum.design))
        return Update(prior.target, before, reach, total(noise, chain(datum.design, reach)), datum.gap(prior.target))


@dataclass(frozen=True)
class Update:
    """A normal vector, given the value of another with which it is jointly normal. Nothing in it is simplified."""

    prior_centre: MatrixExpr
    prior_covariance: MatrixExpr
    cross: MatrixExpr
    """The covariance of the two."""
    spread: MatrixExpr
    """The covariance of the other."""
    innovation: MatrixExpr
    """The other's value less its mean."""
    count: Expr = S.One
    """The other's covariance is `spread` over this, which may be 0."""

    @property
    def gain(self) -> MatrixExpr:
        return chain(self.count, self.cross, inverse(self.spread))

    @property
    def centre(self) -> MatrixExpr:
        return total(self.prior_centre, chain(self.gain, self.innovation))

    @property
    def covariance(self) -> MatrixExpr:
        return difference(self.prior_covariance, chain(self.gain, transpose(self.cross)))


def in_turn(
    means: Sequence[Expr], covariance: Callable[[int, int], Expr], values: Sequence[Basic], clean: Callable = S
) -> list[tuple[Expr, Expr]]:
    """The mean and variance of each of several jointly normal scalars, given that those before it take the values."""
    means, count = list(means), len(means)
    spread = {(j, k): covariance(j, k) for k in range(count) for j in range(k + 1)}
    for i, j in combinations(range(count), 2):
        if spread[i, i] != 0:
            slope = spread[i, j] / spread[i, i]
            means[j] += slope * (values[i] - means[i])
            spread |= {(j, k): clean(spread[j, k] - slope * spread[i, k]) for k in range(j, count)}
    return [(means[k], spread[k, k]) for k in range(count)]


class NormalLaw(NamedTuple):
    variable: Expr
    mean: Expr
    variance: Expr


@dataclass(frozen=True)
class Loadings:
    """A scalar as its mean plus a multiple of each normal unknown's own noise. The laws come children first."""

    mean: Expr
    slopes: tuple[Expr, ...]
    laws: Sequence[NormalLaw]

    @staticmethod
    def of(quantity: Expr, laws: Sequence[NormalLaw]) -> Loadings | None:
        """None unless it is linear in the unknowns."""
        slopes = []
        for x, mean, _ in laws:
            try:
                line = linear_form(quantity, x)[::-1] if is_matrix(x) else coefficients(quantity, x, 1)
            except Mismatch:
                line = None
            if line is None:
                return None
            constant, slope = (*line, S.Zero, S.Zero)[:2]
            quantity = normalised(constant + product(slope, mean))
            slopes.append(slope)
        is_linear = not mentions(Tuple(*slopes), {law.variable for law in laws})
        return Loadings(tidy(quantity), tuple(slopes), laws) if is_linear else None

    def covariance(self, other: Loadings) -> Expr:
        parts = zip(self.slopes, self.laws, other.slopes, strict=True)
        return tidy(Add(*(normalised(product(a, law.variance, transpose(b))) for a, law, b in parts)))

    def with_each(self) -> dict[Basic, Basic]:
        """Its covariance with each unknown. The mean of a vector may mention none of the others."""
        found: dict[Basic, Basic] = {}
        for (x, mean, variance), slope in zip(reversed(self.laws), reversed(self.slopes), strict=True):
            own = normalised(product(variance, transpose(slope)))
            zeros = {y: product(0, y) for y in found}
            found[x] = (
                own if is_matrix(x) else tidy(own + normalised(substituted(mean, found) - substituted(mean, zeros)))
            )
        return found


def of_scalar(exponent: Sequence[Expr], x: Basic, polynomial: Sequence[Expr], scope: Scope) -> Gaussian:
    """From the terms of −Q/2, and its coefficients of 1, x and x²."""

    def own_precision(square: Square) -> Expr:
        return mul(square.weight, power(square.design, 2))

    positive, found = scope.facts.positive, [_as_square(term, x) for term in exponent]
    squares = sorted(filter(None, found), key=lambda s: (scope.varies(s.target), not positive(own_precision(s))))
    if len(squares) < len(found) or (len(squares) > 1 and not positive(own_precision(squares[0]))):
        height, information, bend = polynomial[0], *map(tidy, polynomial[1:])
        precision = tidy(-2 * bend)
        rest = scaled(S(-2), tidy(height + mul(S.Half, power(information, 2), power(precision, -1))))
        parts = precision, tidy(power(precision, -1)), tidy(quotient(information, precision)), information, precision
        return Gaussian(*parts, rest, None, (Square(S.Zero, S.One, precision),), (information,), -2 * height)
    precision = information = centre = rest = S.Zero
    for square in squares:
        target, slope, weight = square.target, square.design, square.weight
        is_first, both = precision == 0, add(precision, own_precision(square))
        if not is_first:
            if positive(weight):
                joint = power(tidy(add(power(weight, -1), quotient(power(slope, 2), precision))), -1)
            else:
                joint = tidy(quotient(mul(weight, precision), both))
            gap = minus(mul(slope, centre), target)
            rest = add(rest, mul(S(-2), mul(tidy(mul(-S.Half, joint)), tidy(power(gap, 2)))))
        precision, information = tidy(both), add(information, mul(mul(weight, slope), target))
        centre = tidy(quotient(target, slope) if is_first else quotient(information, precision))
    return Gaussian(precision, tidy(power(precision, -1)), centre, information, precision, rest, None, tuple(squares))


def _as_square(term: Expr, x: Basic) -> Square | None:
    """Where the term is −weight·(target − design·x)²/2."""
    varying = [factor for factor in Mul.make_args(term) if mentions(factor, {x})]
    if len(varying) == 1 and varying[0].is_Pow and varying[0].exp == 2 and (line := as_line(varying[0].base, x)):
        return Square(-line[0], line[1], mul(S(-2), without(term, varying[0])))
    return None


def _together(squares: list[Square], linear: list[MatrixExpr], known: Known) -> Gaussian:
    """All in one step, by the normal equations."""
    precision = normalised(total(*(square.precision for square in squares)))
    if isinstance(precision, ZeroMatrix):
        raise Mismatch
    information, covariance = (
        normalised(total(*(square.information for square in squares), *linear)),
        normalised(inverse(precision)),
    )
    gathered = _weight_outside(information, precision) if linear else information
    centre = simplified(chain(covariance, gathered))
    if linear:
        rest = Add(*(quadratic(s.target, s.weight) for s in squares)) - quadratic(gathered, covariance)
    else:
        rest = Add(*(square.at(centre) for square in squares))
    doubtful = None if definiteness(precision, known) == DEFINITE else _deciding(squares, precision, known)
    return Gaussian(precision, covariance, centre, information, normalised(det(precision)), simplified(rest), doubtful)


def _weight_outside(information: MatrixExpr, precision: MatrixExpr) -> MatrixExpr:
    """κWm + Ws as W(κm + s), where the precision is a multiple of W, so that W cancels against the covariance."""
    weight, words = terms(precision).bracketed()[1], terms(information).words
    if len(weight) != 1 or len(words) < 2 or any(word[:-1] != weight for word in words):
        return information
    return chain(*weight, total(*(chain(scale, word[-1]) for word, scale in words.items())))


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


def _is_kernel(matrix: MatrixExpr) -> bool:
    return holds_kind(matrix, SymmetricTabulated)


def _is_process(covariance: MatrixExpr, square: Square) -> bool:
    """Whether the prior is a kernel matrix, or a named covariance of values that are seen with independent errors.

    Such a matrix is nearly singular, so it is never inverted: the update takes the covariance form.
    """
    prior, noise = (terms(matrix).bracketed() for matrix in (covariance, square.weight))
    is_seen_once = isinstance(square.design, (Identity, Window)) and not square.target.has(MatrixMean)
    is_independent = all(isinstance(getattr(atom, "arg", atom), Diagonal) for atom in noise[1])
    is_named = len(prior[1]) == 1 and isinstance(prior[1][0], (MatrixSymbol, Kron))
    return (_is_kernel(covariance) and not isinstance(prior[1][0], Inverse)) or (
        is_named and is_seen_once and is_independent
    )


def _updated(state: Gaussian, square: Square, scale: Expr, core: MatrixExpr) -> Gaussian:
    design, gap = square.design, square.gap(state.centre)
    reach = chain(state.covariance, transpose(design))
    spread = normalised(total(inverse(core), chain(scale, design, reach)))
    # A prediction kᵀK⁻¹f undoes the K in the covariance of f.
    spread = simplified(spread) if isinstance(state.covariance, MatAdd) and design.has(Inverse) else spread
    precision = normalised(total(state.precision, square.precision))
    is_plain = len(terms(precision).words) == 1
    determinant = normalised(det(precision) if is_plain else state.determinant * det(core) * det(spread))
    if (isinstance(state.covariance, MatAdd) and not is_plain) or _is_process(state.covariance, square):
        # Kalman's form, which never inverts a covariance that is a sum.
        update = Update(state.centre, state.covariance, reach, spread, gap, scale)
        covariance, centre = normalised(update.covariance), normalised(update.centre)
    else:
        covariance = normalised(inverse(precision))
        centre = normalised(chain(covariance, total(state.information, square.information)))
    if is_plain and len(terms(spread).words) > 1:
        # Under a g-prior the p×p side of Woodbury's identity is the simple one.
        excess = quadratic(gap, square.weight) - quadratic(chain(transpose(design), square.weight, gap), covariance)
    else:
        excess = scale * quadratic(gap, inverse(spread))
    information, rest = normalised(total(state.information, square.information)), state.remainder + normalised(excess)
    rest = tidy(rest) if is_plain else rest
    return Gaussian(precision, covariance, centre, information, determinant, rest, state.doubtful)


def _of_g_prior(squares: list[Square], known: Known) -> Expr | None:
    """The least value of two squares with one design and proportional weights, of which one can be brought to 0.

    It is the other's least value, and a multiple of the distance between the two centres.
    """
    weights = [terms(square.weight).bracketed() for square in squares]
    is_pair = len(squares) == 2 and squares[0].design == squares[1].design and weights[0][1] == weights[1][1]
    if not is_pair or any(definiteness(square.weight, known) != DEFINITE for square in squares):
        return None
    first, second = (_together([square], [], known) for square in squares)
    if 0 not in (first.remainder, second.remainder):
        return None
    gap = simplified(difference(first.centre, second.centre))
    share = tidy(weights[1][0] / (weights[0][0] + weights[1][0]))
    return first.remainder + second.remainder + simplified(quadratic(gap, chain(share, first.precision)))


def completed(form: Quadratic, known: Known = declared, unknowns: frozenset[Basic] = frozenset()) -> Gaussian:
    """Squares about other `unknowns` are merged last, so that what is left of them reads as a prediction."""

    def stage(square: Square) -> bool:
        return mentions(square.target, unknowns) or mentions(square.design, unknowns)

    def precedence(square: Square) -> tuple[bool, ...]:
        covariance = normalised(inverse(square.weight))
        is_process = any(_is_process(covariance, other) for other in form.squares if other is not square)
        return not is_process, stage(square), not isinstance(covariance, MatAdd)

    squares = sorted(form.squares, key=stage)
    if not squares:
        raise Mismatch
    awkward = [square for square in squares if _unscaled(square, known) is None]
    anchors = [square for square in squares if _is_anchor(square, known)]
    first = [min(anchors, key=precedence)] if anchors and not awkward and not form.linear else list(squares)
    state = _together(first, form.linear, known)
    if not form.linear and (least := _of_g_prior(first, known)) is not None:
        state = replace(state, remainder=least)
    for square in first:
        squares.remove(square)
    for square in squares:
        state = _updated(state, square, *_unscaled(square, known) or (S.One, square.weight))
    parts = {name: simplified(getattr(state, name)) for name in ("precision", "covariance", "centre", "information")}
    state = replace(state, **parts, determinant=tidy(state.determinant), remainder=state.remainder + form.constant)
    return replace(state, squares=(*first, *squares), linear=tuple(form.linear), constant=form.constant)


def trace_against(weight: MatrixExpr, matrix: MatrixExpr) -> Expr:
    """tr(WM), with sums over plates outside the trace."""
    parts = []
    for word, scale in terms(matrix).words.items():
        if len(word) == 1 and isinstance(word[0], MatrixSum):
            parts.append(scale * over(Sum, trace_against(weight, word[0].body), word[0].plate))
        else:
            parts.append(scale * trace(chain(weight, *word)))
    return Add(*parts)


def completed_outer(
    matrix: MatrixExpr, vector: MatrixExpr, known: Known = declared
) -> tuple[Expr, MatrixExpr, MatrixExpr]:
    """(κ, m, S) with matrix = S + κ(θ − m)(θ − m)ᵀ: the square is completed under the trace against any weight."""
    weight = DefiniteSymbol(str(Dummy("W")), *matrix.shape)
    done = completed(Quadratic.of(trace_against(weight, matrix), vector), known)
    scale, word = terms(done.precision).bracketed()
    rest, inverted, constant = trace_form(done.remainder, weight)
    if word != (weight,) or constant != 0 or not isinstance(inverted, ZeroMatrix) or mentions(done.centre, {weight}):
        raise Mismatch
    return scale, done.centre, rest
