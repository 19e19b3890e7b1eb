"""A vector of which linear functions are observed exactly, in coordinates along the plane that they leave it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sympy import Basic, S

from symbayes.check.arrays import Array, Values, size_of, value_of
from symbayes.errors import UnsupportedError


def on_plane(vector: Basic, gaps: Sequence[Basic], at: Values, coordinates: Any) -> tuple[Array, Array]:
    """Values at which every gap is 0, and the log Jacobian, det(AAᵀ)^(−1/2) for the gaps Ax + c."""

    def gap(x: Array) -> Array:
        found = [value_of(each, {**at, vector.name: x}) for each in gaps]
        count = max(map(len, found))
        return np.hstack([np.broadcast_to(v.reshape(len(v), -1), (count, v[0].size)) for v in found])

    size = size_of(S(vector.shape[0]), at)
    offset = gap(np.zeros((1, size)))
    design = np.stack([gap(unit[None])[0] - offset[0] for unit in np.eye(size)], axis=1)
    _, singular, axes = np.linalg.svd(design)
    x = -offset @ np.linalg.pinv(design).T
    for axis in axes[len(design) :]:
        x = x + coordinates.real(True)[:, None] * axis
    if len(design) > size or singular.min() < 1e-9 or (abs(gap(x)) > 1e-6 * (1 + abs(x).max(axis=1))[:, None]).any():
        raise UnsupportedError(f"it cannot solve for {vector}, as what is observed of it is no fixed linear function")
    return x, np.full(1, -np.log(singular).sum())
