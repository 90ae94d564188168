"""NumPy stacks streamed through the GPU with transfers counted, and growth with the stack."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import xlinalg
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from tests.support import accuracy
from xlinalg._backends.gpu.cupy_device import find_gpus

_STREAMED = ((8192, 32), (2048, 64))
_CAPPED = (262_144, 16)
_TENFOLD = {"cpu": (10_000, 8), "gpu": (100_000, 8), "streamed": (100_000, 8)}


def run(selection: Selection) -> Iterator[Row]:
    gpus, _ = find_gpus()
    cupy = gpus[0].xp if gpus else None
    for shape in _STREAMED:
        for dtype in DTYPES:
            if cupy and selection.wants("eig", *shape, dtype):
                yield _streamed(cupy, *shape, dtype)
    if cupy and selection.wants("eigh", *_CAPPED, "float64"):
        yield _capped(cupy, *_CAPPED)
    for place, (batch, n) in _TENFOLD.items():
        if (cupy or place == "cpu") and selection.wants("eigh", 10 * batch, n, "float64"):
            yield _tenfold(cupy, place, batch, n)


def _streamed(cupy: Any, batch: int, n: int, dtype: str) -> Row:
    on_gpu = gaussian(cupy, batch, n, dtype, hermitian=False)
    a = on_gpu.get()
    ours, results = measure(lambda: xlinalg.eig(a, device="cuda"), seconds=0.1)
    _check(accuracy.assert_eig, a, results)
    notes = {
        "ms for a CuPy array": measure(lambda: xlinalg.eig(on_gpu), seconds=0)[0],
        "ms with plain copies": measure(
            lambda: [result.get() for result in xlinalg.eig(cupy.asarray(a))], seconds=0
        )[0],
    }
    peers = {"cores": _lapack_on_all_cores(on_gpu)}
    return Row("eig, from NumPy", batch, n, dtype, ours, peers, 10, notes)


def _lapack_on_all_cores(on_gpu: Any) -> float:
    """Timed on a copy that is on the host already."""
    from benchmarks import peers

    peer = next(p for p in peers.peers_of("eig", *on_gpu.shape[:2]) if p.name == "cores")
    return peers.time_again(peer, on_gpu, peers.time_peer(peer, on_gpu))


def _capped(cupy: Any, batch: int, n: int) -> Row:
    """The input alone is four times what the pool may hold."""
    a = _long_stack(batch, n)
    solve = partial(xlinalg.eigh, a, device="cuda")
    uncapped, _ = measure(solve)
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    limit, held = pool.get_limit(), pool.total_bytes()
    pool.set_limit(held + a.nbytes // 4)
    try:
        ours, results = measure(solve)
        taken = pool.total_bytes() - held
    finally:
        pool.set_limit(limit)
    _check(accuracy.assert_eigh, a, results)
    notes = {"input bytes": a.nbytes, "cap bytes": a.nbytes // 4, "pool bytes": taken}
    return Row("eigh, capped pool", batch, n, "float64", ours, {"no cap": uncapped}, None, notes)


def _tenfold(cupy: Any, place: str, batch: int, n: int) -> Row:
    """One call on ten times the stack, against ten calls on the stack."""
    a = _long_stack(10 * batch, n)
    stack = cupy.asarray(a) if place == "gpu" else a
    solve = partial(xlinalg.eigh, device="cuda" if place == "streamed" else None)
    short, _ = measure(lambda: solve(stack[:batch]))
    ours, results = measure(lambda: solve(stack))
    _check(accuracy.assert_eigh, a, [x.get() for x in results] if place == "gpu" else results)
    del results
    sizes = [_bytes_taken(cupy, partial(solve, x)) for x in (stack[:batch], stack)]
    notes = {"bytes at a tenth": sizes[0], "bytes": sizes[1]}
    peers = {"ten calls on a tenth": 10 * short}
    return Row(f"eigh, tenfold, {place}", 10 * batch, n, "float64", ours, peers, 1, notes)


def _long_stack(batch: int, n: int) -> Any:
    # Drawing every matrix would take longer than all the solves.
    return np.resize(gaussian(np, 10_007, n, "float64", hermitian=True), (batch, n, n))


def _bytes_taken(cupy: Any, call: Callable[[], Any]) -> int:
    """The peak of NumPy's memory, and the growth of CuPy's emptied pool."""
    pool = cupy and cupy.get_default_memory_pool()
    if pool:
        pool.free_all_blocks()
    held = pool.total_bytes() if pool else 0
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak + (pool.total_bytes() - held if pool else 0)


def _check(check: Callable[..., None], a: Any, results: Any) -> None:
    """A sample that reaches into every chunk."""
    step = len(a) // 64 | 1
    check(a[::step], *(result[::step] for result in results))
