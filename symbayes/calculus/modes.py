"""The highest point of a kernel that is no named family."""

from __future__ import annotations

from sympy import Add, And, Basic, Dummy, Expr, Piecewise, Product, S, Sum, sqrt
from sympy.core.relational import Relational

from symbayes.algebra import Facts, collect, tidy
from symbayes.calculus.conditions import simplified
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.inversion import roots
from symbayes.calculus.nodes import Alternatives, dimensions, relation
from symbayes.calculus.scope import Scope
from symbayes.calculus.shape import Shape
from symbayes.families import Transformed
from symbayes.special import Generic, free, is_infinite, replace


def stationary_mode(shape: Shape, search: Expr) -> Expr | None:
    """Where the slope of the log kernel has the sign of a falling line or parabola in a monotone function.

    `search` covers the other values of the constants.
    """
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
        return end if 0 not in facts.signs(tidy(slope)) and not is_infinite(end) else None
    if (found := stationary_point(rising, x, shape.lower, facts)) is None:
        return None
    return Generic(facts.smallest(facts.largest(found[0], shape.lower), shape.upper), found[1], search)


def stationary_point(rising: Relational, x: Expr, lower: Expr, facts: Facts) -> tuple[Expr, Basic] | None:
    """The point up to which a function is rising, and the condition under which it falls from there on."""
    gap = rising.gts - rising.lts
    terms = collect(gap, frozenset((x,)))
    inner = next((f for f in (x, *terms) if x in free(f) and terms.keys() <= {S.One, f, f**2}), None)
    if inner is None or (direction := facts.signs(inner.diff(x))) not in ({1}, {-1}):
        return None
    c, b, a = (terms.get(inner**order, S.Zero) for order in range(3))
    if a == 0:
        level, single = -c / b, relation(sum(direction) * b, "<")
    elif direction == {1} and (start := replace(inner, {x: lower})).is_finite:
        level = (b + sqrt(tidy(b**2 - 4 * a * c))) / (-2 * a)
        single = And(relation(a, "<"), relation(tidy(c + b * start + a * start**2), ">="))
    else:
        return None
    if len(found := roots(inner - (u := Dummy("u", real=True)), x, facts) or []) != 1:
        return None
    if (single := simplified(single & replace(found[0][1], {u: tidy(level)}), facts)) is S.false:
        return None
    return tidy(replace(found[0][0], {u: tidy(level)})), single


class Reparametrised(Transformed):
    """A family under a change of variable. The Jacobian moves its mode, which is therefore found afresh."""

    def _mode(self) -> Expr:
        lower, upper, search = self.support.lower, self.support.upper, Dummy("search")
        x = Dummy("x", positive=True) if lower.is_nonnegative else Dummy("x", real=True)
        facts = Facts([*self.conditions, *self.requirements(), relation(x, ">", lower), relation(x, "<", upper)])
        scope = Scope(facts, frozenset((x,)))
        closed = stationary_mode(Shape.of(Kernel.of(self.density(x), scope), x, lower, upper, scope), search)
        return super()._mode() if closed is None else replace(closed, {search: super()._mode()})
