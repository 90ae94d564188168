"""How the large general solver divides its work, by order, dtype and length of the stack."""

from __future__ import annotations

import functools
from typing import NamedTuple

from xlinalg._gpu.device import DeviceFacts, blocks_for
from xlinalg._problem import DType

PACK_BYTES = 16
TILE = 32
_BUSY_WARPS = 24
_SLICE = 128


class Panels(NamedTuple):
    """The Hessenberg reduction's panel kernel."""

    panel_threads: int
    panel_blocks: int
    """How many blocks the registers must let a multiprocessor hold."""
    row_lanes: int
    columns: int
    panel_crew: int
    """The most blocks for one matrix."""


class Chain(NamedTuple):
    """The constants for which the QR kernel is compiled. Its headers explain them."""

    threads: int
    resident_blocks: int
    bulges: int
    lane_bulges: int
    window_steps: int
    steps_ahead: int
    eager_lines: int
    deflation_order: int
    fewest_bulges: int

    @property
    def window_order(self) -> int:
        return self.window_steps + 3 * self.bulges + 4

    def window_stride(self, dtype: DType) -> int:
        """Odd, and such that the bulges which share a warp meet in no bank."""
        width = self.threads // self.bulges
        period = 2 * width if width * dtype.itemsize < 128 else 2
        return (
            self.window_order + (period // 2 - 1 - self.window_order) % period
            if period > 2
            else self.window_order | 1
        )

    def transformation_bytes(self, dtype: DType) -> int:
        reflector = PACK_BYTES * blocks_for(3 * dtype.itemsize, PACK_BYTES)
        log = self.window_steps * self.bulges * reflector
        return max(log, self.deflation_order**2 * dtype.itemsize)

    def job_bytes(self, dtype: DType) -> int:
        return 2 * PACK_BYTES + self.transformation_bytes(dtype)

    def shared_bytes(self, dtype: DType) -> int:
        """The size of `IterationStage`, or a little more."""
        sweep = self.window_order * self.window_stride(dtype)
        deflation = 2 * self.deflation_order * (self.deflation_order + 3)
        entries = max(sweep, deflation) + 4 * self.bulges
        return self.transformation_bytes(dtype) + entries * dtype.itemsize + self.threads // 2 + 32


class Tuning(NamedTuple):
    padded: int
    """The order to which H and Z are padded."""
    panels: Panels
    chain: Chain
    crew: int
    """The blocks for one matrix's QR iteration."""
    slices: int
    """The most blocks for one strip of a panel's update."""
    depth: int
    tile_blocks: int


def _chain(dtype: DType, n: int) -> Chain:
    ahead = 64 // dtype.itemsize if dtype.char != "f" else 8
    if n <= 96:
        return Chain(32, 16, 4, 4, 16, ahead, 2, 8, 2)
    if n <= 192:
        return Chain(128, 4, 4, 4, 16, ahead, 1, 12, 2)
    if n <= 768:
        return Chain(256, 2, 8, 4, 32, ahead, 2, 16, 3)
    return Chain(256, 2 if dtype.itemsize < 16 else 1, 16, 4, 32, ahead, 3, 32, 5)


@functools.lru_cache(maxsize=1024)
def choose(facts: DeviceFacts, dtype: DType, n: int, batch: int) -> Tuning:
    chain = _chain(dtype, n)
    if chain.shared_bytes(dtype) > facts.shared_bytes:
        chain = _chain(dtype, 768)._replace(window_steps=16)
    chain = chain._replace(threads=max(chain.threads, facts.lanes))
    room = max(1, facts.processors // batch)
    threads = 64 if n <= 64 else 128 if n <= 128 else 256 if n <= 256 else 512
    line_bytes = n * dtype.itemsize
    panels = Panels(
        panel_threads=threads,
        panel_blocks=max(1, (1024 if dtype.char == "f" else 512) // threads),
        row_lanes=8 if line_bytes <= 1024 else 16 if line_bytes <= 2048 else 32,
        columns=8 if n <= 40 else 16 if n <= 128 else 32,
        panel_crew=room,
    )
    crew = min(chain.resident_blocks * facts.processors // batch, facts.processors, 1 + n // 16)
    if n <= 192 or crew < 3:
        crew = 1
    slices = max(1, min(_BUSY_WARPS * facts.processors * TILE // (2 * n * batch), n // _SLICE, 8))
    tile_blocks = 16 if dtype.char == "f" else 8
    return Tuning(4 * blocks_for(n, 4), panels, chain, crew, slices, 8, tile_blocks)
