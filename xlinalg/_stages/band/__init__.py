"""The reduction of Hermitian matrices to tridiagonal form in two stages, by way of a band."""

from __future__ import annotations

from xlinalg._backends.gpu.device import DeviceFacts
from xlinalg._backends.gpu.schedule import NULL, Address, Schedule
from xlinalg._core.arrays import DType
from xlinalg._stages.band import chase, panels
from xlinalg._stages.band.layout import BAND, GROUP, groups_of
from xlinalg._stages.hermitian import Hermitian, Reduced


def largest_order(facts: DeviceFacts, dtype: DType) -> int:
    """Both stages hold 32 columns of a matrix in the device's registers."""
    return min(panels.largest_order(facts, dtype), chase.largest_order(facts, dtype))


def tridiagonalize(schedule: Schedule[Hermitian]) -> tuple[Reduced, Address]:
    """Returns the tridiagonal matrices with stage one's reflectors, and stage two's."""
    job = schedule.job
    reduced = Reduced.reserve(schedule)
    size = job.batch * groups_of(job.n) * GROUP * BAND * job.dtype.itemsize
    chased = schedule.reserve(size) if job.has_vectors else NULL
    with schedule.stage():
        mail = chase.reserve_mail(schedule)
        triangles = panels.reduce(schedule, reduced, mail)
        chase.reduce(schedule, triangles, reduced, chased, mail)
    return reduced, chased
