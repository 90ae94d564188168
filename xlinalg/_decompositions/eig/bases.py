"""Finds a basis of eigenvectors in which the derivatives of `eig` can be taken.

Usually that is the solver's own. But for a repeated eigenvalue a solver may return dependent
vectors: it must for a Jordan block, and it often does for a matrix of low rank. Their inverse
would spoil the derivatives of the simple eigenpairs too. A dense perturbation of the size of
rounding parts such vectors, so the basis of that neighbouring matrix stands in.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._decompositions.eig.options import Options
from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, columns, rows

# In units of rounding of the largest entry.
_PERTURBATION = 2
_HARMLESS_MISFIT = 32
# A stand-in moves the copies of an eigenvalue as one, so it must be clearly better to be taken.
_GAIN = 8
# Relative to the largest entry. Beyond it a basis would give finite but meaningless derivatives.
_HOPELESS_MISFIT = 0.05
# Relative to the largest entry, how far the perturbation is taken to move a simple eigenvalue.
_SIMPLE_REACH = 0.05


class Basis(NamedTuple):
    """Entry (j, i) of the last two relates basis vector j to the solver's eigenpair i."""

    vectors: Array
    inverse: Array
    shares: Array
    """The part of the change in value j that goes to value i."""
    inverse_gaps: Array
    """1 / (value i - value j), or zero where they are one eigenvalue."""


def find(algebra: Algebra, call: Call, a: Array, w: Array, v: Array) -> tuple[Basis, Array]:
    """The basis for `a`, whose eigenpairs are `w` and `v`, and the repeated pairs of `w`."""
    xp = algebra.xp
    inverse = algebra.inverse(v)
    repeated = _repeated_pairs(algebra, a, w, v, inverse)
    diagonal = algebra.on_diagonal(w)
    shares = xp.where(diagonal, 1, xp.zeros_like(xp.real(v)))
    differences = gaps.differences(w)
    own = Basis(v, inverse, shares, gaps.inverse_gaps(algebra, differences, repeated))
    # A Jordan block that rounding has split, by about eps^(1/2), is a neighbour already.
    close = xp.abs(differences) <= algebra.eps(w) ** 0.75 * rows(algebra.peak(w))
    doubtful = xp.any(close & ~diagonal, axis=(-2, -1), keepdims=True)

    def mended() -> Basis:
        constants = map(algebra.detach, (a, w, v, inverse))
        taken, stand_in = _stand_in(algebra, call, doubtful, *constants)
        return Basis(*(xp.where(taken, x, y) for x, y in zip(stand_in, own, strict=True)))

    return algebra.if_any(call, doubtful, mended, own), repeated


def _stand_in(algebra: Algebra, call: Call, doubtful: Array, *point: Array) -> tuple[Array, Basis]:
    """Which matrices need another basis, and that basis. It is NaN where none is good enough."""
    xp, (a, w, v, inverse) = algebra.xp, point
    peak = xp.max(xp.abs(a), axis=(-2, -1), keepdims=True)
    scale = 1 / xp.where(peak > 0, peak, 1)
    a, w = a * scale, w * scale[..., 0]
    misfit = _misfit(algebra, a, w, v, inverse)
    needy = doubtful & (misfit > _HARMLESS_MISFIT * algebra.eps(w))

    # The others become zero matrices, which take a solver the least time.
    neighbour = xp.where(needy, a + _PERTURBATION * algebra.eps(w) * _noise(algebra, a, peak), 0)
    plain = Call("eig", Options(right=True, balance=False), errors="nan", device=call.device)
    values, vectors = algebra.solve(plain, neighbour)
    inverse = algebra.inverse(vectors)
    new_misfit = _misfit(algebra, a, values, vectors, inverse)

    differences = columns(w) - rows(values)
    after = _repeated_pairs(algebra, a, values, vectors, inverse)
    same = _same_eigenvalue(algebra, xp.abs(differences), gaps.repeated_pairs(algebra, w), after)
    hopeless = xp.minimum(misfit, new_misfit) > _HOPELESS_MISFIT
    return needy & (hopeless | (_GAIN * new_misfit < misfit)), Basis(
        vectors,
        xp.where(hopeless, math.nan, inverse),
        same / xp.sum(same, axis=-2, keepdims=True),
        gaps.inverse_gaps(algebra, differences, same > 0) * scale,
    )


def _repeated_pairs(algebra: Algebra, a: Array, w: Array, v: Array, inverse: Array) -> Array:
    xp = algebra.xp
    # |y|^T |A| |x| is, like the solver's balancing, blind to a scaling of rows against columns.
    sensitivity = xp.sum(xp.abs(inverse).mT * algebra.matmul(xp.abs(a), xp.abs(v)), axis=-2)
    return gaps.repeated_pairs(algebra, w, _nan_to_infinity(algebra, sensitivity))


def _misfit(algebra: Algebra, a: Array, w: Array, v: Array, inverse: Array) -> Array:
    """How far V diag(w) V^-1 is from A."""
    error = algebra.xp.abs(algebra.matmul(v * columns(w), inverse) - a)
    return algebra.xp.max(_nan_to_infinity(algebra, error), axis=(-2, -1), keepdims=True)


def _nan_to_infinity(algebra: Algebra, x: Array) -> Array:
    return algebra.xp.where(algebra.xp.isnan(x), math.inf, x)


def _noise(algebra: Algebra, a: Array, real_model: Array) -> Array:
    """A fixed matrix without structure, which needs no random state."""
    index = algebra.xp.astype(algebra.indices(a), real_model.dtype)
    number = rows(index) * a.shape[-1] + columns(index) + 1
    return algebra.xp.sin(number * number)


def _same_eigenvalue(algebra: Algebra, distances: Array, before: Array, after: Array) -> Array:
    """One where the neighbour's value j and value i are one eigenvalue, and otherwise zero.

    `before` and `after` are the repeated pairs of the matrix and of its neighbour.
    """
    xp = algebra.xp
    after, before = (xp.astype(x, distances.dtype) for x in (after, before))
    # A long Jordan block scatters so widely that some of its values lie nearer to a simple one.
    is_stray = (xp.sum(before, axis=-2, keepdims=True) == 1) & (distances > _SIMPLE_REACH)
    homeward = xp.where(is_stray, distances + 2 * distances.shape[-1], distances)
    nearest = (homeward == xp.min(homeward, axis=-1, keepdims=True)) | (
        distances == xp.min(distances, axis=-2, keepdims=True)
    )
    nearest = xp.astype(nearest, distances.dtype)
    return xp.astype(algebra.matmul(algebra.matmul(after, nearest), before) > 0, distances.dtype)
