"""The Cholesky reduction of Hermitian pencils, as in LAPACK's xSYGV drivers, done in two ways.

With B = L L^H, type 1 becomes inv(L) A inv(L)^H and the others L^H A L. A vector y of that matrix
gives inv(L)^H y for types 1 and 2, and L y for type 3. One B may serve any number of A.
"""

from __future__ import annotations

import numpy as np

from xlinalg._backends.cpu import lapack
from xlinalg._backends.cpu.pieces import (
    working_dtype,
)
from xlinalg._core.arrays import Array
from xlinalg._decompositions.eigh.host.operands import (
    hermitian_copy,
    lapack_triangle,
)
from xlinalg._decompositions.eigh.options import EighTask


class ByLapack:
    """A call for each matrix. LAPACK sees the conjugate pencil, as `hermitian_copy` explains."""

    def __init__(self, task: EighTask, b: Array) -> None:
        self._task, n = task, task.n
        self._factors = factors = hermitian_copy(task, b)
        info = lapack.run("potrf", factors.dtype, len(b), lapack_triangle(task), n, factors, n)
        # Some builds of LAPACK take a NaN pivot, which overflow can make, for a positive one.
        self.is_definite = (info == 0) & np.isfinite(factors[:, -1, -1])
        if not self.is_definite.all():
            factors[~self.is_definite] = np.eye(n)

    def reduce(self, a: Array) -> Array:
        """The standard matrices, with both triangles.

        Two triangular solves do twice the arithmetic of xHEGST, but on two cores take no longer.
        """
        full, below = hermitian_copy(self._task, a), np.tri(self._task.n, k=-1, dtype=bool)
        np.copyto(full, a.conj().mT, where=below.T if self._task.options.lower else below)
        solves = self._task.options.pencil_type == 1
        self._apply(full, "L", solves=solves, transposed=solves)
        self._apply(full, "R", solves=solves, transposed=not solves)
        return full

    def restore(self, vectors: Array) -> None:
        """In place. To LAPACK the vectors are rows, so the factor acts from the right."""
        solves = self._task.options.pencil_type != 3
        self._apply(vectors, "R", solves=solves, transposed=solves)

    def _apply(self, x: Array, side: str, *, solves: bool, transposed: bool) -> None:
        """Multiply by the upper factor or its inverse, as it is or conjugated and transposed."""
        task, (batch, n, count) = self._task, x.shape
        operation = "C" if transposed == task.options.lower else "N"
        lapack.run(
            "trsm" if solves else "trmm", x.dtype, batch, side, lapack_triangle(task), operation,
            "N", count, n, np.ones(1, x.dtype), self._factors, n, x, count,
        )  # fmt: skip


class AcrossStack:
    """Each arithmetic step for the whole stack at once, which is why the batch axis comes last."""

    def __init__(self, task: EighTask, b: Array) -> None:
        self._task = task
        self._lower = lower = self._filled(b)
        self._inverse_diagonal = np.empty(lower.shape[1:], lower.real.dtype)
        for k in range(task.n):
            root = np.sqrt(lower[k, k].real)
            lower[k, k], self._inverse_diagonal[k] = root, 1 / root
            column = lower[k + 1 :, k]
            column *= self._inverse_diagonal[k]
            lower[k + 1 :, k + 1 :] -= column[:, None] * column.conj()
        self.is_definite = np.isfinite(self._inverse_diagonal).all(axis=0)

    def reduce(self, a: Array) -> Array:
        """The standard matrices, with both triangles."""
        half = self._from_the_left(self._filled(a))
        return self._from_the_left(np.conj(half.swapaxes(0, 1), order="C")).transpose(2, 0, 1)

    def restore(self, vectors: Array) -> None:
        """In place."""
        x, lower = vectors.transpose(1, 2, 0).copy(), self._lower
        for k in reversed(range(len(x))):
            if self._task.options.pencil_type == 3:
                x[k] = (lower[k, : k + 1, None] * x[: k + 1]).sum(axis=0)
            else:
                x[k] *= self._inverse_diagonal[k]
                x[:k] -= lower[k, :k, None].conj() * x[k]
        vectors[...] = x.transpose(2, 0, 1)

    def _from_the_left(self, x: Array) -> Array:
        """inv(L) X or L^H X, in place."""
        for k in range(len(x)):
            column = self._lower[k:, k, None]
            if self._task.options.pencil_type == 1:
                x[k] *= self._inverse_diagonal[k]
                x[k + 1 :] -= column[1:] * x[k]
            else:
                x[k] = (column.conj() * x[k:]).sum(axis=0)
        return x

    def _filled(self, matrices: Array) -> Array:
        x = np.array(matrices.transpose(1, 2, 0), working_dtype(self._task), order="C")
        for k in range(len(x)):
            x[k, k] = x[k, k].real
            row, column = x[k, k + 1 :], x[k + 1 :, k]
            given, other = (column, row) if self._task.options.lower else (row, column)
            np.conj(given, out=other)
        return x
