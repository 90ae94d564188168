"""Launches the three methods for n <= 32."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import Gpu, blocks_for
from xlinalg._backends.gpu.method import for_orders, kernel_method
from xlinalg._backends.gpu.schedule import (
    NULL,
    Argument,
    Module,
    Schedule,
)
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Task
from xlinalg._decompositions.eigh.planning import for_eigh
from xlinalg._stages.hermitian import Hermitian

_LARGEST_TINY_ORDER = 4
_TINY_THREADS = 128
# Up to so many threads for each multiprocessor, Jacobi's low latency outweighs its extra work.
_FEW_THREADS = 256
# A lane reduces two rows if one takes at most so many bytes of its registers.
_PAIRED_ROW_BYTES = 128
_TEAM_THREADS = _QL_THREADS = 64


class Rows(NamedTuple):
    """The rows of the eigenvector matrix that one thread of QL rotates, by precision."""

    single: int
    double: int


# Up to each order. More rows spread the recurrence's cost, until registers limit occupancy.
# Real and complex share an entry. In float64 on an H100, benchmarks/tune.py finds 2 rows 10 to 28%
# slower up to order 24, 6 rows 9% faster at 12, and 4 rows 17% faster at 32.
QL_ROWS = {
    8: Rows(single=4, double=4),
    12: Rows(single=6, double=4),
    16: Rows(single=4, double=4),
    24: Rows(single=4, double=3),
    SMALL_ORDER: Rows(single=4, double=2),
}


def _plan_jacobi(schedule: Schedule[Hermitian]) -> None:
    job = schedule.job
    defines = {"N": job.n, "COUNT": job.count, "VECTORS": job.has_vectors, "THREADS": _TINY_THREADS}
    thread_bytes = (job.n**2 | 1) * job.dtype.itemsize + (job.count | 1) * job.real_dtype.itemsize
    schedule.launch(
        Module("tiny_hermitian", job.dtype, defines),
        blocks_for(job.batch, _TINY_THREADS),
        _TINY_THREADS,
        *(job.matrices, job.batch, int(job.lower), job.first, job.values, job.vectors, job.status),
        shared_bytes=_TINY_THREADS * thread_bytes,
    )


def _tile_threads(n: int) -> int:
    return 64 if n <= 16 else 256


def _is_short(device: Gpu, task: Task) -> bool:
    return task.batch * _tile_threads(task.n) <= _FEW_THREADS * device.facts.processors


def _plan_parallel_jacobi(schedule: Schedule[Hermitian]) -> None:
    job = schedule.job
    threads, order = _tile_threads(job.n), job.n + job.n % 2
    schedule.launch(
        Module("few_hermitian", job.dtype, {"VECTORS": job.has_vectors, "THREADS": threads}),
        job.batch,
        threads,
        *(job.matrices, job.n, int(job.lower), job.first, job.count),
        *(job.values, job.vectors, job.status),
        shared_bytes=(2 + job.has_vectors) * order * (order + 1) * job.dtype.itemsize,
    )


def _plan_ql(schedule: Schedule[Hermitian]) -> None:
    job = schedule.job
    n, batch, itemsize, real_bytes = job.n, job.batch, job.dtype.itemsize, job.real_dtype.itemsize
    capacity = min(capacity for capacity in QL_ROWS if capacity >= n)
    team = 1 << (capacity - 1).bit_length()
    # Four more than needed, so that the teams of a warp read from different banks.
    team_scratch = capacity * (capacity + 1) + 4
    rows = QL_ROWS[capacity][real_bytes == 8] if job.has_vectors else 0
    reduce_rows = 2 if capacity * itemsize <= _PAIRED_ROW_BYTES else 1
    defines = {
        "CAPACITY": capacity,
        "TEAM": team,
        "TEAM_SCRATCH": team_scratch,
        "THREADS": _TEAM_THREADS,
        "REDUCE_ROWS": reduce_rows,
        "QL_ROWS": rows,
        "QL_THREADS": _QL_THREADS,
    }

    def launch(
        entry: str, threads: int, each: int, shared_bytes: int, *arguments: Argument
    ) -> None:
        """`each` threads take one matrix."""
        module, blocks = (
            Module("small_hermitian", job.dtype, defines),
            blocks_for(batch, threads // each),
        )
        schedule.launch(module, blocks, threads, *arguments, entry=entry, shared_bytes=shared_bytes)

    team_bytes = _TEAM_THREADS // team * team_scratch * itemsize
    tridiagonals = schedule.reserve(batch * (2 * n + 2) * real_bytes)
    reflectors = schedule.reserve(batch * n * (n - 1) // 2 * itemsize) if job.has_vectors else NULL
    launch(
        *("reduce", _TEAM_THREADS, team // reduce_rows, team_bytes * reduce_rows),
        *(job.matrices, batch, n, int(job.lower), tridiagonals, reflectors, job.status),
    )
    sharers = blocks_for(capacity, rows) if job.has_vectors else 1
    launch(
        *("iterate", _QL_THREADS, sharers, _QL_THREADS * 2 * capacity * real_bytes),
        *(tridiagonals, batch, n, job.first, job.count, job.values, job.vectors, job.status),
    )
    if job.has_vectors:
        launch(
            "transform",
            _TEAM_THREADS,
            team,
            team_bytes,
            reflectors,
            batch,
            n,
            job.count,
            job.vectors,
        )


_ROUTE, _supports_teams = "small_hermitian", for_orders(_LARGEST_TINY_ORDER + 1, SMALL_ORDER)
METHODS = (
    kernel_method(
        "jacobi",
        _ROUTE,
        "n <= 4: cyclic Jacobi in one thread's registers",
        for_eigh(_plan_jacobi),
        for_orders(1, _LARGEST_TINY_ORDER),
    ),
    kernel_method(
        "parallel_jacobi",
        _ROUTE,
        "n <= 32, short stacks: round-robin Jacobi in one launch",
        for_eigh(_plan_parallel_jacobi),
        _supports_teams,
        _is_short,
    ),
    kernel_method(
        "ql",
        _ROUTE,
        "n <= 32: Householder reduction and implicit QL",
        for_eigh(_plan_ql),
        _supports_teams,
    ),
)
