"""QZ, the kernels for general pencils of any order."""

from __future__ import annotations

import dataclasses

from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.method import for_orders, kernel_method
from xlinalg._backends.gpu.schedule import Schedule
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Task
from xlinalg._decompositions.eig.qz import large, small

# Indices within a matrix are 32-bit.
_supports_order = for_orders(1, 46_000)


def plan(schedule: Schedule[Task]) -> None:
    (small if schedule.job.n <= SMALL_ORDER else large).plan(schedule)


def _supports(device: Gpu, task: Task) -> str | None:
    return _supports_order(device, task) if task.options.generalized else "needs b"


_SUMMARY = "pencils: Hessenberg-triangular reduction and the QZ iteration"
METHOD = dataclasses.replace(
    kernel_method("qz", "qz", _SUMMARY, plan, _supports), needed_options=("generalized",)
)
