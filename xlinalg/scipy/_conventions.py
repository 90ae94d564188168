"""How SciPy takes operands and hands back results, where that differs from xlinalg.

`loops` says that the installed SciPy serves a function's stacks by a loop in Python, which refuses
an empty stack and returns a list. Since 1.18, `eig` and `eigvals` have no such loop.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import array_api_compat
import numpy as np
import scipy.sparse
from scipy.linalg.blas import find_best_blas_type

from xlinalg._adapters import adapter_for
from xlinalg._adapters import numpy as eager
from xlinalg._core.arrays import Array, DType, solving_dtype
from xlinalg._core.errors import LinAlgError
from xlinalg._core.status import Status

SINCE_1_18 = tuple(map(int, scipy.__version__.split(".")[:2])) >= (1, 18)

# The dtypes of other libraries that SciPy solves in single precision, and xlinalg in double.
_NARROW_DTYPES = ("bool", "int8", "uint8", "int16", "uint16")
_NOT_FINITE = "array must not contain infs or NaNs"


def operands(
    a: Any, b: Any, overwrite_a: bool, overwrite_b: bool, *, loops: bool, square: bool = True
) -> tuple[Array, Array | None]:
    """`a` and `b`, checked as SciPy checks them and in the dtypes that it would solve."""
    a = _operand("a", a, square)
    b = None if b is None else _operand("b", b)
    present = [a] if b is None else [a, b]
    if loops and any(0 in x.shape[:-2] for x in present):
        raise ValueError("zero-size batches are not supported, as in SciPy: xlinalg accepts them")
    if (overwrite_a or overwrite_b) and _may_be_reordered(present):
        dtype = np.result_type(*(solving_dtype(x.dtype.name) for x in present))
        a = _reordered(a, dtype) if overwrite_a else a
        b = _reordered(b, dtype) if overwrite_b and b is not None else b
    return a, b


def as_scipy_converts(operand: Any) -> Any:
    """A NumPy array, unless SciPy would refuse the operand or was told to keep its library."""
    if isinstance(operand, np.ndarray) or adapter_for(operand) is eager:
        return operand if isinstance(operand, np.ndarray) else _as_numpy(operand)
    if os.environ.get("SCIPY_ARRAY_API") == "1":
        return operand
    try:
        return np.asarray(operand)
    except (TypeError, RuntimeError):
        return operand


def integers_widened(operand: Array) -> Array:
    """SciPy's `schur`, unlike its other functions, solves short integers in double precision."""
    if isinstance(operand, np.ndarray) and operand.dtype.kind in "iu":
        return operand.astype(np.float64)
    return operand


def one_at_a_time(sort: Callable[..., Any], form: Array) -> Callable[[Array], Array]:
    """LAPACK hands `sort` one eigenvalue. For a real form it comes as two numbers, of which the
    imaginary part is dropped if the function takes only one."""
    parts = 0 if _is_complex(form) else 2
    if parts:
        try:
            inspect.signature(sort).bind(0.0, 0.0)
        except (TypeError, ValueError):
            parts = 1

    def is_chosen(w: complex) -> bool:
        return bool(sort(*(w.real, w.imag)[:parts]) if parts else sort(w))

    def choose(values: Array) -> Array:
        xp = array_api_compat.array_namespace(values)
        listed = values.tolist() if hasattr(values, "tolist") else np.asarray(values).tolist()
        chosen = np.vectorize(is_chosen, [bool])(np.array(listed, object)).reshape(values.shape)
        flags = xp.asarray(chosen, device=array_api_compat.device(values))
        return xp.logical_and(flags, values == values)

    return choose


def as_counts(counts: Array) -> Any:
    """SciPy's `sdim`: a number for one matrix, and the platform's integers for a stack."""
    if counts.ndim == 0:
        return int(counts)
    return counts.astype(int) if isinstance(counts, np.ndarray) else counts


def _operand(name: str, operand: Any, square: bool = True) -> Array:
    if adapter_for(operand) is eager:
        operand = _as_numpy(operand)
    else:
        xp = array_api_compat.array_namespace(operand)
        if any(operand.dtype == getattr(xp, narrow, None) for narrow in _NARROW_DTYPES):
            operand = xp.astype(operand, xp.float32)
    if square and (operand.ndim < 2 or operand.shape[-1] != operand.shape[-2]):
        raise ValueError(f"expected a square matrix for {name}, got shape {tuple(operand.shape)}")
    return operand


def require_finite(a: Array, b: Array | None) -> None:
    """For the entries that a Hermitian solver would not read."""
    for operand in (a,) if b is None else (a, b):
        xp = np if isinstance(operand, np.ndarray) else array_api_compat.array_namespace(operand)
        # The sum settles the common case without a temporary as long as the stack.
        with np.errstate(all="ignore"):
            if not (xp.isfinite(xp.sum(operand)) or xp.all(xp.isfinite(operand))):
                raise ValueError(_NOT_FINITE)


def _as_numpy(operand: Any) -> Array:
    try:
        array = eager.as_numpy(operand)
    except TypeError as error:
        if scipy.sparse.issparse(operand):
            raise ValueError(*error.args) from None
        raise
    if SINCE_1_18 and array.dtype.char not in np.typecodes["AllInteger"] + "fdFD":
        warnings.warn(
            f"arguments of dtype {array.dtype} are deprecated in SciPy 1.18.0: cast them to "
            "float32, float64, complex64 or complex128",
            DeprecationWarning,
            stacklevel=5,
        )
    if array.dtype == object:
        raise ValueError("object arrays are not supported")
    if array.dtype.char in "iIlLqQefdFD":
        # The solvers convert these as SciPy does, a chunk at a time.
        return array
    return array.astype(find_best_blas_type(dtype=array.dtype)[1])


def _may_be_reordered(arrays: Sequence[Array]) -> bool:
    """Whether these are single NumPy or CuPy matrices, in memory of their own."""
    if not all(x.ndim == 2 and hasattr(x, "flags") for x in arrays):
        return False
    return len(arrays) == 1 or (
        type(arrays[0]) is type(arrays[1]) and not np.may_share_memory(*arrays)
    )


def _reordered(matrix: Array, dtype: DType) -> Array:
    """What overwriting is good for: the solvers want rows, and would hold a copy of columns."""
    flags = matrix.flags
    if matrix.dtype != dtype or not flags.f_contiguous or not getattr(flags, "writeable", True):
        return matrix
    matrix.T[...] = matrix.copy()
    return matrix.T


def real_if_possible(a: Array, b: Array | None, values: Array, *vectors: Array) -> list[Array]:
    """The results of `eig`, with real vectors for a real problem whose spectrum is real."""
    xp = array_api_compat.array_namespace(values)
    if _is_complex(a) or (b is not None and _is_complex(b)) or xp.any(xp.imag(values) != 0):
        return [values, *vectors]
    # The real part alone is a strided view.
    return [values, *(xp.astype(part, part.dtype, copy=True) for part in map(xp.real, vectors))]


def _is_complex(array: Array) -> bool:
    return bool(array_api_compat.array_namespace(array).isdtype(array.dtype, "complex floating"))


def packed(results: Sequence[Array], *, loops: bool) -> Sequence[Array]:
    return list(results) if loops and results[1].ndim > 2 else tuple(results)


@contextlib.contextmanager
def failures_in_scipys_terms() -> Iterator[None]:
    try:
        yield
    except LinAlgError as error:
        if Status.NOT_FINITE in error._failures:
            raise ValueError(_NOT_FINITE) from None
        # SciPy's signatures lack the argument that the message goes on to advise.
        error.args = (str(error).partition(" Pass errors=")[0],)
        raise
