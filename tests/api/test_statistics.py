"""Statistics given in place of the data count as data."""

import pytest

import symbayes as sb

SAMPLE = "theta ~ Normal({}, sd=1); x[i] ~ Normal(theta, sd=1) for i in 1..n; observe x"


def test_a_rejection_region_ignores_the_observed_statistic():
    region = sb.Model(SAMPLE.format(0)).given({"mean(x)": 3, "n": 2}).rejection_region("theta <= 0")
    assert [bool(sb.evaluate(region, {"x": x})) for x in ([1, 2], [1, -2])] == [True, False]


def test_models_with_different_statistics_are_not_compared():
    models = {centre: sb.Model(SAMPLE.format(centre)).given({"mean(x)": centre, "n": 2}) for centre in (0, 1)}
    with pytest.raises(sb.ModelError, match="same data"):
        sb.Comparison(models)
