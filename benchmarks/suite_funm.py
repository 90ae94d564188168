"""`funm` beside xlinalg's own `eig` of the same stack, on which it is built."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import xlinalg
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from xlinalg._backends.gpu.cupy_device import find_gpus

ON_HOST = ((500, 32),)
ON_GPU = ((100_000, 8), (8192, 32), (2048, 64), (512, 128))
# On a GPU, at most 1.5 times as long as `eig`.
TARGET = 1 / 1.5
BOUND = 20


def run(selection: Selection) -> Iterator[Row]:
    places = [("funm, host", np, ON_HOST, None, lambda: None)]
    if gpus := find_gpus()[0]:
        cupy = gpus[0].xp
        places.append(("funm", cupy, ON_GPU, TARGET, cupy.cuda.Device().synchronize))
    for call, xp, shapes, target, wait in places:
        for batch, n in shapes:
            for dtype in DTYPES:
                if selection.wants(call, batch, n, dtype):
                    a = gaussian(xp, batch, n, dtype, hermitian=False)
                    ours, peer, error = _compare(a, wait)
                    yield Row(call, batch, n, dtype, ours, {"eig": peer}, target, {"error": error})


def _compare(a: Any, wait: Callable[[], object]) -> tuple[float, float, float]:
    ours, square = measure(lambda: xlinalg.funm(a, lambda w: w * w), wait)
    peer, (_, v) = measure(lambda: xlinalg.eig(a), wait)
    return ours, peer, check_square(*(x.get() if hasattr(x, "get") else x for x in (a, v, square)))


def check_square(a: Any, v: Any, square: Any) -> float:
    """The worst error, in units of n eps cond(V). Raises if it is beyond the bound."""
    wide = a.astype(np.result_type(a.dtype, float))
    expected = wide @ wide
    misses, sizes = (np.linalg.norm(x, 1, axis=(-2, -1)) for x in (square - expected, expected))
    unit = a.shape[-1] * np.finfo(a.dtype).eps * np.linalg.cond(v)
    if not (error := float((misses / sizes / unit).max())) <= BOUND:
        raise ArithmeticError(f"funm of {a.shape} {a.dtype} is wrong: error {error}")
    return error
