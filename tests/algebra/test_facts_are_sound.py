"""Whatever signs `Facts` allows, they include the sign at every exact point that meets the facts."""

import itertools
import math
import random
from fractions import Fraction

import pytest
import sympy
from sympy import Abs, Max, Min, Piecewise, Rational

import symbayes as sb
from symbayes.algebra import Facts

SYMBOLS = a, b, c = sympy.symbols("a b c", real=True)
# Few values, so that terms often tie and cancel.
GRID = [Fraction(twice, 2) for twice in (-4, -3, -2, -1, 0, 1, 2, 4)]
POINTS = list(itertools.product(GRID, repeat=3))
RELATIONS = [sympy.Gt, sympy.Ge, sympy.Lt, sympy.Le, sympy.Ne]


def expression(draw, depth):
    if not depth:
        return draw.choice([a, b, c, a, b, c, Rational(draw.randint(-2, 2), draw.randint(1, 2))])
    x, y = (expression(draw, draw.randrange(depth)) for _ in range(2))
    forms = [
        *[lambda: x + y, lambda: x - y, lambda: x * y] * 2,
        lambda: x / y if y != 0 else x,
        lambda: x ** draw.choice([2, 3]),
        lambda: Abs(x, evaluate=False),
        lambda: draw.choice([Max, Min])(x, y, evaluate=False),
        lambda: Piecewise((x, draw.choice(SYMBOLS) > 0), (y, True)),
    ]
    return draw.choice(forms)()


def at(formula, point):
    """In Python's own fractions; None where it divides by zero."""
    if formula.is_Symbol or formula.is_Rational:
        return point[SYMBOLS.index(formula)] if formula.is_Symbol else Fraction(formula.p, formula.q)
    if formula.is_Piecewise:
        return next(at(value, point) for value, condition in formula.args if at(condition, point))
    if formula in (sympy.true, sympy.false):
        return bool(formula)
    parts = [at(part, point) for part in formula.args]
    if None in parts or (formula.is_Pow and parts[0] == 0 and parts[1] < 0):
        return None
    return OPERATIONS[formula.rel_op if formula.is_Relational else type(formula).__name__](parts)


OPERATIONS = {
    "Add": sum,
    "Mul": math.prod,
    "Pow": lambda parts: parts[0] ** int(parts[1]),
    "Abs": lambda parts: abs(parts[0]),
    "Max": max,
    "Min": min,
    "And": all,
    "Or": any,
    ">": lambda parts: parts[0] > parts[1],
    ">=": lambda parts: parts[0] >= parts[1],
    "<": lambda parts: parts[0] < parts[1],
    "<=": lambda parts: parts[0] <= parts[1],
    "!=": lambda parts: parts[0] != parts[1],
}


@pytest.mark.parametrize("seed", range(40))
def test_signs_at_exact_points(seed):
    draw, points = random.Random(seed), []
    while len(points) < 4:
        sides = [(expression(draw, draw.randrange(2)), expression(draw, 0)) for _ in range(3)]
        known = [draw.choice(RELATIONS)(*pair, evaluate=False) for pair in sides]
        points = [point for point in POINTS if all(at(fact, point) for fact in known)]
    facts, points = Facts(known), draw.sample(points, min(len(points), 40))
    for claim in (expression(draw, 2) for _ in range(25)):
        values = [value for point in points if (value := at(claim, point)) is not None]
        assert {(value > 0) - (value < 0) for value in values} <= facts.signs(claim), (known, claim)


def test_a_positive_and_a_negative_term_may_cancel():
    assert Facts([a > 0, b > 0]).holds(sympy.Ne(a, b)) is None


@pytest.mark.parametrize(
    "function",
    [sympy.gamma, sympy.factorial, sympy.log, sympy.loggamma, sympy.erf, sympy.cos, sympy.sqrt],
    ids=lambda f: f.__name__,
)
@pytest.mark.parametrize("point", ["-5/2", "-3/2", "-1/2", "1/2", "1", "1000001/1000000", "3"])
def test_signs_of_functions(function, point):
    point = Rational(point)
    try:
        sign = int(sb.evaluate(sympy.sign(function(a), evaluate=False), {"a": point}))
    except sb.DomainError:
        return
    assert sign in Facts([a >= point, a <= point]).signs(function(a))
    assert sign in Facts().signs(function(point))
