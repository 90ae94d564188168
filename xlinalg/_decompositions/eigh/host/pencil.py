"""Generalized Hermitian problems: a Cholesky reduction around the standard solver."""

from __future__ import annotations

import functools
from typing import TypeAlias

import numpy as np

from xlinalg._backends.cpu.pieces import (
    PieceSolver,
    solve_finite,
    working_dtype,
)
from xlinalg._core.arrays import Array
from xlinalg._core.call import Task
from xlinalg._core.status import Status
from xlinalg._decompositions.eigh.host.cholesky import AcrossStack, ByLapack
from xlinalg._decompositions.eigh.host.operands import (
    part_read,
)
from xlinalg._decompositions.eigh.options import EighStack, EighTask

_Reduction: TypeAlias = AcrossStack | ByLapack

_STANDARD_DRIVERS = {None: None, "gv": "ev", "gvd": "evd", "gvx": "evx"}
# Within these limits, calling LAPACK for each matrix costs more than NumPy's passes over the stack.
_TINY_ORDER = 8
_LONG_STACK = 32


def solver(task: EighTask, b: Array, standard: PieceSolver) -> PieceSolver:
    """The solver for the pieces of this stack. A `b` that they share is factored here, once."""
    method = AcrossStack if task.n <= _TINY_ORDER and task.batch >= _LONG_STACK else ByLapack
    with np.errstate(all="ignore"):
        shared = method(task, b) if len(b) < task.batch else None
    return functools.partial(_solve, method, shared, standard)


def as_standard(task: Task) -> EighTask:
    """The problem that the reduction leaves."""
    if not task.options.generalized:
        return EighTask(*task)
    driver = _STANDARD_DRIVERS[task.options.driver]
    task = task.with_options(generalized=False, pencil_type=1, driver=driver)
    return EighTask(*task._replace(dtype=working_dtype(task), operands=task.operands[:1]))


def _solve(
    method: type[_Reduction],
    shared: _Reduction | None,
    standard: PieceSolver,
    task: EighTask,
    stack: EighStack,
) -> None:
    reduction, dtype = shared or method(task, stack.b), working_dtype(task)
    vectors = stack.vectors
    if vectors is not None and vectors.dtype != dtype:
        vectors = np.empty(vectors.shape, dtype)
    reduced = EighStack((reduction.reduce(stack.a),), (stack.values, vectors), stack.status)
    # The reduction can overflow, so its result is screened too.
    solve_finite(standard, as_standard(task), reduced, part_read)
    stack.status[stack.status == Status.NOT_FINITE] = Status.OVERFLOWED
    if stack.vectors is not None:
        reduction.restore(vectors)
        stack.vectors[...] = vectors
    np.copyto(stack.status, np.uint8(Status.NOT_POSITIVE_DEFINITE), where=~reduction.is_definite)
