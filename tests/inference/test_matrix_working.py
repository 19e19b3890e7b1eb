import tomllib
from pathlib import Path

import pytest

import symbayes as sb
from symbayes.calculus.matrices.links import MatrixLink
from symbayes.inference.matrix_working import matrix_steps
from symbayes.inference.working import verify
from symbayes.inference.working.checks import Checker
from symbayes.inference.working.points import Sampler

CASES = tomllib.loads((Path(__file__).parents[1] / "cases/multivariate.toml").read_text(encoding="utf-8"))["case"]
MODELS = {case["id"]: case["model"] for case in CASES if "Mv" in case["model"] or "Wishart" in case["model"]}
BERGER = "vector mu[p]; matrix A[p, p]; matrix S[p, p]; t ~ MvNormal(mu, cov=A); x ~ MvNormal(t, cov=S); observe x"


def steps_of(text):
    model = sb.Model(text)
    check = Checker(Sampler(model.graph, model.inference.requirements, {}))
    links = [link for link in model.inference.chain.links if isinstance(link, MatrixLink)]
    return [step for link in links for step in matrix_steps(link, model.graph.observed, model.symbols, check)[0]]


@pytest.mark.parametrize("name", MODELS)
def test_every_identity_holds_on_random_matrices(name):
    checked = verify(steps_of(MODELS[name])).checked
    assert checked
    assert all(lines for _, lines in checked)


def test_both_forms_of_the_normal_mean_are_shown():
    steps = steps_of(BERGER)
    spread, centre = ([str(side) for _, side in equation.run] for equation in steps[1].equations)
    assert spread == ["(A**(-1) + S**(-1))**(-1)", "A*(A + S)**(-1)*S", "S - S*(A + S)**(-1)*S"]
    assert centre[-1] == "x - S*(A + S)**(-1)*(x - mu)"
    assert len(verify(steps).checked) == 2
