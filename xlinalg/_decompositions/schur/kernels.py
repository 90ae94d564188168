"""Launches the kernels for the Schur form."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.method import for_orders, kernel_method, places_of
from xlinalg._backends.gpu.schedule import (
    NULL,
    Module,
    Schedule,
)
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Task
from xlinalg._decompositions.schur.options import REGIONS
from xlinalg._stages import general
from xlinalg._stages.balance import Balancing, balance
from xlinalg._stages.general.small import supports_small, write_small_form
from xlinalg._stages.hessenberg import reduce_to_hessenberg
from xlinalg._stages.qr_iteration import reduce_to_schur

_BY_FLAGS = len(REGIONS) + 1


def _plan_small(schedule: Schedule[Task]) -> None:
    write_small_form(schedule, *places_of(schedule.job).outputs[:2], iterate=True)
    _finish(schedule)


def _plan_large(schedule: Schedule[Task]) -> None:
    task = schedule.job
    (matrices,), (form, basis, _), status = places_of(task)
    with schedule.stage():
        stages = general.start(schedule, matrices, status, with_basis=True)
        balance(stages, Balancing.PERMUTE)
        reduce_to_hessenberg(stages)
        reduce_to_schur(stages, schedule.reserve(task.batch * task.n * task.complex_dtype.itemsize))
        general.write_form(stages, form, basis)
    _finish(schedule)


def _finish(schedule: Schedule[Task]) -> None:
    """Make the 2 x 2 blocks standard, and reorder."""
    task, lanes, places = schedule.job, schedule.facts.lanes, places_of(schedule.job)
    n, is_complex, is_reordering = task.n, task.dtype.kind == "c", len(task.operands) > 1
    region = task.options.region
    choice = _BY_FLAGS if is_reordering else 1 + list(REGIONS).index(region) if region else 0
    if is_complex and not choice:
        return
    side = 4 if choice and not is_complex else 2
    change_bytes = 2 * side**2 * task.dtype.itemsize + 16
    scratch_bytes = round_up(n, 16) + n // 2 * change_bytes
    if n <= SMALL_ORDER:
        threads, team = lanes, max(4, 1 << (n - 1).bit_length())
        scratch, shared_bytes = NULL, threads // team * scratch_bytes
    else:
        threads = team = 128 if n <= 64 else 512
        scratch, shared_bytes = schedule.reserve(task.batch * scratch_bytes), threads // 2
    defines = {
        "THREADS": threads,
        "TEAM": team,
        "IS_BLOCK": n > SMALL_ORDER,
        "SORTS": bool(choice),
        "CHANGE_BYTES": change_bytes,
    }
    given_form = places.operands if is_reordering else (NULL,) * 3
    schedule.launch(
        Module("finish_schur", task.dtype, defines),
        blocks_for(task.batch, threads // team),
        threads,
        *(
            task.batch,
            n,
            choice,
            *given_form,
            *places.outputs,
            places.status,
            scratch,
            scratch_bytes,
        ),
        shared_bytes=shared_bytes,
    )


METHODS = (
    kernel_method(
        "shared_qr",
        "small_general",
        "n <= 32: the whole QR algorithm in shared memory",
        _plan_small,
        supports_small,
    ),
    kernel_method(
        "multishift_qr",
        "large_general",
        "n > 32: blocked Hessenberg reduction and multishift QR",
        _plan_large,
        general.supports_large,
    ),
)
REORDERING = kernel_method(
    "parallel_swaps",
    "reorder",
    "all neighbours that are out of order change places at once",
    _finish,
    for_orders(1, 32_000),
)
