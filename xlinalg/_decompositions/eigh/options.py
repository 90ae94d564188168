"""What a call of `eigh` asks for, and what its methods are handed."""

from __future__ import annotations

import inspect
import numbers
import operator
from typing import Any, NamedTuple

from xlinalg._adapters.numpy import as_numpy
from xlinalg._core.arguments import make_call
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, OutputSpec, Stack, Task

_STANDARD_DRIVERS = ("ev", "evd", "evr", "evx")
_PENCIL_DRIVERS = ("gv", "gvd", "gvx")
_SUBSET_DRIVERS = ("evr", "evx", "gvx")


class Options(NamedTuple):
    vectors: bool
    lower: bool = True
    generalized: bool = False
    pencil_type: int = 1
    subset: tuple[int, int] | None = None
    """The indices of the first and the last eigenvalue wanted."""
    driver: str | None = None
    interval: tuple[float, float] | None = None
    """Only the eigenpairs in (low, high] will be kept. The results have room for all, and a method
    may save work on the others: their vectors may hold anything, and their values -inf or inf."""


class EighTask(Task):
    __slots__ = ()

    @property
    def first(self) -> int:
        """The index of the first eigenvalue wanted."""
        subset: tuple[int, int] | None = self.call.options.subset
        return subset[0] if subset else 0

    @property
    def count(self) -> int:  # type: ignore[override]
        """How many eigenvalues of each matrix are wanted."""
        subset: tuple[int, int] | None = self.call.options.subset
        return subset[1] + 1 - subset[0] if subset else self.n


class EighStack(Stack):
    """The arrays by name."""

    __slots__ = ()
    a = property(lambda self: self.operands[0])
    b = property(lambda self: self.operands[1] if self.operands[1:] else None)
    values = property(lambda self: self.outputs[0])
    vectors = property(lambda self: self.outputs[1])


def outputs(task: Task) -> tuple[OutputSpec | None, ...]:
    n, subset, count = task.n, task.options.subset, EighTask(*task).count
    if subset and not 0 <= subset[0] <= subset[1] < n:
        raise subset_error(subset, n)
    vectors = OutputSpec((n, count), task.dtype) if task.options.vectors else None
    return OutputSpec((count,), task.real_dtype), vectors


def subset_error(subset: tuple[int, ...], n: int) -> ValueError:
    return ValueError(f"subset_by_index must satisfy 0 <= first <= last <= {n - 1}, got {subset}")


def counted_from_start(call: Call, a: Array) -> Call:
    """The call without negative indices, which no method sees."""
    subset = call.options.subset
    if subset is None or min(subset) >= 0:
        return call
    shape = a.shape if hasattr(a, "shape") else as_numpy(a).shape
    if len(shape) < 2 or shape[-1] != shape[-2]:
        return call  # The adapter says what is wrong, also where Dask does not know a size.
    n = int(shape[-1])
    first, last = [index + n if index < 0 else index for index in subset]
    if not 0 <= first <= last < n:
        raise ValueError(f"{subset_error((first, last), n)} from {subset}")
    return call.with_options(subset=(first, last))


def checked_rtol(b: object, b_rtol: Any) -> float | None:
    if b_rtol is None:
        return None
    if b is None:
        raise ValueError("b_rtol is a threshold for the eigenvalues of b, which was not given")
    if isinstance(b_rtol, bool) or not isinstance(b_rtol, numbers.Real):
        raise TypeError(f"b_rtol must be a real number or None, got {b_rtol!r}")
    if not 0 <= float(b_rtol) < 1:
        raise ValueError(f"b_rtol must satisfy 0 <= b_rtol < 1, got {b_rtol}")
    return float(b_rtol)


def eigh_call(
    b: object,
    lower: bool,
    UPLO: str | None,
    eigvals_only: bool,
    type: int,
    check_finite: bool,
    subset_by_index: Any,
    subset_by_value: Any,
    driver: str | None,
    errors: Any,
    route: str | None,
    device: Any,
    progress: bool,
) -> Call:
    """The call of `eigh` or `eigvalsh`."""
    generalized = b is not None
    if generalized and isinstance(b, str | bool):
        triangle = b if isinstance(b, str) else "L" if b else "U"
        raise TypeError(
            f"the second argument is the matrix b of a pencil, got {b!r}: "
            f'to name the triangle, write UPLO="{triangle}"'
        )
    if UPLO is not None or lower is not True:
        lower = reads_lower(lower, UPLO)
    if type not in (1, 2, 3):
        raise ValueError(f"type must be 1, 2 or 3, got {type!r}")
    if subset_by_index is not None:
        if subset_by_value is not None:
            raise ValueError("pass either subset_by_index or subset_by_value, not both")
        subset_by_index = _index_range(subset_by_index)
    elif subset_by_value is not None:
        subset_by_value = _value_range(subset_by_value)
    if driver is not None:
        subset = subset_by_index is not None or subset_by_value is not None
        _check_driver(driver, generalized, subset)
    pencil_type = int(type) if generalized else 1
    options = Options(
        not eigvals_only, lower, generalized, pencil_type, subset_by_index, driver, subset_by_value
    )
    return make_call("eigh", options, check_finite, errors, route, device, progress)


def parse(given: dict[str, Any]) -> tuple[Call, tuple[Array, ...]]:
    given = {"eigvals_only": True, **given}
    call = eigh_call(*(given[name] for name in inspect.signature(eigh_call).parameters))
    checked_rtol(given["b"], given["b_rtol"])
    call = counted_from_start(call, given["a"])
    return call, (given["a"], given["b"])[: 1 + call.options.generalized]


def _value_range(subset_by_value: Any) -> tuple[float, float]:
    """The bounds of the half-open interval (low, high]."""
    try:
        low, high = (float(bound) for bound in subset_by_value)
    except (TypeError, ValueError):
        raise ValueError(
            f"subset_by_value must be two numbers (low, high), got {subset_by_value!r}"
        ) from None
    if not low < high:
        raise ValueError(f"subset_by_value must satisfy low < high, got ({low}, {high})")
    return low, high


def _index_range(subset_by_index: Any) -> tuple[int, int]:
    try:
        first, last = subset_by_index
        return operator.index(first), operator.index(last)
    except (TypeError, ValueError):
        raise ValueError(
            f"subset_by_index must be two integers (first, last), got {subset_by_index!r}"
        ) from None


def reads_lower(lower: object, uplo: str | None) -> bool:
    if isinstance(lower, str):
        raise TypeError(f'lower must be True or False, got {lower!r}: write UPLO="{lower}"')
    if uplo is None:
        return bool(lower)
    if uplo not in ("L", "U", "l", "u"):
        raise ValueError(f'UPLO must be "L" or "U", got {uplo!r}')
    if uplo in ("U", "u"):
        return False
    if not lower:
        raise ValueError(f'lower=False contradicts UPLO="{uplo}": pass only one of them')
    return True


def _check_driver(driver: str, generalized: bool, subset: bool) -> None:
    drivers = _PENCIL_DRIVERS if generalized else _STANDARD_DRIVERS
    if driver not in _STANDARD_DRIVERS + _PENCIL_DRIVERS:
        fault = "is unknown"
    elif driver not in drivers:
        fault = "does not accept b" if generalized else "requires b"
    elif subset and driver not in _SUBSET_DRIVERS:
        fault = "cannot compute subsets of eigenvalues"
    else:
        return
    able = ", ".join(repr(name) for name in drivers if name in _SUBSET_DRIVERS or not subset)
    raise ValueError(f"driver {driver!r} {fault}: expected None or one of {able}")
