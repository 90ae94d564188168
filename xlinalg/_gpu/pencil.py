"""Generalized Hermitian problems on the GPU, by Cholesky reduction around a standard solver."""

from __future__ import annotations

from collections.abc import Callable

from xlinalg._gpu.device import Gpu
from xlinalg._problem import Stack, Task


def workspace(device: Gpu, task: Task) -> int:
    """The bytes needed beside the standard solver's own."""
    raise NotImplementedError


def solve(
    device: Gpu, task: Task, stack: Stack, solve_standard: Callable[[Gpu, Task, Stack], None]
) -> None:
    raise NotImplementedError
