import math
import re
from itertools import count

import mpmath
import numpy as np
import pytest
import sympy
from scipy import special as sc
from scipy import stats

import symbayes as sb
from symbayes import special
from symbayes.render.code.functions import FUNCTIONS

LANGUAGES = ["numpy", "mpmath", "c"]
COUNTS = sb.Model("r ~ Gamma(a, rate=b)\nx[i] ~ Poisson(r * t[i]) for i in 1..n\nobserve x")


@pytest.mark.parametrize("language", LANGUAGES)
def test_data_are_looped_over_and_the_first_element_is_first(run, language):
    values = {"a": 2, "b": 0.5, "x": [3, 0, 7], "t": [1.5, 2, 4]}
    assert run(COUNTS.query("E(r * t[1]) + x[3]"), language, **values) == pytest.approx(1.5 * 12 / 8 + 7)
    assert run(COUNTS.query("E(r)"), language, a=2, b=0.5, x=[], t=[]) == 4
    assert run(COUNTS.given(x=[3, 0, 7]).query("E(r)"), language, a=2, b=0.5, t=[1.5, 2, 4]) == 1.5


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("change", [{"a": -1}, {"a": math.nan}, {"x": [1.5, 2]}, {"x": [-1, 2]}, {"t": [1]}, {"n": 3}])
def test_conditions_are_checked(run, language, change):
    assert math.isnan(run(COUNTS.query("E(r)"), language, **{"a": 2, "b": 1, "x": [1, 2], "t": [1, 1]} | change))


@pytest.mark.parametrize("language", LANGUAGES)
def test_factors_that_would_overflow(run, language):
    evidence = sb.Model("p ~ Beta(1, 1)\nk ~ Binomial(n, p)\nobserve k").query("evidence()")
    assert run(evidence, language, n=5000, k=2000) == pytest.approx(1 / 5001, rel=1e-10)
    expected = stats.nbinom.pmf(900, 400, 1 / 3) * stats.binom.pmf(500, 900, 0.5)
    assert run(COUNTS.query("evidence()"), language, a=400, b=1, x=[500, 400], t=[1, 1]) == pytest.approx(
        expected, rel=1e-10, abs=0
    )
    mixed = sb.Model("m ~ Mixture([1/2, 1/2], [Normal(0, sd=1), Normal(c, sd=1)])\nx ~ Normal(m, sd=1)\nobserve x")
    weight = sc.expit((100**2 - 99.99**2) / 4)
    assert run(mixed.query("E(m)"), language, c=0.01, x=100) == pytest.approx(50 + weight * 0.005, rel=1e-12)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    ("law", "query", "t", "expected"),
    [
        ("Normal(0, sd=1)", "logcdf(z, t)", -50, sc.log_ndtr(-50)),
        ("Normal(0, sd=1)", "logcdf(z, t)", 10, sc.log_ndtr(10)),
        ("Normal(0, sd=1)", "P(t < z < t + 1)", 9, sc.ndtr(-9) - sc.ndtr(-10)),
        ("Normal(0, sd=1)", "P(t < z < t + 1)", -10, sc.ndtr(-9) - sc.ndtr(-10)),
        ("Normal(0, sd=1, lower=t)", "median(z)", 40, stats.truncnorm.median(40, np.inf)),
        ("Gamma(2, rate=1)", "logsf(z, t)", 2000, math.log(2001) - 2000),
        ("Gamma(2.5, rate=1)", "quantile(z, t)", 1e-30, stats.gamma.ppf(1e-30, 2.5)),
        ("Beta(2, 3)", "cdf(z, t)", 0.5, 0.6875),
        ("Beta(2, 3)", "cdf(z, t)", 2, 1),
        ("Beta(t, 3)", "entropy(z)", 0.7, stats.beta.entropy(0.7, 3)),
        ("StudentT(t)", "interval(z, 0.9)", 3, stats.t.interval(0.9, 3)),
        ("Pareto(shape=t, minimum=1)", "E(z)", 0.5, math.inf),
        ("StudentT(t)", "E(z)", 0.5, math.nan),
        ("Binomial(3, t)", "pdf(z, 3)", 1, 1),
        ("BetaBinomial(9, 2, 3)", "cdf(z, t)", 4, stats.betabinom.cdf(4, 9, 2, 3)),
        ("Categorical([0.2, 0.3, 0.5])", "pdf(z, t)", 1, 0.2),
    ],
)
def test_tails_quantiles_and_edges(run, language, law, query, t, expected):
    got = run(sb.Model(f"z ~ {law}").query(query), language, t=t)
    assert got == pytest.approx(expected, rel=1e-11, abs=0, nan_ok=True)


SPECIAL = [
    kind
    for kind in vars(special.functions).values()
    if isinstance(kind, type) and issubclass(kind, special.base.Special) and kind.nargs.is_FiniteSet
]


@pytest.mark.parametrize("kind", SPECIAL)
def test_every_special_function_agrees_with_the_oracle_or_is_refused(run, kind):
    point = {
        "BetaI": [2.5, 7, 0.25, 0.75],
        "HurwitzZeta": [2.5, 0.75],
        "ParabolicD": [-1.5, 0.75],
        "AppellF1": [1, 2, 0.5, 3, 0.25, 0.5],
    }
    numbers = point.get(kind.__name__, [0.375, 1.75, 2.5, 0.625][: max(kind.nargs)])
    values = {f"u{place}": number for place, number in enumerate(numbers)}
    symbols = sympy.symbols(list(values), real=True)
    answer = kind(*symbols)
    expected = float(sb.evaluate(answer, values))
    for language in LANGUAGES:
        if kind.__name__ not in FUNCTIONS or (language == "c" and FUNCTIONS[kind.__name__].c is None):
            with pytest.raises(sb.UnsupportedError, match=kind.__name__):
                sb.code(answer, language)
        else:
            assert run(answer, language, **values) == pytest.approx(expected, rel=1e-13)
    assert sympy.lambdify(symbols, answer)(*numbers) == pytest.approx(expected, rel=1e-13)


def test_numpy_code_broadcasts_around_its_loops():
    exec(sb.code(sb.Model("z ~ BetaBinomial(n, 2, b)").query("cdf(z, k)")), namespace := {})
    b, k = np.array([[1.0], [2.5]]), np.array([-1, 0, 3, 50])
    assert namespace["answer"](b, k, 9) == pytest.approx(stats.betabinom.cdf(np.minimum(k, 9), 9, 2, b))


@pytest.mark.parametrize("language", LANGUAGES)
def test_nested_plates_and_a_mean_inside_a_sum(run, language):
    model = sb.Model(
        "v ~ InverseGamma(2, 1)\nm[j] ~ Flat() for j in 1..J\n"
        "y[i, j] ~ Normal(m[j], var=v) for i in 1..n, j in 1..J\nobserve y"
    )
    y = np.array([[1.0, 5], [2, 9], [6, 4]])
    assert run(model.query("E(v)"), language, y=y) == pytest.approx((1 + 3 * y.var(axis=0).sum() / 2) / 3)


@pytest.mark.parametrize("language", ["numpy", "mpmath"])
def test_vectors_and_matrices(run, language):
    model = sb.Model(
        "vector m[p]; matrix A[p, p]; matrix S[p, p]\n"
        "z ~ MvNormal(m, cov=A)\nx[i] ~ MvNormal(z, cov=S) for i in 1..n\nobserve x"
    )
    values = {"m": [1, 2], "A": [[2, 1], [1, 3]], "S": [[1, 0.5], [0.5, 4]], "x": [[0, 1], [3, 2], [1, 1]]}
    m, A, S, x = map(np.array, values.values())
    assert run(model.query("E(z)"), language, **values) == pytest.approx(
        m + A @ np.linalg.solve(A + S / 3, x.mean(0) - m)
    )
    joint = stats.multivariate_normal(np.tile(m, 3), np.kron(np.ones((3, 3)), A) + np.kron(np.eye(3), S))
    assert run(model.query("log_evidence()"), language, **values) == pytest.approx(joint.logpdf(x.ravel()))
    assert math.isnan(run(model.query("E(z)"), language, **values | {"A": [[1, 2], [2, 1]]}))
    with pytest.raises(sb.UnsupportedError, match="matrices"):
        sb.code(model.query("E(z)"), "c")


@pytest.mark.parametrize("language", ["numpy", "mpmath"])
def test_a_chain_of_vectors(run, language):
    chain = sb.Model(
        "matrix A[2, 2]; s[1] ~ MvNormal(zeros(2), cov=I(2)); s[t] ~ MvNormal(A @ s[t - 1], cov=I(2)) for t in 2..T\n"
        "y[t] ~ MvNormal(s[t], cov=I(2)) for t in 1..T; observe y"
    )
    A, y = np.array([[1, 0.5], [-0.25, 2]]), np.array([[1.0, 2], [0, 3], [-1, 5]])
    steps = np.eye(6) - np.kron(np.eye(3, k=-1), A)
    smoothed = np.linalg.solve(steps.T @ steps + np.eye(6), y.ravel())
    assert run(chain.query("E(s[2])"), language, A=A, y=y) == pytest.approx(smoothed[2:4])


def test_an_ellipsoid_is_a_list():
    exec(sb.code(sb.Model("z ~ MvNormal([m, 0], cov=I(2))").query("hpd(z, 0.9)")), namespace := {})
    centre, _, bound = namespace["answer"](3)
    assert [*centre, bound] == pytest.approx([3, 0, stats.chi2.ppf(0.9, 2)])


def test_an_unused_argument_may_be_a_vector_beside_matrices(run):
    mean = sb.Model("vector m[p]; z ~ MvNormal(2 * m, cov=I(p))").query("E(z)")
    assert list(run(mean, "numpy", m=[1, 2], other=[1, 2, 3])) == [2, 4]


@pytest.mark.parametrize("modules", ["numpy", "mpmath"])
def test_lambdify_names_a_value_of_the_wrong_kind(modules):
    mean = sb.lambdify(["a", "b", "x", "t"], COUNTS.query("E(r)"), modules)
    for values in (1, 1, 3, [1]), (1j, 1, [3], [1]):
        with pytest.raises(sb.DomainError):
            mean(*values)


def test_mpmath_code_follows_the_working_precision():
    exec(sb.code(sb.Model("z ~ Beta(a, 1/3)").query("E(z)"), "mpmath"), namespace := {})
    with mpmath.workdps(60):
        assert abs(namespace["answer"]("0.1") - mpmath.mpf(3) / 13) < 1e-59


@pytest.mark.parametrize("language", LANGUAGES)
def test_names_never_become_code(run, language):
    names = [
        "lambda",
        "np",
        "exp",
        "double",
        "θ",
        "theta",
        "t1",
        "__LINE__",
        "a); exit(1",
        "*/ '\"\n",
        "sb_entry",
        "shape",
        "legal",
        "len",
        "answer_in_floats",
    ]
    answer = sympy.Add(*(place * sympy.Symbol(name, positive=True) for place, name in enumerate(names, 1)))
    assert run(answer, language, **dict(zip(names, count(1)))) == sum(k * k for k in range(1, 16))


def test_a_shared_part_is_computed_once():
    x = sympy.Symbol("x")
    assert sb.code(sympy.sin(x + 1) / (2 + sympy.sin(x + 1)), "c").count("sinl(t") == 1


@pytest.mark.parametrize("options", [{"language": "r"}, {"name": "f(x)"}, {"name": "lambda"}, {"arguments": ["a"]}])
def test_bad_requests_are_refused(options):
    with pytest.raises(sb.DomainError):
        sb.code(COUNTS.query("E(r)"), **options)


def test_a_far_cauchy_quantile_takes_the_form_that_keeps_its_digits():
    quantile = sb.lambdify(["p"], sb.Cauchy(0, 1).quantile(sympy.Symbol("p")))
    assert quantile([1e-20, 0.3, 0.999]) == pytest.approx(stats.cauchy.ppf([1e-20, 0.3, 0.999]))


@pytest.mark.parametrize("use_lambdify", [False, True])
def test_an_illegal_element_is_nan_and_an_illegal_point_is_an_error(use_lambdify):
    density = sb.Model("z ~ Normal(0, sd=s)").query("pdf(z, x)")
    exec(sb.code(density), namespace := {})
    function = sb.lambdify(["s", "x"], density) if use_lambdify else namespace["answer"]
    scales = [2, -1, 0, math.nan, -1e40, 1e40]
    expected = [stats.norm.pdf(1, scale=2), *[math.nan] * 4, stats.norm.pdf(1, scale=1e40)]
    assert function(scales, 1) == pytest.approx(expected, rel=1e-14, abs=0, nan_ok=True)
    assert np.isnan(function(-1, [1, 2])).all() and function([], 1).shape == (0,)
    with pytest.raises(sb.DomainError if use_lambdify else ValueError, match="s"):
        function(-1, 1)


def test_a_long_array_is_right_in_every_chunk():
    exec(sb.code(sb.Model("z ~ Binomial(n, p)").query("pdf(z, k)")), namespace := {})
    k, p = np.arange(41), np.linspace(-0.5, 1, 1000)[:, None]
    namespace["sb_precise"] = lambda _, point: stats.binom.pmf(*point)
    np.testing.assert_allclose(namespace["answer"](k=k, n=40, p=p), stats.binom.pmf(k, 40, p), rtol=1e-11)


def test_repeated_counts_keep_their_places():
    exec(sb.code(sb.Model("z ~ Poisson(r)").query("cdf(z, k)")), namespace := {})
    k = 3 * np.random.default_rng(0).integers(-2, 9, (50, 40))
    np.testing.assert_allclose(namespace["answer"](k, 7.5), stats.poisson.cdf(k, 7.5), rtol=1e-13)


@pytest.mark.parametrize("law", ["Gamma(a, rate=b)", "Beta(a, b)", "Binomial(a, b)", "StudentT(a)"])
def test_numpy_code_has_no_dead_work(law):
    model = sb.Model(f"z ~ {law}")
    for query in "logpdf(z, x)", "cdf(z, x)":
        formula = sb.code(model.query(query)).split("def ")[2]
        assert not re.search(r"_sign\(|\(-1.0\) \+|np.(sign|abs)\([\d.]+\)|\b[abx]_\b", formula)
        assert formula.count("_tail(") <= 1


def test_a_sign_that_no_case_settles_is_kept(run):
    x, k = sympy.symbols("x k", real=True)
    answer = sympy.Piecewise((sympy.gamma(x) * sympy.exp(k), x > -1), (0, True))
    assert run(answer, "numpy", x=-0.5, k=1) == pytest.approx(sc.gamma(-0.5) * math.e)
