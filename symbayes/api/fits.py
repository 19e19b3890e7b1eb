"""Fits that generated code speeds up."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace as updated
from functools import partial
from typing import Any

from sympy import Basic

from symbayes.inference import fits
from symbayes.inference.sweeps import Sweep


def fitted(
    sweep: Sweep, start: Mapping[Basic, Any], steps: int | None = None, coded: Sweep | None = None
) -> dict[Basic, Basic]:
    """As `inference.fits.fitted`. On a long run, the sweep's NumPy module covers the way to the fixed point.

    `coded` is the same sweep in a form that suits floats better.
    """
    return fits.fitted(sweep, start, steps, partial(_in_floats, updated(coded or sweep, objective=None)))


def _in_floats(sweep: Sweep, data: dict[str, Any]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    from symbayes.render.code.sweeps.module import module  # which loads SciPy

    namespace: dict[str, Any] = {}
    exec(compile(module(sweep, "numpy"), "<symbayes code>", "exec"), namespace)
    return namespace["prepare"](data)[1]
