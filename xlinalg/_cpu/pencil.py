"""Generalized Hermitian problems, by the Cholesky reduction of LAPACK's xSYGV drivers.

With B = L L^H, type 1 becomes inv(L) A inv(L)^H and the others L^H A L. A vector y of that matrix
gives inv(L)^H y for types 1 and 2, and L y for type 3.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from xlinalg._cpu import hermitian, lapack
from xlinalg._cpu.pieces import (
    SMALL_ORDER,
    PieceSolver,
    column_major,
    drop_imaginary_diagonal,
    solve_finite,
    working_dtype,
)
from xlinalg._problem import Array, Stack, Status, Task

_STANDARD_DRIVERS = {None: None, "gv": "ev", "gvd": "evd", "gvx": "evx"}


class _Factors(NamedTuple):
    lower: Array
    """L, or the identity where B is not definite. Column-major for large matrices."""
    is_definite: Array


def solver(task: Task, b: Array) -> PieceSolver:
    """The solver for the pieces of this stack. A `b` that they share is factored here, once."""
    is_shared = len(b) < task.batch
    with np.errstate(all="ignore"):
        return functools.partial(_solve, shared=_factor(task, b) if is_shared else None)


def _solve(task: Task, stack: Stack, shared: _Factors | None) -> None:
    problem, dtype = task.problem, working_dtype(task)
    factors = shared or _factor(task, stack.b)
    standard = problem._replace(
        generalized=False, pencil_type=1, lower=True, driver=_STANDARD_DRIVERS[problem.driver]
    )
    rows = np.empty((task.batch, task.count, task.n), dtype) if problem.right else None

    def solve_reduced(reduced: Array) -> None:
        # The reduction can overflow, so its result is screened too.
        solve_finite(
            hermitian.solve,
            task._replace(problem=standard, dtype=dtype),
            Stack(
                reduced, None, stack.values, None, rows if rows is None else rows.mT, stack.status
            ),
        )

    a, lower = _in_lower_triangle(task, stack.a), factors.lower
    if task.n <= SMALL_ORDER:
        # Inverting the upper factor takes no pivoting, so the inverse is exactly triangular.
        back = np.linalg.inv(lower.conj().mT) if problem.pencil_type != 3 else lower
        congruence = back if problem.pencil_type == 1 else lower
        solve_reduced(congruence.conj().mT @ _filled(a) @ congruence)
        if stack.right is not None and rows is not None:
            stack.right[...] = back @ rows.mT
    else:
        n, a = task.n, column_major(a, dtype)
        drop_imaginary_diagonal(a)
        # xHEGST conjugates parts of the factor for a while, so threads cannot share one.
        factor = lower.mT.copy() if shared and dtype.kind == "c" else lower.mT
        lapack.run("sygst", dtype, task.batch, problem.pencil_type, "L", n, a, n, factor, n)
        solve_reduced(a.mT)
        if stack.right is not None and rows is not None:
            routine, operation = ("trmm", "N") if problem.pencil_type == 3 else ("trsm", "C")
            lapack.run(
                routine, dtype, task.batch,
                "L", "L", operation, "N", n, task.count, np.ones(1, dtype), lower.mT, n, rows, n,
            )  # fmt: skip
            stack.right[...] = rows.mT
    np.copyto(stack.status, np.uint8(Status.NOT_POSITIVE_DEFINITE), where=~factors.is_definite)


def _factor(task: Task, b: Array) -> _Factors:
    b = column_major(_in_lower_triangle(task, b), working_dtype(task))
    drop_imaginary_diagonal(b)
    lower, n = b.mT, task.n
    if n <= SMALL_ORDER:
        try:
            lower, info = np.linalg.cholesky(lower), np.zeros(len(b), int)
        except np.linalg.LinAlgError:
            # NumPy does not say which matrix failed.
            info = lapack.run("potrf", b.dtype, len(b), "L", n, b, n)
            lower = np.tril(lower)
    else:
        info = lapack.run("potrf", b.dtype, len(b), "L", n, b, n)
    # Some builds of LAPACK take a NaN pivot, which overflow can make, for a positive one.
    is_definite = (info == 0) & np.isfinite(lower[:, -1, -1])
    if not is_definite.all():
        lower[~is_definite] = np.eye(n)
    return _Factors(lower, is_definite)


def _in_lower_triangle(task: Task, matrices: Array) -> Array:
    return matrices if task.problem.lower else matrices.mT.conj()


def _filled(lower: Array) -> Array:
    full = np.where(np.tri(lower.shape[-1], dtype=bool), lower, lower.mT.conj())
    drop_imaginary_diagonal(full)
    return full
