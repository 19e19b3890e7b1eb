import pytest

from tests.random_models import compare


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_models_agree_with_brute_force(first):
    outcomes = [outcome for seed in range(first, first + 20) for outcome in compare(seed)]
    assert [description for kind, description in outcomes if kind == "WRONG"] == []
    assert sum(kind in ("closed", "integral") for kind, _ in outcomes) > 0.85 * len(outcomes)
