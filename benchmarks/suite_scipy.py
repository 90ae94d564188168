"""SciPy's further arguments on a GPU, each beside our own standard call on the same stack."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import xlinalg
from benchmarks.checks import check
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from xlinalg._backends.gpu.cupy_device import find_gpus

SHAPES = ((8192, 32), (512, 128), (1, 2048))
# The standard call's time over each variant's.
TARGETS = {
    "b": 0.5,
    "shared b": 0.5,
    "b, type 3": 0.5,
    "lowest eighth": 1.0,
    "all but one": 1.0,
    "by value": 1.0,
}


def run(selection: Selection) -> Iterator[Row]:
    if not find_gpus()[0]:
        return
    for batch, n in SHAPES:
        for dtype in DTYPES:
            if selection.wants("eigh", batch, n, dtype):
                yield from _variants(batch, n, dtype)


def definite(xp: Any, batch: int, n: int, dtype: str) -> Any:
    """Positive definite matrices with a condition number of about five."""
    x = gaussian(xp, batch, n, dtype, hermitian=False, seed=1)
    return x @ x.conj().swapaxes(1, 2) / (n * x.var()) + xp.eye(n, dtype=dtype)


def pencil_error(a: Any, b: Any, result: Any, pencil_type: int = 1) -> float:
    """The largest residual or loss of orthogonality of type 1 or 3. Raises if it is over 20."""
    unit = a.shape[-1] * np.finfo(a.dtype).eps
    a, b, w, v = (x.astype(np.promote_types(x.dtype, np.float64)) for x in (a, b, *result))
    w = w[..., None, :]

    def norm(x: Any) -> Any:
        return abs(x).sum(axis=-2).max(axis=-1)

    if pencil_type == 1:
        residual, gram = a @ v - b @ v * w, v.conj().swapaxes(-1, -2) @ b @ v
        gram[..., range(v.shape[-1]), range(v.shape[-1])] -= 1
    else:
        residual, gram = b @ (a @ v) - v * w, v @ v.conj().swapaxes(-1, -2) - b
    error = float(max((norm(residual) / (norm(a) * norm(b))).max(), norm(gram).max()) / unit)
    if not error <= 20:
        raise ArithmeticError(f"eigh of pencils of shape {a.shape}: error {error}")
    return error


def _variants(batch: int, n: int, dtype: str) -> Iterator[Row]:
    import cupy

    wait = cupy.cuda.runtime.deviceSynchronize
    a, b = gaussian(cupy, batch, n, dtype, hermitian=True), definite(cupy, batch, n, dtype)
    # A subset by value needs equally many in each matrix: here an eighth of the values.
    offsets = (cupy.arange(n) >= n // 8) * 20 * n**0.5
    split = (a + cupy.diag(offsets)).astype(dtype)
    calls: dict[str, tuple[Any, dict[str, Any]]] = {
        "b": (a, {"b": b}),
        "shared b": (a, {"b": b[0]}),
        "b, type 3": (a, {"b": b, "type": 3}),
        "lowest eighth": (a, {"subset_by_index": (0, n // 8 - 1)}),
        "all but one": (a, {"subset_by_index": (1, n - 1)}),
        "by value": (split, {"subset_by_value": (-np.inf, 10 * n**0.5)}),
    }

    def timed(stack: Any, options: dict[str, Any]) -> tuple[float, Any]:
        return measure(lambda: xlinalg.eigh(stack, **options), wait, seconds=0.05)

    for name, (stack, options) in calls.items():
        standard, _ = timed(stack, {})
        ours, result = timed(stack, options)
        if "b" in options:
            error = pencil_error(stack, options["b"], result, options.get("type", 1))
        else:
            error = check("eigh", stack, result)
        peers = {"standard": standard}
        yield Row(f"eigh, {name}", batch, n, dtype, ours, peers, TARGETS[name], {"error": error})
