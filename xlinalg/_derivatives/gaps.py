"""Decides which eigenvalues are repeated, and inverts the gaps between the others.

Inside a repeated eigenvalue's space the solver's basis is arbitrary, and the textbook rule divides
by a gap that is zero or rounding noise. Here that basis does not turn at all. This is exact for any
loss that does not depend on the basis, and other losses have no derivative there.

`repeated_pairs` judges by the size of the whole matrix, which is cheap and errs towards repeated.
`unresolved_pairs` judges each pair by the errors that its own eigenvalues have.
"""

from __future__ import annotations

import math

from xlinalg._core.arrays import Array
from xlinalg._derivatives.algebra import Algebra, columns, rows


def resolution(algebra: Algebra, w: Array) -> float:
    """How far rounding may split a repeated eigenvalue, relative to the size of the matrix."""
    return 16 * algebra.eps(w) * float(int(w.shape[-1]) ** 0.25)


def repeated_pairs(algebra: Algebra, w: Array, sensitivity: Array | None = None) -> Array:
    """Whether eigenvalues i and j are equal but for rounding. True on the diagonal.

    `sensitivity` says how far each moves for a unit relative change in the entries. It is not
    needed for a Hermitian matrix, where the largest eigenvalue bounds it.
    """
    xp = algebra.xp
    size = algebra.peak(w)
    limit = resolution(algebra, w) * size
    if sensitivity is not None:
        # The cap keeps a nearly defective eigenvalue from swallowing its distant neighbours.
        widened = xp.minimum(resolution(algebra, w) * sensitivity, algebra.eps(w) ** 0.5 * size)
        limit = xp.maximum(limit, widened)
        return xp.abs(differences(w)) <= xp.maximum(rows(limit), columns(limit))
    return xp.abs(differences(w)) <= rows(limit)


def shifts(algebra: Algebra, w: Array, residual: Array) -> Array:
    """How far the solver's errors have moved each eigenvalue, to second order.

    `residual` holds the sizes of the entries of A V - V diag(w) in the eigenbasis.
    """
    xp = algebra.xp
    distances = xp.abs(differences(w))
    is_apart = distances > residual
    share = xp.where(is_apart, residual / xp.where(is_apart, distances, 1), 1)
    return xp.sum(residual * share, axis=-2)


def unresolved_pairs(algebra: Algebra, w: Array, shift: Array, sensitivity: Array) -> Array:
    """Whether the solver's errors and the rounding of the entries explain a gap. True for NaN."""
    xp = algebra.xp
    margin = resolution(algebra, w) / 2 * xp.abs(w) + 2 * shift + 2 * algebra.eps(w) * sensitivity
    return ~(xp.abs(differences(w)) > rows(margin) + columns(margin))


def differences(w: Array) -> Array:
    """Entry (i, j) is w[j] - w[i]."""
    return columns(w) - rows(w)


def inverse_gaps(algebra: Algebra, gaps: Array, repeated: Array) -> Array:
    """1 / gaps, or zero for a repeated pair."""
    xp = algebra.xp
    if not algebra.is_complex(gaps):
        return 1 / xp.where(repeated, math.inf, gaps)
    # Complex division may square its divisor, which overflows long before the quotient does.
    gaps = xp.where(repeated, 1, gaps)
    inverse_size = 1 / xp.abs(gaps)
    return xp.where(repeated, 0, algebra.conj(gaps) * inverse_size * inverse_size)


def first_order_only(
    algebra: Algebra, w: Array, x: Array, repeated: Array, wanted: slice = slice(None)
) -> Array:
    """`x`, whose own derivative is NaN for the matrices in which a wanted eigenvalue is repeated.

    Differentiating a rule again at a repeated eigenvalue would give finite but wrong numbers, since
    the terms left out of it have derivatives. A compiled program cannot raise, so they become NaN.
    """
    if not algebra.is_tracked(w):
        return x
    others = (repeated & ~algebra.on_diagonal(w))[..., wanted, :]
    return without_derivative(algebra, w, x, algebra.xp.any(others, axis=(-2, -1)))


def without_derivative(algebra: Algebra, w: Array, x: Array, doubtful: Array) -> Array:
    """`x`, whose own derivative is NaN for the doubtful matrices, whose eigenvalues are `w`."""
    if not algebra.is_tracked(w):
        return x
    xp, doubtful = algebra.xp, doubtful[..., None]
    first = algebra.real(w[..., :1])
    # Where in doubt, multiply by 1 + sqrt(0): its value is one, and its derivative is NaN.
    root = xp.sqrt(xp.where(doubtful, first - first, 1))
    one = xp.where(doubtful, root + 1, root)
    return x * (one if x.ndim == w.ndim else rows(one))
