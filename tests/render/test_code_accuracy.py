"""Generated code at the points where floats mislead: ties, limits, cancellation and the ends of their range."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from scipy import stats

import symbayes as sb

LANGUAGES = ["numpy", "mpmath", "c"]
OBJECTIVE = "v ~ Density(1/v, lower=0); m ~ Flat()\n"
SAMPLE = sb.Model(OBJECTIVE + "x[i] ~ Normal(m, var=v) for i in 1..n; observe x")
LINE = sb.Model(OBJECTIVE + "b ~ Flat(); x[i] ~ Normal(m + b * t[i], var=v) for i in 1..n; observe x")
a, b, c = sympy.symbols("a b c", real=True)


def is_right_or_refused_in_c(got, expected, language):
    return got == pytest.approx(expected, rel=1e-14, abs=0) or (language == "c" and math.isnan(got))


@pytest.mark.parametrize("language", LANGUAGES)
def test_equal_data_leave_the_posterior_improper(run, language):
    precision = SAMPLE.query("E(1/v)")
    assert math.isnan(run(precision, language, x=[0.1] * 3))
    step = math.ulp(0.1)
    assert run(precision, language, x=[0.1, 0.1, 0.1 + step]) == pytest.approx(3 / step**2, rel=1e-14)
    assert run(SAMPLE.query("E(m)"), language, x=[1e-200, 2e-200, 6e-200]) == pytest.approx(3e-200, rel=1e-14, abs=0)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_perfect_fit_leaves_the_posterior_improper(run, language):
    slope, t = LINE.query("E(b)"), [0.1, 0.2, 0.4, 0.8, 3.2]
    assert math.isnan(run(slope, language, t=t, x=[4 * each for each in t]))
    assert is_right_or_refused_in_c(run(slope, language, t=[1, 2, 3, 5], x=[3, 6, 9, 15 + 2**-49]), 3, language)


@pytest.mark.parametrize("modules", ["numpy", "mpmath"])
def test_lambdify_names_an_improper_posterior(modules):
    with pytest.raises(sb.ImproperPosteriorError):
        sb.lambdify(["x"], SAMPLE.query("E(m)"), modules)([0.1] * 3)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("point", [(0.1, 3, 0.1 * 3), (0.1, 10, 1), (0.5, 6, 3), (1e-200, 1e-200, 0), (1 / 3, 3, 1)])
def test_cases_and_floors_are_decided_for_the_floats_given(run, language, point):
    x, y, z = map(Fraction, point)
    answer = sympy.Tuple(sympy.Piecewise((1, a * b > c), (2, a * b < c), (3, True)), sympy.floor(a * b))
    got = run(answer, language, a=point[0], b=point[1], c=point[2])
    expected = [1 if x * y > z else 2 if x * y < z else 3, math.floor(x * y)]
    assert all(
        is_right_or_refused_in_c(*pair, language if point[0] != 0.5 else "") for pair in zip(got, expected, strict=True)
    )


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    ("model", "query", "values", "expected"),
    [
        ("x ~ Poisson(r)", "E(1/(x + 1))", {"r": 0}, 1),
        ("x ~ Poisson(r)", "E(1/(x + 1))", {"r": 1e-300}, 1),
        ("x ~ Binomial(n, p)", "E(1/(x + 1))", {"n": 5, "p": 0}, 1),
        ("x ~ Uniform(0, 2)", "E(exp(t * x))", {"t": 0}, 1),
        ("x ~ Bernoulli(p)", "entropy(x)", {"p": 0}, 0),
        ("x ~ Beta(1/2, 1/2)", "pdf(x, t)", {"t": 0}, math.inf),
        ("x ~ Poisson(r)", "logpdf(x, k)", {"r": 0, "k": 2}, -math.inf),
        ("x ~ StudentT(d)", "E(x)", {"d": 1}, math.nan),
    ],
)
def test_limits(run, language, model, query, values, expected):
    assert run(sb.Model(model).query(query), language, **values) == pytest.approx(expected, rel=1e-15, nan_ok=True)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_limit_must_be_the_same_from_every_side(run, language):
    for answer in 1 / a + b, a / (a + b), a * b / (a**2 + b**2):
        assert math.isnan(run(answer, language, a=0, b=0))
    quotient = (sympy.exp(a) - sympy.exp(b)) / (a - b)
    for other in 1, 1 + 2**-52:
        assert is_right_or_refused_in_c(run(quotient, language, a=1, b=other), math.e, language)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    ("model", "query", "values", "expected"),
    [
        ("x ~ StudentT(d)", "logpdf(x, 1)", {"d": 1e17}, -0.5 - math.log(2 * math.pi) / 2),
        ("x ~ Normal(0, sd=1, lower=t)", "Var(x)", {"t": 1e4}, 1e-8 - 6e-16 + 50e-24),
        ("x ~ Poisson(r)", "logpdf(x, k)", {"r": 1e15, "k": 1e15}, -math.log(2e15 * math.pi) / 2),
        ("x ~ Gumbel(0, 1)", "logsf(x, t)", {"t": 740}, -740),
        ("x ~ Cauchy(0, 1)", "pdf(x, t) * t", {"t": 1e200}, 1e-200 / math.pi),
        ("x ~ Gamma(s, rate=1)", "logsf(x, 800)", {"s": 2}, math.log(801) - 800),
        ("x ~ ChiSquared(1)", "sf(x, t)", {"t": 2}, math.erfc(1)),
    ],
)
def test_formulas_that_cancel_or_leave_the_range_of_floats(run, language, model, query, values, expected):
    assert is_right_or_refused_in_c(run(sb.Model(model).query(query), language, **values), expected, language)


def test_only_the_hard_points_of_an_array_are_computed_again():
    exec(sb.code((1 - sympy.cos(a)) / a**2 * b), namespace := {})
    precise, points = namespace["sb_precise"], []
    namespace["sb_precise"] = lambda formula, point: points.append(point[0]) or precise(formula, point)
    x, y = np.array([[0, 1e-5, 1, 2]]), np.array([[1.0], [2.0]])
    assert namespace["answer"](x, y) == pytest.approx(y * np.sinc(x / 2 / np.pi) ** 2 / 2, rel=1e-15)
    assert sorted(points) == [0, 0, 1e-5, 1e-5]


@pytest.mark.parametrize(("at", "jump"), [(0.75, 1), (3, 2**-36)])
def test_a_jump_is_no_slope_that_would_excuse_an_error(run, at, jump):
    noise = (b + 10**4) ** 2 - b**2 - 2 * 10**4 * b - 10**8
    answer = 1 + noise / 10**5 + sympy.Piecewise((jump, a >= at), (0, True))
    assert run(answer, "numpy", a=at, b=0.1) == pytest.approx(1 + jump, rel=1e-14, abs=0)


def test_mpmath_code_keeps_every_digit_where_terms_cancel():
    exec(sb.code(sympy.sin(a) - a, "mpmath"), namespace := {})
    with mpmath.workdps(40):
        assert abs(namespace["answer"]("1e-100") * 6 * mpmath.mpf(10) ** 300 + 1) < 1e-39


@pytest.mark.parametrize("language", ["numpy", "mpmath"])
def test_a_singular_matrix_is_not_positive_definite_by_rounding(run, language):
    model = sb.Model("matrix S[p, p]; x ~ MvNormal(zeros(p), cov=S)")
    singular = np.outer([1, 3, 7], [1, 3, 7]) + np.outer([2, -1, 5], [2, -1, 5])
    assert math.isnan(run(model.query("entropy(x)"), language, S=singular))
    near = [[1, 1], [1, 1 + 2**-52]]
    assert run(model.query("entropy(x)"), language, S=near) == pytest.approx(
        1 + math.log(2 * math.pi * 2**-26), rel=1e-14
    )


@pytest.mark.parametrize(
    "model", ["t ~ Density(t^(s - 1) / (2 + sin(t)), lower=0, upper=1)", "t ~ Mass(1 / (t^(s + 1) + 1), lower=1)"]
)
def test_a_condition_that_holds_an_integral_or_a_series_is_not_dropped(model):
    answer = sb.Model(model + "; x ~ Normal(s, sd=1)").query("E(x)")
    for language in LANGUAGES:
        with pytest.raises(sb.UnsupportedError, match=r"integral|series"):
            sb.code(answer, language)
    with pytest.raises(sb.SymbayesError):
        sb.lambdify(["s"], answer)(-0.5)


RANDOM = np.random.default_rng(0)
SHAPES, SCORES, CHANCES = 10 ** RANDOM.uniform(0, 10, 20), RANDOM.normal(size=20), RANDOM.uniform(0.1, 0.9, 20)
TRIALS = np.round(SHAPES) + 100
SUCCESSES = np.round(TRIALS * CHANCES + SCORES * np.sqrt(TRIALS) / 4)


@pytest.mark.parametrize(
    ("law", "query", "columns"),
    [
        ("StudentT(d)", "logpdf(y, x)", {"d": SHAPES, "x": SCORES}),
        ("Poisson(r)", "logpdf(y, k)", {"r": TRIALS * CHANCES, "k": SUCCESSES}),
        ("Gamma(s, rate=r)", "pdf(y, x)", {"s": TRIALS, "r": CHANCES, "x": (TRIALS + SCORES * TRIALS**0.5) / CHANCES}),
        ("Binomial(n, p)", "pdf(y, k)", {"n": TRIALS, "p": CHANCES, "k": SUCCESSES}),
        ("Binomial(n, p)", "logpdf(y, k)", {"n": TRIALS, "p": CHANCES / TRIALS**2, "k": 0 * TRIALS}),
        ("Beta(s, t)", "logpdf(y, x)", {"s": SUCCESSES, "t": TRIALS - SUCCESSES, "x": CHANCES}),
        ("Logistic(0, 1)", "logsf(y, x)", {"x": 30 * SCORES}),
        ("Exponential(rate=1)", "logcdf(y, x)", {"x": np.exp(2 * SCORES)}),
    ],
)
def test_common_cancellations_are_settled_in_floats(law, query, columns):
    answer = sb.Model(f"y ~ {law}").query(query)
    exec(sb.code(answer, arguments=columns), namespace := {})
    namespace["sb_precise"] = None
    oracle, values = sb.Oracle(answer, columns), list(columns.values())
    true = oracle(*values)
    allowed = np.spacing(abs(true))
    for place, name in enumerate(columns):
        if name not in "nk":
            allowed += abs(oracle(*values[:place], np.nextafter(values[place], 0), *values[place + 1 :]) - true)
    assert np.all(abs(namespace["answer"](*values) - true) <= 32 * allowed)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than double")
def test_mild_cancellation_is_settled_in_long_double():
    exec(sb.code(sb.Model("y ~ Hypergeometric(N, K, n)").query("pdf(y, k)"), arguments=list("NKnk")), namespace := {})
    namespace["sb_precise"] = None
    true = [math.comb(40, k) * math.comb(60, 30 - k) / math.comb(100, 30) for k in range(5, 20)]
    assert namespace["answer"](100, 40, 30, np.arange(5, 20)) == pytest.approx(true, rel=4e-15, abs=0)


def test_a_quantile_beyond_the_floats_is_not_where_its_cdf_underflows(run):
    assert not math.isfinite(run(sb.Model("y ~ StudentT(d)").query("quantile(y, p)"), "numpy", d=1.7e-3, p=0.003))


def test_a_large_regression_stays_in_floats_until_it_is_ill_conditioned():
    model = sb.Model(
        "matrix X[n, p]; b ~ MvNormal(zeros(p), cov=10 * I(p)); y ~ MvNormal(X @ b, cov=s * I(n)); observe y"
    )
    exec(sb.code(model.query("log_evidence()"), arguments=["X", "s", "y"]), namespace := {})
    namespace["sb_precise"] = lambda *_: [math.nan]
    random = np.random.default_rng(0)
    X = random.normal(1, size=(200, 10))
    y = X @ random.normal(size=10) + random.normal(size=200)
    true = stats.multivariate_normal(cov=np.eye(200) + 10 * X @ X.T).logpdf(y)
    assert namespace["answer"](X, 1, y) == pytest.approx(true, rel=1e-10)
    assert math.isnan(namespace["answer"](X[:12], 1e-8, y[:12]))


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    ("formula", "at", "expected"),
    [
        (sympy.tanh(sympy.sqrt(sympy.cosh(a))), 1e11, 1),
        (sympy.erfc(sympy.exp(a)), 400, 0),
        (sympy.polygamma(0, sympy.exp(a)), 1e5, 1e5),
        (sympy.log(sympy.cosh(a)), 1e5, 1e5 - math.log(2)),
        (sympy.log(sympy.beta(3, a)), 1e200, math.log(2) - 600 * math.log(10)),
    ],
)
def test_parts_far_beyond_the_range_of_floats(run, language, formula, at, expected):
    assert is_right_or_refused_in_c(run(formula, language, a=at), expected, language)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_large_error_inside_is_not_lost_in_a_function_that_levels_off(run, language):
    noise = (a + c) ** 2 - a**2 - 2 * a * c
    got = run(1 + 2**-50 * sympy.tanh(noise) * b, language, a=1e15 / 3, c=0.1, b=1000)
    assert is_right_or_refused_in_c(got, 1 + 2**-50 * 1000 * math.tanh(0.01), language)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(("bound", "expected"), [(-1, 0), (8, -math.expm1(-2))])
def test_a_root_in_a_condition_is_taken_only_where_it_matters(run, language, bound, expected):
    chance = sb.Model("t ~ Exponential(rate=r)").query("P(t^3 - c <= 0)")
    assert run(chance, language, r=1, c=bound) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    ("law", "query", "shapes", "points"),
    [
        ("Gamma(s, rate=1)", "sf(y, x)", (1e-3, 1.6), (0.9, 2.1)),
        ("Gamma(s, rate=1)", "cdf(y, x)", (0.5, 1.6), (0.9, 2.1)),
        ("Gamma(s, rate=1)", "logpdf(y, x)", (1, 12), (0.1, 20)),
        ("StudentT(s)", "cdf(y, x)", (1, 1500), (-6, 2)),
        ("StudentT(s)", "logpdf(y, x)", (0.1, 6), (-1, 1)),
    ],
)
def test_the_helpers_keep_their_digits_at_small_arguments(law, query, shapes, points):
    answer, random = sb.Model(f"y ~ {law}").query(query), np.random.default_rng(0)
    exec(sb.code(answer), namespace := {})
    namespace["sb_precise"] = None
    oracle, s, x = sb.Oracle(answer, ["s", "x"]), random.uniform(*shapes, 100), random.uniform(*points, 100)
    true = oracle(s, x)
    moved = oracle(np.nextafter(s, 0), x), oracle(s, np.nextafter(x, 0))
    allowed = np.spacing(abs(true)) + sum(abs(each - true) for each in moved)
    assert np.all(abs(namespace["answer"](s, x) - true) <= 32 * allowed)


def test_the_variance_of_a_gaussian_process_stays_in_floats():
    process = sb.Model(
        "K[i, j] = exp(-(x[i] - x[j])^2 / 2) for i in 1..n, j in 1..n; f ~ MvNormal(zeros(n), cov=K)\n"
        "y[i] ~ Normal(f[i], var=v) for i in 1..m; observe y"
    )
    exec(source := sb.code(process.query("Var(f[n])"), arguments=["v", "x", "y"]), namespace := {})
    namespace["sb_precise"] = None
    x = np.random.default_rng(0).uniform(0, 10, 201)
    kernel = np.exp(-(np.subtract.outer(x, x) ** 2) / 2)
    true = 0.01 - 0.01**2 * np.linalg.inv(kernel + 0.01 * np.eye(201))[-1, -1]
    # That is the variance with the last point observed too, so its precision is taken off.
    assert namespace["answer"](0.01, x, np.zeros(200)) == pytest.approx(1 / (1 / true - 100), rel=1e-9)
    assert "linalg.inv" not in source
