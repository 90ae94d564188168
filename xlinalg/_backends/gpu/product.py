"""Launch shapes for the kernels that multiply matrices."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import DeviceFacts, blocks_for
from xlinalg._backends.gpu.schedule import defines_of
from xlinalg._core.arrays import DType

PACK_BYTES = 16
"""The size of a `Pack` in pack.cuh."""


class ProductShape(NamedTuple):
    """The tile of product.cuh that a block computes."""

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
        return defines_of(self)


# From the largest tile to the smallest, for each dtype.
PRODUCT_SHAPES = {
    "f": (
        ProductShape(warps_down=2, warps_across=4, lane_rows=8, depth=16, resident_blocks=2),
        ProductShape(warps_down=2, warps_across=2, lane_rows=4, depth=16, resident_blocks=4),
        ProductShape(warps_down=1, warps_across=1, lane_rows=4, depth=8, resident_blocks=16),
    ),
    "d": (
        ProductShape(warps_down=4, warps_across=2, lane_rows=4, depth=8, resident_blocks=2),
        ProductShape(warps_down=2, warps_across=2, lane_rows=4, depth=16, resident_blocks=3),
        ProductShape(warps_down=1, warps_across=1, lane_rows=4, depth=8, resident_blocks=12),
    ),
    "F": (
        ProductShape(warps_down=4, warps_across=2, lane_rows=4, depth=8, resident_blocks=2),
        ProductShape(warps_down=2, warps_across=2, lane_rows=4, depth=16, resident_blocks=3),
        ProductShape(warps_down=1, warps_across=1, lane_rows=4, depth=8, resident_blocks=12),
    ),
    "D": (
        ProductShape(warps_down=2, warps_across=2, lane_rows=4, depth=8, resident_blocks=2),
        ProductShape(warps_down=1, warps_across=1, lane_rows=4, depth=4, resident_blocks=8),
    ),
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
