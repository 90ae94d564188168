"""The solvers that a GPU call is compared with, and how each is timed."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cupy

from benchmarks import cores, vendor_peers
from benchmarks.harness import measure
from xlinalg._engine.plans import usable_cores

SLICE_MS = 20
SLOW_MS = 250
TIMED_ONCE_MS = 1000
LARGEST_ORDER_ON_CORES = 1024
# Above this a call takes seconds, all in a cuSOLVER routine that another peer calls too.
LARGEST_ORDER_IN_FRAMEWORKS = 2048


class Peer(NamedTuple):
    name: str
    prepare: Callable[[Any], Callable[[], Any]]
    """Takes a CuPy stack, does what is not to be timed, and returns the call that is."""
    granule: int | None
    """How many matrices it solves at a time. None if it takes the whole stack at once."""


class Timing(NamedTuple):
    milliseconds: float
    """For the whole stack, scaled up where only a slice was solved."""
    result: Any
    count: int


def wait() -> None:
    cupy.cuda.runtime.deviceSynchronize()


def make_room() -> None:
    """Each library's pool keeps its solver's workspace, which for long stacks is many gigabytes."""
    free, total = cupy.cuda.runtime.memGetInfo()
    if free < total / 2:
        cupy.get_default_memory_pool().free_all_blocks()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()


def peers_of(call: str, batch: int, n: int, *, every_peer: bool = True) -> Iterator[Peer]:
    hermitian, vectors = call.endswith("h"), "vals" not in call

    def plain(function: Callable[..., Any], *more: Any) -> Callable[[Any], Callable[[], Any]]:
        return lambda a: functools.partial(function, a, *more)

    # Above 32 the libraries loop, or else do no better than XsyevBatched, which is timed whole.
    granule = None if hermitian and n <= 32 else 1
    yield Peer("CuPy", functools.partial(_in_cupy, call), granule)
    if n <= LARGEST_ORDER_IN_FRAMEWORKS and importlib.util.find_spec("torch"):
        yield Peer("torch", functools.partial(_in_torch, call), granule)
    if every_peer and n <= LARGEST_ORDER_IN_FRAMEWORKS and importlib.util.find_spec("jax"):
        yield Peer("JAX", functools.partial(_in_jax, call), granule)
    if hermitian:
        yield Peer("XsyevBatched", plain(vendor_peers.xsyev_batched, vectors), None)
    if batch == 1:
        return
    on_streams = vendor_peers.xsyevd_on_streams if hermitian else vendor_peers.xgeev_on_streams
    yield Peer("streams", plain(on_streams, vectors), vendor_peers.STREAMS)
    if every_peer and n <= LARGEST_ORDER_ON_CORES:
        # Enough for each core that waking it counts for little.
        each = max(1, 2**23 // (n + 8) ** 3)
        yield Peer("cores", lambda a: cores.prepare(call, a.get()), usable_cores() * each)


def time_peer(peer: Peer, a: Any) -> Timing:
    """A peer that works through the stack piece by piece gets a slice of at least SLICE_MS.

    A first call slower than SLOW_MS is not repeated; see `time_again`.
    """
    count = min(len(a), peer.granule or len(a))
    timing = _time(peer, a, count)
    slice_ms = timing.milliseconds * count / len(a)
    if count < len(a) and slice_ms < SLICE_MS / 2:
        timing = _time(peer, a, min(len(a), count * round(SLICE_MS / slice_ms)))
    return timing


def time_again(peer: Peer, a: Any, first: Timing) -> float:
    """The better of two timings, for the peer that decides the ratio."""
    if first.milliseconds * first.count / len(a) > TIMED_ONCE_MS:
        return first.milliseconds
    milliseconds, _ = measure(peer.prepare(a[: first.count]), wait, warm=True)
    return min(first.milliseconds, milliseconds * len(a) / first.count)


def _time(peer: Peer, a: Any, count: int) -> Timing:
    call = peer.prepare(a[:count])
    milliseconds, result = measure(call, wait, seconds=0, warm=True)
    if milliseconds < SLOW_MS or a.shape[-1] <= 256:
        milliseconds, result = measure(call, wait, seconds=0.01, warm=True)
    return Timing(milliseconds * len(a) / count, result, count)


def _in_cupy(call: str, a: Any) -> Callable[[], Any]:
    function = getattr(cupy.linalg, call)
    if len(a) > 1 or a.shape[-1] <= 32:
        return functools.partial(function, a)
    # A Hermitian stack, even of one, would go to a Jacobi solver that takes far longer.
    if "vals" in call:
        return lambda: function(a[0])[None]
    return lambda: [result[None] for result in function(a[0])]


def _in_torch(call: str, a: Any) -> Callable[[], Any]:
    import torch

    return functools.partial(getattr(torch.linalg, call), torch.from_dlpack(a))


def _in_jax(call: str, a: Any) -> Callable[[], Any]:
    import jax

    jax.config.update("jax_enable_x64", True)
    operand = jax.numpy.from_dlpack(a)
    compiled = jax.jit(getattr(jax.numpy.linalg, call)).lower(operand).compile()
    return lambda: jax.block_until_ready(compiled(operand))
