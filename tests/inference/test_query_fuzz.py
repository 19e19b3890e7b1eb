"""Any query that can be read ends in a number or in a `SymbayesError`."""

import random
import tomllib
from pathlib import Path

import pytest

import symbayes as sb

CASES = [
    case
    for name in ("conjugate", "special", "decision")
    for case in tomllib.loads((Path(__file__).parents[1] / f"cases/{name}.toml").read_text(encoding="utf-8"))["case"]
]
FUNCTIONS = ["{}", "{}", "-{}", "2 * {} + 1", "{}^2", "exp(-{})", "log({})", "sqrt({})", "abs({} - 1)", "1 / {}"]
FUNCTIONS += ["max({}, 1)", "0 * {}", "{} + {}", "{} - {}", "{} * {}", "{} / {}", "(1 if {} > 1 else {})", "sin({})"]
QUERIES = ["E({})", "Var({})", "SD({})", "Cov({}, {})", "P({} > 1)", "P({} == 1)", "P({} <= {})", "pdf({}, 1)"]
QUERIES += ["logcdf({}, 0)", "sf({}, oo)", "quantile({}, 0)", "median({})", "mode({})", "entropy({})"]
QUERIES += ["hpd({}, 0.5)", "interval({}, 1)", "bayes_factor({} > 1)", "bayes_action((u - {})^2, u)", "E({} - E({}))"]


def drawn(seed):
    """A model with its values, and a query about its unknowns."""
    dice = random.Random(seed)
    case = dice.choice(CASES)
    model = sb.Model(case["model"])
    names = [str(d.nodes[0]) for d in model.graph.draws if not d.plates and d.symbols[0] not in model.graph.observed]

    def filled(form, choose):
        return form.format(*(choose() for _ in range(form.count("{}"))))

    query = filled(dice.choice(QUERIES), lambda: f"({filled(dice.choice(FUNCTIONS), lambda: dice.choice(names))})")
    return model.given(case["values"]), query


def outcome(model, query):
    try:
        return sb.evaluate(model.query(query), digits=5, timeout=0.5)
    except sb.SymbayesError as error:
        return error


@pytest.mark.parametrize("seed", range(40))
def test_a_random_query_gives_a_number_or_a_clear_error(seed):
    assert isinstance(outcome(*drawn(seed)), (sb.Value, list, sb.SymbayesError))
