"""NumPy arrays, and whatever NumPy turns into one, such as nested lists."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from xlinalg import _solve
from xlinalg._problem import Array, DType, Layout, Problem, describe
from xlinalg._routes import Device


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    a, b = _as_operands(a, b)
    return _solve.solve(None, layout_of(problem, a, b), a, b)


def locate(problem: Problem, a: Any, b: Any) -> tuple[Device, Layout]:
    return None, layout_of(problem, *_as_operands(a, b))


def layout_of(problem: Problem, a: Array, b: Array | None) -> Layout:
    """The layout for operands that have NumPy's shapes and dtypes."""
    if b is None:
        return describe(problem, a.shape, _dtype_name(a.dtype))
    return describe(problem, a.shape, _dtype_name(a.dtype), b.shape, _dtype_name(b.dtype))


@functools.lru_cache(maxsize=64)
def _dtype_name(dtype: DType) -> str:
    # NumPy builds the name anew each time, which a small call notices.
    return dtype.name


def refuse_sparse(operand: object) -> None:
    if hasattr(operand, "toarray") and hasattr(operand, "nnz"):
        raise TypeError(
            "sparse matrices are not supported: pass `.toarray()`, or use "
            "scipy.sparse.linalg.eigsh or eigs for a few eigenvalues"
        )


def for_transfer(operand: Any) -> Any:
    """An operand that is about to join one of another library, in a form that all of them take."""
    refuse_sparse(operand)
    if not isinstance(operand, list | tuple | np.ndarray):
        return operand
    # Through NumPy, Python's floats keep their precision.
    array = as_numpy(operand)
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def _as_operands(a: Any, b: Any) -> tuple[Array, Array | None]:
    return as_numpy(a), None if b is None else as_numpy(b)


def as_numpy(operand: Any) -> Array:
    if type(operand) is np.ndarray:
        return operand
    refuse_sparse(operand)
    if _is_masked(operand):
        raise ValueError(
            "the array has masked entries, for which eigenvalues are undefined: "
            "give them values with `.filled(value)`"
        )
    return np.asarray(operand)


def _is_masked(operand: Any) -> bool:
    """NumPy drops the masks of the arrays in a list."""
    if isinstance(operand, list | tuple):
        return bool(operand) and not np.isscalar(operand[0]) and any(map(_is_masked, operand))
    return bool(np.ma.is_masked(operand))
