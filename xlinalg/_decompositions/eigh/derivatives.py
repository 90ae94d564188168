"""Derivatives of `eigh`, standard and generalized.

With P and Q the changes of A and B in the eigenbasis, the pencil changes by E = P + weights * Q.
Then dw = diag(E) and dV = V C, where C = E / gaps between distinct eigenvalues. Among equal ones
C = stretch * Q, which is what keeps the vectors B-normalised.

    type   equation      P           Q           weights[i, j]   stretch
    1      A v = w B v   V^H dA V    V^H dB V    -w[j]           -1/2
    2      A B v = w v   U^H dA U    V^H dB V    w[i]            -1/2
    3      B A v = w v   V^H dA V    U^H dB U    w[j]            1/2        with U = V^-H

Between close eigenvalues C is split into that stretch and a turn, which is E / gaps with the pair's
mean weight. Whether they turn depends on how well the solver has resolved them, and in reverse mode
also on whether the loss tells them apart.

Changes are taken to be Hermitian, and so gradients are.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import Point
from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, columns, rows, total


class _Frame(NamedTuple):
    """A row of the table above, at one point."""

    a_basis: Array
    b_basis: Array
    weights: Array
    stretch: float
    close: Array
    """The pairs whose gap is lost in the rounding of the largest eigenvalue."""


class _Turns(NamedTuple):
    inverse_gaps: Array
    repeated: Array
    """The pairs that do not turn in forward mode."""


def widen(call: Call) -> Call:
    return call.with_options(vectors=True, subset=None, interval=None)


def narrow(call: Call, results: Sequence[Array]) -> tuple[Array, ...]:
    wanted = results if call.options.vectors else results[:-1]
    if call.options.subset is None:
        return tuple(wanted)
    first, last = call.options.subset
    return tuple(result[..., first : last + 1] for result in wanted)


def reads_operands(call: Call) -> bool:
    return bool(call.options.generalized or call.options.vectors)


def jvp(algebra: Algebra, point: Point, tangents: Sequence[Array]) -> tuple[Array, ...]:
    (w, v), (da, db) = point.results, (*tangents, None)[:2]
    if (da is None and db is None) or w.shape[-1] == 0:
        return algebra.xp.zeros_like(w), algebra.xp.zeros_like(v)
    frame = _frame(algebra, point)
    p = None if da is None else algebra.into_basis(frame.a_basis, algebra.hermitian_part(da))
    q = None if db is None else algebra.into_basis(frame.b_basis, algebra.hermitian_part(db))
    change: Array = total(p, None if q is None else frame.weights * q)
    change = _first_order_only(algebra, point, change, frame)
    turns = _turns(algebra, point, frame)
    mixing = algebra.linear(
        change * turns.inverse_gaps,
        lambda x: algebra.xp.where(turns.repeated, 0, x),
        lambda x: _without_noise(algebra, frame, x),
    )
    if q is not None:
        mixing = mixing + algebra.xp.where(frame.close, frame.stretch * q, 0)
    return algebra.real(algebra.diagonal(change)), algebra.matmul(v, mixing)


def vjp(algebra: Algebra, point: Point, cotangents: Sequence[Array]) -> tuple[Array, ...]:
    """pairs_gradient.cuh follows this, for the standard problem."""
    (w, v), (for_w, for_v) = point.results, cotangents
    if for_w is None and for_v is None:
        return (None,) * len(point.operands)
    if w.shape[-1] == 0:
        return tuple(algebra.xp.zeros_like(v if x is None else x) for x in point.operands)
    if not point.call.options.generalized:
        for_a = algebra.eigh_vjp(point, for_w, for_v)
        if for_a is not None:
            return (for_a,)
    if for_v is None and not point.call.options.generalized:
        if algebra.is_tracked(w):
            for_w = _first_order_only(algebra, point, for_w, _frame(algebra, point))
        return (algebra.matmul(v * columns(for_w), algebra.adjoint(v)),)

    frame = _frame(algebra, point)
    for_change: Array = 0
    for_stretch = None
    if for_v is not None:
        for_mixing = algebra.matmul(algebra.adjoint(v), for_v)
        inverse_gaps = _turns(algebra, point, frame).inverse_gaps
        for_change = _without_noise(algebra, frame, for_mixing) * inverse_gaps
        if point.call.options.generalized:
            for_stretch = algebra.xp.where(frame.close, frame.stretch * for_mixing, 0)
    if for_w is not None:
        for_change = algebra.with_diagonal(for_w, for_change)
    for_change = _first_order_only(algebra, point, for_change, frame)
    for_a = algebra.out_of_basis(frame.a_basis, algebra.hermitian_part(for_change))
    if not point.call.options.generalized:
        return (for_a,)
    for_q = total(frame.weights * for_change, for_stretch)
    return for_a, algebra.out_of_basis(frame.b_basis, algebra.hermitian_part(for_q))


def _frame(algebra: Algebra, point: Point) -> _Frame:
    options, (w, v) = point.call.options, point.results
    a_basis, b_basis, weights, stretch = v, v, -columns(w), -0.5
    if not options.generalized:
        return _Frame(a_basis, b_basis, weights, stretch, gaps.repeated_pairs(algebra, w))
    if options.pencil_type == 2:
        a_basis, weights = algebra.adjoint(algebra.inverse(v)), rows(w)
    elif options.pencil_type == 3:
        b_basis, weights, stretch = algebra.adjoint(algebra.inverse(v)), columns(w), 0.5
    close = gaps.repeated_pairs(algebra, w, _sensitivity(algebra, point, a_basis, b_basis))
    weights = algebra.xp.where(close, weights * 0.5 + weights.mT * 0.5, weights)
    return _Frame(a_basis, b_basis, weights, stretch, close)


def _turns(algebra: Algebra, point: Point, frame: _Frame) -> _Turns:
    xp, w = algebra.xp, point.results[0]
    differences = gaps.differences(w)

    def judged() -> tuple[Array, Array]:
        shift = gaps.shifts(algebra, w, xp.abs(_residual(algebra, point, frame)))
        sensitivity = _sensitivity(algebra, point, frame.a_basis, frame.b_basis)
        repeated = frame.close & gaps.unresolved_pairs(algebra, w, shift, sensitivity)
        # A gap without any error, as in a diagonal matrix, is real if the loss depends on it.
        is_exact = (rows(shift) + columns(shift) == 0) & (differences != 0)
        return repeated & ~is_exact, repeated

    fixed = repeated = frame.close
    # Without vectors they turn only in a second derivative, which is NaN for close pairs.
    if point.call.options.vectors:
        doubtful = frame.close & (differences != 0)
        fixed, repeated = algebra.if_any(point.call, doubtful, judged, (fixed, repeated))
    return _Turns(gaps.inverse_gaps(algebra, differences, fixed), repeated)


def _without_noise(algebra: Algebra, frame: _Frame, for_mixing: Array) -> Array:
    """Zero for the close pairs whose turn the loss does not notice, but for its rounding."""
    xp = algebra.xp
    sizes = xp.max(xp.where(frame.close, xp.abs(for_mixing), 0), axis=-2)
    noise = gaps.resolution(algebra, sizes) * xp.maximum(rows(sizes), columns(sizes))
    is_noise = frame.close & (xp.abs(for_mixing - algebra.adjoint(for_mixing)) < noise)
    return xp.where(is_noise, 0, for_mixing)


def _residual(algebra: Algebra, point: Point, frame: _Frame) -> Array:
    """E for the change that would make the results exact, up to its sign."""
    xp, options, (w, v) = algebra.xp, point.call.options, point.results
    p = algebra.into_basis(frame.a_basis, _whole(algebra, point.operands[0], options.lower))
    if options.generalized:
        q = algebra.into_basis(frame.b_basis, _whole(algebra, point.operands[1], options.lower))
    else:
        q = algebra.matmul(algebra.adjoint(v), v)
    q = q - algebra.with_diagonal(xp.ones_like(w), 0.0)
    return p - algebra.with_diagonal(w, 0.0) + frame.weights * q


def _whole(algebra: Algebra, matrix: Array, lower: bool) -> Array:
    """The Hermitian matrix for which a triangle stands."""
    part = algebra.xp.tril(matrix, k=-1) if lower else algebra.xp.triu(matrix, k=1)
    diagonal = algebra.real(algebra.diagonal(matrix))
    return algebra.with_diagonal(diagonal, part + algebra.adjoint(part))


def _sensitivity(algebra: Algebra, point: Point, a_basis: Array, b_basis: Array) -> Array:
    """How far each eigenvalue moves for a unit relative change in the entries."""
    options, w = point.call.options, point.results[0]
    of_a = _absolute_form(algebra, point.operands[0], a_basis, options.lower)
    if not options.generalized:
        return of_a
    of_b = _absolute_form(algebra, point.operands[1], b_basis, options.lower)
    return of_a + algebra.xp.abs(w) * of_b


def _first_order_only(algebra: Algebra, point: Point, x: Array, frame: _Frame) -> Array:
    options, wanted = point.call.options, slice(None)
    if options.subset and not options.vectors:
        # A simple eigenvalue's second derivative is exact, whatever the others are.
        wanted = slice(options.subset[0], options.subset[1] + 1)
    return gaps.first_order_only(algebra, point.results[0], x, frame.close, wanted)


def _absolute_form(algebra: Algebra, matrix: Array, basis: Array, lower: bool) -> Array:
    """|x|^T |M| |x| for each column x, within a factor of two, from the triangle that is read."""
    xp = algebra.xp
    triangle, sizes = xp.abs(xp.tril(matrix) if lower else xp.triu(matrix)), xp.abs(basis)
    return 2 * xp.sum(sizes * algebra.matmul(triangle, sizes), axis=-2)
