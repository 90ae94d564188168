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
        stack = stack._replace(a=part_read(task, stack.a))
        finite = np.isfinite(stack.a).all(axis=(1, 2))
        if stack.b is not None:
            b = part_read(task, stack.b)
            finite &= np.isfinite(b).all(axis=(1, 2))
            stack = stack._replace(b=b)
        stack.status[~finite] = Status.NOT_FINITE
        _solve_chosen(solver, task, stack, finite)


def solve_again(solver: PieceSolver, task: Task, stack: Stack, solved: Array) -> None:
    """Hand the matrices that are not `solved` to a more careful solver, in double precision."""
    if not solved.all():
        double = np.promote_types(task.dtype, np.float64)
        _solve_chosen(solver, task._replace(dtype=double), stack, ~solved)


def scale_to_one(matrices: Array) -> Array:
    """Bring each largest entry of a contiguous stack near 1, exactly. Returns the exponents."""
    parts = matrices.view(matrices.real.dtype)
    exponents = np.frexp(np.maximum(parts.max(axis=(1, 2)), -parts.min(axis=(1, 2))))[1]
    limit = np.finfo(parts.dtype).maxexp - 2
    exponents = exponents.clip(-limit, limit)
    parts *= np.ldexp(parts.dtype.type(1), -exponents)[:, None, None]
    return exponents


def _solve_chosen(solver: PieceSolver, task: Task, stack: Stack, chosen: Array) -> None:
    if not chosen.any():
        return
    part = Stack(*(x if x is None or len(x) < task.batch else x[chosen] for x in stack))
    solver(task._replace(batch=len(part.a)), part)
    for name in ("values", "left", "right", "status"):
        if (result := getattr(stack, name)) is not None:
            result[chosen] = getattr(part, name)


def part_read(task: Task, matrices: Array) -> Array:
    if not task.problem.hermitian:
        return matrices
    triangle = np.tril(matrices) if task.problem.lower else np.triu(matrices)
    _drop_imaginary_diagonal(triangle)
    return triangle


def _drop_imaginary_diagonal(matrices: Array) -> None:
    if matrices.dtype.kind == "c":
        np.einsum("kii->ki", matrices.imag)[...] = 0
