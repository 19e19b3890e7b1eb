"""Recognises the kernel of a vector or matrix by its statistics, and integrates it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as updated
from typing import Any

import sympy
from sympy import Add, Basic, Dummy, Eq, Expr, MatrixExpr, Mul, Product, S, Sum, Tuple, ZeroMatrix, exp, log, pi

from symbayes.algebra import linear, mentions, tidy
from symbayes.algebra.matrices import (
    Mismatch,
    Quadratic,
    affine,
    entry_sum,
    factored,
    normalised,
    simplified,
    terms,
    trace_form,
)
from symbayes.algebra.matrices.forms import affine_rows
from symbayes.algebra.matrices.words import written
from symbayes.calculus.factors.gaussian import Gaussian, Update, completed, completed_outer, trace_against
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.matrices.knowledge import Knowledge
from symbayes.calculus.matrices.rectangular import ByColumns, completed_by_columns, fresh, in_vector
from symbayes.calculus.nodes import Dirac, relation
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, summed
from symbayes.families import Distribution
from symbayes.families.multivariate_base import Multivariate, entries, entry
from symbayes.families.multivariate_elliptical import MvNormal, MvStudentT
from symbayes.families.multivariate_matrix import MatrixNormal, MatrixT, VecNormal
from symbayes.families.multivariate_simplex import Counts, Dirichlet, DirichletMultinomial, Multinomial, across
from symbayes.families.multivariate_wishart import InverseWishart, Wishart
from symbayes.special import (
    DefiniteSymbol,
    Det,
    Element,
    MatrixSum,
    MultiGamma,
    Plate,
    Stack,
    SymmetricSymbol,
    factorial,
    gamma,
    over,
    power,
    replace,
)
from symbayes.special.arrays import unvec
from symbayes.special.definiteness import DEFINITE, definiteness
from symbayes.special.matrices import chain, det, index_over, inverse, ones, total, transpose
from symbayes.special.matrix_nodes import Unit


class Divergent(Exception):
    """The integral is infinite whatever the constants are."""


@dataclass(frozen=True)
class Integrated:
    law: Distribution
    normaliser: Kernel
    positive: tuple[Expr, ...] = ()
    definite: tuple[MatrixExpr, ...] = ()
    """The integral is finite just where these scalars are positive and these matrices positive definite."""
    read: Expr | None = None
    """The quadratic whose square was completed, or the sum that was written as a trace."""
    square: Gaussian | None = None
    equations: tuple[tuple[MatrixExpr, MatrixExpr], ...] = ()
    """Each (D, c) for which Dθ + c is observed to be 0."""


@dataclass(frozen=True)
class Integrand:
    """The factors of a kernel that mention one vector or matrix."""

    variable: MatrixExpr
    exponent: Expr
    powers: list[tuple[Expr, Plates, Expr]]
    scope: Scope

    @staticmethod
    def of(kernel: Kernel, variable: MatrixExpr, scope: Scope) -> Integrand:
        exponents, powers = [], []
        for (base, plates), order in kernel.powers.items():
            if mentions(base, {variable}):
                powers.append((base, plates, order))
                continue
            for term in Add.make_args(order):
                number, term = (term if base is EULER else term * log(base)).as_coeff_Mul()
                exponents.append(number * (over(Sum, term, *reversed(plates)) if plates else term))
        if kernel.constraints or any(mentions(order, {variable}) for *_, order in powers):
            raise Mismatch
        return Integrand(variable, Add(*exponents), powers, scope)

    @property
    def size(self) -> Expr:
        return S(self.variable.shape[0])

    @property
    def doubled(self) -> Expr:
        """Q, where the exponent is −Q/2."""
        return Add(*(-2 * term for term in Add.make_args(self.exponent)))

    def only_power(self) -> tuple[Expr, Expr]:
        """The one base that every power has, and its whole exponent."""
        bases = {base for base, _, _ in self.powers}
        if len(bases) != 1 or any(mentions(b, {plate.variable for plate in plates}) for b, plates, _ in self.powers):
            raise Mismatch
        return bases.pop(), Add(*(summed(order, plates, self.scope) for _, plates, order in self.powers))

    def completed(self, quadratic: Expr) -> Gaussian:
        form = Quadratic.of(quadratic, self.variable)
        if not form.squares:
            raise Divergent
        return completed(form, Knowledge.of(self.scope), self.scope.unknowns)

    def by_columns(self, quadratic: Expr, shared: MatrixExpr | None = None) -> ByColumns:
        return completed_by_columns(quadratic, self.variable, Knowledge.of(self.scope), self.scope.unknowns, shared)

    def product(self, *factors: tuple[Expr, Expr], given: tuple[Expr, ...] = ()) -> Kernel:
        """The kernel of a product of powers. Each determinant in a base is positive."""
        scope = self.scope.assuming(*(relation(gap, ">") for gap in given))
        parts = [(*part.as_base_exp(), order) for base, order in factors for part in Mul.make_args(base)]
        apart = [Kernel.of(power(base, k * order), scope) for base, k, order in parts if isinstance(base, Det)]
        rest = [
            (Mul(*(f for f in Mul.make_args(base) if not isinstance(f.as_base_exp()[0], Det))), k)
            for base, k in factors
        ]
        return Kernel.product([*apart, *(Kernel.of(power(base, order), scope) for base, order in rest)])

    def doubts(self, matrix: MatrixExpr | None) -> tuple[tuple[Expr, ...], tuple[MatrixExpr, ...]]:
        """What makes a matrix positive definite, as far as that is not known."""
        known = Knowledge.of(self.scope)
        if matrix is None or definiteness(matrix, known) == DEFINITE:
            return (), ()
        scale, word = terms(matrix).bracketed()
        core = written(word, matrix.shape[0])
        if definiteness(core, known) == DEFINITE:
            return (scale,), ()
        return (), (core if known(scale) == DEFINITE else matrix,)


def integrated(kernel: Kernel, variable: MatrixExpr, prior: Distribution | None, scope: Scope) -> Integrated:
    """The law and integral of a kernel whose every factor mentions the variable. The prior gives only its support."""
    if isinstance(prior, Counts):
        return _dirichlet_multinomial(
            kernel.substitute({entry_sum(variable): prior.args[0]}, scope), variable, prior, scope
        )
    if prior is not None and not isinstance(prior, Multivariate) and prior.on_integers:
        return _multinomial(kernel, variable, scope)
    integrand = Integrand.of(kernel, variable, scope)
    if isinstance(prior, Dirichlet):
        return _dirichlet(integrand)
    if isinstance(variable, SymmetricSymbol):
        return _wishart(integrand)
    if variable.shape[1] != 1:
        return _matrix_t(integrand) if integrand.powers else _matrix_normal(integrand)
    ties = [(base, plates, order) for base, plates, order in integrand.powers if isinstance(base, Dirac)]
    return _normal(integrand) if ties == integrand.powers else _student(integrand)


def _normal(integrand: Integrand) -> Integrated:
    """exp(−Q/2) for a quadratic Q, perhaps with linear functions of the vector observed exactly."""
    done = integrand.completed(integrand.doubled)
    positive, definite = integrand.doubts(done.doubtful)
    volume = integrand.product((2 * pi, integrand.size / 2), (done.determinant, -S.Half), given=positive)
    rest = Kernel.of(exp(done.log_height, evaluate=False), integrand.scope)
    law = MvNormal.of(mean=done.centre, cov=done.covariance)
    equations = []
    for tie, plates, order in integrand.powers:
        if plates[1:] or order != 1:
            raise Mismatch
        design, offset = (affine_rows if plates else affine)(tie.args[0], integrand.variable, *plates)
        equations.append((design, offset))
        reach = chain(law.spread, transpose(design))
        seen = MvNormal.of(mean=total(chain(design, law.centre), offset), cov=normalised(chain(design, reach)))
        rest *= Kernel.of(seen.density(ZeroMatrix(*offset.shape)), integrand.scope)
        update = Update(law.centre, law.spread, reach, seen.spread, chain(-1, seen.centre))
        law = MvNormal.of(mean=simplified(update.centre), cov=simplified(update.covariance))
    return Integrated(law, volume * rest, positive, definite, integrand.doubled, done, tuple(equations))


def _student(integrand: Integrand) -> Integrated:
    """Q^(−a) for a quadratic Q, and det(S + κ(θ − m)(θ − m)ᵀ)^(−a), which is det(S)^(−a) times such a power."""
    base, order = integrand.only_power()
    if integrand.exponent != 0:
        raise Mismatch
    size, df = integrand.size, tidy(-2 * order - integrand.size)
    if isinstance(base, Det):
        count, centre, scatter = completed_outer(base.matrix, integrand.variable, Knowledge.of(integrand.scope))
        done, rest, spread = None, S.One, chain(1 / count, scatter)
        positive, definite = integrand.doubts(scatter)
        positive += (count,)
        factors = [(normalised(det(scatter)), order + S.Half), (count, -size / 2)]
    else:
        done = integrand.completed(base)
        centre, rest, spread = done.centre, tidy(done.remainder), done.covariance
        positive, definite = integrand.doubts(done.doubtful)
        positive += (rest,)
        factors = [(rest, -df / 2), (done.determinant, -S.Half)]
    factors += [(pi, size / 2), (gamma(df / 2), S.One), (gamma(-order), S.NegativeOne)]
    law = MvStudentT.of(df=df, loc=centre, shape=factored(chain(rest / df, spread)))
    return Integrated(law, integrand.product(*factors, given=(*positive, df)), (*positive, df), definite, base, done)


def _matrix_normal(integrand: Integrand) -> Integrated:
    """exp(−tr(Ω·G)/2), for a matrix G that is quadratic in the unknown."""
    if integrand.exponent == 0:
        raise Divergent
    try:
        found = integrand.by_columns(integrand.doubled)
    except Mismatch:
        return _vec_normal(integrand)
    done, size = found.square, integrand.size * integrand.variable.shape[1]
    positive, definite = map(tuple.__add__, integrand.doubts(done.doubtful), integrand.doubts(found.weight))
    height, width = done.centre.shape
    factors = (2 * pi, size / 2), (done.determinant, -S.Half * width), (normalised(det(found.weight)), -S.Half * height)
    volume = integrand.product(*factors, given=positive)
    volume *= Kernel.of(exp(done.log_height, evaluate=False), integrand.scope)
    law = MatrixNormal.of(**found.oriented(normalised(inverse(found.weight))))
    return Integrated(law, volume, positive, definite, integrand.doubled, done)


def _vec_normal(integrand: Integrand) -> Integrated:
    """exp(−Q/2) for any other quadratic Q, as one in the stacked columns."""
    rows, columns = integrand.variable.shape
    vector = fresh("column", rows * columns)
    exponent = in_vector(integrand.exponent, integrand.variable, vector)
    found = _normal(updated(integrand, variable=vector, exponent=exponent))
    mean, cov = found.law.parameters.values()
    return updated(found, law=VecNormal.of(mean=unvec(mean, rows, columns), cov=cov), read=None, square=None)


def _matrix_t(integrand: Integrand) -> Integrated:
    """det(G)^(−a), for a matrix G that is quadratic in the unknown."""
    base, order = integrand.only_power()
    if integrand.exponent != 0 or not isinstance(base, Det):
        raise Mismatch
    weight = DefiniteSymbol(str(Dummy("W")), *base.matrix.shape)
    found = integrand.by_columns(trace_against(weight, base.matrix), weight)
    done, scatter = found.square, simplified(total(trace_form(found.constant, weight)[0], found.scatter))
    height, width = map(S, done.centre.shape)
    df, half = tidy(1 - 2 * order - height - width), tidy(-order - height / 2)
    positive, definite = map(tuple.__add__, integrand.doubts(done.doubtful), integrand.doubts(scatter))
    volume = integrand.product(
        (pi, height * width / 2),
        (done.determinant, -width / 2),
        (normalised(det(scatter)), -half),
        (MultiGamma(width, half), S.One),
        (MultiGamma(width, -order), S.NegativeOne),
        given=(*positive, df),
    )
    return Integrated(MatrixT.of(df=df, **found.oriented(scatter)), volume, (*positive, df), definite)


def _wishart(integrand: Integrand) -> Integrated:
    """det(W)^a exp(−tr(AW)/2), or the same with W⁻¹ in the trace."""
    base, order = integrand.only_power() if integrand.powers else (Det(integrand.variable), S.Zero)
    direct, inverted, constant = trace_form(integrand.doubled, integrand.variable)
    absent = isinstance(direct, ZeroMatrix) + isinstance(inverted, ZeroMatrix)
    if base != Det(integrand.variable) or not absent:
        raise Mismatch
    if absent == 2:
        raise Divergent
    law: Wishart | InverseWishart
    if isinstance(inverted, ZeroMatrix):
        scatter = simplified(direct)
        law = Wishart.of(df=tidy(2 * order + integrand.size + 1), scale=normalised(inverse(scatter)))
    else:
        scatter = simplified(inverted)
        law = InverseWishart.of(df=tidy(-2 * order - integrand.size - 1), scale=scatter)
    positive, definite = integrand.doubts(scatter)
    positive += (law.df - integrand.size + 1,)
    volume = integrand.product(
        (normalised(det(scatter)), -law.df / 2),
        (S(2), law.df * integrand.size / 2),
        (MultiGamma(integrand.size, law.df / 2), S.One),
        given=positive,
    )
    volume *= Kernel.of(exp(-constant / 2), integrand.scope)
    return Integrated(law, volume, positive, definite, integrand.doubled - constant)


def _placed(place: Basic, value: Expr, plates: Plates, vector: MatrixExpr) -> MatrixExpr:
    """The vector that has the value at the place of one entry, summed over the plates."""
    if not (isinstance(place, Element) and place.base == vector) or mentions(place.indices[0], {vector}):
        raise Mismatch
    placed = chain(value, Unit(place.indices[0], vector.shape[0]))
    for plate in reversed(plates):
        placed = MatrixSum(placed, plate)
    return placed


def _gathered(parts: list[MatrixExpr], size: Expr) -> MatrixExpr:
    """The sum. Where the size is a number, single entries join into one list."""
    found = terms(total(ZeroMatrix(size, 1), *parts))
    listed = {
        word: value
        for word, value in found.words.items()
        if size.is_Integer
        and (
            not word
            or word == (ones(size),)
            or isinstance(word[0], sympy.MatrixBase)
            or (isinstance(word[0], Unit) and word[0].position.is_Integer)
        )
    }
    if not any(word != (ones(size),) for word in listed):
        return found.expression()
    whole = total(*(chain(value, written(word, size)) for word, value in listed.items()))
    rest = (chain(value, written(word, size)) for word, value in found.words.items() if word not in listed)
    return normalised(total(sympy.ImmutableMatrix([tidy(entry(whole, S(k + 1))) for k in range(size)]), *rest))


def _dirichlet(integrand: Integrand) -> Integrated:
    """∏ θⱼ^aⱼ on the simplex. A single draw comes out as a factor: B(α + eₖ) = B(α) αₖ/Σα."""
    if integrand.exponent != 0:
        raise Mismatch
    size, fixed = integrand.size, [ones(integrand.size)]
    draws: list[MatrixExpr] = []
    # The kernel does not know that shares are positive, so it keeps them in products and absolute values.
    factors = [
        (f.as_base_exp(), plates, order) for base, plates, order in integrand.powers for f in Mul.make_args(base)
    ]
    for (share, multiplicity), plates, outer in factors:
        base, order = share.args[0] if isinstance(share, sympy.Abs) else share, multiplicity * outer
        is_draw = not plates and order == 1 and isinstance(base, Element) and not base.indices[0].is_Integer
        (draws if is_draw else fixed).append(_placed(base, order, plates, integrand.variable))
    alpha = _gathered(fixed, size)
    volume = Kernel.of(Dirichlet.of(alpha=alpha).normaliser(), integrand.scope)
    for unit in draws:
        volume *= Kernel.of(entry(alpha, unit.position) / entry_sum(alpha), integrand.scope)
        alpha = normalised(total(alpha, unit))
    return Integrated(Dirichlet.of(alpha=alpha), volume)


def _multinomial(kernel: Kernel, counts: MatrixExpr, scope: Scope) -> Integrated:
    """∏ λⱼ^xⱼ/xⱼ!, on counts whose total is observed."""
    plate = entries(counts)
    count, whole = Element(counts, plate.variable), Dummy("N", integer=True)
    if len(kernel.constraints) != 1 or kernel.constraints[0][1] or not isinstance(tie := kernel.conditions[0], Eq):
        raise Mismatch
    sums = {s: whole for s in tie.atoms(Sum) if _along(s.function, s.limits, plate) == count}
    gap = linear(replace(tie.lhs - tie.rhs, sums), whole)
    rates, rest, factorials = [], [], S.Zero
    for (base, plates), order in kernel.powers.items():
        base, order = (_along(part, plates, plate) for part in (base, order))
        if base == factorial(count):
            factorials += order
        elif (line := linear(replace(order, {count: whole}), whole)) and not mentions(Tuple(base, *line), {counts}):
            rates.append(exp(line[1]) if base is EULER else power(base, line[1]))
            rest.append(Kernel({(base, (plate,)): line[0]}))
        else:
            raise Mismatch
    if factorials != -1 or not gap or abs(gap[1]) != 1 or mentions(gap[0], {counts}):
        raise Mismatch
    trials, rate = -gap[0] / gap[1], Mul(*rates)
    other = index_over(plate.upper)
    rates_total = over(Sum, replace(rate, {plate.variable: other.variable}), other)
    volume = Kernel({(rates_total, ()): trials, (factorial(trials), ()): S.NegativeOne})
    law = Multinomial.of(n=trials, probs=Stack(rate / rates_total, plate))
    return Integrated(law, Kernel.product([volume, *rest]).where(relation(trials, ">="), scope=scope))


def _along(body: Expr, limits: Sequence[Any], plate: Plate) -> Expr:
    """The body of a loop over a vector's entries, in the plate's index."""
    if len(limits) != 1 or tuple(limits[0][1:]) != plate[1:]:
        raise Mismatch
    return replace(body, {limits[0][0]: plate.variable})


def _dirichlet_multinomial(kernel: Kernel, counts: MatrixExpr, prior: Counts, scope: Scope) -> Integrated:
    """∏ Γ(aⱼ + xⱼ)/xⱼ!, on counts with a given total."""
    local, constant = kernel.split(counts)
    integrand, shifts = Integrand.of(local, counts, scope), []
    above: list[MatrixExpr] = []
    below: list[MatrixExpr] = []
    for base, plates, order in integrand.powers:
        places = [term for term in Add.make_args(base.args[0]) if mentions(term, {counts})] if base.args else []
        if len(places) != 1 or (type(base), order) not in ((sympy.gamma, 1), (sympy.factorial, -1)):
            raise Mismatch
        shift = base.args[0] - places[0]
        (above if order == 1 else below).append(_placed(places[0], S.One, plates, counts))
        shifts.append(_placed(places[0], shift, plates, counts))
        if order == -1 and shift != 0:
            raise Mismatch
    whole = _gathered([ones(integrand.size)], integrand.size)
    for side in (above, below):
        if not isinstance(_gathered([*side, chain(-1, whole)], integrand.size), ZeroMatrix) or integrand.exponent != 0:
            raise Mismatch
    law = DirichletMultinomial.of(n=prior.args[0], alpha=_gathered(shifts, integrand.size))
    return Integrated(law, constant * Kernel.of(across(Product, gamma, law.weights) / law.common_factor(), scope))
