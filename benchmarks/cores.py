"""LAPACK on all the host's cores, one matrix a core at a time, as a peer.

Each core has a process, since threads would contend for the GIL and for OpenBLAS's locks. The
matrices are with the processes before the clock starts, and the results stay there.
"""

from __future__ import annotations

import functools
import multiprocessing
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import threadpoolctl

from xlinalg._engine.plans import usable_cores


def prepare(call: str, a: np.ndarray, **options: Any) -> Callable[[], Any]:
    """Deals the stack out. The function returned solves it, and gives the first matrix's result."""
    pipes = _workers()[: len(a)]
    for pipe, piece in zip(pipes, np.array_split(a, len(pipes)), strict=True):
        pipe.send((call, piece, options))
    for pipe in pipes:
        pipe.recv()

    def solve() -> Any:
        for pipe in pipes:
            pipe.send("solve" if pipe is not pipes[0] else "solve and show")
        first, *_ = [pipe.recv() for pipe in pipes]
        return first

    return solve


@functools.cache
def _workers() -> list[Any]:
    context, pipes = multiprocessing.get_context("spawn"), []
    for _ in range(usable_cores()):
        ours, theirs = context.Pipe()
        context.Process(target=_serve, args=(theirs,), daemon=True).start()
        pipes.append(ours)
    return pipes


def _serve(pipe: Any) -> None:
    threadpoolctl.threadpool_limits(1)
    while True:
        message = pipe.recv()
        if isinstance(message, tuple):
            call, piece, options = message
            pipe.send(None)
        else:
            first = _solve(call, piece, options)
            pipe.send(first if message == "solve and show" else None)


def _solve(call: str, piece: np.ndarray, options: dict[str, Any]) -> Any:
    if call == "pencil":
        # Each item is an (a, b). SciPy's `eig` would spend most of a small pencil's time in Python.
        ggev = scipy.linalg.get_lapack_funcs("ggev", (piece,))
        lwork = int(ggev(*piece[0], lwork=-1)[-2][0].real)
        return [ggev(a, b, compute_vl=0, lwork=lwork) for a, b in piece][:1]
    if piece.shape[-1] <= 32 and hasattr(np.linalg, call):
        result = getattr(np.linalg, call)(piece, **options)
        return tuple(x[:1] for x in result) if isinstance(result, tuple) else result[:1]
    if call == "sqrtm":
        # Its loop over the stack is compiled.
        return scipy.linalg.sqrtm(piece)[:1]
    # NumPy would solve single precision in double.
    options = {"driver": "evd"} if call.endswith("h") else options
    first, *_ = [getattr(scipy.linalg, call)(a, check_finite=False, **options) for a in piece]
    return tuple(np.asarray(x)[None] for x in first) if isinstance(first, tuple) else first[None]
