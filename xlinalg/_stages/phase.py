"""Fixes the sign or phase of vectors, in Array API operations that torch and JAX differentiate.

The pivot of a column is its first entry whose size is within 1% of the largest. The largest itself
would not do: in a symmetric structure several entries tie, and rounding would choose among them.
"""

from __future__ import annotations

from typing import Any

import array_api_compat

from xlinalg._adapters import adapter_for
from xlinalg._core.arrays import Array

_NEARLY = 0.99


def phases_of(vectors: Array) -> Array:
    """For (..., n, k) columns, the (..., 1, k) unit factors that make each pivot real and positive.

    For a column of zeros the factor is one.
    """
    xp = _namespace(vectors)
    if 0 in vectors.shape:
        shape = (*vectors.shape[:-2], 1, vectors.shape[-1])
        return xp.ones(shape, dtype=vectors.dtype, device=array_api_compat.device(vectors))
    return _phases(xp, vectors, _is_pivot(xp, vectors))


def with_fixed_phases(vectors: Array) -> Array:
    """``vectors * phases_of(vectors)``, less the imaginary part that rounding leaves in a pivot."""
    if 0 in vectors.shape:
        return vectors
    xp = _namespace(vectors)
    is_pivot = _is_pivot(xp, vectors)
    turned = vectors * _phases(xp, vectors, is_pivot)
    if turned.dtype not in (xp.complex64, xp.complex128):
        return turned
    # A failed matrix stays NaN in both parts.
    is_pivot = is_pivot & ~xp.isnan(turned)
    return xp.where(is_pivot, xp.astype(xp.real(turned), turned.dtype), turned)


def _namespace(array: Array) -> Any:
    # torch.compile cannot trace the lookup's cache.
    return getattr(adapter_for(array), "xp", None) or array_api_compat.array_namespace(array)


def _is_pivot(xp: Any, vectors: Array) -> Array:
    sizes = xp.abs(vectors)
    is_large = sizes > _NEARLY * xp.max(sizes, axis=-2, keepdims=True)
    first = xp.argmax(xp.astype(is_large, xp.int8), axis=-2, keepdims=True)
    return xp.arange(vectors.shape[-2], device=getattr(vectors, "device", None))[:, None] == first


def _phases(xp: Any, vectors: Array, is_pivot: Array) -> Array:
    pivots = xp.sum(xp.where(is_pivot, vectors, 0), axis=-2, keepdims=True)
    ones = xp.ones_like(pivots)
    if pivots.dtype not in (xp.complex64, xp.complex128):
        return xp.where(pivots < 0, -ones, ones)
    pivots = xp.where(pivots == 0, ones, pivots)
    # By parts: complex division may square its divisor, and torch cannot vmap `xp.conj`.
    size = xp.abs(pivots)
    cosine, sine = (xp.astype(part(pivots) / size, pivots.dtype) for part in (xp.real, xp.imag))
    return cosine - 1j * sine
