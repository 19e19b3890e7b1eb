"""Completing the square, told line by line, for a scalar and for a vector."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sympy import Add, Basic, Expr, Identity, Inverse, MatAdd, MatrixExpr, Mul, S, Sum, Symbol, Tuple

from symbayes.algebra import coefficients, cost, tidy
from symbayes.algebra.matrices import Quadratic, Square, normalised
from symbayes.algebra.matrices import terms as terms_of
from symbayes.algebra.matrices.forms import over_plates, summands
from symbayes.algebra.matrices.words import written
from symbayes.calculus.factors.gaussian import Gaussian, Update
from symbayes.calculus.matrices.kernels import Integrated
from symbayes.calculus.steps import Equation, Factors, Ratio, Terms
from symbayes.calculus.sums import scaled
from symbayes.explain.kernels import is_square, product_of, sum_of, uncancelled
from symbayes.explain.page import Page
from symbayes.families import MatrixNormal
from symbayes.special import free, nodes, over, replace
from symbayes.special.matrices import as_scalar, chain, difference, inverse, quadratic, split, total, trace, transpose

TITLE = "Complete the square"


@dataclass(frozen=True)
class Completed:
    """What the steps after a completed square can reuse."""

    short_forms: dict[Basic, Basic] = field(default_factory=dict)
    other_centres: tuple[Basic, ...] = ()
    peak: tuple[Basic, Expr] | None = None
    """Of sums of squares: the name of the centre, and the exponent there."""


def scalar_lines(terms: Sequence[Expr], x: Basic, curvature: Basic, centre: Basic, remainder: Expr) -> Equation:
    """Σ terms = ax² − 2bx + c = curvature·(x − centre)² + remainder."""
    constant, pull, _ = by_power(terms, x)
    cross = Factors(-2, pull, x) if isinstance(pull, Terms) else -2 * pull * x
    expanded = [product_of([curvature, x**2]), cross, constant]
    gap = x - centre if centre.is_Number else Terms(x, Factors(-1, centre))
    completed = sum_of([product_of([curvature, gap**2]), *Add.make_args(remainder)])
    middle = [sum_of(expanded)] if any(is_square(part, x) for t in terms for *_, part in summands(t, x)) else []
    return Equation.of(sum_of(terms), *middle, completed)


def by_power(terms: Sequence[Expr], x: Basic) -> tuple[Basic, Basic, Basic]:
    """(c, b, a) of ax² − 2bx + c, each as the sum of what the terms put in."""

    def share(term: Expr, power: int) -> Expr:
        parts = []
        for plates, scale, part in summands(term, x):
            coefficient = [*(coefficients(part, x, 2) or ()), S.Zero, S.Zero][power]
            parts.append(over_plates(tidy(scale * coefficient / (-2 if power == 1 else 1)), plates))
        return tidy(Add(*parts))

    shares = (Counter(share(term, power) for term in terms) for power in range(3))
    c, b, a = (sum_of(times * part for part, times in each.items()) for each in shares)
    return c, b, a


def tell_scalar(page: Page, exponent: Sequence[Expr], x: Basic, square: tuple[Expr, Expr, Expr]) -> Completed:
    """The exponent's terms add up to remainder − precision·(x − centre)²/2, where `square` holds those three."""
    precision, centre, remainder = square
    unknowns = page.graph.random - page.graph.observed
    terms = sorted(
        (_doubled(term) for term in uncancelled(exponent)), key=lambda t: not free(t).isdisjoint(page.graph.observed)
    )
    _, pull, weights = by_power(terms, x)
    has_sums = any(plates for term in terms for plates, *_ in summands(term, x))
    own = [f"rho_{page.owner}"] if page.owner else []
    rho = precision if precision.is_Atom else page.name(weights, *own, "rho", "rho_1", positive=True)
    # A name must not seem to depend on an unknown that cancels out of it.
    is_direct = rho is precision or not free(precision) & unknowns <= free(centre)
    value = centre
    if not is_direct:
        value = Factors(Ratio(1, rho), pull) if isinstance(pull, Terms) else pull / rho if has_sums else centre
    mu = centre if centre.is_Atom else _name_centre(page, value, is_member=bool(page.plates_of(centre)))
    # Sums of squares leave the same squares about the centre, and no difference of large terms.
    is_about_centre = has_sums or (len(terms) > 2 and all(is_square(term, x) for term in terms))
    rest = [replace(term, {x: mu}) for term in terms] if is_about_centre else map(_doubled, Add.make_args(remainder))
    line = scalar_lines(terms, x, rho, mu, least := Add(*rest))
    sentence = ["The exponent is ", -S.Half, " times a quadratic in ", x]
    _add(page, [*sentence, ". Gather its powers and complete the square:"], line, x)
    peak = (mu, scaled(-S.Half, least)) if has_sums and not centre.is_Atom else None
    return Completed({centre: mu, tidy(1 / precision): 1 / rho}, _weighted_mean(terms, x, precision), peak)


def _add(page: Page, sentence: list[Any], line: Equation, x: Basic) -> None:
    """Where no later step uses the terms that are free of x, they are written "const", and checked in full."""
    run, against = [], {}
    for place, (sign, side) in enumerate(line.run):
        terms = side.args if isinstance(side, Terms) else [side]
        if not page.needs_remainders and (fixed := [term for term in terms if x not in free(term)]):
            against[constant := Symbol(f"const#{place}")] = sum_of(fixed)
            side = sum_of([*(term for term in terms if term not in fixed), constant])
        run.append((sign, side))
    page.add(TITLE, sentence, Equation(line.left, tuple(run)), against=against, brief=False)


def _name_centre(page: Page, value: Basic, is_member: bool = False) -> Basic:
    mark = page.subscript
    names = [f"m_{mark}"] if page.owner else ["m", "c", "d"] if is_member else []
    return page.name(value, *names, f"mu_{mark}", f"m_{mark}")


def _doubled(term: Expr) -> Expr:
    return tidy(-2 * term)


def _weighted_mean(terms: Sequence[Expr], x: Basic, precision: Expr) -> tuple[Basic, ...]:
    """The centre as a weighted mean of the centres of two squares."""
    rows = [coefficients(term, x, 2) or [] for term in terms]
    if len(rows) != 2 or any(len(row) != 3 or row[1] == 0 for row in rows):
        return ()
    return (sum_of(product_of([tidy(a / precision), tidy(-b / (2 * a))]) for _, b, a in rows),)


def vector_lines(form: Quadratic, precision: MatrixExpr, centre: MatrixExpr, done: Gaussian) -> list[Basic]:
    """The quadratic multiplied out, and then completed."""
    x, pull = form.vector, form.information
    fixed = [normalised(quadratic(square.target, square.weight)) for square in form.squares]
    cross = [] if pull.is_ZeroMatrix else [-2 * as_scalar(chain(transpose(x), pull))]
    expanded = sum_of([quadratic(x, precision), *cross, *fixed, *Add.make_args(form.constant)])
    rest = Add.make_args(done.remainder)
    if form.linear:
        rest = (*fixed, *Add.make_args(form.constant), -quadratic(centre, precision))
    return [expanded, sum_of([quadratic(difference(x, centre), precision), *rest])]


def tell_vector(page: Page, exponent: Expr, x: MatrixExpr, done: Gaussian) -> Completed:
    whole = Add(*map(_doubled_form, Add.make_args(exponent)))
    form, unknowns = (
        Quadratic(x, list(done.squares), list(done.linear), done.constant),
        page.graph.random - page.graph.observed,
    )
    form.squares.sort(key=lambda square: not free(square.target).isdisjoint(page.graph.observed))
    squares = sum_of([*(square.at(x) for square in form.squares), *Add.make_args(form.constant)])
    has_sums = any(isinstance(node, Sum) and x in free(node) for node in nodes(whole))
    if len(form.squares) == 1 and not form.linear and isinstance(form.squares[0].design, Identity):
        if has_sums:
            page.add(TITLE, ["Split the quadratic in ", x, " about the sample mean:"], Equation.of(whole, squares))
        return Completed()
    mark, (scale, word) = page.subscript, terms_of(done.precision).bracketed()
    core, precision, covariance, value = written(word, x.shape[0]), done.precision, done.covariance, done.centre
    for noise in sorted((n.arg for n in nodes(core) if isinstance(n, Inverse) and n.arg.is_MatAdd), key=cost):
        if page.in_names(noise).is_MatAdd and free(noise).isdisjoint(unknowns):
            page.name_matrix(noise, page.name(noise, "V", "C", "W", definite=True))
    if is_sum := isinstance(core, MatAdd):
        scale = _shared_scale(scale, core, unknowns)
        core = done.precision if scale == 1 else terms_of(done.precision).scaled(1 / scale).expression()
        name = page.name(core, f"Lambda_{mark}", f"P_{mark}", f"K_{mark}", definite=True)
        precision, covariance = chain(scale, name), chain(1 / scale, inverse(name))
        value = normalised(chain(inverse(name), normalised(chain(1 / scale, form.information))))
    centre = _name_centre(page, value if free(page.spelt_out(value)) & unknowns <= free(done.centre) else done.centre)
    if not is_sum and split(done.centre)[0] == 1 and not done.centre.is_symbol:
        page.name_matrix(done.centre, centre)
    start = [whole] if form.linear else [whole, squares] if has_sums else [squares]
    sentence = ["The exponent is ", -S.Half, " times a quadratic in ", x, ". Multiply it out and complete the square:"]
    _add(page, sentence, Equation.of(*start, *vector_lines(form, precision, centre, done)), x)
    update = done.covariance_form if is_sum else None
    if update and isinstance(done.covariance, MatAdd):
        # The covariance is kept as the prior's less a correction, in which the prior's is never inverted.
        lines = Equation.of(inverse(precision), done.covariance), Equation.of(centre, done.centre)
        sentence = ["By Woodbury's identity, neither the covariance nor the mean needs the prior's precision:"]
        page.add("The covariance form", sentence, *lines)
        covariance = page.name(inverse(precision), f"Sigma_{mark}", f"V_{mark}", definite=True)
        page.name_matrix(done.covariance, covariance)
    elif update and free(Tuple(done.precision, done.squares[1].target)).isdisjoint(unknowns):
        _tell_other_form(page, done.squares, update, precision, centre)
    if is_sum:
        page.name_matrix(core, name)
        page.name_matrix(done.centre, centre)
    return Completed({done.centre: centre, done.covariance: covariance})


def _shared_scale(scale: Expr, core: MatAdd, unknowns: frozenset[Basic]) -> Expr:
    """What stays in sight outside a precision's name: the factors in unknowns that all its terms have."""
    inside = free(Tuple(*(split(term)[0] for term in core.args)))
    return Mul(*(f for f in Mul.make_args(scale) if free(f) & unknowns and free(f).isdisjoint(inside)))


def tell_matrix(page: Page, x: MatrixExpr, found: Integrated, law: MatrixNormal) -> Completed:
    assert found.square is not None
    mark, unknowns = page.subscript, page.graph.random - page.graph.observed
    # The spread that all the traces share stays as it is.
    long = (("mean", "M"), ("rows", "U"), ("columns", "V"))
    names = {
        value: page.name(value, f"{stem}_{mark}", f"{stem}_2", definite=role != "mean")
        for role, stem in long
        if not (value := law.parameters[role]).is_symbol and (role == "mean" or free(value).isdisjoint(unknowns))
    }
    centre, rows, columns = (names.get(value, value) for value in law.args)
    gap = difference(x, centre)
    square = trace(chain(inverse(columns), transpose(gap), inverse(rows), gap))
    sentence = ["The exponent is ", -S.Half, " times a sum of traces that share one weight, so the square in ", x]
    line = Equation.of(found.read, sum_of([square, *Add.make_args(found.square.remainder)]))
    _add(page, [*sentence, " is completed as for a vector:"], line, x)
    return Completed(names)


def _doubled_form(term: Expr) -> Expr:
    return over(Sum, -2 * term.function, *term.limits) if isinstance(term, Sum) else -2 * term


def _tell_other_form(
    page: Page, squares: Sequence[Square], update: Update, precision: MatrixExpr, centre: MatrixExpr
) -> None:
    """The mean and covariance with one inverse, that of a sum of covariances."""
    prior, datum = squares
    both = inverse(total(prior.weight, normalised(datum.precision)))
    if isinstance(datum.design, Identity):
        before, noise, gap = update.prior_covariance, normalised(inverse(datum.weight)), update.innovation
        shared = inverse(total(before, noise))
        covariances = [chain(before, shared, noise), difference(noise, chain(noise, shared, noise))]
        mean = difference(datum.target, chain(noise, shared, gap))
        factored = chain(datum.weight, total(before, noise), prior.weight)
        sentence = ["Since ", factored, " equals ", precision, ", one inverse is enough:"]
    else:
        covariances, mean = [update.covariance], update.centre
        sentence = ["Woodbury's identity gives the same two in terms of covariances:"]
    lines = Equation.of(inverse(precision), both, *covariances), Equation.of(centre, mean)
    page.add("The covariance form", sentence, *lines, brief=False)
