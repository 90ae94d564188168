"""The eigenvalues of real symmetric tridiagonal matrices, by bisection."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.schedule import Module, Schedule
from xlinalg._stages.hermitian import Hermitian, Reduced, audit, lanes_per_value

_THREADS = 128


def bisect(schedule: Schedule[Hermitian], reduced: Reduced) -> None:
    job, threads = schedule.job, _THREADS
    n, batch = job.n, job.batch
    team = lanes_per_value(schedule, batch * job.count, 1024)
    # In double precision loading a row costs the most, so on a full device values share it.
    is_full = batch * job.count >= 900 * schedule.facts.processors
    values = 3 if is_full and team == 1 and job.real_dtype.itemsize == 8 else 1
    module = Module("bisect", job.real_dtype, {"THREADS": threads, "TEAM": team, "VALUES": values})
    rows = schedule.reserve(batch * (1 + n) * 2 * job.real_dtype.itemsize)
    scaled = schedule.reserve(batch * job.count * job.real_dtype.itemsize)
    schedule.launch(
        module,
        blocks_for(32 * batch, threads),
        threads,
        *(reduced.d, reduced.e, n, batch, rows),
        entry="bound_spectra",
    )
    schedule.launch(
        module,
        blocks_for(batch * blocks_for(job.count, values) * team, threads),
        threads,
        *(rows, n, batch, reduced.exponents, scaled, job.values, job.first, job.count),
    )
    audit(schedule, reduced, scaled, job.count)
