from dataclasses import replace

import pytest

import symbayes as sb
from tests.metamorphic import AGREEMENTS, Example, compare


@pytest.mark.parametrize("first", range(0, 105, 35))
def test_equivalent_questions_agree_or_are_both_refused(first):
    outcomes = [compare(example) for seed in range(first, first + 35) for example in Example.drawn(seed)]
    assert [program for kind, program in outcomes if kind not in AGREEMENTS] == []
    assert sum(kind == "agree" for kind, _ in outcomes) > len(outcomes) / 2


def test_a_planted_fault_is_found_and_shrunk(monkeypatch):
    honest = sb.Model.query
    monkeypatch.setattr(sb.Model, "query", lambda self, text: honest(self, text) + int("cdf" in text))
    example = replace(
        Example.drawn(0)[0],
        relation="cdf and P",
        laws={"t": "Uniform(0, 1)"},
        data=("Bernoulli(t)", [0, 1]),
        quantity=("-{0}", ("{0}^2", "t")),
        cut="1/2",
    )
    kind, program = compare(example, seconds=20)
    assert kind == "cdf and P: different numbers"
    lines = program.splitlines()[1:]
    assert all("sb.Model('t ~ Uniform(0, 1)')" in line and "^" not in line for line in lines)
    assert [eval(line) for line in lines] == [1.5, 0.5]
