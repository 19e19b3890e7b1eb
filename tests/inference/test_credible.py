import mpmath as mp
import pytest

import symbayes as sb

COUNTS = sb.Model("rate ~ Gamma(a, rate=b); x ~ Poisson(rate); observe x")


def test_smallest_set(agrees):
    # The posterior is Gamma(3, rate 2), so its density over 1/t is proportional to t³ exp(−2t).
    def equations(low, high):
        return 3 * mp.log(high / low) - 2 * (high - low), mp.gammainc(3, 2 * low, 2 * high) / 2 - mp.mpf("0.9")

    (ends,) = sb.evaluate(COUNTS.given(a=1, b=1, x=2).smallest_set("rate", "0.9", size="1/rate"))
    agrees(ends, list(mp.findroot(equations, (0.5, 3.5))))


def test_smallest_set_of_integers():
    ranked = sorted(range(30), key=lambda k: -(4**k) / mp.factorial(k) / (k + 2))
    size = next(m for m in range(30) if sum(4**k / mp.factorial(k) for k in ranked[:m]) >= 0.8 * mp.exp(4))
    found = sb.Model("k ~ Poisson(4)").smallest_set("k", "0.8", size="k + 2")
    assert sb.evaluate(found) == [[min(ranked[:size]), max(ranked[:size])]]


@pytest.mark.parametrize("level", [90, 95])
def test_normal_approximation(agrees, tables, level):
    model = sb.Model("theta ~ Flat(lower=0); x[i] ~ Cauchy(theta, 1) for i in 1..n; observe x")
    near = model.given(x=[4, "5.5", "7.5", "4.5", 3]).normal_approximation("theta", f"0.{level}")
    agrees(near.interval, tables[f"ex10-normal-approx-interval-{level}"])
    agrees(near.probability, tables[f"ex10-normal-approx-coverage-{level}"])


def test_error_matrix_of_any_estimate():
    model = sb.Model("vector m[2]; vector d[2]; matrix A[2, 2]; t ~ MvNormal(m, cov=A)")
    values = {"m": [1, 2], "d": [0, 4], "A": [[2, 1], [1, 3]]}
    assert sb.evaluate(model.query("E((t - d) @ (t - d).T)"), values) == [[3, -1], [-1, 7]]


def test_refusals():
    with pytest.raises(sb.DomainError, match="negative"):
        sb.Model("t ~ Normal(0, sd=1)").smallest_set("t", size="t")
    with pytest.raises(sb.DomainError, match="finite"):
        sb.evaluate(sb.Model("t ~ StudentT(df)").normal_approximation("t").probability, {"df": 2})


def test_derivations_verify():
    for steps in (
        COUNTS.derive_smallest_set("rate", size="1/rate"),
        sb.Model("j ~ Poisson(4)").derive_smallest_set("j", "0.8", size="j + 2"),
        COUNTS.derive_normal_approximation("rate"),
    ):
        assert steps.verify().checked
        assert steps.latex()
