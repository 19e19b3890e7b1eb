import contextlib

import pytest

import symbayes as sb

MODEL = sb.Model("t ~ Normal(0, sd=1); x ~ Normal(t, sd=1); observe x")
ANSWER, LAW = MODEL.query("P(t > 0)"), MODEL.posterior("t")
CALLS = {
    "Model": sb.Model,
    "query": MODEL.query,
    "given": lambda text: MODEL.given(x=text),
    "evaluate": sb.evaluate,
    "formula": sb.formula,
    "conditions": sb.conditions,
    "subs": lambda text: sb.subs(ANSWER, {"x": text}),
    "diff": lambda text: sb.diff(text, "x"),
    "same": lambda text: sb.same(text, ANSWER),
    "code": lambda text: sb.code(text, "numpy"),
    "latex": sb.latex,
    "complete_square": lambda text: sb.complete_square(text, "x"),
    "Phi": sb.Phi,
    "Root": lambda text: sb.Root(text, text, 0, 1),
    "cdf": LAW.cdf,
    "Normal": lambda text: sb.Normal(text, sd=1),
    "MvNormal": lambda text: sb.MvNormal([text], cov=[[text]]),
    "Transformed": lambda text: sb.Transformed(LAW, text, text, text, True, sb.Support(text)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_python_in_a_string_is_not_run(call, capsys):
    with contextlib.suppress(sb.SymbayesError):
        call("print('it ran')")
    assert "it ran" not in capsys.readouterr().out
