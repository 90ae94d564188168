"""Launch shapes for the kernels that multiply matrices."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._gpu.device import DeviceFacts, blocks_for
from xlinalg._problem import DType

PACK_BYTES = 16
"""The size of a `Pack` in kernels/core/pack.cuh."""


class ProductShape(NamedTuple):
    """The tile of kernels/core/product.cuh that a block computes."""

    warps_down: int
    warps_across: int
    lane_rows: int
    depth: int
    resident_blocks: int

    @property
    def threads(self) -> int:
        return 32 * self.warps_down * self.warps_across

    @property
    def rows(self) -> int:
        return 8 * self.lane_rows * self.warps_down

    @property
    def columns(self) -> int:
        return 32 * self.warps_across

    def tiles(self, rows: int, columns: int) -> int:
        return blocks_for(rows, self.rows) * blocks_for(columns, self.columns)

    def shared_bytes(self, dtype: DType) -> int:
        return 2 * self.depth * ((self.rows + self.columns) * dtype.itemsize + 4 * PACK_BYTES)

    def defines(self) -> dict[str, int]:
        return {name.upper(): value for name, value in zip(self._fields, self, strict=True)}


# From the largest tile to the smallest, for each dtype.
PRODUCT_SHAPES = {
    "f": (ProductShape(2, 4, 8, 16, 2), ProductShape(2, 2, 4, 16, 4), ProductShape(1, 1, 4, 8, 16)),
    "d": (ProductShape(4, 2, 4, 8, 2), ProductShape(2, 2, 4, 16, 3), ProductShape(1, 1, 4, 8, 12)),
    "F": (ProductShape(4, 2, 4, 8, 2), ProductShape(2, 2, 4, 16, 3), ProductShape(1, 1, 4, 8, 12)),
    "D": (ProductShape(2, 2, 4, 8, 2), ProductShape(1, 1, 4, 4, 8)),
}


def product_shape(
    facts: DeviceFacts, dtype: DType, products: int, rows: int, columns: int
) -> ProductShape:
    """The largest tile that the products mostly fill, and that keeps the processors busy."""
    *large, smallest = PRODUCT_SHAPES[dtype.char]
    for shape in large:
        tiles = shape.tiles(rows, columns)
        filled = rows * columns / (tiles * shape.rows * shape.columns)
        if filled > 0.6 and products * tiles >= 0.9 * facts.processors:
            return shape
    return smallest
