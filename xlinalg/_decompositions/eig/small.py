"""Launches the kernel for n <= 32."""

from __future__ import annotations

from xlinalg._backends.gpu.method import kernel_method, places_of
from xlinalg._backends.gpu.schedule import (
    Schedule,
)
from xlinalg._core.call import Task
from xlinalg._decompositions.eig.options import refusal_of_pencils
from xlinalg._stages.general.small import launch_small, supports_small


def plan(schedule: Schedule[Task]) -> None:
    options = schedule.job.options
    launch_small(
        schedule,
        "small_general",
        {"LEFT": options.left, "RIGHT": options.right},
        *(int(options.balance), *places_of(schedule.job).outputs),
        with_basis=options.left or options.right,
    )


METHOD = kernel_method(
    "shared_qr",
    "small_general",
    "n <= 32: the whole QR algorithm in shared memory",
    plan,
    lambda device, task: refusal_of_pencils(task) or supports_small(device, task),
)
