"""How the kernels for pencils above order 32 divide their work.

The reduction's choices were timed on an H200. The iteration's come from counts of steps.
"""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import DeviceFacts, round_up
from xlinalg._core.arrays import DType

# Under this order a job is done sooner than it is handed to other blocks.
LEAST_ORDER_FOR_HELPERS = 160
# One helper is slower than none, since the leader then leaves all the updates to it.
_SMALLEST_CREW = 3
# Of a line, loaded at once. With less than a cache line the reduction takes three times as long.
_RUN_BYTES = 128


class Reduction(NamedTuple):
    """The constants of qz_reduce.cuh."""

    threads: int
    blocks: int
    """How many a processor's registers must hold."""
    segment: int = 512
    """The rotations in shared memory."""

    def defines(self, dtype: DType) -> dict[str, int]:
        run = _RUN_BYTES // dtype.itemsize
        turns = self.segment + 3 * run
        return {
            "THREADS": self.threads,
            "BLOCKS": self.blocks,
            "RUN": run,
            "SEGMENT": self.segment,
            "STAGE_BYTES": 2 * dtype.itemsize * turns + 16,
        }


class Iteration(NamedTuple):
    """The constants of qz_schur.cuh."""

    threads: int
    blocks: int
    """How many a processor's registers must hold."""
    window: int
    bulges: int
    deflation_order: int
    """At most half the window. One warp solves these rows, so few more than the shifts pay."""

    def defines(self, dtype: DType) -> dict[str, int]:
        scalar, bases = dtype.itemsize, 2 * self.window**2 * dtype.itemsize
        # A bulge takes at most 12 scalars, and a row of the deflation window 5.
        entries = 2 * self.window + 12 * self.bulges + 5 * (self.window // 2 + 1)
        return {
            "THREADS": self.threads,
            "BLOCKS": self.blocks,
            "WINDOW": self.window,
            "BULGES": self.bulges,
            "STAGE_BYTES": round_up(2 * bases + entries * scalar + self.threads // 2 + 32, 16),
            "JOB_BYTES": bases + 128,
        }


# By dtype: for large pencils or a few, for others, and for many small ones.
ITERATIONS = {
    "f": (Iteration(256, 2, 48, 8, 16), Iteration(128, 4, 48, 8, 12), Iteration(64, 8, 32, 4, 8)),
    "d": (Iteration(256, 2, 48, 8, 16), Iteration(128, 4, 32, 4, 8), Iteration(64, 8, 24, 4, 8)),
    "F": (Iteration(256, 2, 48, 16, 16), Iteration(128, 4, 32, 8, 10), Iteration(64, 8, 24, 4, 6)),
    "D": (Iteration(256, 2, 32, 8, 12), Iteration(128, 4, 24, 4, 8), Iteration(64, 8, 24, 4, 6)),
}


def reduction(facts: DeviceFacts, dtype: DType, n: int, batch: int) -> Reduction:
    # With more pencils at once, they would no longer fit the cache.
    if n <= 64 and batch > 2 * facts.processors:
        return Reduction(threads=128, blocks=4)
    return Reduction(threads=256, blocks=2)


def iteration(facts: DeviceFacts, dtype: DType, n: int, batch: int) -> Iteration:
    choices, load = ITERATIONS[dtype.char], batch / facts.processors
    wanted = 0 if n > (96 if load <= 2 else 192) else 1 if load <= 4 or n > 96 else 2
    for choice in choices[wanted:]:
        # All the registers that shared memory leaves.
        if fitting := facts.blocks_with(choice.defines(dtype)["STAGE_BYTES"]):
            return choice._replace(blocks=min(choice.blocks, fitting))
    return choices[-1]


def crew(facts: DeviceFacts, n: int, batch: int) -> int:
    """The blocks for one pencil."""
    blocks = min(facts.processors // batch, n // 16)
    return blocks if n >= LEAST_ORDER_FOR_HELPERS and blocks >= _SMALLEST_CREW else 1
