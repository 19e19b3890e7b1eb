"""`observe s == 1` and `observe s` with the value 1 are one model."""

from math import exp, pi, sqrt

import pytest

import symbayes as sb

PAIR = "x ~ Normal(0, sd=1); y ~ Normal(0, sd=1); "


@pytest.mark.parametrize(
    ("model", "query", "expected"),
    [
        (PAIR + "s = x + y; observe s == 1", "E(x)", 0.5),
        (PAIR + "s = x + y; observe sqrt(2) == s", "evidence()", exp(-0.5) / sqrt(4 * pi)),
        (PAIR + "s = max(x + y, 0); observe s == 1", "E(x)", 0.5),
        (PAIR + "s = max(x + y, 0); observe s == 0", "E(x)", -1 / sqrt(pi)),
        ("x ~ Uniform(0, 1); y ~ Uniform(0, 1); s = y / x; observe s == 2", "E(x)", 1 / 3),
        ("a ~ Flat(); s ~ Normal(a, sd=1); observe s == 0 and a > 0", "E(a)", sqrt(2 / pi)),
        ("x ~ Normal(0, sd=1); k ~ Poisson(2); s = x * k; observe s == 0", "evidence()", exp(-2)),
    ],
)
def test_an_equation_gives_a_datum(model, query, expected):
    assert float(sb.evaluate(sb.Model(model).query(query))) == pytest.approx(expected, rel=1e-12)


def test_the_stated_value_cannot_be_changed():
    model = sb.Model("a ~ Normal(m, sd=1); s ~ Normal(a, sd=1); observe s == 1")
    assert sb.formula(model.given(m=0, s=1).query("2 * E(a)")) == 1
    assert sb.formula(model.prior().given(m=3).query("E(s)")) == 3
    with pytest.raises(sb.ModelError, match="observes s == 1"):
        model.given(s=2)


def test_two_values_for_one_variable_are_impossible():
    with pytest.raises(sb.DomainError, match="impossible"):
        sb.evaluate(sb.Model(PAIR + "observe y == 1; observe y == 2").query("E(x)"))
