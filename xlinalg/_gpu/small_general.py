"""Launches the general kernel for n <= 32."""

from __future__ import annotations

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._problem import Stack, Task

_LARGEST_ORDER = 32
_MOST_THREADS = 64


def supports(device: Gpu, task: Task) -> str | None:
    return None if task.n <= _LARGEST_ORDER else f"needs n <= {_LARGEST_ORDER}"


def prefers(device: Gpu, task: Task) -> bool:
    return True


def workspace(device: Gpu, task: Task) -> int:
    return 0


def solve(device: Gpu, task: Task, stack: Stack) -> None:
    problem, dtype, n, batch = task
    vectors = problem.left or problem.right
    team = _team_size(n)
    team_bytes = _team_bytes(task, vectors)
    teams = min(device.facts.lanes // team, device.facts.shared_bytes // team_bytes)
    kernel = device.kernel(
        "small_general", "small_general", dtype, TEAM=team, VECTORS=vectors, THREADS=_MOST_THREADS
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


def _team_size(n: int) -> int:
    return 1 if n <= 6 else 4 if n <= 12 else 32


def _team_bytes(task: Task, vectors: bool) -> int:
    """The size of `Workspace` in the kernel."""
    n, line = task.n, task.n | 1
    entries = (1 + vectors) * n * line | 1
    return line * task.complex_dtype.itemsize + entries * task.dtype.itemsize + (2 * n + 1) * 4
