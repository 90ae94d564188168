"""The drop-in's `svd`, `svdvals`, `polar` and `pinv`.

Since 1.18, SciPy serves stacks without a loop in Python for all of them but `polar`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from xlinalg._adapters import namespace_of
from xlinalg._core.arrays import Array
from xlinalg._decompositions.svd import api as _svd
from xlinalg._decompositions.svd import pinv as _pinv
from xlinalg._decompositions.svd import polar as _polar
from xlinalg.scipy._conventions import (
    SINCE_1_18,
    as_scipy_converts,
    failures_in_scipys_terms,
    operands,
    packed,
)

_LOOPS = not SINCE_1_18


class _AnyDriver(str):
    """SciPy's default, from a caller that does not need SciPy's signs."""


ANY_DRIVER = _AnyDriver("gesdd")


def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
    *,
    device: str | None = None,
) -> Any:
    """`scipy.linalg.svd`, solved by `xlinalg.svd`."""
    if not isinstance(lapack_driver, str):
        raise TypeError(f"lapack_driver must be a string, got {lapack_driver!r}")
    a, _ = operands(as_scipy_converts(a), None, False, False, loops=_LOOPS, square=False)
    if compute_uv and full_matrices and max(a.shape[-2:]) ** 2 > np.iinfo(np.int32).max:
        raise ValueError(
            f"the full basis for shape {tuple(a.shape)} would overflow LAPACK's integers, as in "
            "SciPy: pass full_matrices=False, or use xlinalg.svd"
        )
    if not check_finite and lapack_driver == "gesdd":
        _refuse_nan(a)
    # Naming LAPACK's driver keeps SciPy's signs of the vectors, but shuts out the CPU kernels.
    is_free = lapack_driver is ANY_DRIVER or (lapack_driver == "gesdd" and not compute_uv)
    with failures_in_scipys_terms():
        results = _svd.svd(
            a, full_matrices, compute_uv, False, check_finite, None if is_free else lapack_driver,
            errors="raise", device=device,
        )  # fmt: skip
    if not compute_uv:
        return results
    return list(results) if _LOOPS and a.ndim > 2 else tuple(results)


def svdvals(
    a: Array, overwrite_a: bool = False, check_finite: bool = True, *, device: str | None = None
) -> Array:
    """`scipy.linalg.svdvals`, solved by `xlinalg.svdvals`."""
    return svd(a, compute_uv=False, check_finite=check_finite, device=device)


def polar(a: Array, side: str = "right", *, device: str | None = None) -> Any:
    """`scipy.linalg.polar`, solved by `xlinalg.polar`."""
    a, _ = operands(as_scipy_converts(a), None, False, False, loops=True, square=False)
    with failures_in_scipys_terms():
        return packed(_polar.polar(a, side, errors="raise", device=device), loops=True)


def pinv(
    a: Array,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
    device: str | None = None,
) -> Any:
    """`scipy.linalg.pinv`, solved by `xlinalg.pinv`."""
    a, _ = operands(as_scipy_converts(a), None, False, False, loops=_LOOPS, square=False)
    if not check_finite:
        _refuse_nan(a)
    with failures_in_scipys_terms():
        results = _pinv.pinv(
            a, atol=atol, rtol=rtol, return_rank=return_rank, check_finite=check_finite,
            errors="raise", device=device,
        )  # fmt: skip
    if not return_rank:
        return results
    inverse, rank = results
    if isinstance(rank, np.ndarray | np.generic):
        rank = rank.astype(int)[()]
    return [inverse, rank] if _LOOPS and a.ndim > 2 else (inverse, rank)


def _refuse_nan(a: Array) -> None:
    """xGESDD does, whatever `check_finite` says."""
    xp = namespace_of(a)
    if xp.any(xp.isnan(a)):
        raise ValueError("a has a NaN entry")
