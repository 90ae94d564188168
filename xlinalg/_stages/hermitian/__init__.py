"""What the stages for Hermitian matrices share."""

from __future__ import annotations

import struct
from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.product import PACK_BYTES
from xlinalg._backends.gpu.schedule import NULL, Address, Argument, Module, Schedule
from xlinalg._core.arrays import REAL_DTYPES, DType

_AUDIT_THREADS = 128


class Hermitian(NamedTuple):
    """A stack of standard Hermitian eigenproblems, and where its arrays are."""

    dtype: DType
    n: int
    batch: int
    lower: bool
    first: int
    """The index of the first eigenvalue wanted."""
    count: int  # type: ignore[assignment]
    interval: tuple[float, float] | None
    """The vectors of values outside it may be skipped."""
    matrices: Address
    values: Address
    vectors: Address
    status: Address

    @property
    def has_vectors(self) -> bool:
        return self.vectors != NULL

    @property
    def real_dtype(self) -> DType:
        return REAL_DTYPES[self.dtype.char]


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
    def reserve(cls, schedule: Schedule[Hermitian]) -> Reduced:
        job = schedule.job
        itemsize, entries = job.dtype.itemsize, job.batch * job.n
        ld = round_up(job.n, PACK_BYTES // itemsize)
        return cls(
            schedule.reserve(entries * ld * itemsize),
            ld,
            schedule.reserve(entries * job.real_dtype.itemsize),
            schedule.reserve(entries * job.real_dtype.itemsize),
            schedule.reserve(entries * itemsize) if job.has_vectors else NULL,
            schedule.reserve(4 * job.batch),
        )

    def arguments(self, job: Hermitian, order: int) -> tuple[Argument, ...]:
        """REDUCTION_PARAMETERS of reduction.cuh, for a launch that starts at `order`."""
        return job.matrices, int(job.lower), job.n, *self, job.status, order


def interval_arguments(interval: tuple[float, float]) -> tuple[int, int]:
    """The bounds' bits, since a launch takes only integers."""
    low, high = struct.unpack("2q", struct.pack("2d", *interval))
    return low, high


def wanted_interval(job: Hermitian) -> tuple[Argument, ...]:
    """INTERVAL_PARAMETERS of wanted.cuh."""
    if job.interval is None:
        return NULL, 0, 0
    return job.values, *interval_arguments(job.interval)


def lanes_per_value(
    schedule: Schedule[Hermitian], eigenvalues: int, lanes_wanted: int, most: int = 16
) -> int:
    """The lanes for each eigenvalue: several only where that fills an otherwise idle device."""
    spare = min(most, schedule.facts.processors * lanes_wanted // eigenvalues)
    return 16 if spare >= 16 else 4 if spare >= 4 else 1


def audit(schedule: Schedule[Hermitian], reduced: Reduced, spectra: Address, count: int) -> None:
    """Check `count` eigenvalues of each tridiagonal matrix against the invariants."""
    job = schedule.job
    schedule.launch(
        Module("audit_hermitian", job.dtype, {"THREADS": _AUDIT_THREADS}),
        blocks_for(32 * job.batch, _AUDIT_THREADS),
        _AUDIT_THREADS,
        *(job.matrices, job.n, job.batch, reduced.d, reduced.e, reduced.exponents),
        *(spectra, count, job.status),
    )
