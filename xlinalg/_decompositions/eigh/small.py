"""Launches the three methods for n <= 32."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import Gpu, blocks_for, round_up
from xlinalg._backends.gpu.method import for_orders, kernel_method
from xlinalg._backends.gpu.schedule import (
    NULL,
    Address,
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
# Up to here one thread's registers hold the vectors, which take a third of a log's memory.
_LARGEST_UNLOGGED_ORDER = 8
# QL's steps between two branches. More of them overlap better, but overshoot the first row.
_LOGGED_GROUP = 4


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


def _reserve_for_vectors(schedule: Schedule[Hermitian]) -> tuple[tuple[Address, int], Address, int]:
    """The reflectors with their step, and the logs with their room.

    One of the two waits where the vectors will be written, if all of those are wanted.
    """
    job = schedule.job
    n, itemsize, real_bytes = job.n, job.dtype.itemsize, job.real_dtype.itemsize
    room = int(_LOGGED_SWEEPS * n + _SPARE_SWEEPS) // 4 * 4
    if not job.has_vectors:
        return (NULL, 0), NULL, room

    def place(entries: int, *, in_result: bool) -> tuple[Address, int]:
        if in_result and job.count == n:
            return job.vectors, n * n
        return schedule.reserve(job.batch * entries * itemsize), entries

    is_logged = n > _LARGEST_UNLOGGED_ORDER
    reflectors = place(n * (n - 1) // 2, in_result=is_logged)
    if not is_logged:
        return reflectors, place(n * n, in_result=True)[0], room
    # As `QlLog` lays it out.
    log_bytes = room * (round_up(n - 1, _LOGGED_GROUP) * real_bytes + 1) + 8
    return reflectors, schedule.reserve(job.batch * log_bytes), room


def _plan_ql(schedule: Schedule[Hermitian]) -> None:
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
        "LOGGED": n > _LARGEST_UNLOGGED_ORDER,
        "QL_GROUP": _LOGGED_GROUP if n > _LARGEST_UNLOGGED_ORDER else 2,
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

    tridiagonals = schedule.reserve(batch * (2 * n + 2) * real_bytes)
    reflectors, logs, log_room = _reserve_for_vectors(schedule)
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
