"""Launch shapes for the kernels that multiply on the double-precision matrix unit."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import DeviceFacts, blocks_for
from xlinalg._backends.gpu.schedule import Argument, Module, Schedule, defines_of
from xlinalg._core.arrays import DType
from xlinalg._stages.hermitian import Hermitian


def has_matrix_unit(facts: DeviceFacts) -> bool:
    """As matrix_unit.cuh decides it."""
    return facts.architecture in ("sm_90", "sm_100")


class UnitShape(NamedTuple):
    """The tile of unit_product.cuh that a block computes."""

    warps_down: int
    warps_across: int
    warp_rows: int
    warp_columns: int
    depth: int
    stages: int
    resident_blocks: int
    real_products: int = 1
    """For a product of two scalars: 1, or if they are complex 3 or 4."""

    @property
    def threads(self) -> int:
        return 32 * self.warps_down * self.warps_across

    @property
    def rows(self) -> int:
        return self.warps_down * self.warp_rows

    @property
    def columns(self) -> int:
        return self.warps_across * self.warp_columns

    def tiles(self, rows: int, columns: int) -> int:
        return blocks_for(rows, self.rows) * blocks_for(columns, self.columns)

    def defines(self) -> dict[str, int]:
        return defines_of(self)

    def module(self, file: str, dtype: DType, **defines: int) -> Module:
        return Module(file, dtype, self.defines() | defines)

    def shared_bytes(self, dtype: DType, along_depth: tuple[bool, bool]) -> int:
        """For factors of which these have adjacent k adjacent in memory."""
        size = dtype.itemsize
        return self.stages * sum(
            width * (self.depth + 4) * size if along else self.depth * (width * size + 32)
            for width, along in zip((self.rows, self.columns), along_depth, strict=True)
        )

    def launch(
        self,
        schedule: Schedule[Hermitian],
        module: Module,
        blocks: int,
        *arguments: Argument,
        along_depth: tuple[bool, bool] = (False, False),
        entry: str | None = None,
    ) -> None:
        size = self.shared_bytes(module.dtype, along_depth)
        schedule.launch(module, blocks, self.threads, *arguments, entry=entry, shared_bytes=size)
