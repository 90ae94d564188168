"""Lets Hermitian matrices of different orders share the launches of one call on a GPU.

A matrix A becomes diag(A, D), where D is diagonal and a little above A's spectrum. A's pairs are
then the first ones. Errors are relative to the norm, which grows by at most a quarter, and the
order less than doubles.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xlinalg._adapters.operations import Operations
from xlinalg._core.arguments import COMMON
from xlinalg._core.arrays import Array, Shape
from xlinalg._decompositions.eigh.api import EighResult, eigh, eigvalsh
from xlinalg._decompositions.eigh.options import reads_lower
from xlinalg._functions.funmh import funmh
from xlinalg._stages.triangle import values_above, with_diagonal

# Padding takes up to eight times the arithmetic, so it is for calls that leave a GPU mostly idle.
# These two limits are estimates, and were not timed.
_LARGEST_ORDER = 512
_MOST_MATRICES = 64

_OF_VALUES = (*COMMON, "lower", "UPLO", "overwrite_a", "driver")
_OF_FUNMH = ("func", "lower", "errors", "route", "device", "progress")


def serves(ops: Operations, function: Callable[..., Any], options: Mapping[str, Any]) -> bool:
    known: Sequence[str]
    if function is eigh:
        known = (*_OF_VALUES, "eigvals_only", "fix_phase")
    elif function is eigvalsh:
        known = _OF_VALUES
    elif function is funmh and callable(options.get("func")):
        known = _OF_FUNMH
    else:
        return False
    if hasattr(ops.adapter, "delegate") or not all(name in known for name in options):
        return False
    if ops.model.dtype not in (ops.xp.float32, ops.xp.float64, ops.xp.complex64, ops.xp.complex128):
        return False
    device = options.get("device")
    return ops.is_on_gpu() if device is None else str(device).startswith("cuda")


def options_of_eigh(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    of_eigh = {name: x for name, x in options.items() if name != "func"}
    return {**of_eigh, "eigvals_only": True} if function is eigvalsh else of_eigh


def size_class(shapes: Sequence[Shape]) -> int | None:
    """For stacks of one order, a number that those have in common with which they are padded."""
    m, n = map(int, shapes[0][-2:])
    if m != n or not 0 < n <= _LARGEST_ORDER:
        return None
    count = sum([math.prod(shape[:-2]) for shape in shapes])
    # Comparing a symbolic length would bound it in an exported program.
    is_short = isinstance(count, int) and 0 < count <= _MOST_MATRICES
    return (n - 1).bit_length() if is_short else None


def solve_padded(
    ops: Operations, stacks: Sequence[Array], options: Mapping[str, Any]
) -> tuple[list[Any], Array]:
    """The result of `eigh` for each stack, and an array that holds NaN if any matrix failed."""
    xp, lower = ops.xp, reads_lower(options.get("lower", True), options.get("UPLO"))
    lengths, orders = [math.prod(x.shape[:-2]) for x in stacks], [x.shape[-1] for x in stacks]
    with ops.scope():
        flat = [x if x.ndim == 3 else xp.reshape(x, (-1, *x.shape[-2:])) for x in stacks]
        whole = ops.padded(flat, max(orders))
        # Made on the device, since a copy from the host may wait.
        index = ops.indices(max(orders) + 1)
        ends = [
            xp.broadcast_to(index[n : n + 1], (k,)) for n, k in zip(orders, lengths, strict=True)
        ]
        is_padding = index[:-1] >= xp.concat(ends, axis=0)[:, None]
        whole = with_diagonal(ops, whole, is_padding, values_above(ops, whole, lower))
        solved = eigh(whole, **options)
        outputs = list(solved) if isinstance(solved, tuple) else [solved]
        parts = zip(stacks, *[ops.split(x, lengths) for x in outputs], strict=True)
        cropped = [[_cropped(ops, x, stack.shape) for x in padded] for stack, *padded in parts]
    return [EighResult(*pairs) if pairs[1:] else pairs[0] for pairs in cropped], outputs[0]


def _cropped(ops: Operations, padded: Array, shape: Shape) -> Array:
    n = shape[-1]
    if padded.ndim == 2:
        return ops.xp.reshape(ops.contiguous(padded[:, :n]), shape[:-1])
    return ops.xp.reshape(ops.contiguous(padded[:, :n, :n]), shape)
