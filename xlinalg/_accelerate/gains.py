"""Decides whether xlinalg would speed up another library's call. No other file does."""

from __future__ import annotations

import math
from typing import NamedTuple

from xlinalg._accelerate.served import PassOn, Peer
from xlinalg._backends.cpu import threads
from xlinalg._backends.cpu.pieces import Cost
from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.link import Link
from xlinalg._core.call import Task
from xlinalg._engine import routing
from xlinalg._engine.routing import Device


class Gain(NamedTuple):
    """Calls that are faster through us on the host, if the plan takes one of these routes."""

    routes: tuple[str, ...]
    """As `route=` names them. None listed stands for any."""
    decompositions: tuple[str, ...]
    peers: tuple[Peer, ...] = ("numpy", "torch", "python")
    least_batch: int = 2
    least_microseconds: float = 0
    """Of LAPACK on one core, by `_microseconds`."""
    least_order: int = 1
    largest_order: float = math.inf
    """Of the longer side."""
    largest_rank: float = math.inf
    """Of the shorter side."""
    least_threads: int = 1


_EIGEN, _FORMS = ("eigh", "eig"), ("schur", "hessenberg")
_SINGULAR = ("svd", "polar", "pinv")
_SIMD, _WIDE_SIMD = ("simd",), ("simd_avx2", "simd_avx512")

# `python -m benchmarks.accelerate` shows where each row begins to gain on one core.
ON_HOST = (
    # A served call costs about 60 µs before it solves anything, and twice that in torch.
    Gain(_SIMD, _EIGEN, ("numpy", "python"), least_batch=4, least_microseconds=100),
    Gain(_SIMD, _EIGEN, ("torch",), least_batch=8, least_microseconds=200, largest_rank=32),
    Gain(_WIDE_SIMD, _EIGEN, ("torch",), least_batch=8, least_microseconds=200),
    # Singular values alone, which LAPACK finds cheaply, set these limits.
    Gain(_SIMD, _SINGULAR, least_batch=8, least_microseconds=300, largest_rank=8),
    Gain(_WIDE_SIMD, _SINGULAR, least_batch=8, least_microseconds=300, largest_rank=16),
    Gain(_SIMD, ("sqrtm",), least_batch=16, least_order=2),
    Gain(_SIMD, ("sqrtm",), least_order=8),
    Gain(_SIMD, ("logm",), least_order=2),
    Gain(_SIMD, ("expm",), least_order=2, largest_order=16),
    # SciPy's loop: even at 2 matrices, 1.4 to 2.6 times as slow at 8, and even again at n = 64.
    Gain((), _EIGEN, ("python",), least_batch=4, largest_order=32),
    Gain((), ("hessenberg",), ("python",), least_batch=16, largest_order=32),
    Gain((), ("schur",), ("python",), least_batch=32, largest_order=16),
    Gain((), _SINGULAR, ("python",), least_batch=16, largest_order=16),
    # Without the CPU kernels our `sqrtm` is SciPy's with a check, so it never gains.
    Gain((), ("logm",), ("python",), least_batch=4, least_order=2, largest_order=64),
    Gain((), ("expm",), ("python",), least_batch=32, least_order=2, largest_order=64),
    Gain(
        (),
        ("expm",),
        ("torch",),
        least_batch=8,
        least_microseconds=2500,
        least_order=4,
        largest_order=64,
    ),
    # LAPACK runs at 0.6 to 0.95 of the peer's speed on one core, so it gains only by threads. On
    # two, the `cpu` suite finds 1.4 times and more for eigh and eig, from about 20 ms on.
    Gain(
        ("lapack",),
        _EIGEN + _FORMS + _SINGULAR,
        least_batch=4,
        least_microseconds=10_000,
        largest_order=128,
        least_threads=2,
    ),
)

# Our kernels for these beat every peer at every shape in docs/speed.md and docs/svd.md. `expm` does
# not, and AMD's GPUs have not been timed.
ON_GPU = _EIGEN + _FORMS + _SINGULAR
# Streaming's cost for a short stack has not been measured, so this leaves it ample room.
_LEAST_MICROSECONDS_TO_MOVE = 10_000


def where_to_solve(
    home: Device, link: Link | None, task: Task, peer: Peer, serves_all: bool
) -> Device:
    """For arrays on `home`, and perhaps a GPU that is offered to the host's. Raises `PassOn`."""
    if task.is_empty:
        raise PassOn("the input is empty")
    if home is not None:
        if reason := _against_gpu(home, task, serves_all):
            raise PassOn(reason)
        return home
    if link is not None and (serves_all or _microseconds(task) >= _LEAST_MICROSECONDS_TO_MOVE):
        with link.selected():
            if not _against_gpu(link.device, task, serves_all):
                return link.device
    if not (serves_all or any(_covers(gain, task, peer) for gain in ON_HOST)):
        what = "one matrix" if task.batch == 1 else "a stack of this shape"
        raise PassOn(f"{what} is no faster through xlinalg on this CPU")
    return None


def _against_gpu(gpu: Gpu, task: Task, serves_all: bool) -> str | None:
    method = routing.choose(gpu, task)
    if not method.on_gpu:
        return "no GPU route serves it"
    is_ours = not method.route.startswith("vendor")
    is_timed = gpu.facts.platform == "cuda" and task.call.name in ON_GPU and is_ours
    return None if serves_all or is_timed else "no gain is known on this GPU"


def _covers(gain: Gain, task: Task, peer: Peer) -> bool:
    return (
        task.call.name in gain.decompositions
        and peer in gain.peers
        and task.batch >= gain.least_batch
        and gain.least_order <= max(task.m, task.n) <= gain.largest_order
        and min(task.m, task.n) <= gain.largest_rank
        and _microseconds(task) >= gain.least_microseconds
        # Last, since these load libraries.
        and (not gain.routes or _takes_any(gain.routes, task))
        and (gain.least_threads == 1 or threads.available() >= gain.least_threads)
    )


def _takes_any(routes: tuple[str, ...], task: Task) -> bool:
    method = routing.choose(None, task)
    return method.route in routes or method.name in routes


def _microseconds(task: Task) -> float:
    factor = 1 if task.call.name in ("eigh", "hessenberg") else 3
    return Cost(factor, blas_order=1, has_matrices=True).microseconds(task)
