"""Descriptions of a call, from what the user asked down to what a method is handed."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from xlinalg._core.arrays import COMPLEX_DTYPES, REAL_DTYPES, Array, DType, Shape, solving_dtype
from xlinalg._core.status import Status

Errors: TypeAlias = Literal["raise", "nan"]

DECOMPOSITIONS: dict[str, Any] = {}
"""Each `Decomposition` by its name. The table in `_decompositions` fills it."""
_FAILURES = sum(1 << status for status in Status if status != Status.SOLVED)
_FAILURES_OF_FINITE = _FAILURES & ~(1 << Status.NOT_FINITE)


class Call(NamedTuple):
    """A call without its arrays. A tuple, since it is built and hashed on every call."""

    name: str
    """The decomposition's."""
    options: Any
    """What is to be computed, as the decomposition's own named tuple. The rest says how."""
    check_finite: bool = True
    errors: Errors | None = None
    """None stands for the default of the array's library."""
    route: str | None = None
    device: str | None = None
    progress: bool = False

    @property
    def raising_statuses(self) -> int:
        """A bit for each `Status` that raises. The other failures only give NaN."""
        if self.errors == "nan":
            return 0
        return _FAILURES if self.check_finite else _FAILURES_OF_FINITE

    def with_options(self, **changes: Any) -> Call:
        return self._replace(options=self.options._replace(**changes))


class Operand(NamedTuple):
    shape: Shape
    """Of one matrix."""
    is_shared: bool = False
    """Whether one matrix serves the whole stack. The first operand never does."""


class Task(NamedTuple):
    """A call on a flat stack of `batch` matrices of m x n, solved in `dtype`."""

    call: Call
    dtype: DType
    m: int
    n: int
    batch: int
    operands: tuple[Operand, ...]

    @property
    def options(self) -> Any:
        return self.call.options

    @property
    def real_dtype(self) -> DType:
        return REAL_DTYPES[self.dtype.char]

    @property
    def complex_dtype(self) -> DType:
        return COMPLEX_DTYPES[self.dtype.char]

    @property
    def matrix_bytes(self) -> int:
        return self.m * self.n * self.dtype.itemsize

    @property
    def operand_bytes(self) -> int:
        """Of one matrix of each operand."""
        return sum(math.prod(operand.shape) for operand in self.operands) * self.dtype.itemsize

    @property
    def is_empty(self) -> bool:
        return not (self.batch and self.m and self.n)

    def with_options(self, **changes: Any) -> Self:
        return self._replace(call=self.call.with_options(**changes))


class Stack(NamedTuple):
    """A method's arrays: C-contiguous, NumPy's or CuPy's, with one batch axis, and not empty.

    A method fills the outputs and every matrix's `status` (uint8). It never writes an operand and
    never raises for a numerical failure; a failed matrix's outputs may hold anything.
    """

    operands: tuple[Array, ...]
    outputs: tuple[Array, ...]
    """One for each that the decomposition has, or None where the call does not ask for it."""
    status: Array

    def map(self, change: Callable[[Array], Array]) -> Self:
        outputs = tuple([x if x is None else change(x) for x in self.outputs])
        return type(self)(tuple(map(change, self.operands)), outputs, change(self.status))

    @property
    def results(self) -> list[Array]:
        """What a method writes."""
        return [x for x in (*self.outputs, self.status) if x is not None]


class OutputSpec(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


class Layout(NamedTuple):
    task: Task
    batch_shape: Shape
    outputs: tuple[OutputSpec, ...]
    """What the call returns."""
    per_matrix: tuple[OutputSpec | None, ...]
    """One matrix's share of each of `Stack.outputs`."""


@functools.lru_cache(maxsize=1024)
def describe(call: Call, shapes: tuple[Shape, ...], dtype_names: tuple[str, ...]) -> Layout:
    """Check the operands' shapes and dtypes, and lay out the results."""
    decomposition = DECOMPOSITIONS[call.name]
    decomposition.check_shapes(shapes)
    try:
        batch_shape = np.broadcast_shapes(*(shape[:-2] for shape in shapes))
    except ValueError:
        raise ValueError(
            f"the batch dimensions of a and b must broadcast, got shapes {shapes[0]}, {shapes[1]}"
        ) from None
    dtype = decomposition.dtype(call.options, np.result_type(*map(solving_dtype, dtype_names)))
    operands = tuple(
        Operand(shape[-2:], k > 0 and math.prod(shape[:-2]) == 1) for k, shape in enumerate(shapes)
    )
    task = Task(call, dtype, shapes[0][-2], shapes[0][-1], math.prod(batch_shape), operands)
    per_matrix = decomposition.outputs(task)
    outputs = (OutputSpec((*batch_shape, *x.shape), x.dtype) for x in per_matrix if x is not None)
    return Layout(task, batch_shape, tuple(outputs), per_matrix)
