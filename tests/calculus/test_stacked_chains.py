"""Chains held as one long vector, against NumPy's dense conditioning of the same normal law."""

import numpy as np
import pytest
from scipy import stats

import symbayes as sb
from symbayes.oracle.program import Program
from symbayes.oracle.runs import solve

P, Q = 3, 2
RNG = np.random.default_rng(3)
A, B, H, M = RNG.normal(size=(P, P)) / 2, RNG.normal(size=(P, P)) / 3, RNG.normal(size=(Q, P)), RNG.normal(size=P)
V, S = (np.round(root @ root.T * 8) / 8 + np.eye(P) for root in RNG.normal(size=(2, P, P)))
VALUES = {"A": A, "B": B, "H": H, "m": M, "V": V, "S": S}
SHAPES = "vector m[p]; matrix V[p, p]; matrix S[p, p]; matrix A[p, p]; matrix H[q, p]\n"
FIRST = "z[1] ~ MvNormal(m, cov=V)\n"
STEP = "z[t] ~ MvNormal(A @ z[t - 1], cov=S) for t in 2..T\n"
SEEN = "y[t] ~ MvNormal(H @ z[t], cov=I(q)) for t in 1..T\nobserve y\n"


def fitted(text, **values):
    model = sb.Model(SHAPES + text)
    return model.given({name: value for name, value in (VALUES | values).items() if name in model.symbols})


def number(model, query, **options):
    return np.array(sb.evaluate(model.query(query), digits=15, **options), dtype=float)


def prior(steps, lags=(A,), starts=1, drift=0):
    """The mean and covariance of all the states, the first few of which are N(M, V)."""
    moves = sum(np.kron(np.eye(steps, k=-lag), matrix) for lag, matrix in enumerate(lags, 1))
    moves[: starts * P] = 0
    lift, shocks = np.linalg.inv(np.eye(steps * P) - moves), np.kron(np.eye(steps), S)
    shocks[: starts * P, : starts * P] = np.kron(np.eye(starts), V)
    return lift @ np.r_[np.tile(M, starts), np.tile(drift + 0 * M, steps - starts)], lift @ shocks @ lift.T


def conditioned(mean, cov, design, seen, noise=None):
    spread = design @ cov @ design.T + (np.eye(len(design)) if noise is None else noise)
    gain = np.linalg.solve(spread, design @ cov).T
    evidence = stats.multivariate_normal(design @ mean, spread).logpdf(seen.ravel())
    return mean + gain @ (seen.ravel() - design @ mean), cov - gain @ design @ cov, evidence


def at(time):
    return slice((time - 1) * P, time * P)


def data(count, width=Q):
    return np.random.default_rng(count).normal(size=(count, width))


@pytest.mark.parametrize(("steps", "engine"), [(1, "auto"), (2, "auto"), (5, "mpmath"), (37, "auto")])
def test_filter_smoother_forecast_and_evidence(steps, engine):
    model = fitted(
        FIRST + "z[t] ~ MvNormal(A @ z[t - 1] + m, cov=S) for t in 2..T; f ~ MvNormal(A @ z[T], cov=S)\n"
        "y[t] ~ MvNormal(H @ z[t], cov=t * I(q)) for t in 1..T; observe y",
        y=data(steps),
    )
    noise = np.kron(np.diag(np.arange(1, steps + 1)), np.eye(Q))
    mean, cov, evidence = conditioned(*prior(steps, drift=M), np.kron(np.eye(steps), H), data(steps), noise)
    last = at(steps)
    expected = {
        "log_evidence()": evidence,
        "E(z[1])": mean[at(1)],
        "E(z[T])": mean[last],
        "Var(z[1])": cov[at(1), at(1)],
        "Var(f)": A @ cov[last, last] @ A.T + S,
        "Cov(f, z[1])": A @ cov[last, at(1)],
        "P(z[T][1] > 0)": stats.norm.cdf(mean[-P] / cov[-P, -P] ** 0.5),
    }
    for query, value in expected.items():
        assert number(model, query, engine=engine) == pytest.approx(value), query
    assert [model.posterior(name).family for name in ("z", "z[T]", "f")] == ["MvNormal"] * 3


def test_several_states_at_once():
    model = fitted(FIRST + STEP + SEEN, y=data(6))
    mean, cov, _ = conditioned(*prior(6), np.kron(np.eye(6), H), data(6))
    change, total = np.kron([[0, -1, 0, 0, 1, 0]], np.eye(P)), np.kron(np.ones((1, 6)), np.eye(P))
    spread = change @ cov @ change.T
    expected = {
        "Cov(z[2], z[5])": cov[at(2), at(5)],
        "Var(z[5] - z[2])": spread,
        "E(z[1][1] * z[2][3])": cov[0, 5] + mean[0] * mean[5],
        "E(z[3] @ z[2].T)": cov[at(3), at(2)] + np.outer(mean[at(3)], mean[at(2)]),
        "P(z[5][2] > z[2][2])": stats.norm.cdf((change @ mean)[1] / spread[1, 1] ** 0.5),
        "Var(sum(z[t] for t in 1..T))": total @ cov @ total.T,
        "SD(sum(z[t][1] for t in 1..T))": (total @ cov @ total.T)[0, 0] ** 0.5,
        "sum(E(z[t].T @ z[t]) for t in 1..T)": np.trace(cov) + mean @ mean,
    }
    for query, value in expected.items():
        assert number(model, query) == pytest.approx(value), query
    with pytest.raises(sb.DomainError, match="7"):
        number(model, "E(z[7])")


def test_data_at_named_times_that_stop_before_the_chain():
    times = [4, 1, 4, 7]
    seen = "y[i] ~ MvNormal(H @ z[when[i]], cov=I(q)) for i in 1..n; observe y"
    model = fitted(FIRST + STEP + seen, y=data(4), when=times, T=20)
    mean, cov, evidence = conditioned(*prior(20), np.kron(np.eye(20)[np.array(times) - 1], H), data(4))
    assert number(model, "log_evidence()") == pytest.approx(evidence)
    assert number(model, "E(z[5])") == pytest.approx(mean[at(5)])
    assert number(model, "Var(z[T])") == pytest.approx(cov[at(20), at(20)])


def test_two_lags_and_scalar_data_on_a_difference():
    model = fitted(
        f"matrix B[p, p]; {FIRST}z[2] ~ MvNormal(m, cov=V)\n"
        "z[t] ~ MvNormal(A @ z[t - 1] + B @ z[t - 2], cov=S) for t in 3..T\n"
        "y[t] ~ Normal(m.T @ (z[t + 1] - z[t]), sd=1) for t in 1..T - 1; observe y",
        y=data(18, 1).ravel(),
        T=19,
    )
    mean, cov, evidence = conditioned(*prior(19, (A, B), 2), np.kron(np.diff(np.eye(19), axis=0), M), data(18, 1))
    assert number(model, "log_evidence()") == pytest.approx(evidence)
    assert number(model, "E(z[9])") == pytest.approx(mean[at(9)])
    assert number(model, "Cov(z[1], z[T])") == pytest.approx(cov[at(1), at(19)])


def test_an_unknown_drift_is_conjugate():
    model = fitted(
        f"u ~ MvNormal(m, cov=V); {FIRST}z[t] ~ MvNormal(A @ z[t - 1] + u, cov=S) for t in 2..T\n{SEEN}", y=data(5)
    )
    start, spread = prior(5)
    slopes = np.stack([prior(5, drift=unit)[0] - start for unit in np.eye(P)], axis=1)
    both = np.r_[slopes, np.eye(P)]
    joint = np.r_[start, 0 * M] + both @ M, np.pad(spread, (0, P)) + both @ V @ both.T
    mean, cov, evidence = conditioned(*joint, np.kron(np.eye(5, 6), H), data(5))
    assert [model.posterior(name).family for name in ("u", "z[2]")] == ["MvNormal"] * 2
    expected = {
        "log_evidence()": evidence,
        "E(u)": mean[at(6)],
        "E(z[2])": mean[at(2)],
        "Var(z[2])": cov[at(2), at(2)],
        "Cov(z[2], u)": cov[at(2), at(6)],
        "P(z[2][1] > 0)": stats.norm.cdf(mean[P] / cov[P, P] ** 0.5),
    }
    for query, value in expected.items():
        assert number(model, query) == pytest.approx(value), query


def test_an_unknown_factor_of_every_covariance_is_conjugate():
    model = fitted("v ~ InverseGamma(3, 2)\n" + (FIRST + STEP + SEEN).replace("cov=", "cov=v * "), y=data(5))
    (start, spread), design = prior(5), np.kron(np.eye(5), H)
    mean, cov, _ = conditioned(start, spread, design, data(5))
    gap, expected = data(5).ravel() - design @ start, design @ spread @ design.T + np.eye(5 * Q)
    shape, scale = 3 + 5 * Q / 2, 2 + gap @ np.linalg.solve(expected, gap) / 2
    assert [model.posterior(name).family for name in ("v", "z[2]")] == ["InverseGamma", "MvStudentT"]
    assert number(model, "E(v)") == pytest.approx(scale / (shape - 1))
    assert number(model, "log_evidence()") == pytest.approx(
        stats.multivariate_t(0 * gap, expected * 2 / 3, 6).logpdf(gap)
    )
    interval = stats.t(2 * shape, mean[P], (cov[P, P] * scale / shape) ** 0.5).interval(0.9)
    assert number(model, "interval(z[2][1], 0.9)") == pytest.approx(interval)


def test_an_unknown_noise_is_averaged_over():
    model = fitted(
        f"r ~ Finite([1, 3], [1/2, 1/2]); {FIRST}{STEP}{SEEN.replace('I(q)', 'r * I(q)')}",
        y=data(4),
    )
    fits = [conditioned(*prior(4), np.kron(np.eye(4), H), data(4), r * np.eye(4 * Q)) for r in (1, 3)]
    weights = np.exp([evidence for *_, evidence in fits])
    assert number(model, "P(r == 1)") == pytest.approx(weights[0] / weights.sum())
    assert number(model, "E(z[2])") == pytest.approx(np.average([fit[0][at(2)] for fit in fits], 0, weights))


def test_a_flat_first_state_needs_data_that_fix_it():
    text = "vector z[p]; z[1] ~ Flat()\n" + STEP + SEEN
    moves = np.kron(np.eye(4), np.eye(P))[P:] - np.kron(np.eye(4, k=-1), A)[P:]
    design = np.kron(np.eye(4), H)
    precision = moves.T @ np.kron(np.eye(3), np.linalg.inv(S)) @ moves + design.T @ design
    mean = np.linalg.solve(precision, design.T @ data(4).ravel())
    assert number(fitted(text, y=data(4)), "E(z[2])") == pytest.approx(mean[at(2)])
    with pytest.raises(sb.ImproperPosteriorError, match="members of z"):
        number(fitted(text, y=data(1)), "E(z[1])")


def test_a_long_chain_needs_no_more_precision_than_a_short_one():
    """A rotation is the worst case for balls: taken step by step, it loses half a bit each time."""
    turn, seen = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]]), data(600)
    model, mean, cov = fitted(FIRST + STEP + SEEN, A=turn, y=seen), M, V
    for time, value in enumerate(seen):
        mean, cov = (turn @ mean, turn @ cov @ turn.T + S) if time else (mean, cov)
        mean, cov, _ = conditioned(mean, (cov + cov.T) / 2, H, value)
    precisions = []
    program = Program(model.query("E(z[T])"))
    result = solve(
        program, [], 15, "auto", None, lambda engine, value: precisions.append(engine.bits) or value, lambda *_: None
    )
    assert min(entry.rel_accuracy_bits() for entry in result.tolist()) > precisions[0] - 60
    assert number(model, "E(z[T])") == pytest.approx(mean)


def test_a_scalar_chain_with_two_lags():
    model = sb.Model(
        "z[1] ~ Normal(0, sd=1); z[2] ~ Normal(0, sd=1); z[t] ~ Normal(z[t - 1] - z[t - 2] / 2, sd=1) for t in 3..T\n"
        "y[t] ~ Normal(z[t], sd=1) for t in 1..T; observe y"
    ).given(y=data(80, 1).ravel())
    moves = np.eye(80) - np.eye(80, k=-1) + np.eye(80, k=-2) / 2
    moves[1, 0] = 0
    mean, cov, evidence = conditioned(np.zeros(80), np.linalg.inv(moves.T @ moves), np.eye(80), data(80, 1))
    assert model.posterior("z[7]").family == "Normal"
    assert number(model, "log_evidence()") == pytest.approx(evidence)
    assert number(model, "E(z)") == pytest.approx(mean)
    assert number(model, "SD(z)") == pytest.approx(np.diag(cov) ** 0.5)
    assert number(model, "Cov(z[3], z[5])") == pytest.approx(cov[2, 4])


@pytest.mark.parametrize("time", [1, 3, 5])
def test_a_gibbs_step_for_one_state(time):
    model, states = fitted(FIRST + STEP + SEEN, y=data(5)), data(5, P)
    mean, cov, _ = conditioned(*prior(5), np.kron(np.eye(5), H), data(5))
    precision, gap = np.linalg.inv(cov), states.ravel() - mean
    gap[at(time)] = 0
    spread = np.linalg.inv(precision[at(time), at(time)])
    for law in (model.conditional(f"z[{time}]"), model.conditional("z")):
        found = [np.array(sb.evaluate(m, {"z": states, "t": time}), dtype=float) for m in (law.mean(), law.variance())]
        assert law.family == "MvNormal"
        assert found[0] == pytest.approx(mean[at(time)] - spread @ precision[at(time)] @ gap)
        assert found[1] == pytest.approx(spread)


def test_the_gibbs_sampler_of_a_chain_with_an_unknown_covariance():
    model = sb.Model(SHAPES + f"W ~ InverseWishart(k, S); {FIRST}{STEP.replace('=S', '=W')}{SEEN}")
    assert model.conditional("W").family == "InverseWishart"
    assert model.gibbs().verify()


def test_the_mean_of_the_states():
    mean, cov, _ = conditioned(*prior(4), np.kron(np.eye(4), H), data(4))
    model, average = fitted(FIRST + STEP + SEEN, y=data(4)), np.tile(np.eye(P), 4) / 4
    assert number(model, "E(mean(z))") == pytest.approx(average @ mean)
    assert number(model, "Var(mean(z))") == pytest.approx(average @ cov @ average.T)
