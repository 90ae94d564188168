"""The sizes in band.cuh and letter.cuh."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._core.arrays import DType

BAND = 32
GROUP = 8


def stride_of(n: int) -> int:
    """Of the rows of stage one's triangle, and of its panels' vectors."""
    return round_up(n, BAND)


def stations_of(n: int) -> int:
    return blocks_for(n - 1, BAND)


def groups_of(n: int) -> int:
    return sum(range(blocks_for(n - 1, GROUP), 0, -BAND // GROUP))


def mailbox_bytes(dtype: DType) -> int:
    return 64 * dtype.itemsize
