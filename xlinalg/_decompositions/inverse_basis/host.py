"""Inverts bases by LAPACK's LU factorization."""

from __future__ import annotations

import numpy as np

from xlinalg._backends.cpu.pieces import Cost
from xlinalg._backends.cpu.spread import spread
from xlinalg._core.arrays import Array
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import Method
from xlinalg._core.status import Status


def _inverse(v: Array) -> Array:
    """NaN for a singular matrix, for which NumPy fails the whole stack."""
    try:
        return np.linalg.inv(v)
    except np.linalg.LinAlgError:
        is_singular = np.linalg.slogdet(v).sign == 0
        return np.linalg.inv(np.where(is_singular[:, None, None], np.nan, v))


def _norm(x: Array) -> Array:
    """The 2-norm from below, by the power method. Other norms would overstate it up to n times."""
    vector = np.sin(np.arange(1, x.shape[-1] + 1) ** 2).astype(x.dtype)[:, None]
    for matrix in (x, x.mT) * 2:
        vector = (matrix @ (vector / np.linalg.vector_norm(vector, axis=-2, keepdims=True))).conj()
    return np.linalg.vector_norm(vector[..., 0], axis=-1)


def _solve_piece(task: Task, stack: Stack) -> None:
    v, (inverse,) = stack.operands[0], stack.outputs
    inverse[...] = _inverse(v)
    limit = float(np.finfo(task.dtype).eps) ** (-2 / 3)
    stack.status[~(_norm(v) * _norm(inverse) <= limit)] = Status.DEPENDENT_VECTORS


def _solve(device: None, task: Task, stack: Stack) -> None:
    spread(_solve_piece, task, stack, Cost(factor=1, blas_order=100, has_matrices=True))


METHOD = Method("lapack_driver", "lapack", "xGESV from NumPy's LAPACK", _solve)
