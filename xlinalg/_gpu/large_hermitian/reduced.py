"""What the reduction to tridiagonal form hands to the later stages."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._gpu.device import round_up
from xlinalg._gpu.large_hermitian.schedule import (
    MATRICES,
    NULL,
    STATUS,
    Address,
    Argument,
    Schedule,
)
from xlinalg._gpu.product import PACK_BYTES
from xlinalg._problem import Task


class Reduced(NamedTuple):
    """Q^H (2^exponent A) Q is tridiagonal, and Q is the product of the reflectors."""

    reflectors: Address
    """For each matrix n columns of `ld`: reflector k is the first k entries of column k."""
    ld: int
    d: Address
    e: Address
    tau: Address
    exponents: Address

    @classmethod
    def reserve(cls, schedule: Schedule) -> Reduced:
        task = schedule.task
        itemsize, entries = task.dtype.itemsize, task.batch * task.n
        ld = round_up(task.n, PACK_BYTES // itemsize)
        return cls(
            schedule.reserve(entries * ld * itemsize),
            ld,
            schedule.reserve(entries * task.real_dtype.itemsize),
            schedule.reserve(entries * task.real_dtype.itemsize),
            schedule.reserve(entries * itemsize) if task.problem.right else NULL,
            schedule.reserve(4 * task.batch),
        )

    def arguments(self, task: Task, order: int) -> tuple[Argument, ...]:
        """REDUCTION_PARAMETERS of reduction.cuh, for a launch that starts at `order`."""
        return MATRICES, int(task.problem.lower), task.n, *self, STATUS, order
