"""Launches the general kernel for n <= 32."""

from __future__ import annotations

import functools

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._problem import Stack, Task

_LARGEST_ORDER = 32
# The lanes that solve one matrix, up to each order, for entries of 4, 8 and 16 bytes. Fewer lanes
# repeat less scalar work, but give a warp more matrices, which soon fill the shared memory.
_TEAM_SIZES = {
    5: (1, 1, 1),
    6: (2, 2, 4),
    8: (4, 8, 8),
    12: (4, 8, 8),
    16: (16, 16, 16),
    32: (32, 32, 32),
}


def supports(device: Gpu, task: Task) -> str | None:
    return None if task.n <= _LARGEST_ORDER else f"needs n <= {_LARGEST_ORDER}"


def prefers(device: Gpu, task: Task) -> bool:
    return True


def workspace(device: Gpu, task: Task) -> int:
    return 0


def solve(device: Gpu, task: Task, stack: Stack) -> None:
    problem, dtype, n, batch = task
    vectors = problem.left or problem.right
    team = _team_size(n, dtype.itemsize)
    team_bytes = _team_bytes(task, vectors)
    teams = min(device.facts.lanes // team, device.facts.shared_bytes // team_bytes)
    kernel = device.kernel(
        "small_general",
        "small_general",
        dtype,
        TEAM=team,
        LINES=blocks_for(n, team),
        LEFT=problem.left,
        RIGHT=problem.right,
        THREADS=device.facts.lanes,
    )
    kernel(
        blocks_for(batch, teams),
        teams * team,
        stack.a,
        batch,
        n,
        int(problem.balance),
        stack.values,
        stack.left,
        stack.right,
        stack.status,
        shared_bytes=teams * team_bytes,
    )


@functools.cache
def _team_size(n: int, entry_bytes: int) -> int:
    sizes = next(sizes for order, sizes in _TEAM_SIZES.items() if n <= order)
    return sizes[(4, 8, 16).index(entry_bytes)]


def _team_bytes(task: Task, vectors: bool) -> int:
    """The size of `Workspace` in the kernel."""
    n, line = task.n, task.n | 1
    entries = (1 + vectors) * n * line | 1
    return line * task.complex_dtype.itemsize + entries * task.dtype.itemsize + (2 * n + 1) * 4
