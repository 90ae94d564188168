"""Launches the kernels for the Schur form."""

from __future__ import annotations

from xlinalg._backends.gpu.method import for_orders, kernel_method, places_of
from xlinalg._backends.gpu.schedule import Schedule
from xlinalg._core.call import Task
from xlinalg._decompositions.schur.options import REGIONS
from xlinalg._stages import general, schur_form
from xlinalg._stages.general.small import supports_small

_BY_FLAGS = len(REGIONS) + 1


def _plan(schedule: Schedule[Task]) -> None:
    (form, basis, counts), region = places_of(schedule.job).outputs, schedule.job.options.region
    schur_form.iterate(schedule, form, basis)
    choice = 1 + list(REGIONS).index(region) if region else 0
    schur_form.finish(schedule, form, basis, counts, choice)


def _plan_reordering(schedule: Schedule[Task]) -> None:
    given, (form, basis, counts), _ = places_of(schedule.job)
    schur_form.finish(schedule, form, basis, counts, _BY_FLAGS, given)


METHODS = (
    kernel_method(
        "shared_qr",
        "small_general",
        "n <= 32: the whole QR algorithm in shared memory",
        _plan,
        supports_small,
    ),
    kernel_method(
        "multishift_qr",
        "large_general",
        "n > 32: blocked Hessenberg reduction and multishift QR",
        _plan,
        general.supports_large,
    ),
)
REORDERING = kernel_method(
    "parallel_swaps",
    "reorder",
    "all neighbours that are out of order change places at once",
    _plan_reordering,
    for_orders(1, 32_000),
)
