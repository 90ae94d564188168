"""The thin `svd` of Gaussian stacks: on the host beside NumPy, and on a GPU beside every peer.

cuSOLVER's gesvda is approximate. Its time and error are in a row's notes, and not in its ratio.
"""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import xlinalg
from benchmarks import cores
from benchmarks.cells import PEER_BOUND
from benchmarks.grids import FLOOR
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from tests.support import singular
from xlinalg._backends.gpu.cupy_device import find_gpus
from xlinalg._engine.plans import usable_cores

# The least ratio aimed for, by the stack's shape.
ON_HOST = {(100_000, 3, 3): 12}
ON_GPU = {
    (1_000_000, 3, 3): 500,
    (100_000, 8, 8): 60,
    (32_768, 16, 16): 20,
    (8192, 32, 32): 5,
    (2048, 64, 64): 60,
    (512, 128, 128): 50,
    (256, 256, 256): 40,
    (64, 512, 512): 20,
    (16, 1024, 1024): 7,
    (1, 512, 512): 2.5,
    (1, 2048, 2048): 1.5,
    (8192, 128, 16): 30,
    (256, 1024, 64): 20,
}
BETWEEN = (
    *((1, n, n) for n in (3, 12, 32, 33, 100, 257, 1024)),
    *((64, n, n) for n in (5, 24, 33)),
    (1, 20_000, 16),
    (1, 4096, 256),
)
_APPROXIMATE = "gesvda"


def run(selection: Selection) -> Iterator[Row]:
    on_gpu = ON_GPU | dict.fromkeys(BETWEEN, FLOOR)
    places = [(np, ON_HOST, _on_host), *((gpu.xp, on_gpu, _on_gpu) for gpu in find_gpus()[0][:1])]
    for xp, targets, compare in places:
        for (batch, m, n), target in targets.items():
            call = "svd, host" if xp is np else "svd" if m == n else f"svd, {m} rows"
            for dtype in DTYPES:
                if selection.wants(call, batch, n, dtype):
                    a = stack(xp, batch, m, n, dtype)
                    ours, times, notes = compare(a)
                    yield Row(call, batch, n, dtype, ours, times, target, notes)


def stack(xp: Any, batch: int, m: int, n: int, dtype: str) -> Any:
    rows = gaussian(xp, -(-batch * m // n), n, dtype, hermitian=False).reshape(-1, n)
    return rows[: batch * m].reshape(batch, m, n)


def _ours(a: Any, wait: Callable[[], object]) -> tuple[float, dict[str, Any]]:
    milliseconds, result = measure(lambda: xlinalg.svd(a, full_matrices=False), wait)
    if not (error := float(singular.svd_error(a, *result).max())) <= singular.BOUND:
        raise ArithmeticError(f"svd of {a.shape} {a.dtype} is wrong: error {error}")
    method = xlinalg.explain(xlinalg.svd, a, full_matrices=False).method
    return milliseconds, {"method": method, "error": error}


def _on_host(a: Any) -> tuple[float, dict[str, float], dict[str, Any]]:
    ours, notes = _ours(a, lambda: None)
    return ours, {"NumPy": measure(lambda: np.linalg.svd(a, full_matrices=False))[0]}, notes


def _on_gpu(a: Any) -> tuple[float, dict[str, float], dict[str, Any]]:
    import cupy

    from benchmarks import peers

    peers.make_room()
    (ours, notes), times = _ours(a, peers.wait), {}
    for peer in (peers.Peer(*fields) for fields in _peers(*a.shape)):
        peers.make_room()
        try:
            timing = peers.time_peer(peer, a)
        except Exception as error:  # Peers refuse long stacks, each with its own exception.
            notes[peer.name] = f"fails: {str(error).strip().splitlines()[0][:100]}"
            continue
        factors = [
            (cupy.asarray if isinstance(x, np.ndarray) else cupy.from_dlpack)(x)
            for x in timing.result
        ]
        error = float(singular.svd_error(a[: len(factors[0])], *factors).max())
        notes[peer.name] = {"milliseconds": timing.milliseconds, "error": error}
        if peer.name != _APPROXIMATE and error <= PEER_BOUND:
            times[peer.name] = peers.time_again(peer, a, timing)
    return ours, times, notes


def _peers(batch: int, m: int, n: int) -> Iterator[tuple[str, Any, int | None]]:
    """The fields of each `Peer`. Above 32 the libraries loop over the stack."""
    granule = None if m <= 32 else 1
    yield "CuPy", _in_cupy, granule
    if importlib.util.find_spec("torch"):
        yield "torch", functools.partial(_in_torch, None), granule
        yield "torch, gesvd", functools.partial(_in_torch, "gesvd"), 1
        yield _APPROXIMATE, functools.partial(_in_torch, "gesvda"), None
    if importlib.util.find_spec("jax"):
        yield "JAX", functools.partial(_in_jax, "DEFAULT"), granule
        yield "JAX, polar", functools.partial(_in_jax, "POLAR"), 1
    if batch > 1:
        # Enough for each core that waking it counts for little.
        each = max(1, 2**23 // ((m + 8) * (n + 8) ** 2))
        yield "cores", _on_cores, usable_cores() * each


def _on_cores(a: Any) -> Callable[[], Any]:
    return cores.prepare("svd", a.get(), full_matrices=False)


def _in_cupy(a: Any) -> Callable[[], Any]:
    import cupy

    return functools.partial(cupy.linalg.svd, a, full_matrices=False)


def _in_torch(driver: str | None, a: Any) -> Callable[[], Any]:
    import torch

    tensor = torch.from_dlpack(a)
    # DLPack refuses the lazy conjugate in which torch returns Vh.
    return lambda: [x.resolve_conj() for x in torch.linalg.svd(tensor, False, driver=driver)]


def _in_jax(algorithm: str, a: Any) -> Callable[[], Any]:
    import jax

    jax.config.update("jax_enable_x64", True)
    linalg, operand = jax.lax.linalg, jax.numpy.from_dlpack(a)
    svd = functools.partial(
        linalg.svd, full_matrices=False, algorithm=linalg.SvdAlgorithm[algorithm]
    )
    compiled = jax.jit(svd).lower(operand).compile()
    return lambda: jax.block_until_ready(compiled(operand))
