"""Launches the kernels that hold a general matrix of order up to 32 in shared memory."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.method import for_orders, places_of
from xlinalg._backends.gpu.schedule import NULL, Address, Argument, Module, Schedule
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Task

supports_small = for_orders(1, SMALL_ORDER)


class Teams(NamedTuple):
    """The lanes that solve one matrix, by the bytes of an entry."""

    of_4: int
    of_8: int
    of_16: int


# Up to each order. Fewer lanes repeat less scalar work, but give a warp more matrices, which soon
# fill the shared memory. On an H100, 8 lanes take up to a third longer than 4 at orders 7 to 10
# in float64 and complex64.
TEAMS = {
    5: Teams(of_4=1, of_8=1, of_16=1),
    6: Teams(of_4=2, of_8=2, of_16=4),
    10: Teams(of_4=4, of_8=4, of_16=8),
    12: Teams(of_4=4, of_8=8, of_16=8),
    16: Teams(of_4=16, of_8=16, of_16=16),
    SMALL_ORDER: Teams(of_4=32, of_8=32, of_16=32),
}
# From here on, shared memory for the basis would leave a processor too few matrices. On an H100
# at n = 32, doing without it gains 6% in float64 and 24% in complex128, and loses 13% in float32.
LEAST_BYTES_IN_PLACE = 8192


def launch_small(
    schedule: Schedule[Task],
    file: str,
    defines: dict[str, int],
    *arguments: Argument,
    with_basis: bool,
) -> None:
    """The kernel takes the matrices, their number and order, `arguments`, and the statuses."""
    task, facts, places = schedule.job, schedule.facts, places_of(schedule.job)
    n, itemsize = task.n, task.dtype.itemsize
    team = getattr(next(row for order, row in TEAMS.items() if n <= order), f"of_{itemsize}")
    # The size of `Workspace` in small_workspace.cuh.
    entries = (1 + with_basis) * n * (n | 1) | 1
    team_bytes = (n | 1) * task.complex_dtype.itemsize + entries * itemsize + (2 * n + 1) * 4
    teams = min(facts.lanes // team, facts.shared_bytes // team_bytes)
    shape = {
        "TEAM": team,
        "LINES": blocks_for(n, team),
        "THREADS": facts.lanes,
        "BASIS": with_basis,
    }
    schedule.launch(
        Module(file, task.dtype, shape | defines),
        blocks_for(task.batch, teams),
        teams * team,
        *(places.operands[0], task.batch, n, *arguments, places.status),
        shared_bytes=teams * team_bytes,
    )


def write_small_form(
    schedule: Schedule[Task], form: Address, basis: Address, *, iterate: bool
) -> None:
    """The Hessenberg form, or with `iterate` a Schur form."""
    in_place = iterate and schedule.job.matrix_bytes >= LEAST_BYTES_IN_PLACE
    defines = {"ITERATES": int(iterate), "BASIS_IN_PLACE": in_place}
    launch_small(
        schedule, "small_form", defines, form, basis, with_basis=basis != NULL and not in_place
    )
