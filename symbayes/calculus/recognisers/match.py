"""What a rule returns, and the helpers that rules share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from sympy import Dummy, Expr, Max, S, oo

from symbayes.algebra import is_zero, tidy
from symbayes.calculus.factors.gaussian import Gaussian
from symbayes.calculus.nodes import relation
from symbayes.calculus.shape import LinearFactor, Shape
from symbayes.families import Distribution, Support, Transformed, Truncated
from symbayes.special import Either, Generic, cases, is_infinite, power
from symbayes.special.held import extremum


@dataclass(frozen=True)
class Change:
    """A change of variable, new = `definition`, and the kernel's shape in the new variable."""

    definition: Expr
    inverse: Expr
    increasing: bool
    shape: Shape


@dataclass(frozen=True)
class Match:
    """The integral of a shape, apart from its constant and exp(offset)."""

    rule: str
    """The family, or the special function that gives the integral."""
    normaliser: Expr
    law: Distribution | None = None
    convergence: tuple[Expr, ...] = ()
    """The integral is finite exactly where all of these are positive."""
    remainder: Expr | None = None
    """What is left in the exponent after completing the square. It stands in for the offset."""
    changes: tuple[Change, ...] = ()
    square: Gaussian | None = None
    """The square that was completed, in the variable of the last change."""


Rule = Callable[[Shape], Match | None]
DIVERGENT = Match("divergent", S.One, convergence=(S.Zero,))


def scale_of(*lines: LinearFactor) -> Expr:
    """Π |slope|^exponent, for linear factors that vanish at a finite point on a known side."""
    return S.One if not lines else power(abs(lines[0].slope), lines[0].exponent) * scale_of(*lines[1:])


def moved(law: Distribution, shift: Expr, scale: Expr = S.One) -> Distribution:
    """The law of shift + scale·X, for a positive scale."""
    if named := law.affine(scale, shift):
        return named
    x, ends = Dummy("x", real=True), law.support
    support = Support(*(end if is_infinite(end) else tidy(shift + scale * end) for end in (ends.lower, ends.upper)))
    return Transformed(law, x, shift + scale * x, (x - shift) / scale, True, support)


def same(first: Expr, second: Expr) -> bool:
    return first == second or (not {first, second} & {oo, -oo} and is_zero(first - second))


def probability(law: Distribution, lower: Expr, upper: Expr, shape: Shape) -> Expr:
    """The law's mass on a range within its support."""
    from_start, to_end = same(lower, law.support.lower), same(upper, law.support.upper)
    if law.discrete:
        return tidy(shape.facts.refine(law._between(-oo if from_start else lower, oo if to_end else upper)))

    def at_lower(tail: Callable[[Expr], Expr], at_start: Expr) -> Expr:
        # max(0, x − h) may be the support's own end, where a formula in 1/x has no value.
        value, start = tail(lower), law.support.lower
        is_singular = isinstance(lower, Max) and start in lower.args and tail(start).has(S.ComplexInfinity, S.NaN)
        if is_singular and shape.scope.varies(value):
            other = extremum(Max, *(end for end in lower.args if end != start))
            return cases((tail(other), relation(other, ">", start)), (at_start, True))
        return Generic(value, lower > start, at_start) if is_singular else value

    if from_start or to_end:
        return tidy(law._cdf(upper) if from_start else at_lower(law._sf, S.One))
    return tidy(Either(law._cdf(upper) - at_lower(law._cdf, S.Zero), at_lower(law._sf, S.One) - law._sf(upper)))


def on_range(match: Match, shape: Shape, shift: Expr = S.Zero, scale: Expr = S.One) -> Match | None:
    """A match for (variable − shift)/scale on its family's whole support, moved and cut to the shape's range."""
    assert match.law is not None
    if any(gap.is_Number and gap <= 0 for gap in match.convergence):
        return replace(match, law=None)
    law, support = match.law.specific(), match.law.support
    lower, upper = (end if is_infinite(end) else tidy((end - shift) / scale) for end in (shape.lower, shape.upper))
    whole_below, whole_above = same(lower, support.lower), same(upper, support.upper)
    if whole_below and whole_above:
        return replace(match, rule=law.family, law=moved(law, shift, scale))
    mass = probability(law, lower, upper, shape)
    cut = Truncated.of(law, -oo if whole_below else lower, oo if whole_above else upper)
    return replace(match, rule=cut.family, normaliser=match.normaliser * mass, law=moved(cut, shift, scale))


def all_positive(shape: Shape, *values: Expr) -> bool:
    return all(map(shape.facts.positive, values))
