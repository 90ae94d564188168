"""How the large general solver divides its work, by order, dtype and length of the stack.

The tables hold the fastest of the variants timed on an H100.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from xlinalg._gpu.device import DeviceFacts, blocks_for, round_up
from xlinalg._gpu.product import PACK_BYTES
from xlinalg._problem import DType

TILE = 32
"""`kTile` in operands.cuh."""

# A panel's update is cut into slices until each processor has about this many warps.
_BUSY_WARPS = 24
_SHORTEST_SLICE, _MOST_SLICES = 128, 8
# One helper is slower than none, since the leader then leaves all the updates to it.
_SMALLEST_CREW = 3


class Panels(NamedTuple):
    """The kernel that reduces a panel to Hessenberg form."""

    threads: int
    resident_blocks: int
    """How many blocks the registers must let a multiprocessor hold."""
    row_lanes: int
    columns: int
    crew: int
    """The most blocks for one matrix."""
    slices: int
    """The most blocks for one strip of the update that follows."""


class Chain(NamedTuple):
    """The constants for which the QR kernel is compiled. Its headers explain them."""

    threads: int
    resident_blocks: int
    bulges: int
    lane_bulges: int
    window_steps: int
    eager_lines: int
    deflation_order: int

    @property
    def window_order(self) -> int:
        return self.window_steps + 3 * self.bulges + 4

    def window_stride(self, dtype: DType) -> int:
        """Odd, and such that the bulges which share a warp meet in no bank."""
        width = self.threads // self.bulges
        if width * dtype.itemsize >= 128:
            return self.window_order | 1
        return self.window_order + (width - 1 - self.window_order) % (2 * width)

    def job_bytes(self, dtype: DType) -> int:
        """The size of `Job` in delegation.cuh."""
        log = self.window_steps * self.bulges * round_up(3 * dtype.itemsize, PACK_BYTES)
        return 2 * PACK_BYTES + max(log, self.deflation_order**2 * dtype.itemsize)

    def shared_bytes(self, dtype: DType) -> int:
        """The size of `IterationStage` in iteration.cuh, or a little more."""
        sweep = self.window_order * self.window_stride(dtype)
        deflation = 2 * self.deflation_order * (self.deflation_order + 3)
        entries = max(sweep, deflation) + 4 * self.bulges
        return self.job_bytes(dtype) + entries * dtype.itemsize + self.threads // 2


class Tuning(NamedTuple):
    padded: int
    """The order to which H and Z are padded."""
    panels: Panels
    chain: Chain
    crew: int
    """The blocks for one matrix's QR iteration."""


@functools.lru_cache(maxsize=1024)
def choose(facts: DeviceFacts, dtype: DType, n: int, batch: int) -> Tuning:
    chain = _fitted(facts, dtype, _chain(dtype, n, batch / facts.processors))
    crew = min(chain.resident_blocks * facts.processors // batch, facts.processors, 1 + n // 16)
    if crew < _SMALLEST_CREW or n <= (192 if dtype.char == "f" else 96):
        crew = 1
    return Tuning(round_up(n, 4), _panels(facts, dtype, n, batch), chain, crew)


def _chain(dtype: DType, n: int, matrices_per_processor: float) -> Chain:
    if n <= 96 and matrices_per_processor <= 4:
        return Chain(128, 4, 4, 4, 48, 2, 12)
    if n <= 48:
        return Chain(32, 16, 4, 4, 16, 2, 8)
    if n <= 96:
        return Chain(64, 8, 4, 4, 32, 2, 12)
    if n <= 192 and dtype.kind == "f":
        return Chain(128, 4, 8, 8, 36, 2, 16)
    if n <= 192:
        return Chain(128, 4 if matrices_per_processor > 2 else 2, 4, 4, 32, 1, 12)
    if n > 768:
        return Chain(256, 2, 16, 4, 32, 3, 32)
    if dtype.char != "D":
        return Chain(256, 2, 8, 8, 32, 2, 24)
    if matrices_per_processor > 2 / _SMALLEST_CREW:
        return Chain(256, 2, 8, 4, 36, 1, 24)
    return Chain(256, 2, 8, 4, 32, 2, 16)


def _fitted(facts: DeviceFacts, dtype: DType, chain: Chain) -> Chain:
    """The chain within this device's limits, with all the registers that shared memory leaves."""
    chain = chain._replace(threads=max(chain.threads, facts.lanes))
    if chain.shared_bytes(dtype) > facts.shared_bytes:
        chain = Chain(256, 2, 8, 4, 16, 2, 16)
    fitting = max(1, facts.shared_bytes // (chain.shared_bytes(dtype) + 1024))
    return chain._replace(resident_blocks=min(chain.resident_blocks, fitting))


def _panels(facts: DeviceFacts, dtype: DType, n: int, batch: int) -> Panels:
    threads = 64 if n <= 64 else 128 if n <= 128 else 256 if n <= 256 else 512
    line_bytes = n * dtype.itemsize
    slices = _BUSY_WARPS * facts.processors // (2 * blocks_for(n, TILE) * batch)
    return Panels(
        threads=threads,
        resident_blocks=(1024 if dtype.char == "f" else 512) // threads,
        row_lanes=8 if line_bytes <= 1024 else 16 if line_bytes <= 2048 else 32,
        # The narrowest keeps the workspace under four times the matrix.
        columns=8 if n <= 40 else 16 if n <= 128 else 32,
        crew=max(1, facts.processors // batch),
        slices=max(1, min(slices, n // _SHORTEST_SLICE, _MOST_SLICES)),
    )
