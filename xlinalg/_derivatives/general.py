"""Derivatives of `eig`, for a diagonalisable matrix.

With E = V^-1 dA V, dw = diag(E) and dV = V (E / gaps), less the multiple of each vector that keeps
its norm one and its largest entry real. Left vectors are the right vectors of A^H.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, Point, columns, rows, total
from xlinalg._problem import Array


class _Side(NamedTuple):
    """The right eigenvectors of a matrix, with what their derivative needs."""

    w: Array
    v: Array
    inverse: Array
    repeated: Array


def jvp(algebra: Algebra, point: Point, da: Array) -> tuple[Array, ...]:
    w, *vectors = point.results
    dw, dv = _side_jvp(algebra, _side(algebra, point.a, w, vectors[-1]), da)
    if not point.problem.left:
        return dw, dv
    left = _side(algebra, algebra.adjoint(point.a), algebra.conj(w), vectors[0])
    return dw, _side_jvp(algebra, left, algebra.adjoint(da))[1], dv


def vjp(algebra: Algebra, point: Point, cotangents: Sequence[Array | None]) -> Array:
    w, *vectors = point.results
    right = _side(algebra, point.a, w, vectors[-1])
    for_w = algebra.xp.zeros_like(w) if cotangents[0] is None else cotangents[0]
    for_a = _side_vjp(algebra, right, for_w, cotangents[-1])
    if point.problem.left and cotangents[1] is not None:
        left = _side(algebra, algebra.adjoint(point.a), algebra.conj(w), vectors[0])
        for_adjoint = _side_vjp(algebra, left, algebra.xp.zeros_like(w), cotangents[1])
        for_a = total(for_a, algebra.adjoint(for_adjoint))
    return for_a if algebra.is_complex(point.a) else algebra.real(for_a)


def _side(algebra: Algebra, a: Array, w: Array, v: Array) -> _Side:
    xp = algebra.xp
    inverse = algebra.inverse(v)
    # |y|^T |A| |x| is, like the solver's balancing, blind to a scaling of rows against columns.
    sensitivity = xp.sum(xp.abs(inverse).mT * algebra.matmul(xp.abs(a), xp.abs(v)), axis=-2)
    return _Side(w, v, inverse, gaps.repeated_pairs(algebra, w, sensitivity))


def _side_jvp(algebra: Algebra, side: _Side, da: Array) -> tuple[Array, Array]:
    xp, (w, v, inverse, repeated) = algebra.xp, side
    change = algebra.matmul(inverse, algebra.matmul(da, v))
    change = gaps.first_order_only(algebra, w, change, repeated)
    dv = algebra.matmul(v, change * gaps.inverse_gaps(algebra, w, repeated))
    growth = xp.sum(xp.real(algebra.conj(v) * dv), axis=-2)
    turn = xp.sum(_pivots(algebra, v) * xp.imag(dv), axis=-2)
    return algebra.diagonal(change), dv - v * columns(growth + 1j * turn)


def _side_vjp(algebra: Algebra, side: _Side, for_w: Array, for_v: Array | None) -> Array:
    xp, (w, v, inverse, repeated) = algebra.xp, side
    if for_v is None:
        for_w = gaps.first_order_only(algebra, w, for_w, repeated)
        pulled = algebra.adjoint(inverse) * columns(for_w)
        return algebra.matmul(pulled, algebra.adjoint(v))
    along = columns(xp.sum(algebra.conj(v) * for_v, axis=-2))
    for_dv = for_v - v * xp.real(along) - 1j * (_pivots(algebra, v) * xp.imag(along))
    for_change = algebra.matmul(algebra.adjoint(v), for_dv)
    for_change = for_change * algebra.conj(gaps.inverse_gaps(algebra, w, repeated))
    for_change = gaps.first_order_only(
        algebra, w, algebra.with_diagonal(for_w, for_change), repeated
    )
    pulled = algebra.matmul(algebra.adjoint(inverse), for_change)
    return algebra.matmul(pulled, algebra.adjoint(v))


def _pivots(algebra: Algebra, v: Array) -> Array:
    """In each column, the reciprocal of the entry that the solver made real, and zero elsewhere."""
    xp = algebra.xp
    real = xp.real(v)
    is_pivot = rows(algebra.indices(v)) == xp.argmax(xp.abs(real), axis=-2, keepdims=True)
    return 1 / xp.where(is_pivot, real, xp.inf)
