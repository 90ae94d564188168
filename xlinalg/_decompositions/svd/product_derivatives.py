"""Derivatives of `polar` and `pinv`. They divide by no gap, so they are exact at repeated values.

The unitary factor and the inverse's adjoint are both U f(S) V^H. In the basis of the singular
vectors, each part of a change is multiplied by a real weight, so that the map is its own transpose:

    part                weight                          polar       pinv, both values kept
    Hermitian           (f[i] - f[j]) / (s[i] - s[j])   0           -1 / (s[i] s[j])
    skew                (f[i] + f[j]) / (s[i] + s[j])   2 / sums    1 / (s[i] s[j])
    outside the span    f / s                           1 / s       1 / s^2

The positive factor solves P dP + dP P = A^H dA + dA^H A, or on the left the same for A^H.
"""

from __future__ import annotations

from collections.abc import Sequence

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import Point
from xlinalg._decompositions.svd.derivatives import Frame, Rules
from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import columns, rows, total


def _weighted(frame: Frame, x: Array, hermitian: Array, skew: Array, outside: Array) -> Array:
    algebra, u, v, vh = frame.algebra, frame.u, frame.v, frame.algebra.adjoint(frame.v)
    if u.shape[-2] < v.shape[-2]:
        x, u, v, vh = algebra.adjoint(x), v, u, algebra.adjoint(u)
    image = algebra.matmul(x, v)
    parts = frame.parts(algebra.matmul(algebra.adjoint(u), image))
    result = algebra.matmul(u, parts[0] * hermitian + parts[1] * skew)
    if u.shape[-2] > frame.k:
        result = result + frame.outside(u, image) * columns(outside)
    result = algebra.matmul(result, vh)
    return result if u is frame.u else algebra.adjoint(result)


def _unitary_change(frame: Frame, x: Array) -> Array:
    """Not finite for a singular matrix, unless it is real and square and lacks only one rank."""
    algebra, sums = frame.algebra, rows(frame.s) + columns(frame.s)
    if not algebra.is_complex(x):
        sums = algebra.xp.where(algebra.on_diagonal(sums), 1, sums)
    return _weighted(frame, x, 0, 2 / sums, 1 / frame.s)


def _shared_out(frame: Frame, basis: Array, x: Array) -> Array:
    """Multiplies entry (i, j) of ``x @ basis`` by s[i] / sums, and keeps the rest of x."""
    algebra, sums = frame.algebra, rows(frame.s) + columns(frame.s)
    xp, is_zero = algebra.xp, sums == 0
    shares = xp.where(is_zero, 0.5, rows(frame.s) / xp.where(is_zero, 1, sums))
    if basis.shape[-2] == frame.k:
        return algebra.matmul(algebra.matmul(x, basis) * shares, algebra.adjoint(basis))
    return x - algebra.matmul(algebra.matmul(x, basis) * shares.mT, algebra.adjoint(basis))


class PolarRules(Rules):
    def widen(self, call: Call) -> Call:
        return call.with_options(factors=True)

    def narrow(self, call: Call, results: Sequence[Array]) -> tuple[Array, ...]:
        return tuple(results if call.options.factors else results[:2])

    def own_jvp(self, frame: Frame, point: Point, da: Array) -> tuple[Array, ...]:
        algebra, left = frame.algebra, point.call.options.left
        u, v, x = (frame.v, frame.u, algebra.adjoint(da)) if left else (frame.u, frame.v, da)
        half = algebra.matmul(v, _shared_out(frame, v, algebra.matmul(algebra.adjoint(u), x)))
        return _unitary_change(frame, da), half + algebra.adjoint(half)

    def own_vjp(self, frame: Frame, point: Point, cotangents: Sequence[Array]) -> Array | None:
        (for_unitary, for_positive), algebra = cotangents, frame.algebra
        for_a = None if for_unitary is None else _unitary_change(frame, for_unitary)
        if for_positive is None:
            return for_a
        left = point.call.options.left
        u, v = (frame.v, frame.u) if left else (frame.u, frame.v)
        for_half = algebra.matmul(algebra.adjoint(v), for_positive + algebra.adjoint(for_positive))
        for_x = algebra.matmul(u, _shared_out(frame, v, for_half))
        return total(for_a, algebra.adjoint(for_x) if left else for_x)


def _inverse_change(frame: Frame, rank: Array, x: Array) -> Array:
    """That of the inverse's adjoint. The values that were dropped need not be small."""
    algebra, xp = frame.algebra, frame.algebra.xp
    # In units of the largest value, since the weights' squares may be out of range.
    unit = algebra.detach(frame.s[..., :1])
    unit = xp.where(unit == 0, 1, unit)
    s, dropped = frame.s / unit, algebra.indices(frame.s) >= rank[..., None]
    f = gaps.inverse_gaps(algebra, s, dropped)
    across = gaps.inverse_gaps(algebra, gaps.differences(s), rows(dropped) == columns(dropped))
    sums = gaps.inverse_gaps(algebra, rows(s) + columns(s), rows(dropped) & columns(dropped))
    hermitian = gaps.differences(f) * across - rows(f) * columns(f)
    scale = rows(1 / unit)
    return _weighted(frame, x * scale, hermitian, (rows(f) + columns(f)) * sums, f * f) * scale


class PinvRules(Rules):
    def widen(self, call: Call) -> Call:
        return call.with_options(rank=True, factors=True)

    def narrow(self, call: Call, results: Sequence[Array]) -> tuple[Array, ...]:
        return tuple(results if call.options.factors else results[: 1 + call.options.rank])

    def own_jvp(self, frame: Frame, point: Point, da: Array) -> tuple[Array, ...]:
        algebra, rank = frame.algebra, point.results[1]
        return algebra.adjoint(_inverse_change(frame, rank, da)), algebra.xp.zeros_like(rank)

    def own_vjp(self, frame: Frame, point: Point, cotangents: Sequence[Array]) -> Array | None:
        if cotangents[0] is None:
            return None
        return _inverse_change(frame, point.results[1], frame.algebra.adjoint(cotangents[0]))
