"""Answers that must hold no integral, series or root, against searches and sums that share no code with them."""

import numpy as np
import pytest
import sympy
from scipy import stats

import symbayes as sb


def closed(model, query, values=None):
    answer = sb.Model(model).query(query)
    formula = sb.formula(answer)
    assert not formula.has(sympy.Integral, sb.Root)
    assert all(abs(end) != sympy.oo for total in formula.atoms(sympy.Sum) for _, *ends in total.limits for end in ends)
    used = {symbol.name for symbol in answer.free_symbols}
    return float(sb.evaluate(answer, {name: v for name, v in (values or {}).items() if name in used}, digits=12))


GAMMA = "Gamma(a, rate=b)", lambda a, b: stats.gamma(a, scale=1 / b)
INVERSE_GAMMA = "InverseGamma(a, b)", lambda a, b: stats.invgamma(a, scale=b)
BETA = "Beta(a, b)", stats.beta
MAPS = {
    "log(t)": np.log,
    "exp(t)": np.exp,
    "exp(-t)": lambda t: np.exp(-t),
    "sqrt(t)": np.sqrt,
    "t^2": np.square,
    "logit(t)": lambda t: np.log(t / (1 - t)),
}


@pytest.mark.parametrize(
    ("family", "quantity"),
    [
        *((GAMMA, q) for q in ("log(t)", "exp(t)", "exp(-t)", "sqrt(t)", "t^2")),
        *((INVERSE_GAMMA, q) for q in ("log(t)", "sqrt(t)")),
        *((BETA, q) for q in ("log(t)", "logit(t)", "t^2")),
    ],
)
@pytest.mark.parametrize(("a", "b"), [(3.5, 2), (0.25, 1.5)])
def test_a_mode_under_a_change_of_variable(family, quantity, a, b):
    t = np.linspace(1e-7, 1 - 1e-7 if family is BETA else 12, 400_001)
    image = MAPS[quantity](t)
    heights = family[1](a, b).pdf(t) / abs(MAPS[quantity](t + 1e-30j).imag)
    found = closed(f"t ~ {family[0]}", f"mode({quantity})", {"a": a, "b": b})
    assert found == pytest.approx(image[np.argmax(heights)], abs=1e-2)
