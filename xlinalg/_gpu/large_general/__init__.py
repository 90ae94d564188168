"""General matrices of order over 32: blocked Hessenberg reduction and multishift QR."""

from __future__ import annotations

from xlinalg._gpu.device import Gpu
from xlinalg._gpu.large_general import memory, tuning
from xlinalg._gpu.large_general.stages import Stages
from xlinalg._problem import Stack, Task

_SMALLEST_ORDER = 33
# The kernels index a matrix's real and imaginary parts with 32-bit integers.
_LARGEST_ORDER = 32_000


def supports(device: Gpu, task: Task) -> str | None:
    if _SMALLEST_ORDER <= task.n <= _LARGEST_ORDER:
        return None
    return f"needs {_SMALLEST_ORDER} <= n <= {_LARGEST_ORDER:,}"


def prefers(device: Gpu, task: Task) -> bool:
    # As far as it was measured to win on an H100. Xgeev catches up sooner on a stack, which it
    # spreads over streams, and for values alone.
    has_vectors = task.problem.left or task.problem.right
    return task.n <= 4096 * (2 if has_vectors else 1) * (2 if task.batch == 1 else 1)


def workspace(device: Gpu, task: Task) -> int:
    return memory.size_in_bytes(task, _tuning(device, task))


def solve(device: Gpu, task: Task, stack: Stack) -> None:
    stages = Stages(device, task, stack, _tuning(device, task))
    _run(stages, equalize=task.problem.balance, only_harmed=False)
    if task.problem.balance and (task.problem.left or task.problem.right):
        # Uneven scaling can ruin the vectors. Only the GPU knows whether it did, so a second run
        # without it is always queued, and its launches return at once for the unharmed matrices.
        stages.check_residuals()
        _run(stages, equalize=False, only_harmed=True)


def _tuning(device: Gpu, task: Task) -> tuning.Tuning:
    return tuning.choose(device.facts, task.dtype, task.n, task.batch)


def _run(stages: Stages, *, equalize: bool, only_harmed: bool) -> None:
    stages.balance(equalize=equalize, only_harmed=only_harmed)
    stages.reduce_to_hessenberg()
    stages.reduce_to_schur()
    stages.find_vectors()
