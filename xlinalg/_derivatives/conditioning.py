"""Tells which matrices have eigenvectors too dependent for V f(w) V^-1."""

from __future__ import annotations

from typing import Any

import numpy as np

from xlinalg._core.arrays import Array
from xlinalg._core.errors import failure_error
from xlinalg._core.status import Status


def are_dependent(xp: Any, v: Array, inverse: Array) -> Array:
    """Whether cond(V) exceeds eps^(-2/3). False for a V of NaN, which has failed already."""
    if v.shape[-1] == 0:
        return xp.any(xp.isnan(v), axis=(-2, -1))
    limit = float(xp.finfo(v.dtype).eps) ** (-2 / 3)
    return ~(_norm(xp, v) * _norm(xp, inverse) <= limit) & ~xp.isnan(v[..., 0, 0])


def require_independent(dependent: Array, start: tuple[int, ...] | int = 0) -> None:
    """`dependent` is a NumPy array, for the part of a stack that begins at `start`."""
    if dependent.any():
        raise failure_error({Status.DEPENDENT_VECTORS: np.argwhere(dependent) + start})


def _norm(xp: Any, x: Array) -> Array:
    """The 2-norm from below, by the power method. Other norms would overstate it up to n times."""
    index = xp.arange(1, x.shape[-1] + 1, device=getattr(x, "device", None))
    vector = xp.sin(xp.astype(index, x.dtype) ** 2)[:, None]
    for _ in range(2):
        vector = vector / xp.linalg.vector_norm(vector, axis=-2, keepdims=True)
        image = x @ vector
        image = image / xp.linalg.vector_norm(image, axis=-2, keepdims=True)
        vector = _conj(xp, _conj(xp, image).mT @ x).mT
    return xp.linalg.vector_norm(vector[..., 0], axis=-1)


def _conj(xp: Any, x: Array) -> Array:
    # torch cannot vmap what the standard's name stands for.
    return x.conj() if hasattr(x, "conj") else xp.conj(x)
