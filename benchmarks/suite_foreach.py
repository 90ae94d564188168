"""`foreach` on a list of matrices of differing orders on a GPU, beside a loop over the list."""

import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import xlinalg
from benchmarks import checks
from benchmarks.harness import Row, Selection, gaussian, measure
from xlinalg._backends.gpu.cupy_device import find_gpus

COUNT, LEAST, MOST, DTYPE, TARGET = 256, 8, 256, "float64", 10


def run(selection: Selection) -> Iterator[Row]:
    if not (gpus := find_gpus()[0]):
        return
    xp = gpus[0].xp
    orders = np.random.default_rng(0).integers(LEAST, MOST + 1, COUNT).tolist()
    items = [gaussian(xp, 1, n, DTYPE, hermitian=True, seed=k)[0] for k, n in enumerate(orders)]
    libraries: dict[str, Any] = {"CuPy": xp}
    if importlib.util.find_spec("torch"):
        libraries["torch"] = importlib.import_module("torch")
    for name, library in libraries.items():
        if selection.wants(call := f"foreach, eigh in {name}", COUNT, MOST, DTYPE):
            yield beside_loops(call, library, xp, items, xp.cuda.Device().synchronize)


def beside_loops(
    call: str, library: Any, xp: Any, matrices: list[Any], wait: Callable[[], object]
) -> Row:
    items = [library.from_dlpack(a) for a in matrices]
    ours, results = measure(lambda: xlinalg.foreach(xlinalg.eigh, items), wait)
    loop, _ = measure(lambda: [xlinalg.eigh(a) for a in items], wait)
    own, _ = measure(lambda: [library.linalg.eigh(a) for a in items], wait)
    errors = [
        checks.check("eigh", a[None], tuple(xp.from_dlpack(x)[None] for x in pairs))
        for a, pairs in zip(matrices, results, strict=True)
    ]
    peers = {"a loop of xlinalg.eigh": loop, "a loop of its own eigh": own}
    return Row(call, len(items), MOST, DTYPE, ours, peers, TARGET, {"error": max(errors)})
