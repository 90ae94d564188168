"""How the large general solver divides its work, by order, dtype and length of the stack."""

from __future__ import annotations

import functools
from typing import NamedTuple

from xlinalg._gpu.device import DeviceFacts, blocks_for
from xlinalg._problem import DType

CATCH_UP_THREADS = 128


class Chain(NamedTuple):
    """The constants for which the multishift QR kernels are compiled."""

    threads: int
    blocks: int
    """How many blocks the registers must let a multiprocessor hold."""
    bulges: int
    replay_bulges: int
    window_times: int
    deflation_order: int

    def log_bytes(self, dtype: DType, times: int) -> int:
        return times * self.bulges * 16 * blocks_for(3 * dtype.itemsize, 16)

    def stage_bytes(self, dtype: DType) -> int:
        """The size of the largest stage in shared memory."""
        window = self.window_times + 3 * self.bulges + 1
        sweep = window * (window | 1) * dtype.itemsize + self.log_bytes(dtype, self.window_times)
        bordered = self.deflation_order + 1
        deflation = 2 * bordered * (bordered | 1) * dtype.itemsize + 16 * bordered
        return 16 * blocks_for(max(sweep, deflation), 16)

    def shared_bytes(self, dtype: DType) -> int:
        return self.stage_bytes(dtype) + 32 * self.bulges + 16 + self.threads // 2

    def staged_times(self, dtype: DType) -> int:
        """How much of a sweep's log the stage can hold, as far as more would gain anything."""
        return min(128, self.stage_bytes(dtype) // self.log_bytes(dtype, 4) * 4)


class Tuning(NamedTuple):
    panel_threads: int
    panel_columns: int
    most_rows_alone: int
    """A column's product with a larger trailing matrix is a launch of many blocks."""
    chain: Chain
    spread_iterations: int
    """The QR iterations whose distant updates are a launch of many blocks."""


_CHAINS = (
    (96, Chain(64, 8, 4, 4, 16, 12)),
    (192, Chain(128, 4, 4, 4, 20, 12)),
    (384, Chain(256, 2, 8, 4, 24, 16)),
    (768, Chain(256, 1, 8, 8, 24, 24)),
)
_LONGEST_CHAIN = Chain(512, 1, 16, 4, 32, 32)


@functools.lru_cache(maxsize=1024)
def choose(facts: DeviceFacts, dtype: DType, n: int, batch: int) -> Tuning:
    chain = next((chain for order, chain in _CHAINS if n <= order), _LONGEST_CHAIN)
    if chain.shared_bytes(dtype) > facts.shared_bytes:
        chain = _CHAINS[-1][1]
    is_short = 2 * batch <= facts.processors
    return Tuning(
        panel_threads=64 if n <= 96 else 256 if n <= 192 else 512,
        panel_columns=16 if n <= 256 else 32,
        most_rows_alone=512 if 4 * batch <= facts.processors else n,
        chain=chain,
        spread_iterations=n // chain.bulges if is_short and n > 384 else 0,
    )
