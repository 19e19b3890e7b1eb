import pytest
import sympy
from scipy import stats

import symbayes as sb


def test_every_member_of_a_plate_has_a_row():
    model = sb.Model("p[j] ~ Beta(1, 1) for j in 1..J\nx[j] ~ Binomial(9, p[j]) for j in 1..J\nobserve x")
    summary = model.given(x=[2, 7]).summary(level=0.9)
    assert summary.families == {"p[1]": "Beta", "p[2]": "Beta"}
    law, row = stats.beta(8, 3), summary["p[2]"]
    got = [float(row[column].value) for column in ("mean", "sd", "median", "mode")] + list(
        map(float, row["interval"].value)
    )
    assert got == pytest.approx([law.mean(), law.std(), law.median(), 7 / 9, *law.interval(0.9)])
    assert "90% HPD" in str(summary) and "p[2]" in str(summary) and "are proved" in str(summary)


def test_an_undefined_cell_keeps_the_rest():
    summary = sb.Model("z ~ Cauchy(3, 1)").summary()
    assert (summary["z"]["mean"].status, summary["z"]["median"].value) == ("undefined", 3)
    assert "undefined (1)" in str(summary) and f"(1) {summary['z']['mean'].error}" in str(summary)


def test_estimates_and_missing_values_are_marked():
    rough = sb.Model("z ~ Normal(m, sd=1)").given(m=sb.evaluate(sympy.pi, engine="mpmath")).summary()
    assert "~3.14159" in str(rough) and "Digits after ~ are estimated; the others are proved" in str(rough)
    assert "give values to m" in str(sb.Model("z ~ Normal(m, sd=1)").summary())


def test_html_is_escaped():
    assert "z &lt; 1" in sb.Model("z ~ Normal(0, sd=1)").summary("1 if z < 1 else 0")._repr_html_()


def test_what_cannot_be_summarised_at_all_raises():
    with pytest.raises(sb.ImproperPosteriorError):
        sb.Model("r ~ Density(1/r, lower=0)\nx ~ Poisson(r)\nobserve x").given(x=0).summary()
    with pytest.raises(sb.DomainError, match="level"):
        sb.Model("z ~ Normal(0, sd=1)").summary(level=95)


def test_members_of_a_long_plate_keep_their_own_laws():
    """One derivation serves the plate, though a second observation singles out its third member."""
    model = sb.Model("""
        r[j] ~ Gamma(2, rate=1) for j in 1..J
        x[j] ~ Poisson(r[j]) for j in 1..J
        y ~ Poisson(r[3])
        observe x, y
    """)
    summary = model.given(x=[0, 4, 1, 7], y=5).summary(digits=8)
    for place, (shape, rate) in enumerate([(2, 2), (6, 2), (8, 3), (9, 2)], 1):
        law, row = stats.gamma(shape, scale=1 / rate), summary[f"r[{place}]"]
        got = [float(row[column].value) for column in ("mean", "sd", "median", "mode")]
        assert got == pytest.approx([law.mean(), law.std(), law.median(), (shape - 1) / rate])
        assert summary.families[f"r[{place}]"] == "Gamma"
