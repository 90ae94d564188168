"""Generalized Hermitian problems on the GPU, by Cholesky reduction around a standard solver.

With B = L L^H, type 1 becomes inv(L) A inv(L)^H and the others L^H A L. A vector y of that matrix
gives inv(L)^H y for types 1 and 2, and L y for type 3.
"""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.schedule import Module, Planner, Schedule
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._stages.cholesky.large import LargeReduction
from xlinalg._stages.cholesky.pencil import Pencil
from xlinalg._stages.cholesky.small import SmallReduction
from xlinalg._stages.hermitian import Hermitian

_THREADS = 256


def solve_pencils(
    schedule: Schedule[Hermitian], pencil: Pencil, plan_standard: Planner[Hermitian]
) -> None:
    job = schedule.job
    reduction = (SmallReduction if job.n <= SMALL_ORDER else LargeReduction)(schedule, pencil)
    verdicts = schedule.reserve(pencil.count)
    reduction.factor(verdicts)
    plan_standard(schedule.about(reduction.reduce()))
    if job.has_vectors:
        reduction.restore()
    schedule.launch(
        Module("pencil_status", job.dtype, {"THREADS": _THREADS}),
        blocks_for(job.batch, _THREADS),
        _THREADS,
        *(job.matrices, job.batch, job.n, int(job.lower), verdicts, pencil.shared, job.status),
    )
