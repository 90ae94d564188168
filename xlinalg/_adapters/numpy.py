"""NumPy arrays, and whatever NumPy turns into one, such as nested lists."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlinalg import _engine
from xlinalg._core.arrays import Array, DType, Shape
from xlinalg._core.call import Call, Layout, describe
from xlinalg._core.decomposition import Shortcut
from xlinalg._engine.routing import Device


def solve(call: Call, *operands: Any) -> tuple[Array, ...]:
    if len(operands) == 1:
        a = as_numpy(operands[0])
        layout, shortcut = _prepared(call, a.shape, a.dtype)
        return (shortcut and shortcut(a)) or _engine.solve(None, layout, (a,))
    arrays = tuple(map(as_numpy, operands))
    return _engine.solve(None, layout_of(call, arrays), arrays)


@functools.lru_cache(maxsize=1024)
def _prepared(call: Call, shape: Shape, dtype: DType) -> tuple[Layout, Shortcut | None]:
    layout = describe(call, (shape,), (dtype.name,))
    return layout, _engine.shortcut(layout)


def locate(call: Call, *operands: Any) -> tuple[Device, Layout]:
    return None, layout_of(call, tuple(map(as_numpy, operands)))


def layout_of(call: Call, operands: Sequence[Array]) -> Layout:
    """The layout for operands that have NumPy's shapes and dtypes."""
    if len(operands) == 1:
        return describe(call, (operands[0].shape,), (_dtype_name(operands[0].dtype),))
    shapes = tuple(x.shape for x in operands)
    return describe(call, shapes, tuple(_dtype_name(x.dtype) for x in operands))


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


def as_numpy(operand: Any) -> Array:
    if type(operand) is np.ndarray:
        return operand
    refuse_sparse(operand)
    if _is_masked(operand):
        raise ValueError(
            "the array has masked entries, for which eigenvalues are undefined: "
            "give them values with `.filled(value)`"
        )
    try:
        return np.asarray(operand)
    except (TypeError, ValueError, RuntimeError):
        _refuse_ragged(operand)
        raise


def _refuse_ragged(operand: Any) -> None:
    shapes = list(dict.fromkeys(map(_shape, operand))) if isinstance(operand, list | tuple) else []
    if len(shapes) > 1 and min(map(len, shapes)) >= 2:
        raise ValueError(
            f"the list holds matrices of differing shapes, such as {shapes[0]} and {shapes[1]}, "
            "which form no stack: pass it to xlinalg.foreach(function, matrices)"
        ) from None


def _shape(item: Any) -> tuple[int, ...]:
    if isinstance(item, list | tuple):
        return (len(item), *_shape(item[0])) if item else (0,)
    return tuple(getattr(item, "shape", ()))


def _is_masked(operand: Any) -> bool:
    """NumPy drops the masks of the arrays in a list."""
    if isinstance(operand, list | tuple):
        return bool(operand) and not np.isscalar(operand[0]) and any(map(_is_masked, operand))
    return bool(np.ma.is_masked(operand))
