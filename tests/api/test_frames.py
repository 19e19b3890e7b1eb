import pandas as pd
import pytest
from sympy import Rational

import symbayes as sb

GROUPS = sb.Model("theta[j] ~ Normal(0, sd=1) for j in 1..J; y[i] ~ Normal(theta[g[i]], sd=s) for i in 1..n; observe y")
FRAME = pd.DataFrame({"note": list("abcd"), "G": ["south", "north", "south", "east"], "y": [1, 2, 5, 3], "s": 1})


@pytest.mark.parametrize("kind", [object, "category", "string"])
def test_a_frame_with_groups_named_by_text(kind):
    summary = GROUPS.given(FRAME.astype({"G": kind}).set_axis([9, 7, 8, 3])).summary()
    assert [record["quantity"] for record in summary.records()] == ["theta[south]", "theta[north]", "theta[east]"]
    assert summary["theta[south]"]["mean"].value == summary["theta[1]"]["mean"].value == 2
    assert "theta[east]" in str(summary)


def test_two_columns_that_index_one_plate_share_their_numbers():
    model = sb.Model(
        "s[j] ~ Normal(0, sd=1) for j in 1..J; d[i] ~ Normal(s[home[i]] - s[away[i]], sd=1) for i in 1..n; observe d"
    )
    named = model.given(home=["b", "c"], away=["a", "b"], d=[3, 1])
    # The precision is [[3, -1, -1], [-1, 2, 0], [-1, 0, 2]] for b, a, c, and the information is (2, -3, 1).
    assert sb.evaluate(named.query("E(s[2])")) == Rational(-5, 4)


@pytest.mark.parametrize(
    ("g", "message"),
    [
        (["a", "2"], "both names and numbers"),
        (["North", "north"], "both 'North' and 'north'"),
        (["a", None], r"g\[2\]"),
    ],
)
def test_doubtful_names_are_refused(g, message):
    with pytest.raises(sb.DomainError, match=message):
        GROUPS.given(g=g, y=[1, 2])


def test_a_frame_with_none_of_the_models_names():
    with pytest.raises(sb.DomainError, match="no column"):
        GROUPS.given(FRAME[["note"]])
