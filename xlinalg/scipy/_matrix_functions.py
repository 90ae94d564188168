"""The drop-in's `sqrtm`, `logm` and `expm`.

Where xlinalg has a failure, SciPy has a habit: a complex result for a real matrix, or warnings and
infinities. The first is kept for every array. For the rest a NumPy array goes to SciPy itself.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import array_api_compat
import numpy as np
import scipy.linalg

from xlinalg._adapters import adapter_for
from xlinalg._adapters import numpy as eager
from xlinalg._backends.cpu import simd
from xlinalg._core.arrays import Array
from xlinalg._core.errors import LinAlgError
from xlinalg._core.status import Status
from xlinalg._decompositions.matrix_functions import api
from xlinalg.scipy import _conventions

_USUAL_DTYPES = np.typecodes["AllInteger"] + "fdFD"
_LEFT_OUT: Any = object()
# For a few small matrices, SciPy's `sqrtm` and `expm` take less than the fixed cost of our call.
_LEAST_BATCH, _LEAST_ORDER = 10, 65
# The CPU kernels have less. Up to this order they take even one root, though SciPy can be faster:
# SciPy's tests want the same result for a matrix alone as in a stack.
_LARGEST_LONE_ORDER = 16


def expm(A: Array, *, device: str | None = None) -> Array:
    """`scipy.linalg.expm`, solved by `xlinalg.expm`."""
    return _serve(api.expm, A, device)


if TYPE_CHECKING or _conventions.SINCE_1_18:

    def sqrtm(A: Array, *, device: str | None = None) -> Array:
        """`scipy.linalg.sqrtm`, solved by `xlinalg.sqrtm`."""
        return _serve(api.sqrtm, A, device)

    def logm(A: Array, *, device: str | None = None) -> Array:
        """`scipy.linalg.logm`, solved by `xlinalg.logm`."""
        return _serve(api.logm, A, device)

else:

    def sqrtm(
        A: Array, disp: bool = _LEFT_OUT, blocksize: int = _LEFT_OUT, *, device: str | None = None
    ) -> Array:
        """`scipy.linalg.sqrtm`, solved by `xlinalg.sqrtm`."""
        return _serve(api.sqrtm, A, device, disp=disp, blocksize=blocksize)

    def logm(A: Array, disp: bool = _LEFT_OUT, *, device: str | None = None) -> Array:
        """`scipy.linalg.logm`, solved by `xlinalg.logm`."""
        return _serve(api.logm, A, device, disp=disp)


def _serve(function: Callable[..., Array], given: Any, device: str | None, **old: Any) -> Array:
    """`old` are the arguments that SciPy has deprecated. It serves the calls that give one."""
    scipys = getattr(scipy.linalg, function.__name__)
    if old := {name: value for name, value in old.items() if value is not _LEFT_OUT}:
        return scipys(given, **old)
    a = np.asarray(given) if adapter_for(given) is eager else _conventions.as_scipy_converts(given)
    if adapter_for(a) is not eager:
        if function is api.expm:
            return function(a, errors="nan", device=device)
        with _conventions.failures_in_scipys_terms():
            return _complex_if_need_be(function, a, device)
    is_stack = a.ndim >= 2 and a.size and a.shape[-2] == a.shape[-1] > 1
    if is_stack and a.dtype.char in _USUAL_DTYPES and (device or _gains(function, a)):
        # SciPy's logarithm is always in double precision.
        wide = np.promote_types(a.dtype, np.float64) if function is api.logm else a.dtype
        with contextlib.suppress(LinAlgError):
            return _complex_if_need_be(function, np.asarray(a, wide), device)
    return scipys(a)


def _gains(function: Callable[..., Array], a: Array) -> bool:
    n = a.shape[-1]
    if function is api.logm or n >= _LEAST_ORDER or a.size >= _LEAST_BATCH * n * n:
        return True
    are_roots = function is api.sqrtm and a.size > n * n
    return (n <= _LARGEST_LONE_ORDER or are_roots) and simd.widest_build() is not None


def _complex_if_need_be(function: Callable[..., Array], a: Array, device: str | None) -> Array:
    try:
        return function(a, errors="raise", device=device)
    except LinAlgError as error:
        if set(error._failures) != {Status.NOT_REAL}:
            raise
    xp = array_api_compat.array_namespace(a)
    is_single = xp.isdtype(a.dtype, "real floating") and xp.finfo(a.dtype).bits <= 32
    as_complex = xp.astype(a, xp.complex64 if is_single else xp.complex128)
    return function(as_complex, errors="raise", device=device)
