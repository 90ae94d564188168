"""Times one call on one CuPy stack, for xlinalg and for every peer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

import xlinalg
from benchmarks.checks import check, value_error
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from tests.support import accuracy
from xlinalg._backends.gpu.cupy_device import find_gpus

# Peers may be less accurate than xlinalg promises to be, but not wrong.
PEER_BOUND = 1000


class Cell(NamedTuple):
    call: str
    """A function's name, and after a comma "clustered" or "low rank" for such a spectrum."""
    batch: int
    n: int
    target: float | None = None


def run_cells(
    cells: Iterable[Cell], selection: Selection, *, every_peer: bool = True
) -> Iterator[Row]:
    """Without `every_peer`, the two that take longest to time are left out: JAX and the host."""
    if not find_gpus()[0]:
        return
    for cell in cells:
        for dtype in DTYPES:
            if selection.wants(cell.call, cell.batch, cell.n, dtype):
                yield compare(cell, dtype, every_peer)


def compare(cell: Cell, dtype: str, every_peer: bool) -> Row:
    from benchmarks import peers

    call, _, spectrum = cell.call.partition(", ")
    peers.make_room()
    a = _stack(cell.batch, cell.n, dtype, call.endswith("h"), spectrum)
    function = getattr(xlinalg, call)
    ours, result = measure(lambda: function(a), peers.wait, seconds=0.04)
    notes = {"route": xlinalg.explain(function, a).route, "error": check(call, a, result)}
    del result

    timings = {}
    for peer in peers.peers_of(call, cell.batch, cell.n, every_peer=every_peer):
        peers.make_room()
        try:
            timing = peers.time_peer(peer, a)
        except Exception as error:  # Peers refuse long stacks, each with its own exception.
            notes[peer.name] = f"fails: {str(error).strip().splitlines()[0][:100]}"
            continue
        if not (error := _peer_error(call, a, timing.result)) <= PEER_BOUND:
            notes[peer.name] = f"wrong: error {error:.3g}"
        timings[peer] = timing._replace(result=None)
    times = {peer.name: timing.milliseconds for peer, timing in timings.items()}
    fastest = min(timings, key=lambda peer: times[peer.name])
    times[fastest.name] = peers.time_again(fastest, a, timings[fastest])
    return Row(cell.call, cell.batch, cell.n, dtype, ours, times, cell.target, notes)


def _peer_error(call: str, a: Any, result: Any) -> float:
    """For the first matrix."""
    import cupy

    from benchmarks.vendor_peers import unpack_pairs

    def first(x: Any) -> Any:
        return cupy.asarray(x[:1]) if isinstance(x, np.ndarray) else cupy.from_dlpack(x)[:1]

    if not isinstance(result, tuple | list):
        return value_error(call, a[:1], first(result))
    values, vectors = map(first, result)
    if values.dtype.kind == "c":
        vectors = unpack_pairs(values, vectors)
    return float(accuracy.residual(a[:1], values, vectors).max())


def _stack(batch: int, n: int, dtype: str, hermitian: bool, spectrum: str) -> Any:
    import cupy

    a = gaussian(cupy, batch, n, dtype, hermitian=hermitian)
    if not spectrum:
        return a
    ramp, eps = cupy.arange(n), np.finfo(dtype).eps
    values = {"clustered": ramp % 4 + 1 + eps * ramp, "low rank": (ramp < n // 8) * (1 + ramp / n)}
    basis = xlinalg.eigh(a).eigenvectors
    a = basis * values[spectrum].astype(dtype) @ basis.conj().swapaxes(1, 2)
    return cupy.ascontiguousarray((a + a.conj().swapaxes(1, 2)) / 2)
