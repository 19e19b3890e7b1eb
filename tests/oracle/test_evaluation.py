import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import flint
import mpmath
import numpy as np
import pytest
import sympy
from sympy import Piecewise, Sum, exp, log, sin, sqrt

from symbayes.errors import DomainError, PrecisionError, UnsupportedError
from symbayes.oracle import Oracle, evaluate, holds
from symbayes.special import Either, Log1p, Phi, Requirement, Where

x, y, k = sympy.symbols("x y k")
engines = pytest.mark.parametrize("engine", ["auto", "mpmath"])


@engines
def test_cancellation_raises_the_precision(engine):
    value = evaluate(log(1 + exp(-x)), {"x": 1000}, engine=engine)
    with mpmath.workdps(80):
        assert abs(value - mpmath.log1p(mpmath.exp(-1000))) <= value.error + value / 10**70
    assert value.error < value * 1e-32
    assert value.proved == (engine == "auto")


@engines
@pytest.mark.parametrize(
    ("expression", "values", "expected"),
    [
        (x**y, {x: 0, y: 0}, 1),
        (y * log(x), {x: 0, y: 0}, 0),
        (log(x), {x: 0}, -mpmath.inf),
        (exp(-x) + 1 / x, {x: "oo"}, 0),
        (exp(x) - exp(y), {x: "0.3", y: "3/10"}, 0),
        (Phi(x) + Phi(-x) - 1, {x: 2}, 0),
        (log(x) - 2 * log(y), {x: 9, y: 3}, 0),
        (sympy.floor(10 * sqrt(x)), {x: "0.09"}, 3),
        ((exp(x) - 1 - x) / x**2, {x: 0}, 0.5),
        ((1 - sympy.cos(x)) / x, {x: 0}, 0),
        (Where(x / (1 - x), Requirement(x, "<=", 1)), {x: 1}, mpmath.inf),
        (Piecewise((log(x), (x > 0) & (log(x) < 1)), (7, True)), {x: -1}, 7),
        (Sum(1 / y, (k, 1, x)), {x: -3, y: 0}, 0),
        (Sum(k * y, (k, 1, y), (y, 1, 3)), {}, 25),
    ],
)
def test_edges(engine, expression, values, expected):
    assert float(evaluate(expression, values, engine=engine)) == expected


@pytest.mark.parametrize(
    ("expression", "values", "error", "words"),
    [
        (sqrt(x), {x: -1}, DomainError, "not real"),
        (1 / x, {x: 0}, DomainError, "zero"),
        (x / y, {x: 0, y: 0}, DomainError, "zero"),
        (x + y, {x: 1}, DomainError, "for y"),
        (x + 1, {x: [1, 2]}, DomainError, "sequence"),
        (x, {x: float("nan")}, DomainError, "not a number"),
        (x, {x: "1e999999999999"}, UnsupportedError, "exponent"),
        (x, {x: [["1e99999"] * 50] * 50}, UnsupportedError, "digits in all"),
        (sympy.Function("f")(x), {x: 1}, UnsupportedError, "f is not"),
        (sympy.Symbol("x", positive=True), {x: -1}, DomainError, "positive, but it is -1"),
        (Where(y, Requirement(sympy.Symbol("x", positive=True), ">", 0, "own")), {x: -1, y: 1}, DomainError, "own"),
        (sympy.Eq(x, y), {x: 0.1, y: "0.1"}, DomainError, "float"),
        (sin(x) ** 2 + sympy.cos(x) ** 2 - 1, {x: 1}, PrecisionError, "atol"),
    ],
)
def test_refusals(expression, values, error, words):
    with pytest.raises(error, match=words):
        evaluate(expression, values)


def test_decimals_are_exact():
    assert holds(x + y >= sympy.Rational(8, 10), {x: "0.1", y: Decimal("0.7")})
    assert not holds(x + y >= sympy.Rational(8, 10), {x: 0.1, y: 0.7})


def test_either_takes_the_form_that_does_not_cancel():
    value = evaluate(Either(log(Phi(x)), Log1p(-Phi(-x))), {x: 10_000})
    assert float(value / mpmath.ncdf(-10_000)) == pytest.approx(-1)


def test_time_runs_out():
    with pytest.raises(PrecisionError, match="time"):
        evaluate(Sum(sin(k), (k, 1, 10**7)), timeout=0.01)


def test_a_deep_shared_expression():
    newer, older, expected = x, y, (1.0, 2.0)
    for _ in range(600):
        newer, older = sin(sympy.Add(newer, older, evaluate=False), evaluate=False), newer
        expected = np.sin(sum(expected)), expected[0]
    assert float(evaluate(newer, {x: 1, y: 2})) == pytest.approx(expected[0])


def test_precision_leaks_nowhere():
    before = mpmath.mp.prec, flint.ctx.prec
    jobs = [(digits, engine) for digits in (5, 300, 40) * 4 for engine in ("auto", "mpmath")]
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda job: str(evaluate(sympy.pi, digits=job[0], engine=job[1])), jobs))
    assert (mpmath.mp.prec, flint.ctx.prec) == before
    with mpmath.workdps(400):
        assert texts == [mpmath.nstr(mpmath.pi, digits) for digits, _ in jobs]


def test_a_value_keeps_its_digits():
    third = evaluate(x / 3, {x: 1}, digits=50)
    text = "0." + "3" * 50
    assert {str(third), f"{third}", f"{third:.50f}", str(pickle.loads(pickle.dumps(third)))} == {text}
    assert str(sympy.sympify(third)) == text
    assert str(1 - mpmath.mpf(2) * third) == text


@pytest.mark.parametrize(
    "point", ["1/3", "1e-320", "2e-324", "3e-324", 2**53 + 1, 2**53 + 3, "-1.7976931348623158e308"]
)
def test_floats_are_correctly_rounded(point):
    assert Oracle(sqrt(x**2), [x])(point) == abs(float(Fraction(point)))


def test_an_oracle_broadcasts_and_pickles():
    oracle = pickle.loads(pickle.dumps(Oracle(x / y, ["x", "y"], dtype=np.float32)))
    above, below = np.float32([[1], [1e-38], [3e38]]), np.float32([3, 0.7])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(oracle(above, below), above / below, strict=True)


def test_a_value_shows_no_digit_that_it_lacks():
    root = evaluate(sqrt(2), digits=10)
    assert f"{root:e}" == "1.414213562e+0"
    assert str(root * root - 2) == "0.0"
    with pytest.raises(PrecisionError, match="zero"):
        1 / (root * root - 2)


def test_a_tiny_limit_is_not_zero():
    assert float(mpmath.log(evaluate(sin(x) / x - 1 + exp(-y), {x: 0, y: 2000}))) == pytest.approx(-2000)


@pytest.mark.parametrize("points", [np.ma.array([1.0, 2.0], mask=[0, 1]), [[1, 2], [3]]])
def test_an_oracle_refuses_arrays_with_holes(points):
    with pytest.raises(DomainError):
        Oracle(x + 1, ["x"])(points)


def test_an_oracle_takes_an_indexed_argument_whole():
    z = sympy.IndexedBase("z")
    assert Oracle(z[1] - z[2], ["z"])([5.0, 2.0]) == 3


@pytest.mark.parametrize(
    ("number", "specification", "text"),
    [
        (sqrt(2), "+8.3f", "  +1.414"),
        (sqrt(2), ".40f", "1.414213562"),
        (sqrt(2), ".40%", "141.4213562%"),
        (exp(100), "f", "2.688117142e+43"),
        (exp(100), ".2f", "2.688117142e+43"),
        (exp(-100), ".3f", "0.000"),
        (sympy.Integer(2**70), ".1f", f"{2**70}.0"),
        (10**y * sqrt(2), ".3e", f"1.414e-{10**30}"),
        (sympy.S.Zero, ".2e", "0.00e+00"),
        (-sympy.oo, ".2f", "-inf"),
    ],
)
def test_a_format_withholds_what_the_error_leaves_open(number, specification, text):
    assert format(evaluate(number, {y: -(10**30)}, digits=10), specification) == text


def test_an_unproved_zero_shows_only_the_places_that_are_known():
    tiny = evaluate(sin(x) ** 2 + sympy.cos(x) ** 2 - 1 + exp(-120), {x: 1}, digits=10, atol="1e-9")
    assert f"{tiny:.3f}" == "0.000"
    assert len(f"{tiny:.80f}") < 50  # exp(-120) is 7.7e-53


@pytest.mark.parametrize(
    "options", [{"timeout": "3"}, {"timeout": float("nan")}, {"digits": 3.0}, {"engine": ["auto"]}, {"atol": [1]}]
)
def test_an_option_of_the_wrong_type_is_named(options):
    with pytest.raises(DomainError, match=next(iter(options))):
        evaluate(x, {x: 1}, **options)


def test_an_oracle_needs_ordered_names_and_a_float_type():
    for names, dtype in (({x, y}, "float64"), (3, "float64"), ([x, y], "real")):
        with pytest.raises(DomainError):
            Oracle(x - y, names, dtype=dtype)


def test_a_table_is_not_a_sequence():
    with pytest.raises(DomainError, match="z has 2 dimensions"):
        evaluate(exp(sympy.IndexedBase("z")[1]), {"z": [[1, 2]]})


@pytest.mark.parametrize(
    ("function", "engine", "expected"),
    [
        (sympy.betainc(1, 2, x + 1, x + 0.25), "auto", -0.5 * 0.75**2),
        (sympy.polylog(y - 60, x - 0.5), "mpmath", float(sum(Fraction(-1, 2) ** k * k**60 for k in range(1500)))),
    ],
)
def test_special_functions_off_the_beaten_track(function, engine, expected):
    assert float(evaluate(function, {x: 0, y: 0}, engine=engine)) == pytest.approx(expected, rel=1e-14)


def test_a_pole_with_a_tiny_residue_has_no_value():
    with pytest.raises(DomainError, match="pole"):
        evaluate(sympy.hyper([1], [y], x), {x: 1, y: -1000})


@pytest.mark.parametrize(("number", "digits", "text"), [("212.7", 3, "213"), ("-27", 1, "-3e+1"), ("20", 3, "20.0")])
def test_text_has_no_digit_past_those_asked_for(number, digits, text):
    assert str(evaluate(sympy.Rational(number), digits=digits)) == text
