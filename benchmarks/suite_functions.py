"""`sqrtm`, `logm` and `expm` of Gaussian stacks: on the host beside SciPy, and on a GPU.

There `sqrtm` is beside SciPy on all cores, `logm` beside xlinalg's `eig`, and `expm` beside torch.
"""

from __future__ import annotations

import functools
import importlib.util
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg

import xlinalg
from benchmarks import cores
from benchmarks.cells import PEER_BOUND
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from tests.support import matrix_functions
from xlinalg._backends.gpu.cupy_device import find_gpus

NAMES = ("sqrtm", "logm", "expm")
ON_HOST = ((1, 3), (1, 32), (1, 256), (1000, 3), (300, 8), (40, 32), (6, 128))
HOST_TARGET = 0.9
# The least ratio aimed for, by the stack's length and order.
ON_GPU = {
    "sqrtm": {(8192, 32): 50, (512, 128): 60},
    "logm": {(8192, 32): 1 / 3, (512, 128): 1 / 3},
    "expm": dict.fromkeys(((100_000, 8), (8192, 32), (512, 128), (16, 1024)), 0.95),
}
# NumPy and SciPy each bring a BLAS, whose idle threads spin for about this long.
_SPIN_SECONDS = 0.12
_TURNS = 3
# The host takes seconds, so it gets a part of a long stack, and its time is scaled up.
_HOST_SHARE = 4


def run(selection: Selection) -> Iterator[Row]:
    for name, (batch, n), dtype in itertools.product(NAMES, ON_HOST, DTYPES):
        if selection.wants(name, batch, n, dtype):
            ours, peers, notes = _on_host(name, stack(np, name, batch, n, dtype))
            yield Row(f"{name}, host", batch, n, dtype, ours, peers, HOST_TARGET, notes)
    if not (gpus := find_gpus()[0]):
        return
    for name in NAMES if importlib.util.find_spec("torch") else ("sqrtm", "logm"):
        for ((batch, n), target), dtype in itertools.product(ON_GPU[name].items(), DTYPES):
            if selection.wants(name, batch, n, dtype):
                ours, peers, notes = _on_gpu(name, stack(gpus[0].xp, name, batch, n, dtype))
                yield Row(name, batch, n, dtype, ours, peers, target, notes)


def stack(xp: Any, name: str, batch: int, n: int, dtype: str) -> Any:
    """A real Gaussian matrix has no real root, so it is shifted. For `expm` it is scaled."""
    return matrix_functions.tamed(name, gaussian(xp, batch, n, dtype, hermitian=False))


def check(name: str, a: Any, x: Any, bound: float = matrix_functions.BOUND) -> float:
    if not (error := float(matrix_functions.errors(name, a, x).max())) <= bound:
        raise ArithmeticError(f"{name} of {a.shape} {a.dtype} is wrong: error {error}")
    return error


def _notes(name: str, a: Any, x: Any) -> dict[str, Any]:
    return {"method": xlinalg.explain(getattr(xlinalg, name), a).method, "error": check(name, a, x)}


def _on_host(name: str, a: Any) -> tuple[float, dict[str, float], dict[str, Any]]:
    operand = a[0] if len(a) == 1 else a

    def turn(library: Any) -> tuple[float, Any]:
        time.sleep(_SPIN_SECONDS)
        return measure(functools.partial(getattr(library, name), operand), seconds=0.03, warm=True)

    # Taking turns keeps a host whose speed drifts from favouring one library.
    turns = [(turn(xlinalg), turn(scipy.linalg)) for _ in range(_TURNS)]
    ours, theirs = (min(each for each, _ in side) for side in zip(*turns, strict=True))
    (_, result), _ = turns[-1]
    return ours, {"SciPy": theirs}, _notes(name, operand, result)


def _on_gpu(name: str, a: Any) -> tuple[float, dict[str, float], dict[str, Any]]:
    import cupy

    from benchmarks import peers

    peers.make_room()
    ours, result = measure(functools.partial(getattr(xlinalg, name), a), peers.wait)
    notes = _notes(name, a, result)
    if name == "logm":
        return ours, {"xlinalg.eig": measure(lambda: xlinalg.eig(a), peers.wait)[0]}, notes
    if name == "sqrtm":
        on_host = cores.prepare(name, a[: len(a) // _HOST_SHARE].get())
        (first, _), (second, root) = (measure(on_host, seconds=0, warm=True) for _ in range(2))
        check(name, a[:1].get(), root, PEER_BOUND)
        return ours, {"SciPy on all cores": _HOST_SHARE * min(first, second)}, notes
    import torch

    exponential = functools.partial(torch.linalg.matrix_exp, torch.from_dlpack(a))
    theirs, result = measure(exponential, peers.wait)
    notes["torch's error"] = check(name, a, cupy.from_dlpack(result), PEER_BOUND)
    return ours, {"torch": theirs}, notes
