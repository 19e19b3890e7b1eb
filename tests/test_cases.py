"""The acceptance cases: models with values, and the digits or the refusal that each query must end in."""

import tomllib
from functools import cache
from pathlib import Path

import mpmath
import pytest
import sympy

import symbayes as sb

CASES = [
    case
    for path in sorted(Path(__file__).parent.glob("cases/*.toml"))
    for case in tomllib.loads(path.read_text(encoding="utf-8"))["case"]
]
read = cache(sb.Model)


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, (list, tuple)) else [value]


def ask(check, model, symbolic):
    if "python" in check:
        return eval(check["python"], {"model": model, "symbolic": symbolic, "sb": sb})
    return model.query(check["query"])


def label(check):
    return check.get("query") or check["python"]


def routes(case, check):
    """Each way to an answer and the values still to put in: values first, and for a closed form values last too."""
    values, at = case.get("values", {}), check.get("at", {})

    def values_first():
        model = read(case["model"])
        own = {name: value for name, value in values.items() if name in model.symbols}
        return ask(check, model.given(own), model), {name: values[name] for name in values.keys() - own.keys()} | at

    def values_last():
        return ask(check, read(case["model"]), read(case["model"])), values | at

    return [values_first, values_last] if check.get("closed") or "raises" in check else [values_first]


def assert_digits(answer, values, check, engine):
    digits = check.get("digits", 30)
    got = leaves(sb.evaluate(answer, values, digits=digits, engine=engine, timeout=300))
    assert not check.get("proved") or engine != "auto" or all(value.proved for value in got), label(check)
    with mpmath.workdps(digits + 20):
        for value, text in zip(got, leaves(check["expect"]), strict=True):
            value, expected = mpmath.mpf(value), mpmath.mpf(text.replace("oo", "inf"))
            assert value == expected or abs(value / expected - 1) < mpmath.mpf(10) ** (1 - digits), label(check)


def assert_closed(answer, check):
    formula = sb.formula(answer)
    assert not formula.has(sympy.Integral, sb.Root), label(check)
    assert not any(sympy.Tuple(*series.limits).has(sympy.oo) for series in formula.atoms(sympy.Sum)), label(check)
    assert "max_ops" not in check or sympy.count_ops(formula) <= check["max_ops"], formula


def run(case, engine):
    for name, family in case.get("family", {}).items():
        assert read(case["model"]).posterior(name).family == family
    for check in case["checks"]:
        for route in routes(case, check):
            if "family" in check:
                assert route()[0].family == check["family"], label(check)
            elif "raises" in check:
                with pytest.raises(getattr(sb, check["raises"])):
                    sb.evaluate(*route(), engine=engine)
            else:
                assert_digits(*route(), check, engine)
        if check.get("closed"):
            assert_closed(ask(check, read(case["model"]), read(case["model"])), check)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    run(case, "auto")


@pytest.mark.parametrize("case", [case for case in CASES if case["group"] == "conjugate"], ids=lambda case: case["id"])
def test_conjugate_case_on_mpmath_alone(case):
    run(case, "mpmath")
