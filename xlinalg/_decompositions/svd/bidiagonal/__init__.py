"""The SVD by reduction to bidiagonal form, and divide and conquer."""

from __future__ import annotations

from xlinalg._backends.gpu.schedule import NULL, Schedule
from xlinalg._decompositions.svd.bidiagonal.conquer import divide_and_conquer
from xlinalg._decompositions.svd.job import Singular
from xlinalg._decompositions.svd.bidiagonal.reduction import bidiagonalize
from xlinalg._decompositions.svd.bidiagonal.vectors import Side, transform


def decompose(schedule: Schedule[Singular]) -> None:
    job, form = schedule.job, bidiagonalize(schedule)
    if not job.long_vectors:
        divide_and_conquer(schedule, form, NULL)
        return
    side_bytes = job.batch * job.k**2 * job.real_dtype.itemsize
    vectors = schedule.reserve(2 * side_bytes)
    with schedule.stage():
        divide_and_conquer(schedule, form, vectors)
    is_wide = job.m < job.n
    long, short = (job.vh, job.u) if is_wide else (job.u, job.vh)
    transform(schedule, Side(form.left, vectors, job.long_vectors, is_wide, long))
    transform(schedule, Side(form.right, vectors.plus(side_bytes), job.k, not is_wide, short))
