"""Calls SciPy's LAPACK and BLAS on each matrix of a stack, without the GIL.

The routines are those that `scipy.linalg.cython_lapack` exports. Unlike the f2py wrappers they are
all there, and their arguments can be prepared once for the whole stack.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
from typing import Any, NamedTuple

import numpy as np

from xlinalg._core.arrays import Array, DType

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_COMPLEX_KINDS = {"sy": "he", "or": "un"}
_BLAS_ROUTINES = ("gemm", "gemv", "trsm", "trmm", "syrk")
_REMEMBERED_QUERIES = 1024
_work_lengths: dict[tuple[object, ...], dict[int, int]] = {}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Work(NamedTuple):
    """Stands for two arguments: a work array, as long as the routine asks for, and its length."""

    dtype: DType
    extra: int = 0


@functools.cache
def integer() -> DType:
    """LAPACK's integer type, seen from how much of a 64-bit word it writes."""
    version = np.full(3, -1, np.int64)
    _function("cython_lapack", "ilaver")(*(version.ctypes.data + 8 * k for k in range(3)))
    return np.dtype(np.int64 if 0 < version[0] < 100 else np.int32)


def can_count(length: int) -> bool:
    """Whether LAPACK's integers hold a work array's length, with room for what `run` adds."""
    return length < np.iinfo(integer()).max - 2**23


def scratch(length: int, dtype: DType) -> Array:
    """An array that all the matrices share."""
    return np.empty((1, max(1, length)), dtype)


def run(routine: str, dtype: DType, count: int, *arguments: str | int | Array | Work) -> Array:
    """Call a routine, named as for real matrices and without prefix, `count` times.

    An array has an entry along its first axis for each call, or a single one that the calls share.
    Each entry is contiguous. LAPACK's last argument is left out, and returned for every call.
    """
    is_blas = routine in _BLAS_ROUTINES
    if dtype.kind == "c":
        routine = _COMPLEX_KINDS.get(routine[:2], routine[:2]) + routine[2:]
    name = _PREFIXES[dtype.char] + routine
    function = _function("cython_blas" if is_blas else "cython_lapack", name)
    info = np.zeros(count, integer())
    operands: list[Any] = [*arguments] if is_blas else [*arguments, info]
    if work := {k: x for k, x in enumerate(operands) if type(x) is Work}:
        # The lengths depend only on the options and the sizes.
        key = (name, *(x for x in arguments if not isinstance(x, np.ndarray)))
        lengths = _work_lengths.get(key) or _ask_lengths(function, operands, work)
        if len(_work_lengths) < _REMEMBERED_QUERIES:
            _work_lengths[key] = lengths
        arrays = {k: (scratch(length, work[k].dtype), length) for k, length in lengths.items()}
        operands = _with_work(operands, arrays)
    _call(function, count, operands)
    if (least := min(info.tolist())) < 0:
        raise RuntimeError(f"LAPACK's {name} refused its argument number {-least}")
    return info


def _ask_lengths(function: Any, operands: list[Any], work: dict[int, Work]) -> dict[int, int]:
    sizes = {k: np.zeros(1, x.dtype) for k, x in work.items()}
    _call(function, 1, _with_work(operands, {k: (size, -1) for k, size in sizes.items()}))
    # Single precision may have rounded a length down.
    return {k: int(size[0].real * (1 + 2**-22)) + 1 + work[k].extra for k, size in sizes.items()}


def _with_work(operands: list[Any], work: dict[int, tuple[Array, int]]) -> list[Any]:
    return [x for k, operand in enumerate(operands) for x in work.get(k, (operand,))]


def _call(function: Any, count: int, operands: list[Any]) -> None:
    # ctypes would not notice a missing argument, and LAPACK would then write anywhere.
    if len(operands) != len(function.argtypes):
        raise TypeError(f"expected {len(function.argtypes)} arguments, got {len(operands)}")
    addresses: list[Any] = [
        x.ctypes.data if isinstance(x, np.ndarray) else _constant(x) for x in operands
    ]
    function(*addresses)
    if count > 1:
        steps = [(k, x.strides[0]) for k, x in enumerate(operands) if np.ndim(x) and len(x) > 1]
        for _ in range(count - 1):
            for k, step in steps:
                addresses[k] += step
            function(*addresses)


@functools.lru_cache(maxsize=1024)
def _constant(value: str | int) -> bytes:
    """Bytes pass as a pointer to themselves, and LAPACK only reads these."""
    return value.encode() if isinstance(value, str) else bytes(integer().type(value).tobytes())


@functools.cache
def _function(module: str, name: str) -> Any:
    capsule = importlib.import_module(f"scipy.linalg.{module}").__pyx_capi__[name]
    signature = _capsule_name(capsule)
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * signature.count(b"*"))
    return prototype(_capsule_pointer(capsule, signature))
