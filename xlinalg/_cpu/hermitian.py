"""Standard Hermitian problems, by the LAPACK driver that was asked for."""

from __future__ import annotations

import functools
from typing import Literal

import numpy as np

# Bound now, since a program may put xlinalg's functions in their place.
from numpy.linalg import eigh, eigvalsh

from xlinalg._cpu import lapack, subset
from xlinalg._cpu.lapack import Work, scratch
from xlinalg._cpu.pieces import (
    SMALL_ORDER,
    hermitian_copy,
    lapack_triangle,
    part_read,
    solve_again,
    suits_gufunc,
    working_dtype,
)
from xlinalg._problem import Array, DType, Stack, Status, Task

_Solution = tuple[Array, Array, Array]
"""Values, conjugated vectors as rows, and whether each matrix got all that was asked for."""
_LARGEST_CLOSED_FORM = 2
_LARGEST_UNDIVIDED = 25
_UNSCALED_RANGES = {"F": 1e15, "D": 1e145}
_LEAST_SQUARES = {"f": 2.0**-100, "d": 2.0**-960}


def solve(task: Task, stack: Stack) -> None:
    problem, driver = task.problem, task.problem.driver
    suits_evd = driver in (None, "evd") and _is_safe_for_evd(task, stack.a)
    if suits_evd and suits_gufunc(task) and _solve_by_gufunc(task, stack):
        return
    a, wanted = hermitian_copy(task, stack.a), slice(None)
    is_subset = task.count < task.n or problem.interval
    # For all the values alone, every driver takes the same steps, and none checks them.
    only_all_values = not problem.right and task.count == task.n
    avoids_evd = driver in (None, "evd") and not suits_evd
    if (driver is None and is_subset) or only_all_values or avoids_evd:
        values, rows, solved, wanted = subset.solve(task, a)
    elif driver in ("evr", "evx"):
        # Inside a cluster these return too few pairs, or none.
        values, rows, solved = _by_range_driver(task, a, driver)
    else:
        values, rows, solved = _by_full_driver(task, a, driver or "evd")
    _store(stack, values, rows, wanted)
    solve_again(_solve_carefully, task, stack, solved)
    _mend_orthogonality(task, stack)


def _is_safe_for_evd(task: Task, a: Array) -> bool:
    """xHEEVD writes beyond its values if it has scaled a matrix, divided it, and then failed."""
    if task.n <= _LARGEST_UNDIVIDED or not task.problem.right:
        return True
    if not lapack.can_count(2 * task.n**2):
        return False
    if task.dtype.kind != "c":
        return True
    limit = _UNSCALED_RANGES[working_dtype(task).char]
    # The diagonal is enough to tell for most, and lies in either triangle.
    least = np.abs(a.diagonal(0, 1, 2).real).max(axis=1).min()
    if float(least) < 1 / limit:
        least = np.abs(part_read(task, a)).max(axis=(1, 2)).min()
    parts = np.ascontiguousarray(a).view(a.real.dtype)
    return bool(1 / limit <= float(least) and float(max(parts.max(), -parts.min())) <= limit)


def _solve_carefully(task: Task, stack: Stack) -> None:
    values, rows, solved, wanted = subset.solve(task, hermitian_copy(task, stack.a), careful=True)
    _store(stack, values, rows, wanted)
    stack.status[~solved] = Status.NOT_CONVERGED


def _store(stack: Stack, values: Array, rows: Array, wanted: slice) -> None:
    stack.values[...] = values
    if stack.right is not None:
        if rows.dtype.kind == "c":
            np.conj(rows, out=rows)
        stack.right[:, :, wanted] = rows.mT


def _solve_by_gufunc(task: Task, stack: Stack) -> bool:
    """False if some matrix did not converge, since NumPy does not say which, or is in doubt."""
    triangle: Literal["L", "U"] = "L" if task.problem.lower else "U"
    wanted = slice(task.first, task.first + task.count)
    try:
        if stack.right is None:
            values = eigvalsh(stack.a, triangle)
            if task.n > _LARGEST_CLOSED_FORM and not _is_consistent(task, stack.a, values):
                return False
        else:
            values, vectors = eigh(stack.a, triangle)
            stack.right[...] = vectors[:, :, wanted]
    except np.linalg.LinAlgError:
        return False
    stack.values[...] = values[:, wanted]
    _mend_orthogonality(task, stack)
    return True


def _mend_orthogonality(task: Task, stack: Stack) -> None:
    """Divide and conquer can pass the bound for small matrices, and the QR iteration does not."""
    if stack.right is None or not _LARGEST_UNDIVIDED < task.n <= SMALL_ORDER:
        return
    if task.real_dtype == np.float64 and task.problem.driver is None:
        errors = np.abs(stack.right.conj().mT @ stack.right - np.eye(task.count)).sum(axis=1)
        by_qr = task._replace(problem=task.problem._replace(driver="ev"))
        solve_again(solve, by_qr, stack, errors.max(axis=1) < 10 * task.n * np.finfo(float).eps)


def _is_consistent(task: Task, a: Array, values: Array) -> bool:
    """Squares out of range prove nothing. The other way to the values scales them first."""
    parts = np.ascontiguousarray(a).reshape(len(a), -1).view(values.dtype)
    squares = np.vecdot(parts * _weights(task.n, a.dtype, task.problem.lower), parts)
    in_range = (squares > _LEAST_SQUARES[values.dtype.char]) | (values[:, 0] == values[:, -1])
    return bool((subset.has_squares(values, squares) & in_range).all())


@functools.cache
def _weights(n: int, dtype: DType, lower: bool) -> Array:
    """How often each real number of a matrix in memory stands in the Hermitian matrix."""
    real = np.finfo(dtype).dtype
    beside = 2 * np.tri(n, k=-1, dtype=real)
    beside = beside if lower else beside.T
    parts = (beside + np.eye(n, dtype=real), beside)
    return np.stack(parts[: dtype.itemsize // real.itemsize], axis=-1).ravel()


def _by_full_driver(task: Task, a: Array, driver: str) -> _Solution:
    n, real, is_complex = task.n, a.real.dtype, a.dtype.kind == "c"
    values = np.empty((task.batch, n), real)
    # What xHEEVD asks for is too little for a blocked back-transform, which is twice as fast.
    work: list[Work | Array] = [Work(a.dtype, extra=64 * (n + 65))]
    if is_complex:
        work.append(Work(real) if driver == "evd" else scratch(3 * n, real))
    if driver == "evd":
        work.append(Work(lapack.integer()))
    info = lapack.run(
        "sy" + driver,
        a.dtype,
        task.batch,
        _job(task),
        lapack_triangle(task),
        n,
        a,
        n,
        values,
        *work,
    )
    wanted = slice(task.first, task.first + task.count)
    return values[:, wanted], a[:, wanted], info == 0


def _by_range_driver(task: Task, a: Array, driver: str) -> _Solution:
    n, count, real, integer = task.n, task.count, a.real.dtype, lapack.integer()
    values, found = np.empty((task.batch, n), real), np.zeros(task.batch, integer)
    rows = np.empty((task.batch, count if task.problem.right else 1, n), a.dtype)
    zero, is_complex = np.zeros(1, real), a.dtype.kind == "c"
    work: list[Work | Array]
    if driver == "evr":
        work = [scratch(2 * n, integer), Work(a.dtype), *[Work(real)] * is_complex, Work(integer)]
    else:
        work = [Work(a.dtype), *[scratch(7 * n, real)] * is_complex]
        work += [scratch(5 * n, integer), scratch(n, integer)]
    info = lapack.run(
        "sy" + driver, a.dtype, task.batch,
        _job(task), "I" if count < n else "A", lapack_triangle(task), n, a, n,
        zero, zero, task.first + 1, task.first + count, zero, found, values, rows, n, *work,
    )  # fmt: skip
    return values[:, :count], rows, (info == 0) & (found == count)


def _job(task: Task) -> str:
    return "V" if task.problem.right else "N"
