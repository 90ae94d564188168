"""The SVD by reduction to bidiagonal form, and divide and conquer."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.schedule import Address, Argument, Module, Schedule
from xlinalg._decompositions.svd.bidiagonal import vectors
from xlinalg._decompositions.svd.bidiagonal.conquer import Sides, divide_and_conquer
from xlinalg._decompositions.svd.bidiagonal.reduction import bidiagonalize, triangularize
from xlinalg._decompositions.svd.bidiagonal.vectors import Side, transform
from xlinalg._decompositions.svd.job import Singular

_SLAB_THREADS = 256
# Slabs are up to so many times as high as wide, or higher while their vectors fit the registers.
_SLAB_ASPECT = 8
_FEWEST_SLABS = 3
_MOST_SLAB_ENTRIES = 2**30


def decompose(schedule: Schedule[Singular]) -> None:
    job = schedule.job
    if job.m < job.n:
        _decompose(schedule, job.vh, job.u, is_wide=True)
    else:
        _decompose(schedule, job.u, job.vh, is_wide=False)


def _decompose(schedule: Schedule[Singular], long: Address, short: Address, is_wide: bool) -> None:
    """`is_wide` says that `short` is the caller's U, even if the job is about a tall triangle."""
    job = schedule.job
    height = max(vectors.SHORT_ROWS[job.dtype.char], _SLAB_ASPECT * job.k)
    slabs = blocks_for(job.rows, height)
    if job.long_vectors <= job.k and slabs >= _FEWEST_SLABS and height * job.k < _MOST_SLAB_ENTRIES:
        _by_slabs(schedule, slabs, long, short, is_wide)
        return
    form = bidiagonalize(schedule)
    if not job.long_vectors:
        divide_and_conquer(schedule, form, Sides(), Sides())
        return
    left, right = (schedule.reserve(job.batch * job.k**2 * job.real_dtype.itemsize) for _ in "lr")
    with schedule.stage():
        divide_and_conquer(schedule, form, Sides(left, right), spare=Sides(long, short))
    transform(schedule, Side(form.left, left, True, job.long_vectors, job.m < job.n, long))
    transform(schedule, Side(form.right, right, True, job.k, not is_wide, short))


def _by_slabs(
    schedule: Schedule[Singular], count: int, long: Address, short: Address, is_wide: bool
) -> None:
    """Factorize slabs of rows by QR, and decompose the matrix of their triangles (TSQR)."""
    job = schedule.job
    height, k, blocks = blocks_for(job.rows, count), job.k, job.batch * count
    peaks = schedule.reserve(blocks * job.real_dtype.itemsize)
    slabs = schedule.reserve(blocks * height * k * job.dtype.itemsize)

    def launch(entry: str, *arguments: Argument) -> None:
        schedule.launch(
            Module("slabs", job.dtype, {"THREADS": _SLAB_THREADS}),
            blocks,
            _SLAB_THREADS,
            *(job.m, job.n, count, height, peaks, *arguments),
            entry=entry,
            shared_bytes=_SLAB_THREADS // 2,
        )

    launch("survey_slabs", job.matrices)
    launch("cut_slabs", job.matrices, slabs)
    of_slabs = schedule.about(job._replace(batch=blocks, m=height, n=k, matrices=slabs))
    # The triangles' vectors take their place, which the reduction has left by then.
    triangles = schedule.reserve(blocks * k**2 * job.dtype.itemsize)
    reflectors = triangularize(of_slabs, triangles)
    with schedule.stage():
        of_triangles = schedule.about(job._replace(m=count * k, n=k, matrices=triangles))
        _decompose(of_triangles, triangles, short, is_wide)
    if job.long_vectors:
        transform(of_slabs, Side(reflectors, triangles, False, k, False, slabs))
    launch("join_slabs", slabs, long, job.values, job.status)
