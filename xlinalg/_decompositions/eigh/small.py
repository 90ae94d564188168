"""Launches the three methods for n <= 32."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import Gpu, blocks_for, round_up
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
_TEAM_THREADS = 64
# A value takes about 2.2 sweeps in double precision.
_LOGGED_SWEEPS, _SPARE_SWEEPS = 2.4, 7
# A part of a stack has at least so many matrices for each multiprocessor.
_MOST_PARTS, _BUSY_MATRICES = 4, 160


class VectorTeam(NamedTuple):
    """The lanes that share one matrix's vectors in QL."""

    lanes: int
    resident_blocks: int = 1
    """How many blocks the registers must let a multiprocessor hold."""


# Up to each order, for float32, float64, complex64 and complex128, as timed on an H200. Fewer lanes
# read shared memory less often, until registers limit occupancy.
_TEAMS_BY_ORDER = {
    8: ((4, 16), (4, 1), (4, 1), (4, 1)),
    12: ((8, 14), (4, 1), (8, 10), (4, 1)),
    16: ((8, 12), (4, 1), (8, 1), (8, 5)),
    24: ((8, 8), (8, 1), (8, 5), (32, 7)),
    SMALL_ORDER: ((16, 8), (16, 1), (16, 5), (32, 5)),
}
VECTOR_TEAMS = {
    (capacity, char): VectorTeam(*team)
    for capacity, row in _TEAMS_BY_ORDER.items()
    for char, team in zip("fdFD", row, strict=True)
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


def _ql_group(n: int) -> int:
    """The steps between two branches. More of them overlap better, but overshoot the first row."""
    return 2 if n <= 8 else 4


def _log_size(job: Hermitian) -> tuple[int, int]:
    """The sweeps that a matrix's log has room for, and its bytes as `QlLog` lays them out."""
    row = round_up(job.n - 1, _ql_group(job.n))
    room = int(_LOGGED_SWEEPS * job.n + _SPARE_SWEEPS) // 4 * 4
    return room, room * (row * job.real_dtype.itemsize + 1) + 8


def _plan_ql(schedule: Schedule[Hermitian]) -> None:
    """The logs take three times the matrices' memory, so a long stack goes by parts."""
    job = schedule.job
    parts = min(_MOST_PARTS, job.batch // (_BUSY_MATRICES * schedule.facts.processors))
    size = blocks_for(job.batch, max(1, parts * job.has_vectors))
    for first in range(0, job.batch, size):
        with schedule.stage():
            _plan_ql_part(schedule.about(_part_of(job, first, min(size, job.batch - first))))


def _part_of(job: Hermitian, first: int, batch: int) -> Hermitian:
    row_bytes = first * job.n * job.dtype.itemsize
    return job._replace(
        batch=batch,
        matrices=job.matrices.plus(row_bytes * job.n),
        values=job.values.plus(first * job.count * job.real_dtype.itemsize),
        vectors=job.vectors.plus(row_bytes * job.count),
        status=job.status.plus(first),
    )


def _plan_ql_part(schedule: Schedule[Hermitian]) -> None:
    job = schedule.job
    n, batch, itemsize, real_bytes = job.n, job.batch, job.dtype.itemsize, job.real_dtype.itemsize
    capacity = min(capacity for capacity in _TEAMS_BY_ORDER if capacity >= n)
    team = 1 << (capacity - 1).bit_length()
    # Four more than needed, so that the teams of a warp read from different banks.
    team_scratch = capacity * max(capacity + 1, 10) + 4
    reduce_rows = 2 if capacity * itemsize <= _PAIRED_ROW_BYTES else 1
    vector_team, vector_blocks = VECTOR_TEAMS[capacity, job.dtype.char]
    defines = {
        "CAPACITY": capacity,
        "TEAM": team,
        "TEAM_SCRATCH": team_scratch,
        "THREADS": _TEAM_THREADS,
        "REDUCE_ROWS": reduce_rows,
        "VECTORS": job.has_vectors,
        "VECTOR_TEAM": vector_team,
        "VECTOR_BLOCKS": vector_blocks,
        "QL_GROUP": _ql_group(n),
        "QL_THREADS": schedule.facts.lanes,
    }

    def launch(entry: str, threads: int, each: int, size: int, *arguments: Argument) -> None:
        """`each` threads take one matrix, with `size` bytes of shared memory."""
        module, matrices = Module("small_hermitian", job.dtype, defines), threads // each
        schedule.launch(
            module,
            blocks_for(batch, matrices),
            threads,
            *arguments,
            entry=entry,
            shared_bytes=matrices * size,
        )

    log_room, log_bytes = _log_size(job)
    tridiagonals = schedule.reserve(batch * (2 * n + 2) * real_bytes)
    reflectors = (job.vectors, n * n)
    if job.has_vectors and job.count < n:
        step = n * (n - 1) // 2
        reflectors = (schedule.reserve(batch * step * itemsize), step)
    logs = schedule.reserve(batch * log_bytes) if job.has_vectors else NULL
    launch(
        *("reduce", _TEAM_THREADS, team // reduce_rows, team_scratch * itemsize),
        *(job.matrices, batch, n, int(job.lower), tridiagonals, *reflectors, job.status),
    )
    spectra = (tridiagonals, batch, n, logs, log_room, job.first, job.count, job.values, job.status)
    launch("iterate", schedule.facts.lanes, 1, 2 * capacity * real_bytes, *spectra)
    if job.has_vectors:
        launch(
            *("transform", _TEAM_THREADS, vector_team, team_scratch * itemsize),
            *(*spectra, *reflectors, job.vectors),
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
