"""Code for JAX and Stan."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import symbayes as sb
from symbayes.testing import ranges

jax = pytest.importorskip("jax")
SAMPLE = "mu ~ Normal(a, sd=1); y[i] ~ Normal(mu, sd=x) for i in 1..n; observe y"


@pytest.fixture(autouse=True)
def few_points(monkeypatch):
    monkeypatch.setattr(ranges, "POINTS", 12)
    with jax.enable_x64(True):
        yield


def in_jax(answer, names):
    exec(sb.code(answer, "jax", arguments=names), module := {})
    return module["answer"]


@pytest.mark.parametrize(
    ("law", "query", "points"),
    [
        ("StudentT(a)", "logpdf(y, x)", [(2.5, 0.3), (1e12, -2.0)]),
        ("Gamma(a, rate=2)", "logpdf(y, x)", [(0.3, 1e-200), (1e6, 5.01e5)]),
        ("Gamma(a, rate=2)", "logcdf(y, x)", [(3.0, 0.01), (3.0, 25.0)]),
        ("Beta(a, 3)", "logpdf(y, x)", [(0.5, 0.2), (1e7, 1 - 1e-7)]),
        ("Logistic(a, 1)", "logsf(y, x)", [(0.0, -700.0), (1.0, 900.0)]),
        ("Normal(a, sd=1)", "logcdf(y, x)", [(1.0, -50.0), (1.0, 6.0)]),
    ],
)
def test_jax_has_the_oracles_values_and_gradients(law, query, points):
    model = sb.Model(f"y ~ {law}")
    function = jax.jit(jax.value_and_grad(in_jax(model.query(query), ["a", "x"]), argnums=(0, 1)))
    oracles = [sb.Oracle(model.query(text), ["a", "x"]) for text in (query, f"diff({query}, a)", f"diff({query}, x)")]
    for point in points:
        value, slopes = function(*point)
        assert value == pytest.approx(oracles[0](*point), rel=1e-12, abs=0)
        assert list(slopes) == pytest.approx([oracle(*point) for oracle in oracles[1:]], rel=1e-6, abs=1e-22)


def test_jax_broadcasts_takes_data_and_gives_nan_for_an_illegal_element():
    model, y = sb.Model(SAMPLE), np.array([1.0, 4.0, 2.5])
    function = in_jax(model.query("log_evidence()"), ["y", "a", "x"])
    true, slope = (
        sb.Oracle(model.query(q), ["y", "a", "x"])(y, 1.0, 2.0)
        for q in ("log_evidence()", "diff(log_evidence(), y[2])")
    )
    np.testing.assert_allclose(function(y, 1.0, np.array([2.0, -1.0])), [true, np.nan], rtol=1e-14)
    assert jax.grad(function)(y, 1.0, 2.0)[1] == pytest.approx(slope)
    with jax.enable_x64(False), pytest.raises(ValueError, match="float64"):
        function(y, 1.0, 2.0)


def test_the_header_says_where_the_bound_held():
    stable, cancelling = (
        sb.code(sb.Model(text).query(query), "stan")
        for text, query in (("y ~ Exponential(rate=a)", "cdf(y, x)"), ("y ~ Normal(0, sd=1, lower=a)", "Var(y)"))
    )
    assert "held for inputs of size 1e-12 to 1e12" in stable
    assert re.search("held for (none|inputs of size 1e-1 to)", cancelling)


@pytest.mark.parametrize("language", ["jax", "stan"])
def test_a_root_is_refused(language):
    with pytest.raises(sb.UnsupportedError, match="root"):
        sb.code(sb.Model("y ~ Gamma(a, rate=1)").query("quantile(y, p)"), language)


def test_stan_checks_its_arguments_and_loops_over_data(tmp_path):
    source = sb.code(sb.Model(SAMPLE).query("log_evidence()"), "stan", name="evidence")
    assert "real evidence(real a_, real x_, array[] real y_) {" in source
    assert "reject(" in source and "in (1):(size(y_))" in source
    if stanc := shutil.which("stanc"):
        (program := tmp_path / "functions.stan").write_text(f"functions {{\n{source}}}\n")
        subprocess.run([stanc, program], check=True)


def test_stan_code_reads_back_as_the_same_density():
    answer = sb.Model("y ~ StudentT(a)").query("logpdf(y, x)")
    program = (
        f"functions {{ {sb.code(answer, 'stan')} }} data {{ real a; real x; }} model {{ target += answer(a, x); }}"
    )
    for point in ({"a": 2.5, "x": 0.3}, {"a": 1e9, "x": -2.0}):
        density = sb.Model.from_stan(program.replace("model {", "parameters { real<lower=0, upper=1> u; } model {"))
        expected = sb.evaluate(answer, point)
        assert float(sb.evaluate(density.given(point).query("log_evidence()"))) == pytest.approx(
            float(expected), rel=1e-14
        )
