"""The solver for the host: LAPACK."""

from __future__ import annotations

import numpy as np

from xlinalg._problem import Stack, Status, Task


def supports(device: object, task: Task) -> str | None:
    return None


def prefers(device: object, task: Task) -> bool:
    return True


def workspace(device: object, task: Task) -> int:
    return 3 * task.batch * task.matrix_bytes


def solve(device: object, task: Task, stack: Stack) -> None:
    problem = task.problem
    a = stack.a
    if problem.hermitian:
        a = np.tril(a) if problem.lower else np.triu(a)
    finite = np.isfinite(a).all(axis=(1, 2))
    stack.status[...] = np.where(finite, Status.SOLVED, Status.NOT_FINITE)
    a = np.where(finite[:, None, None], a, 0)
    w, v = (
        np.linalg.eigh(a, "L" if problem.lower else "U") if problem.hermitian else np.linalg.eig(a)
    )
    wanted = slice(task.first, task.first + task.count)
    stack.values[...] = w[:, wanted]
    if stack.right is not None:
        stack.right[...] = v[:, :, wanted]
