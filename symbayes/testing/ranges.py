"""How the error of a function grows with the range of its inputs."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from random import Random
from typing import Any

from symbayes.errors import DomainError, SymbayesError
from symbayes.oracle import Oracle
from symbayes.testing.accuracy import Point, measurements, truth
from symbayes.testing.domains import Range, Space
from symbayes.testing.search import condition_number

DECADES, POINTS, LENGTH, ALLOWED = (1, 3, 6, 12), 150, 5, 32


def described(function: Callable[..., Any], oracle: Oracle) -> list[str]:
    """Lines that give the worst error in each range, as a multiple of what rounding the inputs and result causes."""
    worst, count, lines, held = 0.0, 0, [], None
    for decades in DECADES:
        for point in _points(oracle, 10.0**decades):
            if not isinstance(true := truth(oracle, point), SymbayesError):
                error, count = measurements(function, oracle, point, true)[0].ulps, count + 1
                if error > worst:
                    condition = condition_number(oracle, point)
                    worst = max(worst, error / (1 + (condition if math.isfinite(condition) else 0)))
        held = decades if count and worst <= ALLOWED else held
        lines.append(f"  1e-{decades} to 1e{decades}: {f'{worst:.3g}' if count else 'none legal'} ({count} points)")
    where = f"inputs of size 1e-{held} to 1e{held}" if held else "none of these ranges"
    return [
        "Worst error measured, as a multiple of what rounding the inputs makes unavoidable, by size of input:",
        *lines,
        f"A bound of {ALLOWED} held for {where}. Nothing checks it at run time.",
    ]


def _points(oracle: Oracle, most: float) -> Iterator[Point]:
    """With every input positive, and with each one negative that may be."""
    spaces, random = [], Random(0)
    for negative in (None, *oracle.names):
        ends = {name: (-most, -1 / most) if name == negative else (1 / most, most) for name in oracle.names}
        with suppress(DomainError):
            domain = {n: Range(*own, length=LENGTH if n in oracle.sequences else None) for n, own in ends.items()}
            spaces.append(Space(oracle, domain))
    return (random.choice(spaces).draw(random) for _ in range(POINTS * bool(spaces)))
