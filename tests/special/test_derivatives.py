"""Derivatives, against differences of values at high precision, and against formulas worked by hand."""

from fractions import Fraction

import mpmath
import pytest
import sympy

import symbayes as sb
from symbayes import special
from symbayes.oracle import derivatives
from symbayes.testing import make_table

STEP = Fraction(1, 10**25)
POINT = {"a": Fraction(27, 10), "b": Fraction(13, 10), "x": Fraction(2, 5)}


def differenced(answer, values, name, move=lambda value, step: value + step):
    above, below = (sb.evaluate(answer, values | {name: move(values[name], h)}, digits=48) for h in (STEP, -STEP))
    with mpmath.workdps(60):
        return (mpmath.matrix([above]) - mpmath.matrix([below])) * STEP.denominator / 2


def assert_close(got, expected):
    with mpmath.workdps(40):
        assert mpmath.norm(mpmath.matrix([got]) - expected, 1) <= 1e-18 * mpmath.norm(expected, 1)


@pytest.mark.parametrize(
    ("law", "query"),
    [
        ("Gamma(a, rate=b)", "logcdf(y, x)"),
        ("Gamma(a, rate=b)", "quantile(y, x)"),
        ("Beta(a, b)", "sf(y, x)"),
        ("Beta(a, b)", "isf(y, x)"),
        ("StudentT(a, b, 2)", "cdf(y, x)"),
        ("StudentT(a, b, 2)", "quantile(y, x)"),
        ("GIG(p=a, a=b, b=2)", "logpdf(y, x)"),
        ("GIG(p=a, a=b, b=2)", "cdf(y, x)"),
        ("VonMises(a, b)", "cdf(y, x)"),
        ("NoncentralChiSquared(a, b)", "logsf(y, x)"),
        ("NoncentralBeta(a, 2 * b, b)", "quantile(y, x)"),
        ("NoncentralF(a, 3, b)", "diff(cdf(y, x), x)"),
        ("NegativeBinomial(a, b / 2)", "cdf(y, 3) * x"),
        ("Gamma(a, rate=b, upper=x)", "E(y)"),
        ("Laplace(a, b)", "logsf(y, x)"),
        ("Cauchy(a, b)", "E(exp(-y^4 * x))"),
    ],
)
def test_every_slope_is_proved(law, query):
    model = sb.Model(f"y ~ {law}")
    for name in POINT:
        slope = sb.evaluate(model.query(f"diff({query}, {name})"), POINT, digits=20)
        assert slope.proved
        assert_close(slope, differenced(model.query(query), POINT, name))


@pytest.mark.parametrize(
    ("name", "arguments", "theirs"),
    [
        ("UpperGamma", (-2, 1.5), mpmath.gammainc),
        ("BesselK", (2, 1.5), mpmath.besselk),
        ("BesselI", (2, 1.5), mpmath.besseli),
        ("HurwitzZeta", (1.25, 3), mpmath.zeta),
        ("ParabolicD", (-1.5, 0.5), mpmath.pcfd),
        ("TricomiU", (1.5, 0.25, 2), mpmath.hyperu),
        ("Hyp1F1", (-1.5, 2, 3), mpmath.hyp1f1),
        ("Hyp2F1", (1.5, 2, 3.25, -0.5), mpmath.hyp2f1),
    ],
)
def test_mixed_derivatives_of_special_functions(name, arguments, theirs):
    symbols = sympy.symbols(f"v:{len(arguments)}", real=True)
    slope = sb.diff(getattr(special, name)(*symbols), *symbols, "v0")
    with mpmath.workdps(25):
        expected = mpmath.matrix([mpmath.diff(theirs, arguments, (2, *[1] * (len(arguments) - 1)))])
    assert_close(sb.evaluate(slope, dict(zip(symbols, arguments, strict=True)), digits=20), expected)


def test_the_bound_on_a_difference_covers_its_error(monkeypatch):
    """With a step far too long, the error must still be within the ball, and so no digits come."""
    slope, exact = sb.diff(special.GammaP(*sympy.symbols("a x")), "a"), derivatives.dyadic
    monkeypatch.setattr(derivatives, "dyadic", lambda mantissa, exponent: exact(mantissa, max(exponent, -20)))
    with pytest.raises(sb.PrecisionError):
        sb.evaluate(slope, POINT, digits=30, timeout=0.5)


@pytest.mark.parametrize(
    ("law", "query", "at"),
    [
        ("Laplace(a, 1)", "logpdf(y, 0)", 0),
        ("Uniform(0, a)", "pdf(y, 1)", 1),
        ("Uniform(0, a)", "cdf(y, 1)", 1),
        ("Uniform(0, a)", "logpdf(y, 2)", 1),
        ("Poisson(2)", "cdf(y, a)", 3),
        ("Bernoulli(a)", "median(y)", "1/2"),
        ("Normal(a, sd=1)", "max(E(y), 0)", 0),
        ("Normal(a, sd=1)", "diff(abs(E(y)) * a, a)", 0),
        ("StudentT(a)", "Var(y)", 2),
    ],
)
def test_there_is_none_at_a_kink_a_jump_or_an_infinity(law, query, at):
    with pytest.raises(sb.DomainError):
        sb.evaluate(sb.Model(f"y ~ {law}").query(f"diff({query}, a)"), {"a": at})


@pytest.mark.parametrize(
    ("law", "query", "at", "slope"),
    [
        ("Laplace(a, 1)", "cdf(y, 0)", 0, -0.5),
        ("Bernoulli(a)", "logpdf(y, 0)", 0, -1),
        ("Binomial(3, a)", "pdf(y, 1)", 0, 3),
        ("Poisson(a)", "E(1 / (y + 1))", 0, -0.5),
        ("Poisson(2)", "cdf(y, a)", 2.5, 0),
        ("Poisson(a)", "logpdf(y, 2)", 0, float("inf")),
        ("Normal(0, sd=a)", "E(y)", 2, 0),
    ],
)
def test_it_exists_where_the_sides_agree_or_only_one_is_legal(law, query, at, slope):
    assert float(
        sb.evaluate(
            sb.Model(f"y ~ {law}").given(*[{"a": at}] * ("a" in law.partition("(")[2])).query(f"diff({query}, a)"),
            {"a": at},
            digits=12,
        )
    ) == pytest.approx(slope)


def test_a_kink_at_one_datum_of_many():
    model = sb.Model("y[i] ~ Laplace(m, 1) for i in 1..n; observe y").given(y=[1, 2, 4])
    assert sb.evaluate(model.given(m=3).query("diff(log_evidence(), m)")) == -1
    for name in ("m", "y[2]"):
        with pytest.raises(sb.DomainError, match="no derivative"):
            sb.evaluate(model.given(m=2).query(f"diff(log_evidence(), {name})"))


REGRESSION = (
    "matrix X[n, p]; matrix V[p, p]; vector m[p]; b ~ MvNormal(m, cov=V); y ~ MvNormal(X @ b, cov=v * I(n)); observe y"
)
VALUES = {"X": [[1, 2], [1, -1], [1, 3]], "V": [[2, 1], [1, 3]], "m": [1, 0], "y": [1, 2, 5], "v": 2}


@pytest.mark.parametrize("query", ["log_evidence()", "E(b)"])
@pytest.mark.parametrize(
    ("entry", "move"),
    [
        ("v", lambda v, h: v + h),
        ("y[3]", lambda y, h: [*y[:2], y[2] + h]),
        ("m[2]", lambda m, h: [m[0], m[1] + h]),
        ("X[2, 1]", lambda X, h: [X[0], [X[1][0] + h, X[1][1]], X[2]]),
        ("V[1, 2]", lambda V, h: [[2, 1 + h], [1 + h, 3]]),
    ],
)
def test_a_posterior_answer_in_entries_of_vectors_and_matrices(query, entry, move):
    model = sb.Model(REGRESSION)
    slope = sb.evaluate(model.given(VALUES).query(f"diff({query}, {entry})"), digits=20)
    assert_close(slope, differenced(model.query(query), VALUES, entry[0], move))


def test_a_posterior_with_no_closed_form_in_a_datum():
    model, values = sb.Model("t ~ Normal(0, sd=2); x[i] ~ Cauchy(t, 1) for i in 1..n; observe x"), {"x": [1, 3]}
    slope = sb.evaluate(model.query("diff(E(t), x[2])"), values, digits=20)
    assert_close(slope, differenced(model.query("E(t)"), values, "x", lambda x, h: [x[0], x[1] + h]))


def test_a_reference_table_holds_gradients():
    (row,) = make_table("y ~ Gamma(a, rate=1)", "diff(cdf(y, 1), a)", grid={"a": [2]}).rows
    assert row.float64 == pytest.approx(float(mpmath.diff(lambda a: mpmath.gammainc(a, 0, 1, regularized=True), 2)))


def test_a_slope_prints():
    slope = sb.Model("y ~ Gamma(a, rate=1)").query("diff(cdf(y, x), a)")
    assert r"\partial_{1}" in sb.latex(slope)


@pytest.mark.parametrize(
    "query", ["diff(E(y), y)", "diff(E(y), c)", "diff(a, a)", "E(y * diff(E(y), a))", "diff(E(y))"]
)
def test_a_derivative_that_means_nothing_is_refused(query):
    with pytest.raises(sb.ModelError):
        sb.Model("y ~ Poisson(a)").query(query)


def test_its_steps_are_checked_against_a_difference(monkeypatch):
    model = sb.Model("r ~ Gamma(a, rate=1); k[i] ~ Poisson(r) for i in 1..n; observe k")
    assert model.derive("diff(diff(cdf(r, x), a), x)").verify()
    assert sb.Model(REGRESSION).derive("diff(E(b), V[1, 2])").verify()
    monkeypatch.setattr("symbayes.inference.queries.differentiate", lambda *parts: 2 * sb.diff(parts[0], *parts[1]))
    with pytest.raises(sb.SymbayesError, match="difference"):
        model.derive("diff(E(r), a)").verify()


def test_through_a_recursion_over_vectors():
    """The chance of two successes is p₁(p₂q₃ + q₂p₃) + q₁p₂p₃, which is linear in p₁."""
    model = sb.Model("vector p[K]; y ~ PoissonBinomial(p)")
    slope = sb.evaluate(model.query("diff(pdf(y, 2), p[1])"), {"p": ["0.2", "0.3", "0.6"]})
    assert float(slope) == pytest.approx(0.3 * 0.4 + 0.7 * 0.6 - 0.3 * 0.6) and slope.proved
