"""Stan programs, against CmdStan's recorded figures and against integrals worked by hand."""

import json
import pickle
from math import log, pi
from pathlib import Path

import pytest
from click.testing import CliRunner
from scipy import integrate, stats
from sympy import Rational

import symbayes as sb
from benchmarks.stan_density import TOLERANCE, worst_error
from symbayes.cli import main

FOLDER = Path(__file__).parent / "programs"
COIN = """data { int<lower=0> N; array[N] int<lower=0, upper=1> y; real unused; }
parameters { real<lower=0, upper=1> p; }
model { p ~ beta(2, 2); y ~ bernoulli(p); }
generated quantities {
  real odds = p / (1 - p);
  int heads = binomial_rng(10, p);
  array[N] int order = sort_indices_asc(y);
  int first = order[1];
}"""


def number(model, query):
    return float(sb.evaluate(model.query(query), digits=8))


def mean_of(kernel, lower, upper):
    return integrate.quad(lambda x: x * kernel(x), lower, upper)[0] / integrate.quad(kernel, lower, upper)[0]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.stan")), ids=lambda path: path.stem)
def test_the_density_is_cmdstans(path):
    model = sb.Model.read(path).given(json.loads(path.with_suffix(".json").read_text()))
    assert worst_error(model, json.loads(path.with_suffix(".points.json").read_text())[:2]) < TOLERANCE


def test_a_program_is_an_ordinary_model():
    model = sb.Model.from_stan(COIN)
    assert {"N", "y", "unused", "p"} <= model.symbols.keys()
    assert model.posterior("p").family == "Beta"
    assert r"\mathrm{Beta}" in model.derive("p").latex()
    fit = pickle.loads(pickle.dumps(model.given({"y": [1, 0, 1], "unused": 3, "p": "a key that CmdStan would ignore"})))
    assert (fit.query("E(p)"), fit.query("E(heads)"), fit.query("E(odds)")) == (Rational(4, 7), Rational(40, 7), 2)
    assert sb.Model(str(model)).given(y=[1, 0, 1]).query("E(p)") == Rational(4, 7)


def test_an_unreadable_generated_quantity_blocks_only_its_own_queries():
    model = sb.Model.from_stan(COIN)
    for query in ("E(first)", "E(p * order[1])"):
        with pytest.raises(sb.UnsupportedError, match=r"line 7.*sort_indices_asc"):
            model.query(query)


def test_bounds_do_not_renormalise_and_truncation_does():
    text = "parameters {{ real m; real<lower=0> x; }} model {{ m ~ normal(0, 1); x ~ normal(m, 1){}; }}"
    tilted = mean_of(lambda m: stats.norm.pdf(m) * stats.norm.cdf(m), -12, 12)
    assert number(sb.Model.from_stan(text.format("")), "E(m)") == pytest.approx(tilted)
    assert number(sb.Model.from_stan(text.format(" T[0, ]")), "E(m + 1)") == pytest.approx(1)


def test_the_evidence_is_the_integral_of_the_target():
    text = """parameters { real<lower=0> s; real<lower=1, upper=4> u; simplex[3] w; real z; }
        model { s ~ normal(0, 2); target += -square(z) / 2; }"""
    assert number(sb.Model.from_stan(text), "log_evidence()") == pytest.approx(log(1 / 2 * 3 * 1 / 2) + log(2 * pi) / 2)


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        ("parameters { real<lower=0, upper=1> a; real<lower=0, upper=1 - a> b; }", "E(a)", 1 / 3),
        ("parameters { ordered[2] m; } model { m ~ std_normal(); }", "E(m[2])", pi**-0.5),
        ("parameters { positive_ordered[2] m; } model { m ~ exponential(1); }", "E(m[2])", 1.5),
        ("parameters { real x; } model { x ~ normal(0, 1); x ~ normal(3, 1); }", "E(x)", 1.5),
        ("parameters { real x; } model { x ~ normal(0, 1); 0 ~ poisson(x); }", "E(x)", stats.truncnorm.mean(1, 99, -1)),
        (
            "parameters { real x; } transformed parameters { real<lower=1> t = x + 1; } model { x ~ std_normal(); }",
            "E(x)",
            (2 / pi) ** 0.5,
        ),
        ('parameters { real x; } model { x ~ std_normal(); if (x < 0) reject("no"); }', "E(x)", (2 / pi) ** 0.5),
        ("parameters { cov_matrix[2] S; } model { S ~ wishart(5, [[2, 1], [1, 3]]); }", "E(S[1, 2])", 5),
    ],
)
def test_constraints_and_rejections(text, query, expected):
    assert number(sb.Model.from_stan(text), query) == pytest.approx(expected)


def test_a_skipped_datum_is_never_read():
    text = """data { int N; array[N] int y; vector[2] t; } parameters { real<lower=0> r; }
        model { r ~ gamma(2, 1); for (n in 1:N) if (y[n] != -1) y[n] ~ poisson(r); }"""
    assert number(sb.Model.from_stan(text).given(y=[3, -1, 1]), "E(r)") == pytest.approx(2)
    picked = text.replace("y[n] ~ poisson(r)", "target += -r * t[y[n]]")
    assert number(sb.Model.from_stan(picked).given(y=[2, -1, 1], t=[1, 2]), "E(r)") == pytest.approx(0.5)


def test_ordered_labels():
    text = """data { array[2] int y; } parameters { ordered[1] c; }
        model { c ~ logistic(0, 1); y ~ ordered_logistic(zeros_vector(2), c); }"""
    assert number(sb.Model.from_stan(text).given(y=[1, 1]), "E(expit(c[1]))") == pytest.approx(3 / 4)


def test_a_count_that_is_summed_out():
    text = """data { int top; array[2] int k; } parameters { real<lower=0, upper=1> p; }
        model { vector[top] parts = rep_vector(negative_infinity(), top);
          for (n in max(k):top) parts[n] = binomial_lpmf(k | n, p);
          target += log_sum_exp(parts); }"""
    expected = mean_of(lambda p: stats.binom.pmf([[7], [9]], range(9, 251), p).prod(axis=0).sum(), 0, 1)
    assert number(sb.Model.from_stan(text).given(top=250, k=[7, 9]), "E(p)") == pytest.approx(expected)


def test_a_name_is_never_taken_for_a_slip():
    text = "data { real mu0, y; } parameters { real mu, z; } model { mu ~ std_normal(); y ~ normal(z + mu0, 1); }"
    assert sb.Model.from_stan(text).given(mu0=1, y=3).query("E(z)") == 2


def test_a_program_may_wait_for_its_sizes():
    model = sb.Model.read(FOLDER / "hidden.stan")
    assert "found" in model.symbols
    with pytest.raises(sb.ModelError, match="give K"):
        model.query("E(psi)")
    assert "move[2] ~ Dirichlet" in str(model.given(K=2))


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("x ~ normal(0, 1) x", "`;` missing"),
        ("x ~ gaussian_dlm_obs(1, 1, 1, 1);", "gaussian_dlm_obs is not read"),
        ("target += integrate_1d(f, 0, 1);", "takes a function"),
        ("while (x > 0) target += 1;", "while loop"),
        ("real u; x ~ normal(u, 1);", "never assigned"),
        ("vector[2] v = [1, 2, 3]';", "sizes 2 and 3"),
        ("int k = x;", "real cannot be assigned to int"),
        ("x = 2;", "cannot be assigned here"),
        ("x ~ normal(y, 1);", "y is not declared"),
        ("x ~ normal(normal_rng(0, 1), 1);", "only in generated quantities"),
        ("target += " + "-(" * 120 + "x" + ")" * 120 + ";", "nested more than"),
        ("real u = x; for (a in 1:8) for (b in 1:8) u = sin(u) + cos(u); target += u;", "at most 20,000 parts"),
    ],
)
def test_a_refusal_has_its_line_and_cause(statement, cause):
    with pytest.raises(sb.ModelError, match=cause) as refusal:
        sb.Model.from_stan(f"parameters {{ real x; }}\nmodel {{\n{statement}\n}}")
    assert refusal.value.line == 3


@pytest.mark.parametrize("values", [{"y": [0, 2]}, {"y": [0.5]}, {"N": 3, "y": [0, 1]}, {"unused": [1, 2]}, {"N": -1}])
def test_data_must_meet_their_declarations(values):
    with pytest.raises(sb.DomainError, match="line 1 of the program"):
        sb.Model.from_stan(COIN).given(values)


def test_the_command_takes_a_program(tmp_path):
    (tmp_path / "coin.stan").write_text(COIN)
    (tmp_path / "coin.json").write_text('{"N": 3, "y": [1, 0, 1], "unused": 0.5}')
    result = CliRunner().invoke(
        main, ["eval", str(tmp_path / "coin.stan"), "E(p)", "--data", str(tmp_path / "coin.json")]
    )
    assert "0.571428" in result.output
