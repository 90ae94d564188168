"""`expm` on the host, by Taylor's series for a whole piece of a stack at once.

SciPy's Pade approximants need two squarings fewer, and each squaring doubles the error. But they
can lose every digit far from normal matrices, so they get only those that are known to suit them.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from xlinalg._backends.cpu.pieces import Cost, solve_again, solve_chosen
from xlinalg._backends.cpu.spread import spread
from xlinalg._core.arrays import Array, DType
from xlinalg._core.call import Layout, Stack, Task
from xlinalg._core.decomposition import Method, Shortcut
from xlinalg._core.status import Status

_COST = Cost(factor=0.12, blas_order=200, has_matrices=True)
# By the bytes of a real number: the series' degree, and the norm up to which its backward error is
# a rounding error (Al-Mohy and Higham, 2011).
_SERIES = {4: (12, 1.46), 8: (20, 1.43)}
# For fewer matrices, and fewer bytes in all, SciPy's loop costs less than our calls to NumPy.
_LEAST_BATCH, _LEAST_BYTES = 10, 2**15
_LARGEST_SHORT_ORDER = 96
_PADE_REACH = 4
"""Up to this norm, SciPy does not square."""
_MOST_DEPARTURE = 8
"""A matrix counts as nearly normal if its norm is at most so many times what its powers show."""
_SAFE_EXPONENT = 120
"""Below two to this power, a norm's eighth power does not overflow."""


def harmless_squarings(n: int) -> int:
    """So many leave the error within 100 n eps."""
    return 2 + n.bit_length()


def _shortcut(layout: Layout) -> Shortcut | None:
    """For one matrix that needs no special care, without the steps that sort a stack."""
    task, ((shape, dtype),) = layout.task, layout.outputs
    if task.batch > 1 or task.n > _LARGEST_SHORT_ORDER:
        return None

    @np.errstate(all="ignore")
    def solve(given: Array) -> tuple[Array] | None:
        powers, _, squarings = _powers(np.asarray(given, dtype).reshape(1, task.n, task.n))
        if squarings[0] > harmless_squarings(task.n):
            return None
        x = _by_series(powers, squarings).reshape(shape)
        return (x,) if np.isfinite(x).all() else None

    return solve


def _solve(task: Task, stack: Stack) -> None:
    (a,), (result,) = stack.operands, stack.outputs
    is_short = task.batch < _LEAST_BATCH and a.nbytes < _LEAST_BYTES
    if is_short and (is_small := np.abs(a).sum(axis=1).max(axis=1) <= _PADE_REACH).any():
        result[is_small] = _by_pade(a[is_small])
        solve_chosen(_solve_by_powers, task, stack, ~is_small)
    else:
        _solve_by_powers(task, stack)


def _solve_by_powers(task: Task, stack: Stack) -> None:
    (a,), (result,) = stack.operands, stack.outputs
    powers, sizes, squarings = _powers(a)
    is_solved = squarings <= harmless_squarings(task.n)
    if is_solved.all():
        result[...] = _by_series(powers, squarings)
    else:
        if is_solved.any():
            result[is_solved] = _by_series(powers.compress(is_solved, 1), squarings[is_solved])
        entries = powers[0].reshape(task.batch, -1)
        is_normal = np.sqrt(np.vecdot(entries, entries).real) <= _MOST_DEPARTURE * sizes
        suits_pade = ~is_solved & is_normal & np.isfinite(sizes) & ~_is_triangular(a)
        if suits_pade.all():
            result[...] = _by_pade(a)
        elif suits_pade.any():
            result[suits_pade] = _by_pade(a[suits_pade])
        is_solved |= suits_pade
    if np.count_nonzero(np.isfinite(result)) < result.size:
        is_solved &= np.isfinite(result).all(axis=(1, 2))
    solve_again(_solve_carefully, task, stack, is_solved)


def _by_pade(a: Array) -> Array:
    import scipy.linalg

    return scipy.linalg.expm(a)


def _by_series(powers: Array, squarings: Array) -> Array:
    x = _series_without_identity(powers, squarings)
    _diagonal(x)[...] += 1
    fewest = squarings.min()
    for _ in range(fewest):
        x = x @ x
    for done in range(fewest, squarings.max()):
        part = x[wanted := squarings > done]
        x[wanted] = part @ part
    return x


def _solve_carefully(task: Task, stack: Stack) -> None:
    """For any number of squarings, with the safeguards that exponential.cuh explains."""
    a, (result,) = stack.operands[0].astype(task.dtype, order="C"), stack.outputs
    means, knows_diagonal = (_diagonal(a) / task.n).sum(axis=1), _is_triangular(a)
    exponents = np.frexp(np.abs(a).max(axis=(1, 2)))[1] + task.n.bit_length()
    halvings = np.maximum(exponents + 2 - _SAFE_EXPONENT, 0)
    shifted = a * np.ldexp(1.0, -halvings)[:, None, None]
    _diagonal(shifted)[...] -= (means * np.ldexp(1.0, -halvings))[:, None]
    powers, _, squarings = _powers(shifted)
    x, is_offset = _series_without_identity(powers, squarings), np.ones(task.batch, bool)
    squarings += halvings
    for left in range(squarings.max(), -1, -1):
        has_begun, diagonal = squarings >= left, _diagonal(x)
        if is_offset.any():
            has_grown = (np.abs(diagonal) > 0.5).any(axis=1)
            ends = is_offset & has_begun & (has_grown | knows_diagonal | (left == 0))
            diagonal[ends] += 1
            x[ends] *= np.exp(means[ends] * 0.5**left)[:, None, None]
            is_offset &= ~ends
        if (known := has_begun & knows_diagonal).any():
            diagonal[known] = np.exp(_diagonal(a)[known] * 0.5**left)
        if left:
            part = x[has_begun]
            x[has_begun] = part @ part + 2.0 * is_offset[has_begun, None, None] * part
    result[...] = x
    stack.status[~np.isfinite(result).all(axis=(1, 2))] = Status.OVERFLOWED


def _powers(a: Array) -> tuple[Array, Array, Array]:
    """The first four, a bound on the k-th root of each higher one's norm, and the squarings that
    bound demands. It can lie far below the norm (Al-Mohy and Higham, 2009)."""
    # Room for the series' terms follows. Two large arrays would make malloc return their pages to
    # the system after every call.
    powers = np.empty((4 + _SERIES[a.real.itemsize][0] // 4, *a.shape), a.dtype)
    powers[0] = a
    np.matmul(powers[0], powers[0], out=powers[1])
    np.matmul(powers[:2], powers[1], out=powers[2:4])
    parts = powers[2:4].view(a.real.dtype).reshape(2, len(a), -1)
    third, fourth = np.vecdot(parts, parts)
    sizes = np.maximum(third ** (1 / 6), fourth ** (1 / 8))
    ratios = np.fmin(sizes / _SERIES[parts.itemsize][1], 2.0**_SAFE_EXPONENT)
    return powers, sizes, np.maximum(np.frexp(ratios)[1], 0)


def _series_without_identity(powers: Array, squarings: Array) -> Array:
    """For A / 2^squarings, by Paterson and Stockmeyer's scheme. The powers are overwritten."""
    real = powers.real.dtype
    parts = powers.view(real).reshape(len(powers), -1)
    scales = np.ldexp(real.type(1), -np.arange(1, 5)[:, None] * squarings)
    parts[:4].reshape(4, len(squarings), -1)[...] *= scales[..., None]
    np.matmul(_weights(real), parts[:4], out=parts[4:])
    *terms, x = powers[4:]
    for term in reversed(terms):
        x = powers[3] @ x
        x += term
    return x


@functools.cache
def _weights(real: DType) -> Array:
    degree, _ = _SERIES[real.itemsize]
    return np.array([1 / math.factorial(k) for k in range(1, degree + 1)], real).reshape(-1, 4)


def _diagonal(a: Array) -> Array:
    """A view that can be written."""
    return np.einsum("kii->ki", a)


def _is_triangular(a: Array) -> Array:
    if a.shape[-1] > 1 and a[:, 0, 1].all() and a[:, 1, 0].all():
        return np.zeros(len(a), bool)
    return ~(np.tril(a, -1).any(axis=(1, 2)) & np.triu(a, 1).any(axis=(1, 2)))


METHOD = Method(
    "lapack_products",
    "lapack",
    "Taylor's series and squarings in BLAS, or SciPy's expm where that suits the matrix",
    lambda device, task, stack: spread(_solve, task, stack, _COST),
    shortcut=_shortcut,
)
