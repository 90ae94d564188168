"""Householder reduction of Hermitian matrices above order 32 to real tridiagonal form."""

from __future__ import annotations

from xlinalg._backends.gpu.schedule import Schedule
from xlinalg._stages.hermitian import Hermitian, Reduced
from xlinalg._stages.tridiagonalize import reduce_crews, reduce_registers


def tridiagonalize(schedule: Schedule[Hermitian]) -> Reduced:
    reduced, order = Reduced.reserve(schedule), schedule.job.n
    if order > reduce_registers.capacity(schedule):
        with schedule.stage():
            order = reduce_crews.reduce(schedule, reduced)
    reduce_registers.reduce(schedule, reduced, order)
    return reduced
