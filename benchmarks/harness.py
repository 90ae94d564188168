"""What every suite shares: the choice of cells, the clock, the input and the rows of results.

A suite is a module `suite_NAME.py` whose docstring describes it, and whose `run(selection)` yields
a `Row` for each cell that `selection.wants`. It checks each answer that it times.
"""

from __future__ import annotations

import dataclasses
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

DTYPES = ("float32", "float64", "complex64", "complex128")


@dataclasses.dataclass(frozen=True)
class Selection:
    """The part of the grid to run. An empty field stands for all."""

    calls: tuple[str, ...] = ()
    shapes: tuple[tuple[int, int], ...] = ()
    dtypes: tuple[str, ...] = ()

    def wants(self, call: str, batch: int, n: int, dtype: str) -> bool:
        """`call` is a row's: a function's name, and perhaps a remark after a comma."""
        return (
            (not self.calls or call.partition(",")[0] in self.calls)
            and (not self.shapes or (batch, n) in self.shapes)
            and (not self.dtypes or dtype in self.dtypes)
        )


@dataclasses.dataclass
class Row:
    """One cell's times, in milliseconds. `target` is the least `ratio` aimed for."""

    call: str
    batch: int
    n: int
    dtype: str
    ours: float
    peers: dict[str, float]
    target: float | None = None
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        """The fastest peer's time over ours."""
        return self.peers[self.fastest_peer] / self.ours


def measure(
    call: Callable[[], Any],
    wait: Callable[[], object] = lambda: None,
    *,
    seconds: float = 0.1,
    warm: bool = False,
) -> tuple[float, Any]:
    """The median milliseconds that `call` and then `wait` take, and the last call's result.

    It repeats for about `seconds`, after one untimed call unless the code is `warm` already.
    """
    result = None if warm else call()
    wait()
    times: list[float] = []
    while not times or (sum(times) < seconds and len(times) < 200):
        del result  # So that the next call can reuse its memory.
        start = time.perf_counter()
        result = call()
        wait()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times), result


def gaussian(xp: Any, batch: int, n: int, dtype: str, *, hermitian: bool, seed: int = 0) -> Any:
    """A stack of Gaussian matrices, made by NumPy or CuPy."""
    rng, real = xp.random.default_rng(seed), np.finfo(dtype).dtype
    parts = 2 if np.dtype(dtype).kind == "c" else 1
    a = rng.standard_normal((batch, n, parts * n), dtype=real).view(dtype)
    return xp.ascontiguousarray((a + a.conj().swapaxes(1, 2)) / 2) if hermitian else a
