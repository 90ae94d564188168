"""What the launchers of the SVD hand to each other."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.schedule import Address
from xlinalg._core.arrays import REAL_DTYPES, DType


class Singular(NamedTuple):
    """A stack of row-major m x n matrices, and where their SVD goes."""

    dtype: DType
    batch: int
    m: int
    n: int
    long_vectors: int
    """How many vectors the longer side gets. Zero is for values alone."""
    matrices: Address
    u: Address
    values: Address
    vh: Address
    status: Address

    @property
    def k(self) -> int:
        return min(self.m, self.n)

    @property
    def rows(self) -> int:
        """Of the matrix or its transpose, whichever is tall."""
        return max(self.m, self.n)

    @property
    def real_dtype(self) -> DType:
        return REAL_DTYPES[self.dtype.char]


class Reflectors(NamedTuple):
    """For each matrix k of them, `ld` apart. Number j is zero above row j, and one there."""

    entries: Address
    taus: Address
    ld: int
    rows: int


class Bidiagonal(NamedTuple):
    """As bidiagonalize.cuh leaves it."""

    d: Address
    e: Address
    exponents: Address
    squares: Address
    """Those of the scaled input, in `parts` sums."""
    parts: int
    left: Reflectors
    right: Reflectors
