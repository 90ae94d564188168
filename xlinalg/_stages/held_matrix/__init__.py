"""Launch shapes for the reductions that hold a general matrix in a team's registers."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import DeviceFacts, blocks_for, round_up
from xlinalg._backends.gpu.product import PACK_BYTES
from xlinalg._backends.gpu.schedule import Module, defines_of
from xlinalg._core.arrays import DType


def team_bytes(side: int, tiles: int, itemsize: int, sums: int, overflow: int) -> int:
    """At least the size of a team's `Shared`, in the layouts of cyclic_tiles.cuh.

    It has three cyclic vectors, a plain one, the shares of so many `sums` for each line, and the
    `overflow` tiles that registers do not hold.
    """
    vectors = 3 * side * (blocks_for(tiles * itemsize, PACK_BYTES) | 1) * PACK_BYTES
    shares = sums * side * (round_up(side * tiles * itemsize, 128) + 64)
    # An odd multiple of 64 puts the two teams of a warp in different banks.
    return round_up(vectors + shares + (side * tiles + overflow * side**2) * itemsize, 128) + 192


class Tiling(NamedTuple):
    """As held_matrix.cuh describes it."""

    side: int
    tiles: int
    held: int
    """A thread's entries in registers."""
    blocks: int
    """How many the registers must let a processor hold."""
    fine_tiles: int = 4

    @property
    def order(self) -> int:
        return self.side * self.tiles

    def threads(self, facts: DeviceFacts) -> int:
        return max(self.side**2, facts.lanes)

    def teams(self, facts: DeviceFacts) -> int:
        """In a block."""
        return self.threads(facts) // self.side**2

    def shared_bytes(self, facts: DeviceFacts, dtype: DType) -> int:
        """Of a block."""
        return self.teams(facts) * self._team_bytes(dtype)

    def module(self, file: str, dtype: DType) -> Module:
        defines = defines_of(self)
        return Module(file, dtype, defines | {"SHARED_BYTES": self._team_bytes(dtype)})

    def _team_bytes(self, dtype: DType) -> int:
        return team_bytes(
            self.side, self.tiles, dtype.itemsize, sums=1, overflow=self.tiles**2 - self.held
        )


# By the size of a scalar. Small teams repeat less work, and more of them share a processor.
TILINGS = {
    4: (
        Tiling(4, 4, 16, 24),
        Tiling(4, 8, 64, 16),
        Tiling(8, 6, 36, 10),
        Tiling(8, 8, 64, 8),
        Tiling(16, 6, 36, 3),
        Tiling(16, 8, 64, 2),
        Tiling(16, 12, 144, 1),
        Tiling(16, 16, 160, 1),
    ),
    8: (
        Tiling(4, 4, 16, 20),
        Tiling(4, 8, 64, 8),
        Tiling(8, 6, 36, 6),
        Tiling(8, 8, 64, 4),
        Tiling(16, 6, 24, 2),
        Tiling(16, 8, 64, 1),
        Tiling(16, 12, 72, 1),
    ),
    16: (
        Tiling(4, 4, 16, 12),
        Tiling(8, 4, 16, 6),
        Tiling(8, 6, 36, 4),
        Tiling(8, 8, 32, 4),
        Tiling(16, 6, 36, 1),
        Tiling(16, 8, 32, 1),
    ),
}


def tiling_for(facts: DeviceFacts, dtype: DType, order: int) -> Tiling:
    """The smallest that holds a matrix of this order, or else the largest."""
    fitting = [
        tiling
        for tiling in TILINGS[dtype.itemsize]
        if tiling.shared_bytes(facts, dtype) <= facts.shared_bytes
    ]
    return next((tiling for tiling in fitting if tiling.order >= order), fitting[-1])
