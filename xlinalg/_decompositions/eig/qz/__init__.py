"""QZ, the kernels for general pencils of any order."""

from __future__ import annotations

import dataclasses

from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.method import for_orders, kernel_method
from xlinalg._backends.gpu.schedule import Schedule
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Task
from xlinalg._core.support import PREVIEW
from xlinalg._decompositions.eig.qz import large, small

IS_DEFAULT = PREVIEW
"""Whether calls come here without `route="qz"`. To be set once the soak has passed on a GPU."""

# Indices within a matrix are 32-bit.
_supports_order = for_orders(1, 46_000)


def plan(schedule: Schedule[Task]) -> None:
    (small if schedule.job.n <= SMALL_ORDER else large).plan(schedule)


def _supports(device: Gpu, task: Task) -> str | None:
    if not task.options.generalized:
        return "needs b"
    if not IS_DEFAULT and task.call.route is None:
        return 'has not been tested on a GPU, and runs only with route="qz"'
    return _supports_order(device, task)


_SUMMARY = "pencils: Hessenberg-triangular reduction and the QZ iteration"
METHOD = dataclasses.replace(
    kernel_method("qz", "qz", _SUMMARY, plan, _supports), needed_options=("generalized",)
)
