"""Descriptions of a call, from what the user asked down to what a solver is handed."""

from __future__ import annotations

import enum
import functools
import math
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""An array of any supported library. They have no common base class."""
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Errors: TypeAlias = Literal["raise", "nan"]

# Looked up, since making a dtype costs a microsecond, which a small call notices.
_REAL_DTYPES = {char: np.dtype(char.lower()) for char in "fdFD"}
_COMPLEX_DTYPES = {char: np.dtype(char.upper()) for char in "fdFD"}


class Status(enum.IntEnum):
    """What became of one matrix. kernels/core/status.cuh holds the same values."""

    SOLVED = 0
    NOT_FINITE = 1
    NOT_CONVERGED = 2
    NOT_POSITIVE_DEFINITE = 3
    OVERFLOWED = 4
    """A finite pencil whose standard form is out of range."""
    INCONSISTENT = 5
    """The solver finished, and its results failed a check."""


class Problem(NamedTuple):
    """A call without its arrays. A tuple, since it is built and hashed on every call."""

    hermitian: bool
    right: bool
    """Whether (right) eigenvectors are wanted."""
    left: bool = False
    lower: bool = True
    balance: bool = True
    generalized: bool = False
    pencil_type: int = 1
    homogeneous: bool = False
    """Values come as (alpha, beta) rows. Only for generalized general problems."""
    subset: tuple[int, int] | None = None
    """The indices of the first and the last eigenvalue wanted."""
    driver: str | None = None
    check_finite: bool = True
    errors: Errors | None = None
    """None stands for the default of the array's library."""
    route: str | None = None
    device: str | None = None
    progress: bool = False
    interval: tuple[float, float] | None = None
    """Only the eigenpairs in (low, high] will be kept. The results have room for all, and a solver
    may save work on the others: their vectors may hold anything, and their values -inf or inf."""

    @property
    def raising_statuses(self) -> int:
        """A bit for each `Status` that raises. The other failures only give NaN."""
        if self.errors == "nan":
            return 0
        failures = (1 << len(Status)) - 2
        return failures if self.check_finite else failures & ~(1 << Status.NOT_FINITE)


class Task(NamedTuple):
    """A problem on a flat stack of `batch` matrices of order `n`, solved in `dtype`."""

    problem: Problem
    dtype: DType
    n: int
    batch: int

    @property
    def real_dtype(self) -> DType:
        return _REAL_DTYPES[self.dtype.char]

    @property
    def complex_dtype(self) -> DType:
        return _COMPLEX_DTYPES[self.dtype.char]

    @property
    def first(self) -> int:
        """The index of the first eigenvalue wanted."""
        return self.problem.subset[0] if self.problem.subset else 0

    @property
    def count(self) -> int:  # type: ignore[override]
        """How many eigenvalues of each matrix are wanted."""
        return self.problem.subset[1] + 1 - self.first if self.problem.subset else self.n

    @property
    def matrix_bytes(self) -> int:
        return self.n * self.n * self.dtype.itemsize


class Stack(NamedTuple):
    """A solver's operands: C-contiguous NumPy or CuPy arrays with one batch axis, not empty.

    A solver fills the results and every matrix's `status` (uint8). It never writes `a` or `b` and
    never raises for a numerical failure; a failed matrix's results may hold anything.
    """

    a: Array
    b: Array | None
    """One matrix where the whole stack shares it, otherwise as many as `a`."""
    values: Array
    left: Array | None
    right: Array | None
    status: Array


class OutputSpec(NamedTuple):
    shape: Shape
    dtype: DType


class Layout(NamedTuple):
    """What a call returns: values, then left vectors, then right vectors, where wanted."""

    task: Task
    batch_shape: Shape
    outputs: tuple[OutputSpec, ...]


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


def _check_square(name: str, shape: Shape) -> None:
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise ValueError(
            f"expected square matrices of shape (..., n, n) for {name}, got shape {shape}"
        )


@functools.lru_cache(maxsize=1024)
def describe(
    problem: Problem,
    a_shape: Shape,
    a_dtype: str,
    b_shape: Shape | None = None,
    b_dtype: str | None = None,
) -> Layout:
    """Check the operands' shapes and dtype names, and lay out the results."""
    _check_square("a", a_shape)
    n, batch_shape, dtype = a_shape[-1], a_shape[:-2], solving_dtype(a_dtype)
    if b_shape is not None and b_dtype is not None:
        _check_square("b", b_shape)
        if b_shape[-1] != n:
            raise ValueError(f"a and b must have the same order, got shapes {a_shape}, {b_shape}")
        try:
            batch_shape = np.broadcast_shapes(batch_shape, b_shape[:-2])
        except ValueError:
            raise ValueError(
                f"the batch dimensions of a and b must broadcast, got shapes {a_shape}, {b_shape}"
            ) from None
        dtype = np.promote_types(dtype, solving_dtype(b_dtype))
    if problem.subset and not 0 <= problem.subset[0] <= problem.subset[1] < n:
        raise ValueError(
            f"subset_by_index must satisfy 0 <= first <= last <= {n - 1}, got {problem.subset}"
        )

    task = Task(problem, dtype, n, math.prod(batch_shape))
    values = OutputSpec(
        (*batch_shape, 2, n) if problem.homogeneous else (*batch_shape, task.count),
        task.real_dtype if problem.hermitian else task.complex_dtype,
    )
    vectors = OutputSpec(
        (*batch_shape, n, task.count), dtype if problem.hermitian else task.complex_dtype
    )
    return Layout(task, batch_shape, (values, *[vectors] * (problem.left + problem.right)))
