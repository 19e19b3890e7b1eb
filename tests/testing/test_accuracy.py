import math
from fractions import Fraction

import numpy as np
import pytest
import sympy

import symbayes as sb
from symbayes.testing import Range, assert_accurate, audit

x, y = sympy.symbols("x y", real=True)
THIRD = sb.Oracle(x / 3, ["x"])
EXPM1 = sb.Oracle(sympy.exp(x) - 1, ["x"])


def test_a_correctly_rounded_function_is_within_half_an_ulp():
    worst = assert_accurate(lambda x: x / 3, THIRD, [1.0, 3.0, 1e-310, 0.0, -0.0, 1e308], ulps=0.5)
    assert worst.ulps == pytest.approx(1 / 3)


def test_a_failure_lists_the_worst_inputs_first():
    with pytest.raises(AssertionError) as failure:
        assert_accurate(lambda x: math.exp(x) - 1, EXPM1, [1.0, 1e-5, 1e-10])
    text = str(failure.value)
    assert "2 of 3 inputs" in text
    assert text.index("x=1e-10") < text.index("x=1e-05")
    assert repr(math.exp(1e-10) - 1) in text
    assert "1.0000000000500000364" in text
    true = Fraction(1e-10) + Fraction(1e-10) ** 2 / 2
    assert f"{float(abs(Fraction(math.exp(1e-10) - 1) - true)) / math.ulp(1e-10):.3g} ulps" in text


def test_any_one_bound_is_enough():
    assert assert_accurate(lambda x: math.exp(x) - 1, EXPM1, [1e-10], ulps=1, atol=1e-15).ulps > 1e6
    assert assert_accurate(lambda x: math.exp(x) - 1, EXPM1, [1e-10], rtol=1e-6).relative > 1e-8
    with pytest.raises(AssertionError):
        assert_accurate(lambda x: math.exp(x) - 1, EXPM1, [1e-10], rtol=1e-9)


@pytest.mark.parametrize(
    ("got", "at", "passes"),
    [
        (math.inf, 1000.0, True),
        (-math.inf, 1000.0, False),
        (math.inf, 700.0, False),
        (math.nan, 1.0, False),
        (0.0, -1000.0, True),
        (-0.0, -1000.0, True),
        (0.0, -700.0, False),
    ],
)
def test_infinities_nan_and_underflow(got, at, passes):
    try:
        assert_accurate(lambda x: got, sb.Oracle(sympy.exp(x), ["x"]), [at])
    except AssertionError:
        assert not passes
    else:
        assert passes


def test_only_nan_or_an_exception_is_right_where_the_quantity_is_undefined():
    oracle = sb.Oracle(sb.Model("z ~ Exponential(rate=r)").query("E(z)"), ["r"])
    assert_accurate(lambda r: 1 / r if r > 0 else math.nan, oracle, [2.0, -1.0])
    assert_accurate(lambda r: 1 / r, oracle, [2.0, 0.0])
    with pytest.raises(AssertionError, match="undefined"):
        assert_accurate(lambda r: 1 / r, oracle, [2.0, -1.0])
    with pytest.raises(sb.DomainError, match="nothing is tested"):
        assert_accurate(lambda r: math.nan, oracle, [-1.0])


def test_ulps_are_those_of_the_dtype():
    single = sb.Oracle(x / 3, ["x"], dtype=np.float32)
    assert_accurate(lambda x: x / np.float32(3), single, np.float32([1, 2, 5]), ulps=0.5)
    with pytest.raises(AssertionError):
        assert_accurate(lambda x: x / np.float32(3), THIRD, np.float32([1, 2, 5]))


@pytest.mark.parametrize(
    "inputs", [[(1.0, 2.0)], np.array([[1.0, 2.0]]), [{"y": 2.0, "x": 1.0}], {"y": 2.0, "x": [1.0]}]
)
def test_forms_of_input(inputs):
    assert assert_accurate(lambda x, y: x - y, sb.Oracle(x - y, ["x", "y"]), inputs, ulps=0).got == -1


@pytest.mark.parametrize("inputs", [[], [(1.0, 2.0)], [{"z": 1.0}], 3.0])
def test_bad_inputs_are_refused(inputs):
    with pytest.raises(sb.DomainError):
        assert_accurate(abs, THIRD, inputs)


def test_every_output_is_checked():
    oracle = sb.Oracle(sb.Model("z ~ Uniform(0, b)").query("interval(z, 0.5)"), ["b"])
    assert_accurate(lambda b: (b / 4, 3 * b / 4), oracle, [1.0, 7.0])
    with pytest.raises(AssertionError):
        assert_accurate(lambda b: (b / 4, b), oracle, [1.0])


def test_an_audit_tells_a_bad_algorithm_from_a_hard_problem():
    unstable = audit(lambda x: math.exp(x) - 1, EXPM1, {"x": (-1, 1)}, samples=200)
    assert (unstable.verdict, unstable.condition) == ("unstable algorithm", pytest.approx(1))
    hard = audit(lambda x: math.exp(x / 3), sb.Oracle(sympy.exp(x / 3), ["x"]), {"x": (1, 2000)}, samples=200)
    assert (hard.verdict, hard.condition) == ("ill-conditioned problem", pytest.approx(hard.worst.inputs["x"] / 3))
    assert audit(math.expm1, EXPM1, {"x": (-1, 1)}, samples=200).verdict == "accurate"


def test_an_audit_is_seeded_and_climbs_to_a_narrow_peak():
    def bumped(x):
        return x / 3 * (1 + 1e-6 / (1 + (x - 777) ** 2))

    first, again, other = (audit(bumped, THIRD, {"x": (1, 1e4)}, samples=400, seed=seed) for seed in (1, 1, 2))
    assert first.worst == again.worst != other.worst
    assert first.worst.inputs["x"] == pytest.approx(777, abs=0.2)


def test_an_audit_draws_from_the_domains_of_the_model():
    answer = sb.Model("p ~ Beta(a, 1)\nk ~ Binomial(n, p)\nobserve k").query("E(p)")
    report = audit(lambda a, n, k: (a + k) / (a + 1 + n), sb.Oracle(answer, ["a", "n", "k"]), samples=300)
    points = [one.inputs for one in report.measurements]
    assert all(p["a"] > 0 and 0 <= p["k"] <= p["n"] and type(p["k"]) is int for p in points)
    assert any(p["k"] == 0 for p in points)
    assert min(p["a"] for p in points) < 1e-10 < 1e10 < max(p["a"] for p in points)
    assert report.undefined > 0


def test_an_audit_of_data_and_its_plot(tmp_path):
    answer = sb.Model("v ~ InverseGamma(2, 1)\nz[i] ~ Normal(m, var=v) for i in 1..n\nobserve z").query("E(v)")

    def textbook(m, z):
        return (1 + (sum(t * t for t in z) - 2 * m * sum(z) + len(z) * m * m) / 2) / (1 + len(z) / 2)

    domain = {"m": 1e9, "z": Range(1e9 - 5, 1e9 + 5, length=3)}
    report = audit(textbook, sb.Oracle(answer, ["m", "z"]), domain, samples=60)
    assert report.verdict == "unstable algorithm"
    (panel,) = report.plot(tmp_path / "errors.png").axes
    assert max(panel.lines[0].get_ydata()) == report.worst.ulps
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("domain", [{"z": (0, 1)}, {"x": (2, 1)}, {"x": (1, 2, 3)}, {"x": []}])
def test_bad_domains_are_refused(domain):
    with pytest.raises(sb.DomainError):
        audit(abs, THIRD, domain)
