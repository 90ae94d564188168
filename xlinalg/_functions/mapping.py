"""Checks the caller's function of the eigenvalues, and what it returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xlinalg._adapters import adapter_for
from xlinalg._core.arrays import Array


def require_callable(func: object) -> None:
    if not callable(func):
        raise TypeError(f"func must be an elementwise function, got {type(func).__name__}")


def checked(xp: Any, func: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """`func`, with results in the precision of the eigenvalues, and complex if those are."""
    return lambda w: _like(xp, func(w), w)


def _like(xp: Any, mapped: Array, w: Array) -> Array:
    if getattr(mapped, "shape", None) != w.shape:
        got = f"shape {tuple(mapped.shape)}" if hasattr(mapped, "shape") else type(mapped).__name__
        raise ValueError(
            f"func must be elementwise: for eigenvalues of shape {tuple(w.shape)} it returned {got}"
        )
    if adapter_for(mapped) is not adapter_for(w):
        raise TypeError(
            f"func must work in the library of a: for {type(w).__name__} eigenvalues it returned "
            f"{type(mapped).__name__}"
        )
    dtype = w.dtype
    if mapped.dtype in (xp.complex64, xp.complex128):
        dtype = xp.complex64 if dtype in (xp.float32, xp.complex64) else xp.complex128
    return mapped if mapped.dtype == dtype else xp.astype(mapped, dtype)
