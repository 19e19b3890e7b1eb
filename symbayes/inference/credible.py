"""Credible sets other than the equal-tailed and highest-density ones."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Basic, Dummy, Expr, oo

from symbayes.algebra import Facts, mentions
from symbayes.errors import DomainError
from symbayes.families import Distribution, Normal
from symbayes.families.arguments import as_probability, undecided
from symbayes.inference.ranges import between
from symbayes.special import IntegerLevelSet, LevelSet, Requirement, Where


def smallest_set(law: Distribution, level: Expr, size: Callable[[Expr], Expr]) -> Basic:
    """{q: π(q | x) ≥ c·size(q)}, whose integral of `size` is the least among sets of that probability."""
    x = Dummy("k", integer=True) if law.on_integers else Dummy("t", real=True)
    weight, ends = size(x), (law.support.lower, law.support.upper)
    if not (law.continuous or law.on_integers):
        raise DomainError("a smallest set needs a law with a density, or one on the integers")
    if not Facts([*law.conditions, *between(x, *ends, closed=law.on_integers)]).nonnegative(weight):
        raise DomainError(f"a measure of size must not be negative, which is not known of {size(Dummy('t'))}")
    if not mentions(weight, {x}):
        return law.hpd(level)
    level, rules = as_probability(level, "a credible set's level", above_zero=True)
    bare, kind = law.under(()), IntegerLevelSet if law.on_integers else LevelSet
    return Where(kind(x, bare.density(x) / weight, bare.pdf(x), bare.cdf(x), *ends, level), *law.conditions, *rules)


def normal_approximation(law: Distribution) -> Distribution:
    """The normal law with the same mean and variance."""
    bare = law.under(())
    mean, variance = bare.mean(), bare.variance()
    message = "a normal approximation needs a variance that is positive and finite"
    rules = undecided([Requirement(variance, "<", oo, message), Requirement(variance, ">", 0, message)])
    return Normal.of(mean=mean, var=variance).under((*law.conditions, *rules))
