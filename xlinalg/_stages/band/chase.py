"""Stage two: from a band to a real tridiagonal matrix."""

from __future__ import annotations

from xlinalg._backends.gpu.device import DeviceFacts, blocks_for
from xlinalg._backends.gpu.schedule import Address, Module, Schedule
from xlinalg._core.arrays import DType
from xlinalg._stages.band.layout import BAND, mailbox_bytes, stations_of, stride_of
from xlinalg._stages.hermitian import Hermitian, Reduced

# The stations that a processor's registers hold, by the size of a scalar.
RESIDENT_STATIONS = {4: 8, 8: 8, 16: 4}


def largest_order(facts: DeviceFacts, dtype: DType) -> int:
    return facts.processors * RESIDENT_STATIONS[dtype.itemsize] * BAND + 1


def reserve_mail(schedule: Schedule[Hermitian]) -> Address:
    job = schedule.job
    return schedule.reserve(job.batch * stations_of(job.n) * 4 * mailbox_bytes(job.dtype))


def reduce(
    schedule: Schedule[Hermitian],
    triangles: Address,
    reduced: Reduced,
    reflectors: Address,
    mail: Address,
) -> None:
    job = schedule.job
    stations, resident = stations_of(job.n), RESIDENT_STATIONS[job.dtype.itemsize]
    turns = blocks_for(job.batch, schedule.facts.processors * resident // stations)
    schedule.launch(
        Module("chase_band", job.dtype, {"BLOCKS": resident}),
        blocks_for(job.batch, turns) * stations,
        2 * BAND,
        *(triangles, job.n, stride_of(job.n), job.batch, reduced.d, reduced.e, reflectors, mail),
        shared_bytes=7 * BAND * job.dtype.itemsize,
        cooperative=True,
    )
