"""Bounds on how far a weight strays from its mean over one unknown.

E|q| is finite exactly where the conditional mean of q and its spread about that mean are both integrable over the
other unknowns. So a/b has no mean, although its mean given b is 0: its spread, 1/|b|, has none.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

import sympy
from sympy import Add, Basic, Dummy, Expr, Max, Min, Mul, Piecewise, S, Tuple, oo, sqrt

from symbayes.algebra import coefficients, collect, tidy
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.existence import has_guard, unguarded
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.matrices.conditional import MatrixConditional
from symbayes.calculus.nodes import dimensions
from symbayes.calculus.rules.table import TableConditional
from symbayes.calculus.scope import Scope
from symbayes.families import (
    Bernoulli,
    Beta,
    Binomial,
    Distribution,
    Exponential,
    Family,
    Gamma,
    Laplace,
    Normal,
    Point,
    Poisson,
    Uniform,
)
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.families.multivariate_simplex import Dirichlet
from symbayes.special import Element, Member, Phi, free
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_nodes import Scalar

Bound = list[Expr]
"""Functions of the other unknowns. The spread is at most a constant times the sum of their absolute values."""
_BOUNDED = (sympy.sin, sympy.cos, sympy.atan, sympy.erf, sympy.tanh, sympy.sign, Phi)
_POLYNOMIAL = (Tuple, Max, Min, sympy.Abs, sympy.Transpose, sympy.MatrixBase, Element, Member, Scalar)
_STANDARD = Dummy("z", real=True)


def is_bounded(value: Expr, scope: Scope) -> bool:
    """Whether some constant is known to bound its absolute value. The scope knows the unknowns' supports."""
    facts = scope.facts
    if not scope.varies(value):
        return not has_guard(value)
    if isinstance(value, _BOUNDED):
        return True
    if isinstance(value, Piecewise):
        return all(is_bounded(branch, scope) for branch, _ in value.args)
    if isinstance(value, sympy.exp):
        return all(facts.nonnegative(-term) or is_bounded(term, scope) for term in Add.make_args(value.args[0]))
    if value.is_Pow and not scope.varies(value.exp) and facts.nonnegative(value.exp):
        return is_bounded(value.base, scope)
    if (value.is_Add or value.is_Mul or isinstance(value, (Max, Min, sympy.Abs))) and all(
        is_bounded(part, scope) for part in value.args
    ):
        return True
    if not value.args or getattr(value, "indices", None):
        return facts.at_most(value, S.One) and facts.at_most(S.NegativeOne, value)
    # Such as τ²/(τ² + σ²), whose reciprocal is a positive constant plus terms that are never negative.
    terms = collect(tidy(value ** (-2 if value.has(S.Half, -S.Half) else -1)), scope.unknowns)
    return facts.positive(terms.get(S.One, S.Zero)) and all(facts.nonnegative(c * f) for f, c in terms.items())


def has_all_moments(value: Basic, light: Container[Basic], scope: Scope) -> bool:
    """Whether it grows at most as a polynomial in the `light` unknowns, which have every moment."""
    if not scope.varies(value) or value in light or isinstance(value, _BOUNDED):
        return not has_guard(value)
    if isinstance(value, Piecewise):
        return all(has_all_moments(branch, light, scope) for branch, _ in value.args)
    if value.is_Pow:
        return bool(value.exp.is_Number and value.exp > 0) and has_all_moments(value.base, light, scope)
    is_polynomial = value.is_Add or value.is_Mul or isinstance(value, _POLYNOMIAL)
    return is_polynomial and all(has_all_moments(part, light, scope) for part in value.args)


def light_unknowns(conditionals: Sequence[Conditional], scope: Scope) -> set[Basic]:
    """Those whose every moment is finite, because their tails and those of their parents are exponential."""
    light: set[Basic] = set()
    for conditional in reversed(conditionals):
        law = conditional.named
        if isinstance(law, (Normal, MvNormal, Laplace, Poisson, Binomial, Bernoulli, Uniform)):
            sizes = expressions_of(law)
        elif isinstance(law, (Gamma, Exponential)):
            sizes = Tuple(*law.args[:-1], 1 / law.args[-1])
        elif isinstance(law, (Beta, Dirichlet)) or isinstance(conditional, TableConditional):
            sizes = Tuple()
        else:
            continue
        light |= {conditional.unknown.symbol} if has_all_moments(sizes, light, scope) else set()
    return light


def bounds(conditional: Conditional, weight: Expr, scope: Scope) -> Iterator[tuple[Bound, bool]]:
    """Bounds, the cheapest first, each with whether the spread is at least a constant times it, too."""
    x = conditional.variable
    terms = {function: c for function, c in collect(weight, frozenset((x,))).items() if function is not S.One}
    if not conditional.parents and all(free(function) & scope.unknowns <= {x} for function in terms):
        yield list(terms.values()), True
        return
    if isinstance(conditional, MatrixConditional):
        if (deviation := conditional.deviation(weight)) is not None:
            yield [deviation], True
            return
    elif (polynomial := coefficients(weight, x)) and (
        found := _by_location_and_scale(conditional, weight, scope)
    ) is not None:
        yield found, True
        return
    elif polynomial and len(polynomial) == 2 and conditional.is_plain and conditional.named:
        variance = conditional.named.under(()).variance()
        if not (has_guard(variance) or dimensions(variance)):
            yield [polynomial[1] * sqrt(tidy(variance))], False
    found, is_sharp = [], len(terms) == 1 and not is_matrix(x)
    for function, coefficient in terms.items():
        kept = Mul(*(factor for factor in Mul.make_args(function) if not is_bounded(factor, scope)))
        is_signed = not scope.facts.direction(kept)
        is_sharp &= kept == function and not is_signed
        # |f| ≤ 1 + f².
        size, existence = unguarded(conditional.average(kept ** (1 + is_signed)) if x in free(kept) else kept, scope)
        if is_signed and (existence.finite is not S.true or dimensions(size)):
            return
        found += [coefficient * size, *([coefficient] if is_signed else [])]
    yield found, is_sharp and (bool(conditional.parents) or not isinstance(conditional.named, Family))


def _by_location_and_scale(conditional: Conditional, weight: Expr, scope: Scope) -> Bound | None:
    """With x = location + scale·z, each power of z has a coefficient that must be integrable."""
    if conditional.named is not None:
        parts = [(S.One, conditional.named)]
    elif all(piece.law is not None for piece in conditional.pieces):
        parts = [(conditional.measure.share(piece.normaliser), piece.law) for piece in conditional.pieces if piece.law]
    else:
        return None
    found = []
    for share, law in parts:
        if (standard := _standardised(law, scope)) is None:
            return None
        powers = coefficients(weight.xreplace({conditional.variable: standard}), _STANDARD) or []
        found += [share * coefficient for coefficient in powers[len(parts) == 1 :]]
    return found


def _standardised(law: Distribution, scope: Scope) -> Expr | None:
    """A variable with this law, in terms of one whose law mentions no unknown."""
    if isinstance(law, Point):
        return law.args[0]
    if not scope.varies(expressions_of(law)):
        return _STANDARD
    if not (isinstance(law, Family) and law.continuous):
        return None
    named = law.parameters
    if isinstance(law, Normal):
        return named["mean"] + sqrt(named["var"]) * _STANDARD
    if isinstance(law, Uniform):
        return law.support.lower + tidy(law.support.upper - law.support.lower) * _STANDARD
    location = named.get("loc", S.Zero)
    scale = named.get("scale", named.get("minimum", 1 / named.get("rate", S.One)))
    others = (value for name, value in named.items() if name not in ("loc", "scale", "minimum", "rate"))
    is_fixed = not scope.varies(Tuple(*others)) and (law.support.upper is oo or not scope.varies(scale))
    return location + scale * _STANDARD if is_fixed else None
