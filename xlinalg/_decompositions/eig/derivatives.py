"""Derivatives of `eig`.

With E = V^-1 dA V, dw = diag(E) and dV = V (E / gaps), less the multiple of each vector that keeps
its norm one and its largest entry real. Left vectors are the right vectors of A^H. Where V has no
usable inverse, `bases` supplies other vectors in which to expand dA V, and `simple` serves the
simple eigenpairs. `pencils` reduces a problem with B to one without.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import Point
from xlinalg._decompositions.eig import bases, pencils, simple
from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, columns, rows, total


class _Side(NamedTuple):
    """The right eigenvectors of a matrix or a pencil, with what their derivative needs."""

    call: Call
    w: Array
    v: Array
    frame: bases.Frame
    terms: tuple[pencils.Term, ...]
    """Empty without B."""


def widen(call: Call) -> Call:
    return call.with_options(right=True)


def narrow(call: Call, results: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(results if call.options.right else results[:-1])


def reads_operands(call: Call) -> bool:
    return True


def _require_formula(call: Call) -> None:
    if call.options.homogeneous:
        raise NotImplementedError(
            "homogeneous_eigvals has no derivative with b, since the scale of (alpha, beta) is "
            "arbitrary: leave it out"
        )


def jvp(algebra: Algebra, point: Point, tangents: Sequence[Array]) -> tuple[Array, ...]:
    _require_formula(point.call)
    if all(tangent is None for tangent in tangents) or point.results[0].shape[-1] == 0:
        return tuple(algebra.xp.zeros_like(result) for result in point.results)
    dw, dv = _side_jvp(algebra, _right_side(algebra, point), tangents)
    if not point.call.options.left:
        return dw, dv
    return dw, _side_jvp(algebra, _left_side(algebra, point), _adjoints(algebra, tangents))[1], dv


def vjp(algebra: Algebra, point: Point, cotangents: Sequence[Array]) -> tuple[Array, ...]:
    _require_formula(point.call)
    if all(cotangent is None for cotangent in cotangents):
        return (None,) * len(point.operands)
    for_w, for_right = cotangents[0], cotangents[-1]
    sides = []
    if point.results[0].shape[-1] == 0:
        sides.append([algebra.xp.zeros_like(point.results[-1])] * len(point.operands))
    else:
        if for_w is not None or for_right is not None:
            sides.append(_side_vjp(algebra, _right_side(algebra, point), for_w, for_right))
        if point.call.options.left and cotangents[1] is not None:
            for_adjoints = _side_vjp(algebra, _left_side(algebra, point), None, cotangents[1])
            sides.append(_adjoints(algebra, for_adjoints))
    sums = [total(*parts) for parts in zip(*sides, strict=True)]
    return tuple(sums if algebra.is_complex(point.operands[0]) else map(algebra.real, sums))


def _adjoints(algebra: Algebra, matrices: Sequence[Array]) -> list[Array]:
    return [x if x is None else algebra.adjoint(x) for x in matrices]


def _right_side(algebra: Algebra, point: Point) -> _Side:
    return _side(algebra, point.call, point.operands, point.results[0], point.results[-1])


def _left_side(algebra: Algebra, point: Point) -> _Side:
    w, v = algebra.conj(point.results[0]), point.results[1]
    return _side(algebra, point.call, _adjoints(algebra, point.operands), w, v)


def _side(algebra: Algebra, call: Call, operands: Sequence[Array], w: Array, v: Array) -> _Side:
    if not call.options.generalized:
        frame = bases.find(algebra, call, operands[0], w, v, gaps.differences(w))
        return _Side(call, w, v, frame, ())
    problem = pencils.shifted(algebra, operands[0], operands[1], w)
    frame = bases.find(algebra, call, problem.matrix, problem.values, v, problem.differences)
    lost = frame.lost | pencils.spoilt_pairs(algebra, problem, frame)
    # A second derivative would miss the way in which an infinite eigenvalue becomes finite.
    rough = frame.rough | algebra.xp.any(algebra.xp.isinf(w), axis=-1)
    return _Side(call, problem.values, v, frame._replace(lost=lost, rough=rough), problem.terms)


def _side_jvp(algebra: Algebra, side: _Side, tangents: Sequence[Array]) -> tuple[Array, Array]:
    xp, v, lost = algebra.xp, side.v, side.frame.lost
    if side.terms:
        dw = dv = 0
        for term, tangent in zip(side.terms, tangents, strict=True):
            if tangent is not None:
                moves, turns = _matrix_jvp(algebra, side, algebra.matmul(term.solver, tangent))
                dw, dv = dw + moves * term.for_values, dv + turns * columns(term.for_vectors)
        dw = xp.where(side.w == 0, 0, dw)
    else:
        dw, dv = _matrix_jvp(algebra, side, tangents[0])
    growth = xp.sum(xp.real(algebra.conj(v) * dv), axis=-2)
    turn = xp.sum(_pivots(algebra, v) * xp.imag(dv), axis=-2)
    dv = dv - v * columns(growth + 1j * turn)
    return _lost_tangent(algebra, dw, lost), _lost_tangent(algebra, dv, columns(lost))


def _side_vjp(
    algebra: Algebra, side: _Side, for_w: Array | None, for_v: Array | None
) -> list[Array]:
    xp, v, lost = algebra.xp, side.v, side.frame.lost
    if for_w is not None:
        for_w = _lost_cotangent(algebra, for_w, lost)
    if for_v is not None:
        for_v = _lost_cotangent(algebra, for_v, columns(lost))
        along = columns(xp.sum(algebra.conj(v) * for_v, axis=-2))
        for_v = for_v - v * xp.real(along) - 1j * (_pivots(algebra, v) * xp.imag(along))
    if not side.terms:
        return [_matrix_vjp(algebra, side, for_w, for_v)]
    if for_w is not None:
        # What a loss hands back for an infinite eigenvalue is often 0 * inf.
        for_w = xp.where(side.w == 0, 0, for_w)
    results = []
    for term in side.terms:
        for_moves = None if for_w is None else for_w * algebra.conj(term.for_values)
        for_turns = None if for_v is None else for_v * columns(algebra.conj(term.for_vectors))
        for_change = _matrix_vjp(algebra, side, for_moves, for_turns)
        results.append(algebra.matmul(algebra.adjoint(term.solver), for_change))
    return results


def _matrix_jvp(algebra: Algebra, side: _Side, da: Array) -> tuple[Array, Array]:
    """dw, and dv but for a multiple of each vector. Linear over the complex numbers."""
    xp, (call, w, v, (basis, pairs, _, rough), _) = algebra.xp, side
    da = gaps.without_derivative(algebra, w, da + xp.zeros_like(v), rough)
    expanded = algebra.matmul(basis.inverse, da)
    moves = xp.sum(expanded * basis.vectors.mT, axis=-1)
    dw = xp.sum(rows(moves) * basis.shares, axis=-2)
    dv = algebra.matmul(basis.vectors, algebra.matmul(expanded, v) * basis.inverse_gaps)
    if pairs is None:
        return dw, dv

    def mended() -> tuple[Array, Array]:
        vectors = call.options.left or call.options.right
        own_dw, own_dv = simple.jvp(algebra, pairs, v, da, vectors=vectors)
        return xp.where(pairs.chosen, own_dw, dw), xp.where(columns(pairs.chosen), own_dv, dv)

    changes: tuple[Array, Array] = algebra.if_any(call, pairs.chosen, mended, (dw, dv))
    return changes


def _matrix_vjp(algebra: Algebra, side: _Side, for_w: Array | None, for_dv: Array | None) -> Array:
    xp, (call, w, v, (_, pairs, _, rough), _) = algebra.xp, side
    if pairs is None:
        return gaps.without_derivative(algebra, w, _basis_vjp(algebra, side, for_w, for_dv), rough)
    for_a = _basis_vjp(
        algebra,
        side,
        None if for_w is None else xp.where(pairs.chosen, 0, for_w),
        None if for_dv is None else xp.where(columns(pairs.chosen), 0, for_dv),
    )
    for_a = algebra.if_any(
        call, pairs.chosen, lambda: for_a + simple.vjp(algebra, pairs, v, for_w, for_dv), for_a
    )
    return gaps.without_derivative(algebra, w, for_a, rough)


def _basis_vjp(algebra: Algebra, side: _Side, for_w: Array | None, for_dv: Array | None) -> Array:
    basis, terms = side.frame.basis, []
    if for_w is not None:
        for_moves = algebra.xp.sum(basis.shares * columns(for_w), axis=-1)
        terms.append(rows(for_moves) * algebra.adjoint(basis.vectors))
    if for_dv is not None:
        for_mixing = algebra.matmul(algebra.adjoint(basis.vectors), for_dv)
        for_change = for_mixing * algebra.conj(basis.inverse_gaps)
        terms.append(algebra.matmul(for_change, algebra.adjoint(side.v)))
    return algebra.matmul(algebra.adjoint(basis.inverse), total(*terms))


def _lost_tangent(algebra: Algebra, tangent: Array, lost: Array) -> Array:
    return algebra.linear(
        tangent,
        lambda x: x * _nan_where(algebra, lost, x),
        lambda x: _lost_cotangent(algebra, x, lost),
    )


def _lost_cotangent(algebra: Algebra, cotangent: Array, lost: Array) -> Array:
    """A lost eigenpair makes the gradient NaN only if the loss depends on it."""
    return cotangent * _nan_where(algebra, lost & (cotangent != 0), cotangent)


def _nan_where(algebra: Algebra, flags: Array, like: Array) -> Array:
    return algebra.xp.where(flags, math.nan, algebra.xp.ones_like(algebra.real(like)))


def _pivots(algebra: Algebra, v: Array) -> Array:
    """In each column, the reciprocal of the entry that the solver made real, and zero elsewhere."""
    xp = algebra.xp
    real = xp.real(v)
    is_pivot = rows(algebra.indices(v)) == xp.argmax(xp.abs(real), axis=-2, keepdims=True)
    return 1 / xp.where(is_pivot, real, xp.inf)
