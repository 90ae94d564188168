"""Launches the kernels that take a task's first operand to Schur form."""

from __future__ import annotations

from collections.abc import Sequence

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.method import places_of
from xlinalg._backends.gpu.schedule import NULL, Address, Module, Schedule
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Task
from xlinalg._stages import general
from xlinalg._stages.balance import Balancing, balance
from xlinalg._stages.general.small import write_small_form
from xlinalg._stages.hessenberg import reduce_to_hessenberg
from xlinalg._stages.qr_iteration import reduce_to_schur


def iterate(schedule: Schedule[Task], form: Address, basis: Address) -> None:
    """Fills the statuses too. The 2 x 2 blocks of a real form are not yet standard."""
    task, places = schedule.job, places_of(schedule.job)
    if task.n <= SMALL_ORDER:
        write_small_form(schedule, form, basis, iterate=True)
        return
    with schedule.stage():
        stages = general.start(schedule, places.operands[0], places.status, with_basis=True)
        balance(stages, Balancing.PERMUTE)
        reduce_to_hessenberg(stages)
        reduce_to_schur(stages, schedule.reserve(task.batch * task.n * task.complex_dtype.itemsize))
        general.write_form(stages, form, basis)


def finish(
    schedule: Schedule[Task],
    form: Address,
    basis: Address,
    counts: Address = NULL,
    choice: int = 0,
    given: Sequence[Address] = (NULL,) * 3,
) -> None:
    """Make the 2 x 2 blocks standard, and reorder by a `Choice` of finish_schur.cuh."""
    task, lanes, status = schedule.job, schedule.facts.lanes, places_of(schedule.job).status
    n, is_complex = task.n, task.dtype.kind == "c"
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
    schedule.launch(
        Module("finish_schur", task.dtype, defines),
        blocks_for(task.batch, threads // team),
        threads,
        *(task.batch, n, choice),
        *given,
        *(form, basis, counts, status, scratch, scratch_bytes),
        shared_bytes=shared_bytes,
    )
