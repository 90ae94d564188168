"""Standard Hermitian problems, by the LAPACK driver that was asked for."""

from __future__ import annotations

from typing import Literal

import numpy as np

from xlinalg._cpu import lapack, subset
from xlinalg._cpu.lapack import Work, scratch
from xlinalg._cpu.pieces import hermitian_copy, lapack_triangle, record_convergence, suits_gufunc
from xlinalg._problem import Array, Stack, Task

_Solution = tuple[Array, Array, Array]
"""Values, conjugated vectors as rows, and whether each matrix got all that was asked for."""


def solve(task: Task, stack: Stack) -> None:
    driver = task.problem.driver
    if suits_gufunc(task) and driver in (None, "evd") and _solve_by_gufunc(task, stack):
        return
    a = hermitian_copy(task, stack.a)
    wanted = slice(None)
    if driver is None and (task.count < task.n or task.problem.interval):
        values, rows, solved, wanted = subset.solve(task, a)
    elif driver in ("evr", "evx"):
        values, rows, solved = _by_range_driver(task, a, driver)
    else:
        values, rows, solved = _by_full_driver(task, a, driver or "evd")
    stack.values[...] = values
    if stack.right is not None:
        if rows.dtype.kind == "c":
            np.conj(rows, out=rows)
        stack.right[:, :, wanted] = rows.mT
    if driver in ("evr", "evx"):
        # Inside a cluster these return too few pairs, or none.
        default = task._replace(problem=task.problem._replace(driver=None))
        for k in np.flatnonzero(~solved):
            one = Stack(*(x if x is None else x[k : k + 1] for x in stack))
            solve(default._replace(batch=1), one)
    else:
        record_convergence(solve, task, stack, solved)


def _solve_by_gufunc(task: Task, stack: Stack) -> bool:
    """False if some matrix did not converge: NumPy does not say which."""
    triangle: Literal["L", "U"] = "L" if task.problem.lower else "U"
    wanted = slice(task.first, task.first + task.count)
    try:
        if stack.right is None:
            values = np.linalg.eigvalsh(stack.a, triangle)
        else:
            values, vectors = np.linalg.eigh(stack.a, triangle)
            stack.right[...] = vectors[:, :, wanted]
    except np.linalg.LinAlgError:
        return False
    stack.values[...] = values[:, wanted]
    return True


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
    return values, a, info == 0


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
