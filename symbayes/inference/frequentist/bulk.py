"""Bounds on a posterior cdf for thousands of outcomes at once.

The target is monotone in each of two or three independent unknowns. On a grid that all the outcomes share, a cell
lies below the truth if its highest corner does, and above it if its lowest corner does. Adding the cells' exact
probabilities bounds the cdf on both sides, whatever the grid.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import erfc
from typing import Any

import numpy as np
import sympy
from sympy import Basic, Expr

from symbayes.algebra import tidy
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.densities import expressions_of
from symbayes.errors import UnsupportedError
from symbayes.inference.posterior import Posterior
from symbayes.oracle import substitute
from symbayes.special import free, nodes

FEWEST_OUTCOMES, MOST_LAWS = 50, 250
CELLS, LAST_CELLS, QUANTILES, REACH = 1500, 1 << 14, 33, 4.3
# Room for rounding in the target and in SciPy's cdfs.
SLACK = 1e-9
_PLAIN = (sympy.Symbol, sympy.Number, sympy.Add, sympy.Mul, sympy.Pow, sympy.exp, sympy.log)


class Axis:
    """One unknown: its distinct posterior laws, and a grid along which the target rises."""

    def __init__(
        self, conditional: Conditional, direction: int, outcomes: Sequence[Mapping[str, Any]], cells: int
    ) -> None:
        names = sorted(symbol.name for symbol in free(expressions_of(conditional.law)))
        keys: dict[tuple[Any, ...], int] = {}
        self.which = np.array([keys.setdefault(tuple(o[name] for name in names), len(keys)) for o in outcomes])
        if len(keys) > MOST_LAWS:
            raise UnsupportedError(f"{conditional.variable} has more than {MOST_LAWS} posterior laws")
        laws = [
            conditional.law.map(partial(substitute, values=dict(zip(names, k, strict=True)))).to_scipy() for k in keys
        ]
        levels = [erfc(-z / 2**0.5) / 2 for z in np.linspace(-REACH, REACH, QUANTILES)]
        marks = np.unique([law.ppf(levels) for law in laws])
        marks = marks[(marks > laws[0].support()[0]) & (marks < laws[0].support()[1])]
        self.grid = np.interp(np.linspace(0, len(marks) - 1, cells + 1), np.arange(len(marks)), marks)[::direction]
        self.passed = np.array([law.cdf(self.grid) if direction > 0 else law.sf(self.grid) for law in laws])
        """Each law's probability before each point of the grid."""


def cdf_bounds(
    posterior: Posterior, target: Expr, truth: float, outcomes: Sequence[Mapping[str, Any]]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Lower and upper bounds on P(target ≤ truth | outcome); None where the method does not apply."""
    conditionals = [conditional for conditional in posterior.trace.conditionals if conditional.variable in free(target)]
    is_plain = all(isinstance(node, _PLAIN) for node in nodes(target)) and len(conditionals) == len(free(target))
    is_apart = all(
        not conditional.parents and not conditional.unknown.plates and conditional.law.continuous
        for conditional in conditionals
    )
    if not (is_plain and is_apart and len(conditionals) in (2, 3) and len(outcomes) >= FEWEST_OUTCOMES):
        return None
    directions = [_direction(posterior, target, conditional.variable) for conditional in conditionals]
    sizes = [LAST_CELLS] * 2 if len(conditionals) == 2 else [CELLS, CELLS, LAST_CELLS]
    if not all(directions):
        return None
    try:
        axes = [
            Axis(conditional, d, outcomes, size)
            for conditional, d, size in zip(conditionals, directions, sizes, strict=True)
        ]
    except UnsupportedError:
        return None
    function = sympy.lambdify([conditional.variable for conditional in conditionals], target, "numpy", dummify=True)
    margin = SLACK * max(abs(truth), 1)
    lower = _total(axes, _points_below(function, axes, truth - margin), is_upper=False)
    upper = _total(axes, _points_below(function, axes, truth + margin), is_upper=True)
    return lower - SLACK, upper + SLACK


def _direction(posterior: Posterior, target: Expr, variable: Basic) -> int:
    """0 unless the target is monotone in the variable, and has no pole."""
    facts = posterior.scope.facts
    poles = (node.base for node in nodes(target) if node.is_Pow and not node.exp.is_positive)
    if any(0 in facts.signs(base) for base in poles):
        return 0
    return facts.direction(tidy(target.diff(variable))) or 0


def _points_below(function: Callable[..., Any], axes: list[Axis], level: float) -> np.ndarray:
    """At each corner of the other axes, how many points of the last one keep the target below the level."""
    corners, grid = np.ix_(*(axis.grid for axis in axes[:-1])), axes[-1].grid
    found = np.zeros(np.broadcast(*corners).shape, dtype=np.int32)
    for bit in reversed(range(len(grid).bit_length())):
        trial = np.minimum(found + (1 << bit), len(grid))
        np.copyto(found, trial, where=function(*corners, grid[trial - 1]) < level)
    return found


def _total(axes: list[Axis], counts: np.ndarray, is_upper: bool) -> np.ndarray:
    *others, last = axes
    counts = counts[(slice(None, -1) if is_upper else slice(1, None),) * len(others)]
    passed = np.pad(last.passed, ((0, 0), (0, 1) if is_upper else (1, 0)), constant_values=int(is_upper))
    masses = [np.diff(axis.passed) for axis in others]
    tables = [masses[0] @ row[counts] for row in passed]
    table = np.array(tables) @ masses[1].T if len(others) == 2 else np.array(tables)
    beyond = sum((1 - mass.sum(axis=1))[axis.which] for mass, axis in zip(masses, others, strict=True))
    return table[last.which, *(axis.which for axis in others)] + beyond * is_upper
