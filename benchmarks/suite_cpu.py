"""NumPy arrays on the host, beside NumPy and SciPy. The targets are for two cores with AVX-512."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

import xlinalg
from benchmarks.checks import check
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from benchmarks.suite_scipy import definite, pencil_error
from xlinalg.scipy import linalg as drop_in

_PEERS = {"NumPy": np.linalg, "SciPy": scipy.linalg}
# NumPy and SciPy each bring a BLAS, whose idle threads spin for about this long.
_SPIN_SECONDS = 0.12
_TURNS = 7


class Cell(NamedTuple):
    call: str
    batch: int
    n: int
    peers: tuple[str, ...]
    target: float


CELLS = (
    Cell("eigh", 100_000, 3, ("NumPy",), 15),
    Cell("eigh", 20_000, 8, ("NumPy",), 6),
    Cell("eigh", 5000, 16, ("NumPy",), 4),
    *(
        Cell("eigh", *shape, ("NumPy",), 1.5)
        for shape in ((500, 32), (96, 64), (96, 65), (24, 128))
    ),
    Cell("eig", 30_000, 3, ("NumPy",), 6),
    Cell("eig", 10_000, 8, ("NumPy",), 3.5),
    *(Cell("eig", *shape, ("NumPy",), 1.5) for shape in ((100, 32), (32, 64), (32, 65), (6, 128))),
    *(Cell(call, 1, 3, ("NumPy",), 0.7) for call in ("eigh", "eig")),
    *(Cell("eigh", 1, n, ("NumPy", "SciPy"), 0.9) for n in (256, 768)),
    *(Cell("eig", 1, n, ("NumPy", "SciPy"), 0.9) for n in (256, 512)),
    *(
        Cell(call, batch, n, ("SciPy",), target)
        for call in ("eigh, drop-in", "eigh, drop-in with b")
        for batch, n, target in ((10_000, 4, 5), (1, 256, 0.9), (1, 768, 0.9))
    ),
)


def run(selection: Selection) -> Iterator[Row]:
    for cell in CELLS:
        for dtype in DTYPES:
            if selection.wants(cell.call, cell.batch, cell.n, dtype):
                yield compare(cell, dtype)


def compare(cell: Cell, dtype: str) -> Row:
    name, _, remark = cell.call.partition(", ")
    stacks = [gaussian(np, cell.batch, cell.n, dtype, hermitian=name == "eigh")]
    if remark.endswith("with b"):
        stacks.append(definite(np, cell.batch, cell.n, dtype))
    operands = [stack[0] if cell.batch == 1 else stack for stack in stacks]

    libraries = {"ours": drop_in if remark else xlinalg} | {p: _PEERS[p] for p in cell.peers}
    turns: dict[str, list[float]] = {label: [] for label in libraries}
    # Taking turns keeps a host whose speed drifts from favouring one library.
    for _ in range(_TURNS):
        for label, library in libraries.items():
            time.sleep(_SPIN_SECONDS)
            call = functools.partial(getattr(library, name), *operands)
            milliseconds, answer = measure(call, seconds=0.06, warm=True)
            turns[label].append(milliseconds)
            if label == "ours":
                result = answer
    if len(operands) == 2:
        error = pencil_error(*operands, result)
    else:
        error = check(name, stacks[0], tuple(x[None] if cell.batch == 1 else x for x in result))
    times = {label: float(np.median(each)) for label, each in turns.items()}
    ours = times.pop("ours")
    return Row(cell.call, cell.batch, cell.n, dtype, ours, times, cell.target, {"error": error})
