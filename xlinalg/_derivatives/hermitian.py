"""Derivatives of `eigh`, standard and generalized.

With P and Q the changes of A and B in the eigenbasis, the pencil changes by E = P + weights * Q.
Then dw = diag(E) and dV = V C, where C = E / gaps between distinct eigenvalues. Among equal ones
C = stretch * Q, which is what keeps the vectors B-normalised.

    type   equation      P           Q           weights[i, j]   stretch
    1      A v = w B v   V^H dA V    V^H dB V    -w[j]           -1/2
    2      A B v = w v   U^H dA U    V^H dB V    w[i]            -1/2
    3      B A v = w v   V^H dA V    U^H dB U    w[j]            1/2        with U = V^-H

Changes are taken to be Hermitian, and so gradients are.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, Point, columns, rows, total
from xlinalg._problem import Array


class _Frame(NamedTuple):
    """A row of the table above, at one point."""

    a_basis: Array
    b_basis: Array
    weights: Array
    stretch: float
    repeated: Array


def jvp(algebra: Algebra, point: Point, da: Array | None, db: Array | None) -> tuple[Array, ...]:
    w, v = point.results
    frame = _frame(algebra, point)
    p = None if da is None else algebra.into_basis(frame.a_basis, algebra.hermitian_part(da))
    q = None if db is None else algebra.into_basis(frame.b_basis, algebra.hermitian_part(db))
    change: Array = total(p, None if q is None else frame.weights * q)
    change = _first_order_only(algebra, point, change, frame)
    mixing = change * gaps.inverse_gaps(algebra, gaps.differences(w), frame.repeated)
    if q is not None:
        mixing = algebra.xp.where(frame.repeated, frame.stretch * q, mixing)
    return algebra.real(algebra.diagonal(change)), algebra.matmul(v, mixing)


def vjp(
    algebra: Algebra, point: Point, cotangents: Sequence[Array | None]
) -> tuple[Array, Array | None]:
    w, v = point.results
    for_w, for_v = cotangents
    if for_v is None and not point.problem.generalized:
        if algebra.is_tracked(w):
            for_w = _first_order_only(algebra, point, for_w, _frame(algebra, point))
        return algebra.matmul(v * columns(for_w), algebra.adjoint(v)), None

    frame = _frame(algebra, point)
    for_change: Array = 0
    for_stretch = None
    if for_v is not None:
        for_mixing = algebra.matmul(algebra.adjoint(v), for_v)
        for_change = for_mixing * gaps.inverse_gaps(algebra, gaps.differences(w), frame.repeated)
        if point.problem.generalized:
            for_stretch = algebra.xp.where(frame.repeated, frame.stretch * for_mixing, 0)
    if for_w is not None:
        for_change = algebra.with_diagonal(for_w, for_change)
    for_change = _first_order_only(algebra, point, for_change, frame)
    for_a = algebra.out_of_basis(frame.a_basis, algebra.hermitian_part(for_change))
    if not point.problem.generalized:
        return for_a, None
    for_q = total(frame.weights * for_change, for_stretch)
    return for_a, algebra.out_of_basis(frame.b_basis, algebra.hermitian_part(for_q))


def _frame(algebra: Algebra, point: Point) -> _Frame:
    problem, (w, v) = point.problem, point.results
    a_basis, b_basis, weights, stretch = v, v, -columns(w), -0.5
    sensitivity = None
    if problem.generalized:
        if problem.pencil_type == 2:
            a_basis, weights = algebra.adjoint(algebra.inverse(v)), rows(w)
        elif problem.pencil_type == 3:
            b_basis, weights, stretch = algebra.adjoint(algebra.inverse(v)), columns(w), 0.5
        sensitivity = _absolute_form(algebra, point.a, a_basis, problem.lower) + (
            algebra.xp.abs(w) * _absolute_form(algebra, point.b, b_basis, problem.lower)
        )
    return _Frame(a_basis, b_basis, weights, stretch, gaps.repeated_pairs(algebra, w, sensitivity))


def _first_order_only(algebra: Algebra, point: Point, x: Array, frame: _Frame) -> Array:
    problem, wanted = point.problem, slice(None)
    if problem.subset and not problem.right:
        # A simple eigenvalue's second derivative is exact, whatever the others are.
        wanted = slice(problem.subset[0], problem.subset[1] + 1)
    return gaps.first_order_only(algebra, point.results[0], x, frame.repeated, wanted)


def _absolute_form(algebra: Algebra, matrix: Array, basis: Array, lower: bool) -> Array:
    """|x|^T |M| |x| for each column x, within a factor of two, from the triangle that is read."""
    xp = algebra.xp
    triangle, sizes = xp.abs(xp.tril(matrix) if lower else xp.triu(matrix)), xp.abs(basis)
    return 2 * xp.sum(sizes * algebra.matmul(triangle, sizes), axis=-2)
