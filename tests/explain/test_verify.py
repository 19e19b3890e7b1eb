"""`verify` passes true derivations and catches false ones."""

from dataclasses import replace

import pytest
import sympy

import symbayes as sb
from symbayes.calculus.steps import Equation, Step

MODELS = [
    "theta ~ Normal(mu, var=tau^2); x ~ Normal(theta, var=sigma^2); observe x",
    "t ~ Pareto(shape=a, minimum=b); x[i] ~ Uniform(0, t) for i in 1..n; observe x",
    "t ~ Mixture([w, 1 - w], [Point(0), Normal(0, sd=s)]); x ~ Normal(t, sd=1); observe x",
    "m[j] ~ Normal(0, var=v) for j in 1..J; v ~ Flat(lower=0); y[j] ~ Normal(m[j], sd=1) for j in 1..J; observe y",
    "vector m[p]; matrix A[p, p]; matrix S[p, p]; t ~ MvNormal(m, cov=A); x ~ MvNormal(t, cov=S); observe x",
]


def corrupted(sign, side, variable):
    """Wrong by a few per cent. A proportionality survives a constant, so it gets a factor in its variable."""
    if isinstance(side, sb.Distribution):
        last = list(side.parameters.values())[-1]
        target = last[-1].parameters["var"] if isinstance(last, tuple) else last
        return side.map(lambda part: part * sympy.Rational(21, 20) if part == target else part)
    if sign == "∝":
        return side * sympy.exp((variable[0, 0] if variable.is_Matrix else variable) / 20)
    return side * sympy.Rational(21, 20)


@pytest.mark.parametrize("text", MODELS)
def test_a_corrupted_side_is_caught_wherever_it_is(text):
    steps = list(sb.Model(text).derive())
    for number, step in enumerate(steps, 1):
        for place, line in enumerate(step.equations):
            for at, (sign, side) in enumerate(line.run):
                wrong = corrupted(sign, side, line.left.subjects[0] if sign == "∝" else None)
                run = (*line.run[:at], (sign, wrong), *line.run[at + 1 :])
                # Earlier steps give only their names, so that the test stays quick.
                before = [replace(each, equations=()) for each in steps[: number - 1]]
                broken = replace(step, equations=(replace(step.equations[place], run=run),))
                with pytest.raises(sb.SymbayesError, match=rf"step {number} \({step.title}\)"):
                    sb.Derivation("", [*before, broken]).verify()


def test_a_corrupted_name_is_caught():
    steps = list(sb.Model(MODELS[0]).derive())
    rho, centre = steps[3].where
    steps[3] = replace(steps[3], where=(rho, replace(centre, value=centre.value + 1)))
    with pytest.raises(sb.SymbayesError, match="Complete the square"):
        sb.Derivation("", steps).verify()


@pytest.mark.parametrize("shift", [sympy.Rational(1, 50), -sympy.Rational(1, 50)])
def test_a_wrong_range_is_caught(shift):
    steps = list(sb.Model(MODELS[1]).derive())
    kernel, law = steps[3].equations
    (bound,) = kernel.domain
    steps[3] = replace(steps[3], equations=(replace(kernel, domain=(bound.gts > bound.lts + shift,)), law))
    with pytest.raises(sb.SymbayesError, match="only one side is 0"):
        sb.Derivation("", steps).verify()


def test_a_wrong_law_for_a_function_of_a_vector_is_caught():
    steps = list(sb.Model(MODELS[4]).derive("t[1]"))
    (line,) = steps[-2].equations
    wrong = replace(line, run=(("~", line.run[0][1].affine(1, 1)),))
    with pytest.raises(sb.SymbayesError, match="simulated"):
        sb.Derivation("", [*steps[:-2], replace(steps[-2], equations=(wrong,))]).verify()


def test_an_equation_with_no_check_does_not_pass():
    x = sympy.Symbol("x")
    with pytest.raises(sb.SymbayesError, match="has no check"):
        sb.Derivation("", [Step("Claim", ("So:",), (Equation.of(x, x),))]).verify()


def test_the_report_counts_every_relation_and_is_the_same_each_time():
    steps = sb.Model(MODELS[0]).derive()
    report = steps.verify()
    counts = [sum(len(line.run) for line in step.equations) for step in steps]
    assert [len(lines) for _, lines in report.checked] == counts
    assert "quadrature" in repr(report)
    assert report == sb.Model(MODELS[0]).derive().verify()


@pytest.mark.parametrize("assumption", ["a > 50", "0.001 < b < 0.002"])
def test_values_are_found_far_from_the_usual_ranges(assumption):
    assert sb.Model(f"p ~ Beta(a, b); x ~ Binomial(n, p); observe x; assume {assumption}").derive().verify()


def test_a_derivation_with_nothing_to_check_does_not_pass():
    with pytest.raises(sb.SymbayesError, match="no equation"):
        sb.Derivation("", [Step("Claim", ("It is so.",))]).verify()


def test_a_corrupted_tiny_number_is_caught():
    *before, last = sb.Model("t ~ Normal(0, sd=1)").derive("P(t > 9)")
    (line,) = last.equations
    wrong = replace(line, run=(*line.run[:-1], ("=", 2 * line.run[-1][1])))
    with pytest.raises(sb.SymbayesError, match="the left side is"):
        sb.Derivation("", [*before, replace(last, equations=(wrong,))]).verify()


def test_a_relation_that_no_point_can_evaluate_does_not_pass(monkeypatch):
    def stalled(*_, **__):
        raise sb.PrecisionError("time ran out")

    steps = sb.Model(MODELS[0]).derive()
    monkeypatch.setattr("symbayes.check.checks.evaluate", stalled)
    for step in steps[1:]:
        with pytest.raises(sb.SymbayesError, match="time ran out"):
            sb.Derivation("", [*(replace(s, equations=()) for s in steps), step]).verify()


@pytest.mark.parametrize(
    "subject",
    ["hpd(p, 0.9)", "hpd(u, 0.9)", "mode(p)", "logpdf(p, c)", "entropy(p)", "exp(-2 * u)", "abs(u)", "E(max(p, u))"],
)
def test_queries_and_laws_of_expressions_are_verified(subject):
    assert sb.Model("p ~ Beta(3, 2); u ~ Normal(1, sd=2)").derive(subject).verify()
