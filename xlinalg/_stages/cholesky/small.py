"""Launches the reduction of pencils that fit the registers of a team of lanes."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.schedule import Address, Argument, Module, Schedule
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._stages.cholesky.pencil import Pencil
from xlinalg._stages.hermitian import Hermitian

_CAPACITIES = (4, 8, 16, 24, SMALL_ORDER)
_THREADS = 64


def factor_scalars(capacity: int) -> int:
    """The size of a `Factor` of cholesky.cuh."""
    return 4 * blocks_for(capacity * (capacity + 3) // 2, 4)


class SmallReduction:
    def __init__(self, schedule: Schedule[Hermitian], pencil: Pencil) -> None:
        self._schedule, self._pencil, job = schedule, pencil, schedule.job
        self._capacity = next(capacity for capacity in _CAPACITIES if capacity >= job.n)
        self._factors = schedule.reserve(
            pencil.count * factor_scalars(self._capacity) * job.dtype.itemsize
        )

    def factor(self, verdicts: Address) -> None:
        self._launch(
            "factor", self._pencil.count, self._pencil.b, int(self._schedule.job.lower), verdicts
        )

    def reduce(self) -> Hermitian:
        """Returns the standard problem."""
        job = self._schedule.job
        matrices = self._schedule.reserve(job.batch * job.n**2 * job.dtype.itemsize)
        arguments = (self._pencil.shared, job.matrices, int(job.lower), matrices)
        self._launch("reduce", job.batch, *arguments, staged=self._capacity * (self._capacity + 1))
        return job._replace(matrices=matrices, lower=True)

    def restore(self) -> None:
        job = self._schedule.job
        self._launch("restore", job.batch, self._pencil.shared, job.vectors, job.count)

    def _launch(self, entry: str, batch: int, *arguments: Argument, staged: int = 0) -> None:
        job, team = self._schedule.job, 1 << (self._capacity - 1).bit_length()
        defines = {
            "CAPACITY": self._capacity,
            "TEAM": team,
            "THREADS": _THREADS,
            "TYPE": self._pencil.type,
        }
        teams = _THREADS // team
        self._schedule.launch(
            Module("small_pencil", job.dtype, defines),
            blocks_for(batch, teams),
            _THREADS,
            *(batch, job.n, self._factors, *arguments),
            entry=entry,
            shared_bytes=teams * (factor_scalars(self._capacity) + staged) * job.dtype.itemsize,
        )
