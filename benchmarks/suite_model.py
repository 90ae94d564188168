"""Short calls inside a model on a GPU, beside the framework's own solver, in torch and JAX."""

import importlib.util
from collections.abc import Iterator
from typing import Any

import numpy as np

import xlinalg
from benchmarks.harness import Row, Selection, gaussian, measure
from benchmarks.suite_gradients import DTYPE, Case, beside_torch, logarithm
from xlinalg._backends.gpu.cupy_device import find_gpus

# The stack, the order and the target.
SHAPES = ((64, 3, 1), (64, 32, 1), (4096, 22, 3))
STEPS = {"eigh, in jax.jit": 1, "eigh, 50 in a fori_loop": 50}


def _hermitian_pairs(linalg: Any, a: Any, weights: Any) -> Any:
    w, v = linalg.eigh(a)
    return (v.square() * w[..., None, :] * weights[:, :1]).sum()


LOSSES = {"eigh, and backward": _hermitian_pairs, "funmh, log and backward": logarithm}


def run(selection: Selection) -> Iterator[Row]:
    if not find_gpus()[0]:
        return
    for batch, n, target in SHAPES:
        for call, loss in LOSSES.items():
            if importlib.util.find_spec("torch") and selection.wants(call, batch, n, DTYPE):
                yield beside_torch(Case(call, loss, batch, n, target, batch), "cuda")
        for call in STEPS:
            if importlib.util.find_spec("jax") and selection.wants(call, batch, n, DTYPE):
                yield beside_jax(call, batch, n, target, "gpu")


def beside_jax(call: str, batch: int, n: int, target: float, platform: str) -> Row:
    import jax

    given = gaussian(np, batch, n, DTYPE, hermitian=True)
    a, steps = jax.device_put(given, jax.devices(platform)[0]), STEPS[call]

    def time(linalg: Any) -> tuple[float, float]:
        def rebuilt(step: Any, x: Any) -> Any:
            w, v = linalg.eigh(x)
            # Each step needs the last one's result, so that none can be dropped.
            return jax.numpy.matmul(v * w[..., None, :], v.mT, precision="highest")

        def whole(x: Any) -> Any:
            return rebuilt(0, x) if steps == 1 else jax.lax.fori_loop(0, steps, rebuilt, x)

        compiled = jax.jit(whole)
        milliseconds, found = measure(lambda: compiled(a).block_until_ready())
        misses = np.linalg.matrix_norm(np.asarray(found) - given) / np.linalg.matrix_norm(given)
        return milliseconds, float(misses.max() / (steps * n * np.finfo(DTYPE).eps))

    (ours, error), (own, own_error) = time(xlinalg), time(jax.numpy.linalg)
    if not error <= 20:
        raise ArithmeticError(f"{call}: the matrices moved by {error} n eps a step")
    notes = {"error": error, "JAX's error": own_error}
    return Row(call, batch, n, DTYPE, ours, {"JAX": own}, target, notes)
