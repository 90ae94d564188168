"""Launches the SVD of matrices that fit one thread's registers."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.schedule import Module, Schedule
from xlinalg._core.arrays import DType
from xlinalg._decompositions.svd.job import Singular

_THREADS = 64
# For the matrix and its rotations, which leaves registers for the rest.
_MOST_BYTES = 512


def _slot_bytes(dtype: DType, m: int, n: int, long_vectors: int) -> int:
    return (max(m, n) * max(min(m, n), long_vectors) | 1) * dtype.itemsize


def refusal(dtype: DType, m: int, n: int, long_vectors: int) -> str | None:
    held = (m * n + min(m, n) ** 2) * dtype.itemsize
    fits = max(held, _slot_bytes(dtype, m, n, long_vectors)) <= _MOST_BYTES and max(m, n) <= 16
    return None if fits else "needs a matrix and vectors that fit one thread's registers"


def decompose(schedule: Schedule[Singular]) -> None:
    job = schedule.job
    defines = {"THREADS": _THREADS, "M": job.m, "N": job.n, "LONG_VECTORS": job.long_vectors}
    schedule.launch(
        Module("tiny_svd", job.dtype, defines),
        blocks_for(job.batch, _THREADS),
        _THREADS,
        *(job.matrices, job.batch, job.u, job.values, job.vh, job.status),
        shared_bytes=_THREADS * _slot_bytes(job.dtype, job.m, job.n, job.long_vectors),
    )
