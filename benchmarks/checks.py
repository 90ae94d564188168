"""Checks the answers that are timed, for NumPy and CuPy stacks."""

from __future__ import annotations

from typing import Any

import numpy as np

import xlinalg
from tests.support import accuracy

# Two solves, each of which may err by 20.
VALUES_BOUND = 2 * 20
# Bounds the memory that a check takes.
_PIECE_ENTRIES = 2**26


def check(call: str, a: Any, result: Any) -> float:
    """The largest error of any matrix in xlinalg's result. Raises if it breaks the promise."""
    n = a.shape[-1]
    step = max(1, _PIECE_ENTRIES // n**2)
    pieces = [slice(start, start + step) for start in range(0, len(a), step)]
    if isinstance(result, tuple):
        errors = [_pair_error(call, a[piece], *(x[piece] for x in result)) for piece in pieces]
        bound = 4 if call.endswith("h") and n > 32 else 20
    else:
        errors = [value_error(call, a[piece], result[piece]) for piece in pieces]
        bound = VALUES_BOUND
    error = float(np.max(errors))
    if not error <= bound:
        raise ArithmeticError(f"{call} of {a.shape} {a.dtype}: error {error}, over {bound}")
    return error


def value_error(call: str, a: Any, values: Any) -> float:
    """The distance from the values of the full solve, whose residual is checked in its turn.

    The unit is eps times the Frobenius norm times the value's condition number.
    """
    unit = np.finfo(a.dtype).eps * (abs(a) ** 2).sum(axis=(1, 2))[:, None] ** 0.5
    if call.endswith("h"):
        pairs = xlinalg.eigh(a)
        check("eigh", a, pairs)
        return float((abs(values - pairs.eigenvalues) / unit).max())
    expected, left, right = xlinalg.eig(a, left=True)
    check("eig", a, (expected, right))
    distances = abs(values[:, :, None] - expected[:, None, :]).min(axis=1)
    error = (distances * abs((left.conj() * right).sum(axis=1)) / unit).max()
    return float(np.maximum(error, accuracy.incompleteness(a, values, points=1).max()))


def _pair_error(call: str, a: Any, values: Any, vectors: Any) -> float:
    error = accuracy.residual(a, values, vectors).max()
    if call == "eigh":
        error = np.maximum(error, accuracy.orthogonality(vectors).max())
    else:
        error = np.maximum(error, accuracy.incompleteness(a, values, points=1).max())
    return float(error)
