"""With no `digits`, a posterior gets those that can be vouched for, and not an error."""

import numpy as np
import pytest
from scipy import stats

import symbayes as sb
from symbayes.oracle import routes
from symbayes.oracle.cubature.estimates import density_of
from symbayes.oracle.estimation import integrands


def test_a_few_digits_from_the_grid_stand_where_nested_integrals_are_too_slow(monkeypatch):
    monkeypatch.setattr(routes, "PATIENCE", 0.01)
    x = np.random.default_rng(3).laplace(0.5, 2, 12).round(2)
    model = sb.Model("m ~ Normal(0, sd=3); s ~ LogNormal(0, sd=1); x[i] ~ Laplace(m, s) for i in 1..n; observe x")
    value = sb.evaluate(model.given(x=x).query("E(s)"))
    m, s = np.arange(-8, 8, 0.01)[:, None], np.arange(0.1, 20, 0.05)
    weights = stats.norm.pdf(m, 0, 3) * stats.lognorm.pdf(s, 1) * np.exp(-abs(x - m).sum(1)[:, None] / s) / s**12
    assert 2 <= value.digits < 30
    assert float(value) == pytest.approx((weights * s).sum() / weights.sum(), abs=float(value.error) + 1e-5)


def test_a_density_whose_terms_cancel_to_noise_has_no_value():
    model = sb.Model("""
        a ~ LogNormal(0, sd=1); b ~ LogNormal(0, sd=1)
        x[i] ~ BetaBinomial(10, a, b) for i in 1..n; observe x
    """).given(x=[3, 0, 7])
    (integrand,) = integrands(model.query("E(a)"))
    near, far = density_of(integrand, model.values)(np.array([[3.0, 40.0], [3.0, 40.0]]))
    assert np.isfinite(near) and np.isnan(far)
