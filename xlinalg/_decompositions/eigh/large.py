"""Orders above 32. docs/solvers-hermitian.md describes the methods."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.method import for_orders, kernel_method
from xlinalg._backends.gpu.schedule import (
    Schedule,
)
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Task
from xlinalg._decompositions.eigh.planning import for_eigh
from xlinalg._stages import back_transform, band
from xlinalg._stages.band import vectors as band_vectors
from xlinalg._stages.bisection import bisect
from xlinalg._stages.divide_and_conquer import divide_and_conquer
from xlinalg._stages.hermitian import Hermitian
from xlinalg._stages.matrix_unit import has_matrix_unit
from xlinalg._stages.tridiagonalize import tridiagonalize

_supports_order = for_orders(SMALL_ORDER + 1)


class Crossover(NamedTuple):
    """The problems from this order on whose stack has at least so many entries."""

    order: int
    entries: int

    def is_reached(self, n: int, batch: int) -> bool:
        return n >= self.order and batch * n * n >= self.entries


# Each by dtype: where two stages take over with and without vectors, and where one stage gives its
# products to the matrix unit. Without an entry they never do.
TWO_STAGE_PAIRS = {
    "f": Crossover(1024, 2**25),
    "d": Crossover(1024, 2**24),
    "F": Crossover(1024, 2**26),
    "D": Crossover(1024, 2**24),
}
TWO_STAGE_VALUES = {"f": Crossover(1024, 2**24), **dict.fromkeys("dFD", Crossover(768, 2**24))}
UNIT_PRODUCTS = {"f": Crossover(512, 2**24), "F": Crossover(512, 0)}


def _is_beyond(table: dict[str, Crossover], problem: Task | Hermitian) -> bool:
    crossover = table.get(problem.dtype.char)
    return crossover is not None and crossover.is_reached(problem.n, problem.batch)


@for_eigh
def plan_pairs(schedule: Schedule[Hermitian]) -> None:
    reduced = tridiagonalize(schedule)
    on_unit = has_matrix_unit(schedule.facts) and _is_beyond(UNIT_PRODUCTS, schedule.job)
    with schedule.stage():
        divide_and_conquer(schedule, reduced, on_unit=on_unit)
    back_transform.apply(schedule, reduced, on_unit=on_unit)


@for_eigh
def plan_values(schedule: Schedule[Hermitian]) -> None:
    bisect(schedule, tridiagonalize(schedule))


@for_eigh
def plan_two_stages(schedule: Schedule[Hermitian]) -> None:
    reduced, chased = band.tridiagonalize(schedule)
    if not schedule.job.has_vectors:
        bisect(schedule, reduced)
        return
    with schedule.stage():
        divide_and_conquer(schedule, reduced, on_unit=True)
    with schedule.stage():
        band_vectors.apply(schedule, chased)
    back_transform.apply(schedule, reduced, on_unit=True)


def _supports_two_stages(device: Gpu, task: Task) -> str | None:
    if not has_matrix_unit(device.facts):
        return "needs the double-precision matrix unit of an H100, and cooperative launches"
    return for_orders(SMALL_ORDER + 1, band.largest_order(device.facts, task.dtype))(device, task)


def _prefers_two_stages(device: Gpu, task: Task) -> bool:
    return _is_beyond(TWO_STAGE_PAIRS if task.options.vectors else TWO_STAGE_VALUES, task)


def _supports_pairs(device: Gpu, task: Task) -> str | None:
    return _supports_order(device, task) if task.options.vectors else "is for calls with vectors"


def _supports_values(device: Gpu, task: Task) -> str | None:
    return _supports_order(device, task) or ("gives no vectors" if task.options.vectors else None)


def prefers(device: Gpu, task: Task) -> bool:
    # On an H100 no shape was found at which cuSOLVER is faster. On ROCm a matrix gets only one
    # processor, so a few large ones would leave the device idle.
    facts = device.facts
    return facts.platform == "cuda" or task.n <= 256 or 8 * task.batch >= facts.processors


METHODS = (
    kernel_method(
        "two_stage",
        "large_hermitian",
        "n > 32: reduction to a band and then to a tridiagonal, on an H100",
        plan_two_stages,
        _supports_two_stages,
        _prefers_two_stages,
    ),
    kernel_method(
        "divide_and_conquer",
        "large_hermitian",
        "n > 32: tridiagonal reduction, then divide and conquer",
        plan_pairs,
        _supports_pairs,
        prefers,
    ),
    kernel_method(
        "bisection",
        "large_hermitian",
        "n > 32, values alone: tridiagonal reduction, then bisection",
        plan_values,
        _supports_values,
        prefers,
    ),
)
