"""Holds a derivative to a difference of the values on its two sides."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import mpmath
from sympy import Basic

from symbayes.check.points import Sampler
from symbayes.deferred import np
from symbayes.errors import DomainError, VerificationError
from symbayes.oracle import evaluate
from symbayes.special import free
from symbayes.special.matrices import is_symmetric

STEP, DIGITS, TOLERANCE, ATTEMPTS = Fraction(1, 10**8), 22, 1e-9, 8


def verify_slope(sampler: Sampler, value: Basic, slope: Basic, entry: str) -> Iterator[str]:
    name, place = entry.partition("[")[0], tuple(int(k) - 1 for k in re.findall(r"(?<=[\[ ,])\d+", entry))
    mirrors = any(symbol.name == name and symbol.is_Matrix and is_symmetric(symbol) for symbol in free(value))

    def at(answer: Basic, point: dict[str, Any], step: Fraction) -> Any:
        entries = np.array(point[name].tolist() if hasattr(point[name], "tolist") else point[name], dtype=object)
        for own in {place, place[::-1] if mirrors else place}:
            entries[own] = Fraction(str(entries[own])) + step
        found = evaluate(answer, {**point, name: entries.tolist()}, digits=DIGITS, atol=10.0**-DIGITS)
        return np.array(found, dtype=object)

    for point in sampler.points(ATTEMPTS):
        try:
            claimed, above, below = (
                at(*each) for each in ((slope, point, 0 * STEP), (value, point, STEP), (value, point, -STEP))
            )
        except (DomainError, IndexError):
            continue  # a kink, an edge, or a sample too short to have the entry
        with mpmath.workdps(DIGITS):
            gaps = np.abs((above - below) / (2 * STEP) - claimed)
            if np.any(gaps > TOLERANCE * (np.abs(claimed) + np.abs(above) + 1e-6)):
                raise VerificationError(f"the derivative in {entry} is {claimed}, which is not the values' difference")
        yield f"the derivative in {entry} equals a central difference"
        return
    raise VerificationError(f"no point was found at which {entry} can move both ways")
