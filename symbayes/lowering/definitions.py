"""What each node means in plainer nodes. A back end falls back on this where it has no rule of its own."""

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import Any

import sympy
from sympy import And, Basic, Expr, Not, Or, S, Sum, Tuple
from sympy.matrices.expressions.matexpr import MatrixElement

import symbayes.special as special
from symbayes.lowering import nodes
from symbayes.special import Element, Expm1, Log1p, Phi, cases, kind_of, over
from symbayes.special.array_nodes import Block, Kron, Tabulated, Vec
from symbayes.special.arrays import as_sum
from symbayes.special.held import extremum
from symbayes.special.matrices import matrix_power

# Each is a product of gamma functions: their powers, 1 or −1, and their arguments.
GAMMAS: dict[type, Callable[..., list[tuple[int, Expr]]]] = {
    sympy.gamma: lambda x: [(1, x)],
    sympy.factorial: lambda x: [(1, x + 1)],
    sympy.beta: lambda a, b: [(1, a), (1, b), (-1, a + b)],
    sympy.binomial: lambda n, k: [(1, n + 1), (-1, k + 1), (-1, n - k + 1)],
}


def _unevaluated(*kinds: type) -> list[Callable[..., Any]]:
    return [partial(kind, evaluate=False) for kind in kinds]


_exp, _log, _floor, _gamma, _sin, _cos, _atan, _sinh, _cosh = _unevaluated(
    sympy.exp, sympy.log, sympy.floor, sympy.gamma, sympy.sin, sympy.cos, sympy.atan, sympy.sinh, sympy.cosh
)
_above, _below, _equal = _unevaluated(sympy.Gt, sympy.Lt, sympy.Eq)


def _over(x: Expr) -> Expr:
    return sympy.Pow(x, -1, evaluate=False)


def _of_reciprocal(kind: type) -> Callable[[Expr], Expr]:
    return lambda x: kind(_over(x), evaluate=False)


def _by_sign(x: Expr, negative: Any, zero: Any, positive: Any) -> Expr:
    return cases((positive, _above(x, 0)), (negative, _below(x, 0)), (zero, True))


def _best(relation: Callable[[Expr, Expr], Basic]) -> Callable[..., Expr]:
    return lambda *values: reduce(lambda x, y: cases((x, relation(x, y)), (y, True)), values)


def _gammas(kind: type) -> Callable[..., Expr]:
    return lambda *xs: special.mul(*(special.power(_gamma(x), S(sign)) for sign, x in GAMMAS[kind](*xs)))


def _either_not_both(*conditions: Basic) -> Basic:
    return reduce(lambda x, y: Or(And(x, Not(y)), And(Not(x), y)), conditions)


_OF_ARGUMENTS: dict[type, Callable[..., Basic]] = {
    # Choices.
    special.Generic: lambda value, condition, otherwise: cases((value, condition), (otherwise, True)),
    sympy.KroneckerDelta: lambda x, y, *_: cases((1, _equal(x, y)), (0, True)),
    sympy.sign: lambda x: _by_sign(x, -1, 0, 1),
    sympy.Heaviside: lambda x, at_zero=S.Half: _by_sign(x, 0, at_zero, 1),
    sympy.Max: _best(_above),
    sympy.Min: _best(_below),
    **dict.fromkeys(
        (special.Either, special.Convergent, sympy.UnevaluatedExpr, sympy.re, sympy.conjugate), lambda value, *_: value
    ),
    sympy.im: lambda _: S.Zero,
    # Conditions.
    sympy.ITE: lambda test, yes, no: Or(And(test, yes), And(Not(test), no)),
    sympy.Implies: lambda x, y: Or(Not(x), y),
    sympy.Xor: _either_not_both,
    sympy.Equivalent: lambda *conditions: Or(And(*conditions), And(*map(Not, conditions))),
    # Rounding.
    sympy.ceiling: lambda x: -_floor(-x),
    sympy.frac: lambda x: x - _floor(x),
    sympy.Mod: lambda x, y: x - y * _floor(x * _over(y)),
    # Elementary functions.
    Log1p: lambda x: _log(1 + x),
    Expm1: lambda x: _exp(x) - 1,
    sympy.tan: lambda x: _sin(x) * _over(_cos(x)),
    sympy.cot: lambda x: _cos(x) * _over(_sin(x)),
    sympy.sec: lambda x: _over(_cos(x)),
    sympy.csc: lambda x: _over(_sin(x)),
    sympy.sinc: lambda x: cases((1, _equal(x, 0)), (_sin(x) * _over(x), True)),
    sympy.sinh: lambda x: (Expm1(x) - Expm1(-x)) / 2,
    sympy.cosh: lambda x: (_exp(x) + _exp(-x)) / 2,
    sympy.tanh: lambda x: 1 - 2 / (1 + _exp(2 * x)),
    sympy.coth: lambda x: _over(sympy.tanh(x, evaluate=False)),
    sympy.sech: lambda x: _over(_cosh(x)),
    sympy.csch: lambda x: _over(_sinh(x)),
    sympy.asin: lambda x: 2 * _atan(x / (1 + sympy.sqrt(1 - x**2))),
    sympy.acos: lambda x: 2 * _atan(sympy.sqrt(1 - x) / sympy.sqrt(1 + x)),
    sympy.acot: lambda x: cases((S.Pi / 2, _equal(x, 0)), (_atan(_over(x)), True)),
    sympy.asinh: lambda x: sympy.sign(x) * _log(abs(x) + sympy.sqrt(1 + x**2)),
    sympy.acosh: lambda x: sympy.asinh(sympy.sqrt(x - 1) * sympy.sqrt(x + 1), evaluate=False),
    sympy.atanh: lambda x: (Log1p(x) - Log1p(-x)) / 2,
    sympy.asec: _of_reciprocal(sympy.acos),
    sympy.acsc: _of_reciprocal(sympy.asin),
    sympy.acoth: _of_reciprocal(sympy.atanh),
    sympy.asech: _of_reciprocal(sympy.acosh),
    sympy.acsch: _of_reciprocal(sympy.asinh),
    type(S.GoldenRatio): lambda: (1 + sympy.sqrt(5)) / 2,
    # Special functions.
    **{kind: _gammas(kind) for kind in (sympy.factorial, sympy.beta, sympy.binomial)},
    sympy.loggamma: lambda x: _log(_gamma(x)),
    sympy.FallingFactorial: lambda x, count: sympy.RisingFactorial(x - count + 1, count, evaluate=False),
    sympy.catalan: lambda n: sympy.binomial(2 * n, n, evaluate=False) * _over(n + 1),
    sympy.erf: lambda x: 2 * Phi(sympy.sqrt(2) * x) - 1,
    sympy.erfc: lambda x: 2 * Phi(-sympy.sqrt(2) * x),
    special.NormalDensity: lambda z: _exp(-(z**2) / 2) / sympy.sqrt(2 * S.Pi),
    # Loops and matrices.
    special.Mean: lambda body, plate: over(Sum, body, plate) / extremum(sympy.Max, special.Plate(*plate).size, S.One),
    sympy.MatPow: matrix_power,
    MatrixElement: lambda matrix, row, column: Element(matrix, row + 1, column + 1),
    # What `logs` makes.
    nodes.Log: _log,
    nodes.LogGamma: lambda x: sympy.loggamma(x, evaluate=False),
    nodes.LogPhi: lambda z: _log(Phi(z)),
    nodes.LogTail: nodes.Log,
}
_OF_NODES: dict[type, Callable[[Any], Basic | None]] = {
    sympy.log: lambda node: _log(node.args[0]) * _over(_log(node.args[1])) if node.args[1:] else None,
    special.MultiGamma: lambda node: node.as_product(),
    sympy.NDimArray: lambda node: _nested(node.tolist()),
    **dict.fromkeys((Tabulated, Block, Kron, Vec), as_sum),
}


def _nested(rows: Any) -> Basic:
    return Tuple(*map(_nested, rows)) if isinstance(rows, list) else rows


@lru_cache(maxsize=1 << 12)
def definition(node: Basic) -> Basic | None:
    """An equal expression in plainer nodes; None where there is none. Only the outermost node is rewritten."""
    for kind in type(node).__mro__:
        if kind in _OF_ARGUMENTS:
            return _OF_ARGUMENTS[kind](*node.args)
        if kind in _OF_NODES:
            return _OF_NODES[kind](node)
    return None


@lru_cache(maxsize=1 << 12)
def peel(loop: Basic) -> tuple[Expr, Any]:
    """The body and the limit of the outermost loop or integral of a node that may have several."""
    body, *inner, limit = loop.args
    return over(kind_of(loop), body, *inner) if inner else body, limit


def with_expm1(node: Basic) -> Basic:
    """A sum with u·exp(x) − u written as u·expm1(x)."""
    terms = set(node.args) if node.is_Add and not node.is_Matrix else set()
    for term in node.args if terms else ():
        for factor in sympy.Mul.make_args(term):
            if (
                isinstance(factor, sympy.exp)
                and (other := -term.xreplace({factor: S.One})) in terms
                and other * factor == -term
            ):
                return with_expm1(sympy.Add(*terms - {term, other}, -other * Expm1(factor.args[0])))
    return node
