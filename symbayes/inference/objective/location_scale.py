"""Reads a law as location + scale × a standard variable."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from sympy import Basic, Expr, S

from symbayes.algebra import mentions, square_root, tidy
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.scope import Scope
from symbayes.families import Distribution, Family
from symbayes.families.multivariate_base import Multivariate
from symbayes.special import is_infinite


class Standardised(NamedTuple):
    location: Expr
    scale: Expr
    standard: Distribution


def standardised(law: Distribution, scope: Scope, symbols: frozenset[Basic]) -> Standardised | None:
    """The parameters only suggest a location and a scale. They count if the law that is left is free of the symbols."""
    if not isinstance(law, Family) or isinstance(law, Multivariate) or not law.continuous:
        return None
    named = {name: value for name, value in law.parameters.items() if not is_infinite(value)}
    locations = [named[name] for name in ("mean", "loc", "lower") if name in named]
    scales = [named[name] for name in ("scale", "minimum") if name in named]
    scales += [square_root(named["var"])] if "var" in named else [1 / named["rate"]] if "rate" in named else []
    scales += [named["upper"] - named["lower"]] if {"lower", "upper"} <= named.keys() else []
    for location, scale in product([*locations, S.Zero], map(scope.facts.refine, scales)):
        if (standard := law.affine(1 / scale, -location / scale)) is not None:
            standard = standard.map(lambda part: tidy(scope.facts.refine(part)))
            if not mentions(expressions_of(standard), symbols):
                return Standardised(location, scale, standard)
    return None
