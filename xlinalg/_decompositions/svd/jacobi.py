"""Launches the SVD by Jacobi's method."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import DeviceFacts, blocks_for
from xlinalg._backends.gpu.schedule import Module, Schedule
from xlinalg._decompositions.svd.job import Singular

LARGEST_ORDER = 256
MOST_ENTRIES = 2**20
_LEAST_THREADS = 64
# With more, too few threads would share a multiprocessor.
_SHARED_BYTES_PER_THREAD = 1024


class Team(NamedTuple):
    order: int
    """The most columns that it takes."""
    threads: int
    group: int
    """The lanes that share a column, or a pair."""


# A group for each pair of columns, and four to eight rows for a lane. Reasoned, and not yet timed.
TEAMS = (
    Team(order=4, threads=1, group=1),
    Team(order=8, threads=8, group=2),
    Team(order=16, threads=32, group=4),
    Team(order=32, threads=128, group=8),
    Team(order=64, threads=256, group=8),
)
# For what the others cannot hold in shared memory.
LARGEST_TEAM = Team(order=LARGEST_ORDER, threads=512, group=16)


class _Memory(NamedTuple):
    """A team's, as small_svd.cuh describes it. Sizes count scalars."""

    team: Team
    near: int
    square_stride: int
    tall_stride: int
    near_size: int
    far_size: int
    shared_bytes: int


def _step_scalars(job: Singular) -> int:
    return 2 if job.dtype.kind == "c" else 3


def _memory(facts: DeviceFacts, job: Singular, team: Team, near: int) -> _Memory:
    k, rows = sorted((job.m, job.n))
    # An odd multiple of the group puts adjacent groups' columns into different banks.
    square_stride, tall_stride = (
        (blocks_for(length, team.group) | 1) * team.group
        for length in (k * (1 + (job.long_vectors > 0)), rows)
    )
    spares = min(team.threads // team.group, job.long_vectors)
    parts = 2 * k * _step_scalars(job), k * square_stride, (k + spares) * tall_stride
    near_size, far_size = sum(parts[: 1 + near]) | 1, sum(parts[1 + near :])
    shared_bytes = max(1, _LEAST_THREADS // team.threads) * near_size * job.dtype.itemsize
    shared_bytes += 16 * (team.threads // facts.lanes)
    return _Memory(team, near, square_stride, tall_stride, near_size, far_size, shared_bytes)


def _fitting_memory(facts: DeviceFacts, job: Singular) -> _Memory:
    for team in TEAMS:
        memory, threads = _memory(facts, job, team, near=2), max(team.threads, _LEAST_THREADS)
        room = min(facts.shared_bytes, threads * _SHARED_BYTES_PER_THREAD)
        if min(job.m, job.n) <= team.order and memory.shared_bytes <= room:
            return memory
    memory = _memory(facts, job, LARGEST_TEAM, near=1)
    fits = memory.shared_bytes <= facts.shared_bytes
    return memory if fits else _memory(facts, job, LARGEST_TEAM, near=0)


def decompose(schedule: Schedule[Singular]) -> None:
    job = schedule.job
    memory = _fitting_memory(schedule.facts, job)
    team, threads = memory.team, max(memory.team.threads, _LEAST_THREADS)
    defines = {
        "THREADS": threads,
        "TEAM": team.threads,
        "GROUP": team.group,
        "NEAR": memory.near,
        "STEP_SCALARS": _step_scalars(job),
    }
    far = schedule.reserve(job.batch * memory.far_size * job.dtype.itemsize)
    schedule.launch(
        Module("small_svd", job.dtype, defines),
        blocks_for(job.batch, threads // team.threads),
        threads,
        *(job.matrices, job.batch, job.m, job.n, job.long_vectors),
        *(memory.square_stride, memory.tall_stride, memory.near_size, far, memory.far_size),
        *(job.u, job.values, job.vh, job.status),
        shared_bytes=memory.shared_bytes,
    )


def refusal(m: int, n: int, long_vectors: int) -> str | None:
    if min(m, n) > LARGEST_ORDER or m * n > MOST_ENTRIES:
        return f"needs min(m, n) <= {LARGEST_ORDER} and at most {MOST_ENTRIES:,} entries"
    if max(m, n) * long_vectors > MOST_ENTRIES:
        return f"needs max(m, n) <= {int(MOST_ENTRIES**0.5):,}, or full_matrices=False"
    return None
