"""Changes of variable that a kernel's own statistics suggest: σ² for σ, log x, exp x, 1/(1 + x)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace as updated

from sympy import Dummy, Expr, Mul, S, exp, expand, log, oo

from symbayes.algebra import linear, tidy
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.modes import Reparametrised
from symbayes.calculus.nodes import relation, surface
from symbayes.calculus.recognisers.match import Change, Match
from symbayes.calculus.shape import Shape
from symbayes.families import Distribution, LogNormal, Support, Transformed, Weibull
from symbayes.special import free, is_infinite, power, replace

Map = Callable[[Expr], Expr]
MOST_POWERS_TRIED = 3


def changes(shape: Shape) -> Iterator[Change]:
    x = shape.variable
    nodes = [node for part in (*shape.statistics, *shape.curves) for node in surface(part, frozenset((x,)))]
    if shape.bounded_above and (not shape.bounded_below or shape.facts.at_most(shape.upper, S.Zero)):
        yield _changed(shape, lambda t: -t, lambda u: -u, increasing=False)
        return
    is_positive = shape.facts.at_most(S.Zero, shape.lower)
    orders = [node.exp for node in nodes if node.is_Pow and node.base == x and x not in free(node.exp)]
    sizes = [direction * order for order in orders if (direction := shape.facts.direction(order))]
    for order in list(dict.fromkeys([*sizes, *orders]))[:MOST_POWERS_TRIED] if is_positive else ():
        if order != 1 and (signs := shape.facts.signs(order)) in ({1}, {-1}):
            yield _power(shape, order, increasing=signs == {1})
    if is_positive and log(x) in nodes:
        yield _changed(shape, lambda t: -oo if t == 0 else log(t), exp, increasing=True)
    slopes = [line[1] for node in nodes if isinstance(node, exp) and (line := linear(node.exp, x))]
    if slopes and (signs := shape.facts.signs(slopes[0])) in ({1}, {-1}):
        yield _exponential(shape, slopes[0], increasing=signs == {1})
    poles = [node.base for node in nodes if node.is_Pow and node.exp.is_negative and node.base != x]
    _, _, loose = shape.at_ends()
    if not shape.bounded_above and not shape.statistics and len(loose) > 1:
        poles.append(loose[0].intercept + loose[0].slope * x)
    for pole in poles[:1]:
        line = linear(pole, x)
        if line and shape.facts.positive(line[1]) and shape.facts.positive(pole):
            yield _reciprocal(shape, *line)


def _power(shape: Shape, order: Expr, increasing: bool) -> Change:
    def forward(t: Expr) -> Expr:
        return (t if increasing else {S.Zero: oo, oo: S.Zero}[t]) if t in (S.Zero, oo) else power(t, order)

    return _changed(shape, forward, lambda u: power(u, 1 / order), increasing)


def _exponential(shape: Shape, slope: Expr, increasing: bool) -> Change:
    def forward(t: Expr) -> Expr:
        return exp(t if increasing else -t) if is_infinite(t) else exp(slope * t)

    return _changed(shape, forward, lambda u: log(u) / slope, increasing)


def _reciprocal(shape: Shape, intercept: Expr, slope: Expr) -> Change:
    def forward(t: Expr) -> Expr:
        base = t if t is oo else tidy(intercept + slope * t)
        return oo if base == 0 else 1 / base

    return _changed(shape, forward, lambda u: (1 / u - intercept) / slope, increasing=False)


def _changed(shape: Shape, forward: Map, inverse: Map, increasing: bool) -> Change:
    x = shape.variable
    lower, upper = (tidy(forward(end)) for end in (shape.lower, shape.upper)[:: 1 if increasing else -1])
    u = Dummy("u", positive=True) if shape.facts.at_most(S.Zero, lower) else Dummy("u", real=True)
    scope = shape.scope.including(u).assuming(relation(u, ">", lower), relation(u, "<", upper))
    old = inverse(u)
    jacobian = Kernel.of(old.diff(u) * (1 if increasing else -1), scope)
    kernel = _paired(shape, forward(x)).substitute({x: old}, scope) * jacobian
    return Change(forward(x), old, increasing, Shape.of(kernel, u, lower, upper, scope))


def _paired(shape: Shape, new: Expr) -> Kernel:
    """For the new variable x², joins (c − x)^e (c + x)^e into (c² − x²)^e."""
    if new != shape.variable**2:
        return shape.kernel
    groups = defaultdict(list)
    for (base, _), exponent in shape.kernel.powers.items():
        groups[exponent, base.is_Add and linear(base, shape.variable) is not None].append(base)
    joined = [
        Kernel({(base, ()): exponent})
        for (exponent, are_lines), bases in groups.items()
        for base in ([expand(Mul(*bases))] if are_lines else bases)
    ]
    return Kernel.product(joined)


def undone(match: Match, change: Change, original: Shape) -> Match:
    """A match in the new variable, as one in the original."""
    inner = change.shape
    offset = inner.offset if match.remainder is None else match.remainder
    normaliser = match.normaliser * inner.constant.expression(inner.scope)
    law = match.law and _transformed(match.law, change, original)
    return updated(match, normaliser=normaliser, law=law, remainder=offset, changes=(change, *match.changes))


def _transformed(law: Distribution, change: Change, original: Shape) -> Distribution:
    u, x = change.shape.variable, original.variable
    if law.family == "Normal" and change.inverse == exp(u):
        return LogNormal.of(mu=law.parameters["mean"], var=law.parameters["var"])
    base, order = change.definition.as_base_exp()
    if law.family == "Exponential" and base == x and change.increasing:
        return Weibull.of(shape=order, scale=power(tidy(1 / law.parameters["rate"]), 1 / order)).specific()
    forward, inverse, increasing = change.inverse, replace(change.definition, {x: u}), change.increasing
    if isinstance(law, Transformed):
        forward = replace(forward, {u: replace(law.forward, {law.variable: u})})
        inverse = replace(law.inverse, {law.variable: inverse})
        increasing = increasing == bool(law.increasing)
        law = law.base
    return Reparametrised(law, u, forward, inverse, increasing, Support(original.lower, original.upper)).specific()
