"""Cuts exp(c Σᵢ |aᵢ + bᵢx|) at its knots, between which the exponent is linear, without putting the knots in order."""

from __future__ import annotations

from dataclasses import dataclass

from sympy import Abs, Add, Basic, Dummy, Expr, Max, Min, S, Sum, Tuple

from symbayes.algebra import collect, linear, tidy
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.nodes import indicator, relation
from symbayes.calculus.parts import Part
from symbayes.special import Largest, Plate, Smallest, cases, free, is_infinite, over, replace
from symbayes.special.held import extremum


@dataclass(frozen=True)
class Knots:
    tails: list[Kernel]
    """Before the first knot, and after the last."""
    middle: list[Basic]
    """That the variable lies between those two."""
    stretches: list[Part]
    """From one knot to the next, for each sign of the slope, in symbols that `total` writes out."""
    values: dict[Basic, Expr]
    plate: Plate
    ties: Expr

    def total(self, integral: Expr) -> Expr:
        """Over all the stretches. Knots that coincide begin the same one."""
        return over(Sum, replace(integral, self.values) / self.ties, self.plate)


def knots_of(part: Part, x: Basic) -> Knots | None:
    kernel, facts = part.kernel.collapsed(part.scope), part.scope.facts
    if x.is_integer or kernel.split(x)[0].symbols & part.scope.unknowns != {x}:
        return None
    terms = collect(kernel.powers.get((EULER, ()), S.Zero), frozenset((x,)))
    sums = [statistic for statistic in terms if isinstance(statistic, Sum) and len(statistic.limits) == 1]
    if len(sums) != 1 or any(x in free(condition) for condition in kernel.conditions):
        return None
    weight, distance = sums[0].function.as_independent(x, as_Add=False)
    plate, line = Plate(*sums[0].limits[0]), isinstance(distance, Abs) and linear(distance.args[0], x)
    if not line or 0 in facts.signs(line[1]) or x in free(Tuple(*plate)):
        return None
    weight, knot = terms.pop(sums[0]) * weight * abs(line[1]), tidy(-line[0] / line[1])
    index, j = plate.variable, Dummy("j", **plate.variable.assumptions0)
    here, first, last = replace(knot, {index: j}), Smallest(knot, plate), Largest(knot, plate)
    tilt, rest = terms.pop(x, S.Zero), kernel.without((EULER, ()))

    def times(exponent: Expr) -> Kernel:
        return rest * Kernel({(EULER, ()): Add(exponent, *(c * f for f, c in terms.items()))})

    def line_for(side: Expr) -> tuple[Expr, Expr]:
        """The exponent's intercept and slope, given which side of each knot the variable is on."""
        scale, own = weight.as_independent(index, as_Add=False)
        count = over(Sum, own * side, plate) if index in free(own * side) else own * side * plate.size
        return -scale * over(Sum, own * side * knot, plate), tilt + scale * count

    tails = []
    # With no knots at all, the first tail is the whole range.
    for side, *where in ((-1, relation(x, "<", first)), (1, relation(x, ">", last), relation(plate.size, ">"))):
        intercept, slope = line_for(S(side))
        if not is_infinite(part.lower if side < 0 else part.upper) and 0 in facts.signs(slope):
            # The prior's slope may cancel the data's.
            tails.append(times(intercept).where(*where, relation(slope, "=="), scope=part.outer))
            where.append(relation(slope, "!="))
        tails.append(times(intercept + slope * x).where(*where, scope=part.outer))
    a, b, lower, upper = (Dummy(name, real=True) for name in ("a", "b", "lower", "upper"))
    following = Smallest(cases((knot, relation(knot, ">", here)), (last, True)), plate)
    values = dict(zip((a, b), line_for(cases((1, relation(knot, "<=", here)), (-1, True))), strict=True))
    values |= {lower: extremum(Max, part.lower, here), upper: extremum(Min, part.upper, following)}
    outer = part.outer.assuming(
        *kernel.conditions, relation(lower, ">=", part.lower), relation(upper, "<=", part.upper)
    )
    stretches = []
    for sign in (">", "<", "==") if terms.keys() <= {S.One} else (None,):
        where = [relation(lower, "<", upper), *([relation(b, sign)] if sign else [])]
        scope = outer.assuming(*where, relation(x, ">", lower), relation(x, "<", upper))
        stretch = times(a + b * x * int(sign != "==")).where(*where, scope=outer)
        stretches.append(Part(stretch, lower, upper, scope, outer))
    middle = [relation(x, ">", first), relation(x, "<", last)]
    ties = over(Sum, indicator(relation(knot, "==", here)), plate)
    return Knots(tails, middle, stretches, values, plate._replace(variable=j), ties)
