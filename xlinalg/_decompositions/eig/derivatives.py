"""Derivatives of `eig`.

With E = V^-1 dA V, dw = diag(E) and dV = V (E / gaps), less the multiple of each vector that keeps
its norm one and its largest entry real. Left vectors are the right vectors of A^H. Where V has no
usable inverse, `bases` supplies other vectors in which to expand dA V.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import Point
from xlinalg._decompositions.eig import bases
from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, columns, rows, total


class _Side(NamedTuple):
    """The right eigenvectors of a matrix, with what their derivative needs."""

    w: Array
    v: Array
    basis: bases.Basis
    repeated: Array


def widen(call: Call) -> Call:
    return call.with_options(right=True)


def narrow(call: Call, results: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(results if call.options.right else results[:-1])


def reads_operands(call: Call) -> bool:
    return True


def _require_formula(call: Call) -> None:
    if call.options.generalized:
        raise NotImplementedError(
            "eig and eigvals have no derivative with b: differentiate eigh(a, b) for a Hermitian "
            "definite pencil, or eig(solve(b, a)) for an invertible b"
        )


def jvp(algebra: Algebra, point: Point, tangents: Sequence[Array]) -> tuple[Array, ...]:
    _require_formula(point.call)
    (da,) = tangents
    if da is None or point.results[0].shape[-1] == 0:
        return tuple(algebra.xp.zeros_like(result) for result in point.results)
    dw, dv = _side_jvp(algebra, _right_side(algebra, point), da)
    if not point.call.options.left:
        return dw, dv
    return dw, _side_jvp(algebra, _left_side(algebra, point), algebra.adjoint(da))[1], dv


def vjp(algebra: Algebra, point: Point, cotangents: Sequence[Array]) -> tuple[Array, ...]:
    _require_formula(point.call)
    if all(cotangent is None for cotangent in cotangents):
        return (None,)
    if point.results[0].shape[-1] == 0:
        return (algebra.xp.zeros_like(point.operands[0]),)
    for_w, for_right = cotangents[0], cotangents[-1]
    for_a = None
    if for_w is not None or for_right is not None:
        for_a = _side_vjp(algebra, _right_side(algebra, point), for_w, for_right)
    if point.call.options.left and cotangents[1] is not None:
        for_adjoint = _side_vjp(algebra, _left_side(algebra, point), None, cotangents[1])
        for_a = total(for_a, algebra.adjoint(for_adjoint))
    return (for_a if algebra.is_complex(point.operands[0]) else algebra.real(for_a),)


def _right_side(algebra: Algebra, point: Point) -> _Side:
    w, v = point.results[0], point.results[-1]
    return _Side(w, v, *bases.find(algebra, point.call, point.operands[0], w, v))


def _left_side(algebra: Algebra, point: Point) -> _Side:
    w, v = algebra.conj(point.results[0]), point.results[1]
    return _Side(w, v, *bases.find(algebra, point.call, algebra.adjoint(point.operands[0]), w, v))


def _side_jvp(algebra: Algebra, side: _Side, da: Array) -> tuple[Array, Array]:
    xp, (w, v, basis, repeated) = algebra.xp, side
    expanded = gaps.first_order_only(algebra, w, algebra.matmul(basis.inverse, da), repeated)
    moves = xp.sum(expanded * basis.vectors.mT, axis=-1)
    dv = algebra.matmul(basis.vectors, algebra.matmul(expanded, v) * basis.inverse_gaps)
    growth = xp.sum(xp.real(algebra.conj(v) * dv), axis=-2)
    turn = xp.sum(_pivots(algebra, v) * xp.imag(dv), axis=-2)
    return xp.sum(rows(moves) * basis.shares, axis=-2), dv - v * columns(growth + 1j * turn)


def _side_vjp(algebra: Algebra, side: _Side, for_w: Array | None, for_v: Array | None) -> Array:
    xp, (w, v, basis, repeated) = algebra.xp, side
    terms = []
    if for_w is not None:
        for_moves = xp.sum(basis.shares * columns(for_w), axis=-1)
        terms.append(rows(for_moves) * algebra.adjoint(basis.vectors))
    if for_v is not None:
        along = columns(xp.sum(algebra.conj(v) * for_v, axis=-2))
        for_dv = for_v - v * xp.real(along) - 1j * (_pivots(algebra, v) * xp.imag(along))
        for_mixing = algebra.matmul(algebra.adjoint(basis.vectors), for_dv)
        for_change = for_mixing * algebra.conj(basis.inverse_gaps)
        terms.append(algebra.matmul(for_change, algebra.adjoint(v)))
    for_expanded = gaps.first_order_only(algebra, w, total(*terms), repeated)
    return algebra.matmul(algebra.adjoint(basis.inverse), for_expanded)


def _pivots(algebra: Algebra, v: Array) -> Array:
    """In each column, the reciprocal of the entry that the solver made real, and zero elsewhere."""
    xp = algebra.xp
    real = xp.real(v)
    is_pivot = rows(algebra.indices(v)) == xp.argmax(xp.abs(real), axis=-2, keepdims=True)
    return 1 / xp.where(is_pivot, real, xp.inf)
