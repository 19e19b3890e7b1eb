"""Integrates a piecewise polynomial or exponential of two unknowns over one of them, cell by cell.

The result has one formula between each pair of knots, so repeated convolution only adds pieces.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, pairwise

from sympy import Abs, Add, And, Basic, Expr, Max, Min, Piecewise, S, exp, expand, ff, oo

from symbayes.algebra import collect, linear
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import Alternatives, as_plain_sums, choices, relation
from symbayes.calculus.parts import Part
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.solve import Grade, Piece
from symbayes.special import cases, is_infinite, nodes, rebuild, replace, rewrite

_CORNERED = (Alternatives, Max, Min, Abs)


def integrate_piecewise(factors: FactorGraph, unknown: Unknown) -> Conditional | NoMatch:
    """For a quantity that a change of variable adds, where lines with known coefficients bound the pieces."""
    x, local, scope = unknown.variable, factors.kernel, factors.scope
    if unknown.prior is not None or len(local.symbols) != 2 or not local.symbols <= scope.unknowns:
        return NoMatch()
    if any(s.is_integer or s.is_Matrix for s in local.symbols) or not Basic(*local.parts).has(*_CORNERED):
        return NoMatch()
    (y,) = local.symbols - {x}
    signs = [relation(symbol, ">") for symbol in (x, y) if symbol.is_nonnegative]
    density = as_plain_sums(cases((local.expression(scope), And(*signs)), (0, True)), local.symbols)
    gaps = [collect(gap, local.symbols) for gap in _gaps(density)]
    if not all(gap.keys() <= {S.One, x, y} and all(c.is_Rational for c in gap.values()) for gap in gaps):
        return NoMatch()
    edges = {-(gap.get(S.One, 0) + gap.get(y, 0) * y) / gap[x] for gap in gaps if x in gap}
    crossings = [gap.get(S.One, 0) + gap[y] * y for gap in gaps if y in gap and x not in gap]
    crossings += [one - other for one, other in combinations(edges, 2)]
    pieces = []
    for start, end in pairwise([-oo, *sorted({-c[0] / c[1] for gap in crossings if (c := linear(gap, y))}), oo]):
        at, areas = {y: _inside(start, end)}, []
        for lower, upper in pairwise([-oo, *sorted(edges, key=lambda edge: replace(edge, at)), oo]):
            point = {**at, x: _inside(replace(lower, at), replace(upper, at))}
            if (area := _integral(_formula_at(density, point), x, lower, upper)) is None:
                return NoMatch()
            areas.append(area)
        within = [relation(y, side, knot) for side, knot in ((">", start), ("<=", end)) if knot.is_finite]
        pieces.append(cases((expand(Add(*areas)), And(*within)), (0, True)))
    total = Kernel.of(Alternatives(*pieces), scope)
    return Conditional(unknown, local, scope, (Piece(Part(local, -oo, oo, scope, scope), total, Grade.CLOSED),))


def _gaps(density: Expr) -> Iterator[Expr]:
    """What is 0 wherever the formula changes."""
    for node in nodes(density):
        if node.is_Relational or isinstance(node, (Max, Min)):
            yield from (one - other for one, other in combinations(node.args, 2))
        elif isinstance(node, Abs):
            yield node.args[0]


def _inside(lower: Expr, upper: Expr) -> Expr:
    if lower is -oo:
        return S.Zero if upper is oo else upper - 1
    return lower + 1 if upper is oo else (lower + upper) / 2


def _formula_at(density: Expr, point: dict[Basic, Expr]) -> Expr:
    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        node = Add(*parts) if isinstance(node, Alternatives) else rebuild(node, parts)
        options = choices(node) if isinstance(node, (Piecewise, Max, Min, Abs)) else None
        return next((value for when, value in options or () if replace(when, point) is S.true), node)

    return rewrite(density, rule)


def _integral(formula: Expr, x: Basic, lower: Expr, upper: Expr) -> Expr | None:
    """Of a sum of terms xⁿ exp(rx), by parts. None for any other term, or where it diverges."""
    areas = []
    for term in Add.make_args(expand(formula)) if formula != 0 else ():
        constant, function = term.as_independent(x, as_Add=False)
        slope = collect(expand(function.diff(x) / function), frozenset((x,)))
        rate, n = slope.pop(S.One, S.Zero), slope.pop(1 / x, S.Zero)
        if slope or function != x**n * exp(rate * x) or not (rate.is_Rational and n.is_Integer and n >= 0):
            return None
        if (upper is oo and rate >= 0) or (lower is -oo and rate <= 0):
            return None
        steps = (ff(n, k) * x ** (n - k) / (-rate) ** k / rate for k in range(n + 1))
        primitive = exp(rate * x) * Add(*steps) if rate else x ** (n + 1) / (n + 1)
        areas += [
            constant * side * replace(primitive, {x: e}) for side, e in ((1, upper), (-1, lower)) if not is_infinite(e)
        ]
    return Add(*areas)
