"""Square roots and logarithms of stacks of complex upper triangular matrices, in NumPy."""

from __future__ import annotations

import functools

import numpy as np

from xlinalg._backends.cpu import lapack
from xlinalg._core.arrays import Array

# By the bytes of an entry: the degree of the Pade approximant of log(1 + x), and the norm up to
# which its error is a rounding error (Higham, 2001).
_APPROXIMANTS = {8: (4, 0.3), 16: (7, 0.264)}


def square_root(t: Array, roots: Array) -> tuple[Array, Array]:
    """The root with this diagonal, one superdiagonal after another (Bjorck and Hammarling, 1983).

    Also the largest entry of T - U^2 between two roots of zero. That is rounding error unless the
    eigenvalue zero is defective.
    """
    batch, n = roots.shape
    # The root's columns are mirrored and conjugated below the diagonal, so all dots are of rows.
    u, skewed = _with_skewed_view(t)
    skewed[..., 0] = roots
    is_zero, left_over = roots == 0, np.zeros(batch, t.real.dtype)
    has_zeros = np.count_nonzero(is_zero) > 1 and is_zero.sum(axis=1).max() > 1
    if has_zeros:
        # The equation leaves an entry between two zeros open. In the principal root, a column of
        # a zero is a combination y of the earlier ones with other roots. This holds y as a mirror.
        _, weights = _with_skewed_view(np.zeros_like(t))
    for d in range(1, n):
        rows, entries = skewed[:, : n - d, 1:d], skewed[:, : n - d, d]
        if d > 1:
            entries -= np.vecdot(skewed[:, d - 1 : -1, n + 2 - d :], rows)
        sums = roots[:, :-d] + roots[:, d:]
        if has_zeros:
            is_open = is_zero[:, :-d] & is_zero[:, d:]
            left_over = np.maximum(left_over, (np.abs(entries) * is_open).max(axis=1))
            combined = np.vecdot(weights[:, d - 1 : -1, n + 2 - d :], rows)
            entries[...] = np.where(is_open, combined, entries / sums)
            is_weighed = is_zero[:, d:] & ~is_open
            weight = np.where(is_weighed, (entries - combined) / roots[:, :-d], 0)
            weights[:, d - 1 : -1, n + 1 - d] = weight.conj()
        else:
            entries /= sums
        np.conjugate(entries, out=skewed[:, d - 1 : -1, n + 1 - d])
    np.copyto(u, 0, where=_below_diagonal(n))
    return u, left_over


def _with_skewed_view(t: Array) -> tuple[Array, Array]:
    """A copy, and its view with entry (i, i + d) at [i, d], and (i + 1, i + 1 - d) at [i, -d]."""
    batch, n, _ = t.shape
    memory = np.empty((batch, n * (n + 1)), t.dtype)
    copy = memory[:, : n * n].reshape(t.shape)
    copy[...] = t
    return copy, memory.reshape(batch, n, n + 1)


@functools.lru_cache(maxsize=8)
def _below_diagonal(n: int) -> Array:
    return np.tri(n, k=-1, dtype=bool)


def logarithm(t: Array, logs: Array) -> Array:
    """The logarithm with this diagonal, by inverse scaling and squaring (Al-Mohy and Higham, 2012).

    The matrices are overwritten.
    """
    batch, n = logs.shape
    degree, reach = _APPROXIMANTS[t.itemsize]
    counts, pending, diagonal = np.zeros(batch, int), np.arange(batch), np.arange(n)
    # Each root halves what is left above the diagonal, which is finite.
    for count in range(np.finfo(t.dtype).maxexp):
        # The diagonal of T^(1 / 2^count) - I, without its cancellation.
        t[pending[:, None], diagonal, diagonal] = np.expm1(logs[pending] * 0.5**count)
        norms = np.abs(t[pending]).sum(axis=1).max(axis=1)
        pending = pending[(norms > reach) & np.isfinite(norms)]
        if not len(pending):
            break
        counts[pending] += 1
        t[pending], _ = square_root(t[pending], np.exp(logs[pending] * 0.5 ** (count + 1)))
    total = np.zeros_like(t)
    for node, weight in _quadrature(degree):
        shifted = node * t
        shifted[:, diagonal, diagonal] += 1
        total += weight * _left_quotient(shifted, t)
    total *= np.ldexp(logs.real.dtype.type(1), counts)[:, None, None]
    total[:, diagonal, diagonal] = logs
    return total


@functools.cache
def _quadrature(degree: int) -> list[tuple[float, float]]:
    """Gauss's rule for log(1 + x), the integral of x / (1 + s x) over (0, 1), is Pade's."""
    nodes, weights = np.polynomial.legendre.leggauss(degree)
    return list(zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


def _left_quotient(u: Array, b: Array) -> Array:
    """U^-1 B."""
    x, n = b.copy(), b.shape[-1]
    # To BLAS, both are transposed.
    lapack.run("trsm", x.dtype, len(x), "R", "L", "N", "N", n, n, np.ones(1, x.dtype), u, n, x, n)
    return x
