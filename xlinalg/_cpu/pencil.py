"""Generalized Hermitian problems: a Cholesky reduction around the standard solver."""

from __future__ import annotations

import functools
from typing import TypeAlias

import numpy as np

from xlinalg._cpu import hermitian
from xlinalg._cpu.cholesky import AcrossStack, ByLapack
from xlinalg._cpu.pieces import PieceSolver, solve_finite, working_dtype
from xlinalg._problem import Array, Stack, Status, Task

_Reduction: TypeAlias = AcrossStack | ByLapack

_STANDARD_DRIVERS = {None: None, "gv": "ev", "gvd": "evd", "gvx": "evx"}
# Within these limits, calling LAPACK for each matrix costs more than NumPy's passes over the stack.
_TINY_ORDER = 8
_LONG_STACK = 32


def solver(task: Task, b: Array) -> PieceSolver:
    """The solver for the pieces of this stack. A `b` that they share is factored here, once."""
    method = AcrossStack if task.n <= _TINY_ORDER and task.batch >= _LONG_STACK else ByLapack
    with np.errstate(all="ignore"):
        shared = method(task, b) if len(b) < task.batch else None
    return functools.partial(_solve, method, shared)


def _solve(method: type[_Reduction], shared: _Reduction | None, task: Task, stack: Stack) -> None:
    reduction, dtype = shared or method(task, stack.b), working_dtype(task)
    standard = task.problem._replace(
        generalized=False, pencil_type=1, driver=_STANDARD_DRIVERS[task.problem.driver]
    )
    vectors = stack.right
    if vectors is not None and vectors.dtype != dtype:
        vectors = np.empty(vectors.shape, dtype)
    reduced = stack._replace(a=reduction.reduce(stack.a), b=None, right=vectors)
    # The reduction can overflow, so its result is screened too.
    solve_finite(hermitian.solve, task._replace(problem=standard, dtype=dtype), reduced)
    stack.status[stack.status == Status.NOT_FINITE] = Status.OVERFLOWED
    if stack.right is not None:
        reduction.restore(vectors)
        stack.right[...] = vectors
    np.copyto(stack.status, np.uint8(Status.NOT_POSITIVE_DEFINITE), where=~reduction.is_definite)
