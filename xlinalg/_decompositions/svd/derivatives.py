"""Derivatives of `svd`, and the frame in which those of `polar` and `pinv` are written too.

With P = U^H dA V, the values change by Re diag(P), and the k leading vectors turn among themselves:

    U^H dU = hermitian(P) / gaps + skew(P) / sums      gaps[i, j] = s[j] - s[i]
    V^H dV = hermitian(P) / gaps - skew(P) / sums      sums[i, j] = s[j] + s[i]

Those of the longer side also leave their span, by the rest of dA V, or of dA^H U, over s. A term
whose divisor is only rounding error is left out, as for `eigh`, and the further vectors of a full
basis do not turn among themselves. That is exact for any loss that does not depend on the basis
which the solver chose there.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import Point
from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, columns, rows, total


class Frame:
    """The SVD of a matrix that is not empty, as the point's last three results hold it."""

    def __init__(self, algebra: Algebra, point: Point) -> None:
        self.algebra, self._a = algebra, point.operands[0]
        left, self.s, vh = point.results[-3:]
        self.k = self.s.shape[-1]
        self._bases = left, algebra.adjoint(vh)
        self.u, self.v = map(self._leading, self._bases)

    def first_order_only(self, x: Array) -> Array:
        """`x`, whose own derivative is NaN where a value is repeated or zero."""
        if not self.algebra.is_tracked(self.s):
            return x
        return gaps.first_order_only(self.algebra, self._and_zero(self.s), x, self._equal)

    def outside(self, basis: Array, x: Array) -> Array:
        """The part of the columns of x that is orthogonal to those of the basis."""
        matmul = self.algebra.matmul
        return x - matmul(basis, matmul(self.algebra.adjoint(basis), x))

    def parts(self, x: Array) -> tuple[Array, Array]:
        """The Hermitian one and the skew one."""
        mirrored = self.algebra.adjoint(x)
        return (x + mirrored) * 0.5, (x - mirrored) * 0.5

    def jvp(self, da: Array) -> tuple[Array, Array, Array]:
        algebra = self.algebra
        image = algebra.matmul(da, self.v)
        change = algebra.matmul(algebra.adjoint(self.u), image)
        hermitian, skew = self.parts(change)
        together, apart = hermitian * self._inverse_gaps(), skew * self._inverse_sums()
        du = self._moved(self._bases[0], together + apart, da, self.v)
        dv = self._moved(self._bases[1], together - apart, algebra.adjoint(da), self.u)
        return du, algebra.real(algebra.diagonal(change)), algebra.adjoint(dv)

    def vjp(self, for_u: Array | None, for_s: Array | None, for_vh: Array | None) -> Array | None:
        algebra, vh = self.algebra, self.algebra.adjoint(self.v)
        if for_u is None and for_vh is None:
            return None if for_s is None else algebra.matmul(self.u * columns(for_s), vh)
        for_v = None if for_vh is None else algebra.adjoint(for_vh)
        u_turn, u_image = self._pulled_back(self._bases[0], for_u)
        v_turn, v_image = self._pulled_back(self._bases[1], for_v)
        together, apart = total(u_turn, v_turn), total(u_turn, None if for_v is None else -v_turn)
        for_change: Array = total(
            self.parts(together * self._inverse_gaps())[0],
            self.parts(apart * self._inverse_sums())[1],
            None if for_s is None else algebra.with_diagonal(for_s, 0.0),
        )
        return total(
            algebra.matmul(total(algebra.matmul(self.u, for_change), u_image), vh),
            None if v_image is None else algebra.matmul(self.u, algebra.adjoint(v_image)),
        )

    def _moved(self, basis: Array, turn: Array, da: Array, other: Array) -> Array:
        """The tangent of one side's basis. `da` takes the `other` side's vectors to this side."""
        algebra, leading = self.algebra, self._leading(basis)
        within = algebra.matmul(leading, turn)
        if basis.shape[-2] == self.k:
            return within
        leaving = self.outside(leading, algebra.matmul(da, other)) * self._inverse_values(basis)
        if basis.shape[-1] == self.k:
            return within + leaving
        overlap = algebra.matmul(algebra.adjoint(leaving), basis[..., self.k :])
        return algebra.xp.concat([within + leaving, -algebra.matmul(leading, overlap)], axis=-1)

    def _pulled_back(self, basis: Array, cotangent: Array | None) -> tuple[Array, Array]:
        """The transpose of `_moved`: the cotangents of `turn` and of ``da @ other``."""
        if cotangent is None:
            return None, None
        algebra, leading, for_leaving = self.algebra, self._leading(basis), self._leading(cotangent)
        for_turn = algebra.matmul(algebra.adjoint(leading), for_leaving)
        if basis.shape[-2] == self.k:
            return for_turn, None
        if basis.shape[-1] > self.k:
            overlap = algebra.matmul(algebra.adjoint(cotangent[..., self.k :]), leading)
            for_leaving = for_leaving - algebra.matmul(basis[..., self.k :], overlap)
        return for_turn, self.outside(leading, for_leaving) * self._inverse_values(basis)

    def _leading(self, basis: Array) -> Array:
        return basis if basis.shape[-1] == self.k else basis[..., : self.k]

    def _inverse_gaps(self) -> Array:
        repeated = self._equal[..., :-1, :-1]
        return gaps.inverse_gaps(self.algebra, gaps.differences(self.s), repeated)

    def _inverse_sums(self) -> Array:
        is_zero = self._equal[..., -1, :-1]
        sums = rows(self.s) + columns(self.s)
        return gaps.inverse_gaps(self.algebra, sums, rows(is_zero) & columns(is_zero))

    def _inverse_values(self, basis: Array) -> Array:
        # A thin basis holds only part of the null space, which a loss can use only times s.
        is_zero = self.s == 0 if basis.shape[-1] == self.k else self._equal[..., -1, :-1]
        return columns(gaps.inverse_gaps(self.algebra, self.s, is_zero))

    def _and_zero(self, x: Array) -> Array:
        xp = self.algebra.xp
        return xp.concat([x, xp.zeros_like(x[..., :1])], axis=-1)

    @functools.cached_property
    def _equal(self) -> Array:
        """Which of the values, and a zero after them, are equal but for rounding.

        Each value has its own margin, so that the small ones of a graded matrix stay apart: what
        the solver got wrong in it, and how far rounding the entries may have moved it.
        """
        algebra, xp = self.algebra, self.algebra.xp
        a, u, s, v = map(algebra.detach, (self._a, self.u, self.s, self.v))
        quotients = xp.sum(algebra.real(algebra.conj(u) * algebra.matmul(a, v)), axis=-2)
        sensitivities = xp.sum(xp.abs(u) * algebra.matmul(xp.abs(a), xp.abs(v)), axis=-2)
        rounding = 8 * algebra.eps(s)
        margins = 2 * xp.abs(quotients - s) + rounding * (sensitivities + rounding * s[..., :1])
        margins = self._and_zero(margins)
        return xp.abs(gaps.differences(self._and_zero(s))) <= rows(margins) + columns(margins)


class Rules:
    """Those of `svd`. A subclass adds results in front of the three factors."""

    def widen(self, call: Call) -> Call:
        return call.with_options(vectors=True)

    def narrow(self, call: Call, results: Sequence[Array]) -> tuple[Array, ...]:
        return tuple(results) if call.options.vectors else (results[1],)

    def reads_operands(self, call: Call) -> bool:
        return True

    def own_jvp(self, frame: Frame, point: Point, da: Array) -> tuple[Array, ...]:
        return ()

    def own_vjp(self, frame: Frame, point: Point, cotangents: Sequence[Array]) -> Array | None:
        return None

    def jvp(self, algebra: Algebra, point: Point, tangents: Sequence[Array]) -> tuple[Array, ...]:
        if tangents[0] is None or point.results[-2].shape[-1] == 0:
            return tuple(map(algebra.xp.zeros_like, point.results))
        frame = Frame(algebra, point)
        da = frame.first_order_only(tangents[0])
        return *self.own_jvp(frame, point, da), *frame.jvp(da)

    def vjp(self, algebra: Algebra, point: Point, cotangents: Sequence[Array]) -> tuple[Array, ...]:
        if point.results[-2].shape[-1] == 0:
            return (algebra.xp.zeros_like(point.operands[0]),)
        frame = Frame(algebra, point)
        for_a = total(self.own_vjp(frame, point, cotangents[:-3]), frame.vjp(*cotangents[-3:]))
        return (None if for_a is None else frame.first_order_only(for_a),)
