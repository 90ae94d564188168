"""How the stages for general matrices above order 32 divide their work.

In float64 on an H100, benchmarks/tune.py finds each chain's neighbours in the table from 1% faster
to 45% slower at that chain's shapes.
"""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import DeviceFacts, blocks_for, round_up
from xlinalg._backends.gpu.product import PACK_BYTES
from xlinalg._core.arrays import DType
from xlinalg._stages.held_matrix import Tiling, tiling_for

TILE = 32
"""`kTile` in tile_operands.cuh."""
WIDE_TILE = 128
"""`kTileColumns` in panel_products.cuh."""

SPREAD_ABOVE = {"survey": 384, "panels": 384, "updates": 384, "iteration": 384}
"""For each stage, the order above which it takes its kernels for large matrices."""

# A shorter stack would take long to repay the compiling of a kernel for each size of matrix.
_HELD_PER_PROCESSOR = 0.5
# A panel's update is cut into slices until each processor has about this many warps.
_BUSY_WARPS = 24
_SHORTEST_SLICE, _MOST_SLICES = 128, 8
# One helper is slower than none, since the leader then leaves all the updates to it.
_SMALLEST_CREW = 3
# With so few matrices there are helpers enough, and a leader gains by a processor of its own.
_FEW_PER_PROCESSOR = 0.25
# Early deflation beside the sweep takes a helper from the updates, and adds a sixth to them.
_CREW_WITH_ONE_TO_SPARE = 8
# A wide window's own QR costs as much as the sweeps that it saves up to this order.
_NARROW_WINDOWS_UP_TO = 768
# `change_basis` in lines.cuh gives whole packs to each of four lanes.
_WINDOW_STEP = {"f": 16, "d": 8, "F": 8, "D": 4}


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
    is_cooperative: bool
    """Whether crew_panel.cuh takes the place of general_panel.cuh."""
    has_tiles: bool
    """Whether panel_products.cuh takes the place of general_reflect.cuh."""


class Chain(NamedTuple):
    """The constants for which the QR kernel is compiled."""

    threads: int
    resident_blocks: int
    bulges: int
    """In a chain. Each carries two shifts."""
    lane_bulges: int
    """The bulges whose reflectors one lane applies to a line."""
    window_steps: int
    """How far the chain moves in shared memory before the rest of the matrix is updated."""
    eager_lines: int
    """The rows and columns of the window that a lane takes without a branch.

    Zero if the chain is chased in the registers of frame.cuh instead.
    """
    deflation_order: int
    """The most rows in the window of early deflation."""

    @property
    def has_frame(self) -> bool:
        return self.eager_lines == 0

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
        """The size of `Job` in delegation.cuh, or of `Board` in updates.cuh."""
        basis = self.deflation_order**2 * dtype.itemsize
        if self.has_frame:
            return 128 + 4 * self.bulges * dtype.itemsize + basis
        return 2 * PACK_BYTES + max(self.log_bytes(dtype, self.window_steps), basis)

    def log_bytes(self, dtype: DType, steps: int) -> int:
        return steps * self.bulges * round_up(3 * dtype.itemsize, PACK_BYTES)

    def shared_bytes(self, dtype: DType) -> int:
        """The size of `IterationStage` in iteration.cuh, or a little more."""
        order, steps = self.deflation_order, self.window_steps
        staged, sweep = self.job_bytes(dtype), self.window_order * self.window_stride(dtype)
        if self.has_frame:
            staged = max(self.log_bytes(dtype, steps), order**2 * dtype.itemsize) + 3 * PACK_BYTES
            sweep = (7 * self.bulges + 20) * (self.bulges + 1) + steps * (steps + 3)
        entries = max(sweep, 2 * order * (order + 3)) + 4 * self.bulges
        return staged + entries * dtype.itemsize + self.threads // 2


class DeflationRule(NamedTuple):
    """As in iteration.cuh. Only a chain with a frame follows it."""

    least_window: int = 32
    rows_per_window_row: int = 11
    beside_from: int = 64


class Tuning(NamedTuple):
    padded: int
    """The order to which H and Z are padded."""
    tiling: Tiling | None
    """If registers hold the matrix for its reduction, which then has no panels."""
    panels: Panels
    chain: Chain
    deflation: DeflationRule
    crew: int
    """The blocks for one matrix's QR iteration."""
    postponed_rows: int
    """Of Z. They go through a sweep only after it, while the leader deflates."""
    is_surveyed: bool
    """Whether many blocks find out if a matrix needs balancing."""


def choose(facts: DeviceFacts, dtype: DType, n: int, batch: int) -> Tuning:
    chain = _fitted(facts, dtype, _chain(dtype, n, batch / facts.processors))
    crew = min(chain.resident_blocks * facts.processors // batch, facts.processors, 1 + n // 16)
    if not chain.has_frame and (crew < _SMALLEST_CREW or n <= (192 if dtype.char == "f" else 96)):
        crew = 1
    padded, tiling = round_up(n, 4), tiling_for(facts, dtype, n)
    return Tuning(
        padded,
        tiling if n <= tiling.order and batch >= _HELD_PER_PROCESSOR * facts.processors else None,
        _panels(facts, dtype, n, batch),
        chain,
        DeflationRule() if crew >= _CREW_WITH_ONE_TO_SPARE else DeflationRule(beside_from=n),
        crew=max(1, crew),
        postponed_rows=_postponed_rows(dtype, padded, batch / facts.processors, chain),
        is_surveyed=n > SPREAD_ABOVE["survey"] and batch <= facts.processors,
    )


def _postponed_rows(dtype: DType, padded: int, matrices_per_processor: float, chain: Chain) -> int:
    """As few as let the helpers keep up with the leader."""
    if matrices_per_processor <= _FEW_PER_PROCESSOR / 8:
        return 0
    if matrices_per_processor > _FEW_PER_PROCESSOR / 2 or not chain.has_frame:
        return padded
    return round_up(padded // 2, 4) if dtype.char == "D" else 0


CHAINS = {
    "few small": Chain(
        threads=128,
        resident_blocks=4,
        bulges=4,
        lane_bulges=4,
        window_steps=48,
        eager_lines=2,
        deflation_order=12,
    ),
    "to 48": Chain(
        threads=32,
        resident_blocks=16,
        bulges=4,
        lane_bulges=4,
        window_steps=16,
        eager_lines=2,
        deflation_order=8,
    ),
    "to 96": Chain(
        threads=64,
        resident_blocks=8,
        bulges=4,
        lane_bulges=4,
        window_steps=32,
        eager_lines=2,
        deflation_order=12,
    ),
    "real to 192": Chain(
        threads=128,
        resident_blocks=4,
        bulges=8,
        lane_bulges=8,
        window_steps=36,
        eager_lines=2,
        deflation_order=16,
    ),
    "complex to 192": Chain(
        threads=128,
        resident_blocks=4,
        bulges=4,
        lane_bulges=4,
        window_steps=32,
        eager_lines=1,
        deflation_order=12,
    ),
    "to 768": Chain(
        threads=256,
        resident_blocks=2,
        bulges=8,
        lane_bulges=8,
        window_steps=32,
        eager_lines=2,
        deflation_order=24,
    ),
    "many complex128": Chain(
        threads=256,
        resident_blocks=2,
        bulges=8,
        lane_bulges=4,
        window_steps=36,
        eager_lines=1,
        deflation_order=24,
    ),
    "few complex128": Chain(
        threads=256,
        resident_blocks=2,
        bulges=8,
        lane_bulges=4,
        window_steps=32,
        eager_lines=2,
        deflation_order=16,
    ),
    "largest": Chain(
        threads=256,
        resident_blocks=2,
        bulges=16,
        lane_bulges=4,
        window_steps=32,
        eager_lines=3,
        deflation_order=32,
    ),
    "frame": Chain(
        threads=256,
        resident_blocks=2,
        bulges=16,
        lane_bulges=4,
        window_steps=48,
        eager_lines=0,
        deflation_order=64,
    ),
    "frame complex128": Chain(
        threads=256,
        resident_blocks=2,
        bulges=16,
        lane_bulges=4,
        window_steps=24,
        eager_lines=0,
        deflation_order=64,
    ),
    "cramped": Chain(
        threads=256,
        resident_blocks=2,
        bulges=8,
        lane_bulges=4,
        window_steps=16,
        eager_lines=2,
        deflation_order=16,
    ),
}


def _spreads(stage: str, n: int, matrices_per_processor: float) -> bool:
    """In a stack that fills the GPU, the first kernels stay ahead up to twice the order."""
    return n > SPREAD_ABOVE[stage] * (1 if matrices_per_processor <= 1 else 2)


def chain_name(dtype: DType, n: int, matrices_per_processor: float) -> str:
    if n <= 96:
        return "few small" if matrices_per_processor <= 4 else "to 48" if n <= 48 else "to 96"
    if n <= 192:
        return "real to 192" if dtype.kind == "f" else "complex to 192"
    if _spreads("iteration", n, matrices_per_processor):
        return "frame complex128" if dtype.char == "D" else "frame"
    if n > 768:
        return "largest"
    if dtype.char != "D":
        return "to 768"
    return "many complex128" if matrices_per_processor > 0.4 else "few complex128"


def _chain(dtype: DType, n: int, matrices_per_processor: float) -> Chain:
    name = chain_name(dtype, n, matrices_per_processor)
    if name == "complex to 192" and matrices_per_processor <= 2:
        return CHAINS[name]._replace(resident_blocks=2)
    chain = CHAINS[name]
    if chain.has_frame and n <= _NARROW_WINDOWS_UP_TO:
        chain = chain._replace(deflation_order=32)
    if chain.has_frame and matrices_per_processor <= _FEW_PER_PROCESSOR:
        chain = chain._replace(resident_blocks=1)
    return chain


def _fitted(facts: DeviceFacts, dtype: DType, chain: Chain) -> Chain:
    """The chain within this device's limits, with all the registers that shared memory leaves."""
    chain = chain._replace(threads=max(chain.threads, facts.lanes))
    # A narrower window costs less than a block that has no room.
    while (
        chain.deflation_order > 32
        and facts.blocks_with(chain.shared_bytes(dtype)) < chain.resident_blocks
    ):
        chain = chain._replace(deflation_order=chain.deflation_order - _WINDOW_STEP[dtype.char])
    if chain.shared_bytes(dtype) > facts.shared_bytes:
        chain = CHAINS["cramped"]
    fitting = max(1, facts.blocks_with(chain.shared_bytes(dtype)))
    return chain._replace(resident_blocks=min(chain.resident_blocks, fitting))


def _panels(facts: DeviceFacts, dtype: DType, n: int, batch: int) -> Panels:
    threads = 64 if n <= 64 else 128 if n <= 128 else 256 if n <= 256 else 512
    line_bytes = n * dtype.itemsize
    slices = _BUSY_WARPS * facts.processors // (2 * blocks_for(n, TILE) * batch)
    can_cooperate = facts.platform == "cuda" and 2 * batch <= facts.processors
    return Panels(
        threads=threads,
        resident_blocks=(1024 if dtype.char == "f" else 512) // threads,
        row_lanes=8 if line_bytes <= 1024 else 16 if line_bytes <= 2048 else 32,
        # The narrowest keeps the workspace under four times the matrix.
        columns=8 if n <= 40 else 16 if n <= 128 else 32,
        crew=max(1, facts.processors // batch),
        slices=max(1, min(slices, n // _SHORTEST_SLICE, _MOST_SLICES)),
        has_tiles=_spreads("updates", n, 0 if dtype.kind == "c" else batch / facts.processors),
        is_cooperative=n > SPREAD_ABOVE["panels"] and can_cooperate,
    )
