"""A route's solver: see `Solver` in _routes.py."""

from __future__ import annotations

from xlinalg._gpu.device import Gpu
from xlinalg._problem import Stack, Task


def supports(device: Gpu, task: Task) -> str | None:
    return "is not built yet"


def prefers(device: Gpu, task: Task) -> bool:
    return True


def workspace(device: Gpu, task: Task) -> int:
    raise NotImplementedError


def solve(device: Gpu, task: Task, stack: Stack) -> None:
    raise NotImplementedError
