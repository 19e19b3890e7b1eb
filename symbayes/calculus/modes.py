"""The highest point of a kernel that is no named family."""

from __future__ import annotations

from sympy import Add, And, Expr, Or, Piecewise, Product, Sum, oo, sqrt
from sympy.core.relational import Relational

from symbayes.algebra import coefficients, tidy
from symbayes.calculus.conditions import simplified
from symbayes.calculus.nodes import Alternatives, dimensions, relation
from symbayes.calculus.shape import Shape
from symbayes.calculus.solve import Piece
from symbayes.special import Generic, replace


def stationary_mode(shape: Shape, search: Expr) -> Expr | None:
    """Where the slope of the log kernel has the sign of a falling line or parabola; `search` covers other values."""
    x, facts = shape.variable, shape.facts
    whole = Add(*shape.statistics, *shape.curves)
    if x.is_integer or dimensions(whole) or whole.has(Product, Sum, Piecewise, Alternatives):
        return None
    slope = Add(
        *(coefficient * statistic.diff(x) for statistic, coefficient in shape.statistics.items()),
        *(line.exponent * line.slope / (line.intercept + line.slope * x) for line in shape.lines),
        *(exponent * base.diff(x) / base for base, exponent in shape.curves.items()),
    )
    rising = simplified(relation(slope, ">"), facts)
    if not isinstance(rising, Relational):
        end = shape.upper if rising else shape.lower
        return end if 0 not in facts.signs(tidy(slope)) and abs(end) is not oo else None
    gap = rising.gts - rising.lts
    found = coefficients(gap, x, 2) or []
    if len(found) == 2:
        peak, single = -found[0] / found[1], relation(found[1], "<")
    elif len(found) == 3 and shape.bounded_below:
        c, b, a = found
        peak = (b + sqrt(tidy(b**2 - 4 * a * c))) / (-2 * a)
        single = And(relation(a, "<"), relation(tidy(replace(gap, {x: shape.lower})), ">="))
    else:
        return None
    clipped = facts.smallest(facts.largest(tidy(peak), shape.lower), shape.upper)
    return Generic(clipped, simplified(single, facts), search)


def mode_across_kink(pieces: list[Piece], search: Expr) -> Expr | None:
    """A continuous density of two unimodal pieces has one mode, unless both peak away from where they meet."""
    if len(pieces) != 2 or any(piece.normaliser.constraints for piece in pieces):
        return None
    for left, right in (pieces, pieces[::-1]):
        if left.part.upper == right.part.lower and left.law is not None and right.law is not None:
            kink, first, second = left.part.upper, left.law.mode(), right.law.mode()
            return Generic(first + second - kink, Or(relation(first, ">=", kink), relation(second, "<=", kink)), search)
    return None
