"""What the solvers of a piece share: cost, screening, precision and storage order."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from xlinalg._problem import Array, DType, Stack, Status, Task

PieceSolver: TypeAlias = Callable[[Task, Stack], None]
"""Solves finite operands in any strides, and writes the status of the matrices that fail."""

SMALL_ORDER = 32
"""Up to here a loop in Python would show, and single precision is no faster than double."""


def microseconds(task: Task) -> float:
    """A rough fit to one core's times. It only has to tell a tenth of a millisecond from ten."""
    each = task.n**2 * (0.12 + task.n / 4000) * (1 if task.problem.hermitian else 3)
    return task.batch * each * (2 if task.dtype.kind == "c" else 1)


def shortest_without_gil(task: Task) -> int:
    """NumPy's gufuncs keep the GIL unless the results' dimensions multiply to more than 500."""
    return 500 // (task.n**3 if task.problem.right else task.n) + 1


def suits_gufunc(task: Task) -> bool:
    """Whether the matrices are small, and NumPy would not keep other threads waiting for long."""
    is_brief = microseconds(task) < 800
    return task.n <= SMALL_ORDER and (is_brief or task.batch >= shortest_without_gil(task))


def working_dtype(task: Task) -> DType:
    return np.promote_types(task.dtype, np.float64) if task.n <= SMALL_ORDER else task.dtype


def column_major(matrices: Array, dtype: DType) -> Array:
    """A copy for LAPACK to overwrite. To NumPy it is the transpose."""
    return np.array(matrices.mT, dtype, order="C")


def hermitian_copy(task: Task, matrices: Array) -> Array:
    """A copy for LAPACK to overwrite. It is not transposed, so LAPACK sees the conjugate matrix."""
    copy = np.array(matrices, working_dtype(task), order="C")
    _drop_imaginary_diagonal(copy)
    return copy


def lapack_triangle(task: Task) -> str:
    """The triangle of a `hermitian_copy` that LAPACK is to read."""
    return "U" if task.problem.lower else "L"


def solve_finite(solver: PieceSolver, task: Task, stack: Stack) -> None:
    """Fill every status, and keep from LAPACK what is not finite: it may hang or crash on that."""
    stack.status.fill(0)
    # A result out of range becomes infinite or zero, as on a GPU, without a warning.
    with np.errstate(all="ignore"):
        if np.isfinite(stack.a).all() and (stack.b is None or np.isfinite(stack.b).all()):
            solver(task, stack)
            return
        stack = stack._replace(a=_part_read(task, stack.a))
        finite = np.isfinite(stack.a).all(axis=(1, 2))
        if stack.b is not None:
            b = _part_read(task, stack.b)
            finite &= np.isfinite(b).all(axis=(1, 2))
            stack = stack._replace(b=b)
        stack.status[~finite] = Status.NOT_FINITE
        _solve_chosen(solver, task, stack, finite)


def record_convergence(solver: PieceSolver, task: Task, stack: Stack, converged: Array) -> None:
    """Give matrices that failed in single precision another try in double, and fail the rest."""
    if converged.all():
        return
    double = np.promote_types(task.dtype, np.float64)
    if task.dtype == double:
        stack.status[~converged] = Status.NOT_CONVERGED
    else:
        _solve_chosen(solver, task._replace(dtype=double), stack, ~converged)


def _solve_chosen(solver: PieceSolver, task: Task, stack: Stack, chosen: Array) -> None:
    if not chosen.any():
        return
    part = Stack(*(x if x is None or len(x) < task.batch else x[chosen] for x in stack))
    solver(task._replace(batch=len(part.a)), part)
    for name in ("values", "left", "right", "status"):
        if (result := getattr(stack, name)) is not None:
            result[chosen] = getattr(part, name)


def _part_read(task: Task, matrices: Array) -> Array:
    if not task.problem.hermitian:
        return matrices
    triangle = np.tril(matrices) if task.problem.lower else np.triu(matrices)
    _drop_imaginary_diagonal(triangle)
    return triangle


def _drop_imaginary_diagonal(matrices: Array) -> None:
    if matrices.dtype.kind == "c":
        np.einsum("kii->ki", matrices.imag)[...] = 0
