"""`eig(a, b)` of Gaussian stacks on a GPU, beside LAPACK on all the cores.

No GPU library has QZ. From n = 128 the notes also time the way through the host, which the kernels
should never be slower than.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import xlinalg
from benchmarks import cores
from benchmarks.cells import Cell
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from tests.support import general_pencils
from xlinalg._backends.gpu.cupy_device import find_gpus
from xlinalg._engine.plans import usable_cores

_CALL = "eig, pencil"
CELLS = (
    Cell(_CALL, 100_000, 8, 100),
    Cell(_CALL, 8192, 32, 50),
    Cell(_CALL, 2048, 64, 30),
    Cell(_CALL, 512, 128, 20),
    Cell(_CALL, 256, 256, 15),
    Cell(_CALL, 16, 512, 5),
    *(Cell(_CALL, 1, n) for n in (128, 512, 1024)),
)


def run(selection: Selection) -> Iterator[Row]:
    for gpu in find_gpus()[0][:1]:
        for cell in CELLS:
            for dtype in DTYPES:
                if selection.wants(cell.call, cell.batch, cell.n, dtype):
                    yield _compare(gpu.xp, cell, dtype)


def check(a: Any, b: Any, values: Any, vectors: Any) -> float:
    """The largest error of any pencil. Raises if it breaks the promise."""
    is_infinite = np.isinf(values)
    w = np.stack([np.where(is_infinite, 1, values), (~is_infinite).astype(values.dtype)], axis=1)
    errors = general_pencils.residual(a, b, w, vectors), general_pencils.incompleteness(a, b, w)
    if not (error := float(np.maximum(*errors).max())) <= general_pencils.BOUND:
        raise ArithmeticError(f"eig of pencils {a.shape} {a.dtype} is wrong: error {error}")
    return error


def _compare(xp: Any, cell: Cell, dtype: str) -> Row:
    from benchmarks import peers

    peers.make_room()
    _, batch, n, target = cell
    a, b = (gaussian(xp, batch, n, dtype, hermitian=False, seed=seed) for seed in (0, 1))
    eig = functools.partial(xlinalg.eig, a, b)
    ours, result = measure(eig, peers.wait)
    notes = {"error": check(a, b, *result)}
    if n >= 128:
        notes["through the host"] = measure(lambda: eig(device="cpu"), peers.wait, warm=True)[0]

    # Enough for each core that waking it counts for little.
    count = min(batch, usable_cores() * max(1, 2**23 // (n + 8) ** 3))
    on_cores = cores.prepare("pencil", np.stack([a[:count].get(), b[:count].get()], axis=1))
    times = {"cores": measure(on_cores, warm=True)[0] * batch / count}
    return Row(cell.call, batch, n, dtype, ours, times, target, notes)
