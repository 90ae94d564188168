"""Turns what went wrong into NaN, an error or a warning."""

from __future__ import annotations

import inspect
import os
import warnings

import numpy as np

from xlinalg._backends.gpu.device import Gpu
from xlinalg._core.arrays import Array
from xlinalg._core.call import Layout, Stack, Task
from xlinalg._core.errors import FallbackWarning, LinAlgError, failure_error
from xlinalg._core.status import Status
from xlinalg._engine import routing

_FILLS = {"f": np.nan, "c": complex(np.nan, np.nan), "i": -1}


def settle_on_host(task: Task, stack: Stack) -> bool:
    """Fill failed matrices' results with NaN, and say whether some failure must raise."""
    if not np.count_nonzero(stack.status):
        return False
    failed = np.flatnonzero(stack.status)
    for output in stack.outputs:
        if output is not None:
            output[failed] = _FILLS[output.dtype.kind]
    return bool(((task.call.raising_statuses >> stack.status[failed].astype(int)) & 1).any())


def failure(layout: Layout, status: Array) -> LinAlgError:
    """The error for the statuses of the whole stack, on the host."""
    status = status.reshape(layout.batch_shape)
    failures = {
        reason: np.argwhere(status == reason)
        for reason in Status
        if layout.task.call.raising_statuses >> reason & 1
    }
    return failure_error({reason: indices for reason, indices in failures.items() if len(indices)})


def out_of_memory(device: Gpu, what: str, needed: int, advice: str = "") -> MemoryError:
    return MemoryError(
        f"{what} needs {needed:,} bytes, and {device.label} has {device.free_bytes():,} bytes "
        f"free{advice}"
    )


def one_matrix(task: Task) -> str:
    return f"one {task.m} x {task.n} {task.dtype} matrix"


def announce_fallback(device: Gpu, task: Task) -> None:
    if task.call.route is not None:
        return
    verdicts = routing.verdicts(device, task)
    reasons = "; ".join(f"{method.name} {reason}" for method, reason in verdicts if method.on_gpu)
    message = f"no GPU route serves this call ({reasons})"
    if os.environ.get("XLINALG_STRICT") == "1":
        raise RuntimeError(f"{message}, and XLINALG_STRICT=1 forbids solving it on the host")
    warnings.warn(
        f'{message}, so it is solved on the host. Pass device="cpu" to ask for that.',
        FallbackWarning,
        stacklevel=_users_stacklevel(),
    )


def _users_stacklevel() -> int:
    """The level above our outermost frame: torch's and JAX's frames may lie between ours."""
    frame, level, outermost = inspect.currentframe(), 0, 1
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] == "xlinalg":
            outermost = level
        frame, level = frame.f_back, level + 1
    return outermost + 1
