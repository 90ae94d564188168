"""Arrays, their dtypes, and the arithmetic of their sizes."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""An array of any supported library. They have no common base class."""
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

SMALL_ORDER = 32
"""Up to this order a matrix fits a warp's lanes, and on the host a loop in Python would show."""

# Looked up, since making a dtype costs a microsecond, which a small call notices.
REAL_DTYPES = {char: np.dtype(char.lower()) for char in "fdFD"}
COMPLEX_DTYPES = {char: np.dtype(char.upper()) for char in "fdFD"}
_KEPT_DTYPES = ("float32", "float64", "complex64", "complex128")


def solving_dtype(name: str) -> DType:
    """The dtype in which entries of the dtype of this name are solved."""
    if name in _KEPT_DTYPES:
        return np.dtype(name)
    if name in ("float16", "bfloat16"):
        return np.dtype(np.float32)
    if name == "bool" or name.removeprefix("u").removeprefix("int").isdigit():
        return np.dtype(np.float64)
    raise TypeError(
        f"dtype {name} is not supported: expected {', '.join(_KEPT_DTYPES)}, float16, bfloat16, "
        "an integer type or bool"
    )
