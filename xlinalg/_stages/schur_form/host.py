"""The Schur form by LAPACK."""

from __future__ import annotations

import functools

import numpy as np

from xlinalg._backends.cpu import lapack
from xlinalg._backends.cpu.lapack import Work, scratch
from xlinalg._backends.cpu.pieces import (
    MIXED_ATTEMPTS,
    Cost,
    column_major,
    random_basis,
    scale_to_one,
    solve_again,
    working_dtype,
)
from xlinalg._core.arrays import SMALL_ORDER, Array
from xlinalg._core.call import Stack, Task
from xlinalg._core.status import Status

COST = Cost(factor=3, blas_order=1000, has_matrices=True)


def find_form(task: Task, stack: Stack, attempt: int = 0) -> None:
    """Fills the first two outputs. From the second attempt on, it works in a random basis."""
    n, batch, (form, basis, *_) = task.n, task.batch, stack.outputs
    a = stack.operands[0].astype(working_dtype(task), order="C")
    scales = np.ldexp(a.real.dtype.type(1), scale_to_one(a))
    mixing = random_basis(n, attempt) if attempt else None
    t = column_major(a if mixing is None else mixing.T @ a @ mixing, a.dtype)
    z, integer, is_real = np.empty_like(t), lapack.integer(), a.dtype.kind == "f"
    values = [scratch(n, a.dtype) for _ in range(1 + is_real)]
    info = lapack.run(
        "gees", a.dtype, batch, "V", "N", 0, n, t, n, scratch(1, integer), *values, z, n,
        Work(a.dtype), *([] if is_real else [scratch(n, a.real.dtype)]), scratch(n, integer),
    )  # fmt: skip
    t, z = t.mT, z.mT if mixing is None else mixing @ z.mT
    store(form, t, scales)
    basis[...] = z
    solved = info == 0
    if attempt == MIXED_ATTEMPTS:
        stack.status[~solved] = Status.NOT_CONVERGED
        return
    if task.dtype == a.dtype:
        solved &= _is_accurate(a, t, z)
    solve_again(functools.partial(find_form, attempt=attempt + 1), task, stack, solved)


def store(form: Array, t: Array, scales: Array) -> None:
    """A 2 x 2 block stays standard, even where its upper entry underflows."""
    form[...] = t * scales[:, None, None]
    if form.dtype.kind == "f":
        below = form.diagonal(-1, 1, 2)
        matrices, rows = np.nonzero((below != 0) & (form.diagonal(1, 1, 2) == 0))
        least = np.finfo(form.dtype).smallest_subnormal
        form[matrices, rows, rows + 1] = -np.sign(below[matrices, rows]) * least


def _is_accurate(a: Array, t: Array, z: Array) -> Array:
    """LAPACK passes the bound after the many sweeps of a cycle, and where its squares underflow."""
    n = a.shape[-1]
    bound = 10 * n * np.finfo(a.dtype).eps
    if n <= SMALL_ORDER:
        is_similar = _norm(z @ t @ z.conj().mT - a) <= bound * _norm(a)
        return is_similar & (_norm(z.conj().mT @ z - np.eye(n)) <= bound)
    # Products would wake the threads of NumPy's BLAS, so one vector stands in for all.
    times = functools.partial(np.einsum, "kij,kj->ki")
    x = np.broadcast_to(np.cos(np.arange(n) ** 2.0).astype(a.dtype), a.shape[:2])
    image = times(z, x)
    residual = np.abs(times(z, times(t, x)) - times(a, image)).max(axis=1)
    skew = np.abs(times(z.mT, image.conj()) - x).max(axis=1)
    return (residual <= bound / 4 * _norm(a)) & (skew <= bound / 4)


def _norm(matrices: Array) -> Array:
    return np.einsum("kij->kj", np.abs(matrices)).max(axis=1)
