"""Finds a basis of eigenvectors in which the derivatives of `eig` can be taken.

Usually that is the solver's own. But for a repeated eigenvalue a solver may return dependent
vectors: it must for a Jordan block, and it often does for a matrix of low rank. A dense
perturbation of the size of rounding parts such vectors, so the basis of that neighbouring matrix
stands in. Either basis may be too ill-conditioned for the simple eigenpairs, whose own derivatives
are harmless. A trial finds those, and they are left to `simple`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._decompositions.eig import simple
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
# In units of n eps, the backward error in the trial from which a pair is left to `simple`.
_HARMLESS_ERROR = 8
# Relative to its gap, how far the Schur form may put an eigenvalue from where the solver did.
_AGREEMENT = 0.01
# A pencil's matrix is itself computed, and a disagreement may be the only sign of its errors.
_PENCIL_AGREEMENT = 3e-4


class Basis(NamedTuple):
    """Entry (j, i) of the last two relates basis vector j to the solver's eigenpair i."""

    vectors: Array
    inverse: Array
    shares: Array
    """The part of the change in value j that goes to value i."""
    inverse_gaps: Array
    """1 / (value i - value j), or zero where they are one eigenvalue."""


class Frame(NamedTuple):
    basis: Basis
    pairs: simple.SimplePairs | None
    """Those that do without the basis."""
    lost: Array
    """The eigenpairs whose derivative cannot be found, and is NaN."""
    rough: Array
    """The matrices whose second derivatives are NaN."""


def find(algebra: Algebra, call: Call, a: Array, w: Array, v: Array, differences: Array) -> Frame:
    """For `a`, whose eigenpairs are `w` and `v`. `differences` are those of `w`."""
    xp = algebra.xp
    inverse, diagonal = algebra.inverse(v), algebra.on_diagonal(w)
    point = [algebra.detach(x) for x in (a, w, v, inverse)]
    # The cap keeps a nearly defective eigenvalue from swallowing its distant neighbours.
    near = xp.abs(differences) <= algebra.eps(w) ** 0.5 * rows(algebra.peak(w))
    repeated = algebra.if_any(
        call, near & ~diagonal, lambda: near & _unresolved_pairs(algebra, *point), near
    )
    is_copy = xp.any(repeated & ~diagonal, axis=-2)
    shares = xp.where(diagonal, 1, xp.zeros_like(xp.real(v)))
    basis = Basis(v, inverse, shares, gaps.inverse_gaps(algebra, differences, repeated))
    own = Frame(basis, None, xp.zeros_like(is_copy), xp.any(is_copy, axis=-1))
    if call.options.independent:
        return own
    own = own._replace(pairs=simple.none(algebra, v))
    # A short left vector cannot magnify rounding much. A failed matrix has NaN for its values.
    is_long = ~(algebra.peak(inverse)[..., 0] <= w.shape[-1]) & ~xp.isnan(w)
    frame: Frame = algebra.if_any(
        call, is_copy | is_long, lambda: _mended(algebra, call, own, repeated, *point), own
    )
    return frame


def _mended(algebra: Algebra, call: Call, own: Frame, repeated: Array, *point: Array) -> Frame:
    xp, (a, w, v, inverse) = algebra.xp, point
    copies, is_solved = repeated & ~algebra.on_diagonal(w), ~xp.isnan(w)
    is_copy = xp.any(copies, axis=-2)
    # A Jordan block that rounding has split, by about eps^(1/2), is a neighbour already.
    close = xp.abs(gaps.differences(w)) <= algebra.eps(w) ** 0.75 * rows(algebra.peak(w))
    doubtful = xp.any(copies & close, axis=(-2, -1), keepdims=True)

    def with_stand_in() -> tuple[Array, Basis, Array]:
        taken, stand_in, is_mixed = _stand_in(algebra, call, doubtful, *point)
        return taken[..., 0], _choose(algebra, taken, stand_in, own.basis), taken[..., 0] & is_mixed

    untouched = xp.zeros_like(doubtful[..., 0]), own.basis, own.lost
    taken, basis, is_mixed = algebra.if_any(call, doubtful, with_stand_in, untouched)
    errors = _trial(algebra, *point, algebra.detach(own.basis.inverse_gaps))
    # A triangular matrix's pairs are far better determined than a backward error can show.
    slips = row_errors(algebra, inverse, v, inverse, algebra.with_diagonal(xp.ones_like(w), 0.0))
    doubt = _forward_error(algebra, call, inverse, slips)
    is_poor = (errors > _HARMLESS_ERROR * w.shape[-1] * algebra.eps(w)) | (doubt > 0)
    harmed = is_solved & ~is_copy & (taken | is_poor)
    is_void = is_solved[..., :1] & ~xp.all(xp.isfinite(basis.inverse), axis=(-2, -1))[..., None]

    def with_simple_pairs() -> Frame:
        limit = _PENCIL_AGREEMENT if call.options.generalized else _AGREEMENT
        tolerance = xp.where(taken, _AGREEMENT, xp.clip(xp.maximum(errors, doubt), max=limit))
        pairs = simple.find(algebra, call, xp.where(harmed, tolerance, 0), a, w, v)
        rest = ~pairs.chosen
        # Copies of one eigenvalue that no basis spans have no derivative but that of their mean.
        is_one = xp.all(repeated | ~(rows(rest) & columns(rest)), axis=(-2, -1))[..., None]
        forward = doubt if call.options.generalized else slips
        is_noise = harmed & ~taken & (xp.maximum(errors, forward) > _HOPELESS_MISFIT)
        return Frame(
            _choose(algebra, rows(is_void), _remainder(algebra, v, pairs), basis),
            pairs,
            rest & xp.where(is_void, ~(is_one & is_copy), is_noise | is_mixed),
            own.rough | xp.any(pairs.chosen | is_void, axis=-1),
        )

    frame: Frame = algebra.if_any(
        call, harmed | is_void, with_simple_pairs, own._replace(basis=basis, lost=is_mixed)
    )
    return frame


def row_errors(algebra: Algebra, x: Array, matrix: Array, inverse: Array, product: Array) -> Array:
    """The relative error in each row of a solution of X matrix = product, by refining it once."""
    correction = algebra.matmul(algebra.matmul(x, matrix) - product, inverse)
    return _nan_to_infinity(algebra, algebra.peak(correction) / algebra.peak(x))[..., 0]


def _forward_error(algebra: Algebra, call: Call, inverse: Array, slips: Array) -> Array:
    """What the basis may cost any pair, or zero if that is under half of the digits."""
    xp, eps, error = algebra.xp, algebra.eps(slips), algebra.peak(slips)
    if call.options.generalized:
        # A matrix may owe long left vectors to a harmless scaling, which its solver balances.
        error = xp.maximum(error, eps * algebra.peak(algebra.peak(inverse)[..., 0]))
    return xp.where(error > eps**0.5, error, 0)


def _choose(algebra: Algebra, flags: Array, first: Basis, second: Basis) -> Basis:
    return Basis(*(algebra.xp.where(flags, x, y) for x, y in zip(first, second, strict=True)))


def _remainder(algebra: Algebra, v: Array, pairs: simple.SimplePairs) -> Basis:
    """Moves the other eigenvalues as one, by the change in the trace that the pairs leave over."""
    xp = algebra.xp
    identity = algebra.with_diagonal(xp.ones_like(v[..., 0]), 0.0)
    rest = xp.where(pairs.chosen, 0, xp.ones_like(xp.real(v[..., 0])))
    shares = rest / xp.clip(xp.sum(rest, axis=-1, keepdims=True), min=1)
    projector = identity - algebra.matmul(v, algebra.adjoint(pairs.left))
    return Basis(identity, projector, columns(shares), xp.zeros_like(v))


def _trial(algebra: Algebra, a: Array, *point: Array) -> Array:
    """For each simple pair, the backward error with which V solves (w - A) dv + dw v = r."""
    xp, (w, v, inverse, inverse_gaps) = algebra.xp, point
    peak = xp.max(xp.abs(a), axis=(-2, -1), keepdims=True)
    r = xp.sin(xp.astype(algebra.indices(a) + 1, peak.dtype) ** 2)
    dw = xp.sum(inverse * columns(r), axis=-1)
    dv = algebra.matmul(v, rows(dw) * inverse_gaps)
    residual = dv * columns(w) - algebra.matmul(a, dv) + v * columns(dw) - rows(r)
    sizes = 1 + xp.abs(dw) + xp.max(xp.abs(dv), axis=-2) * peak[..., 0]
    return _nan_to_infinity(algebra, xp.max(xp.abs(residual), axis=-2) / sizes)


def _stand_in(
    algebra: Algebra, call: Call, doubtful: Array, *point: Array
) -> tuple[Array, Basis, Array]:
    """Which matrices need another basis, that basis, and the eigenvalues that it mixes up.

    It is NaN where none is good enough.
    """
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
    after = gaps.repeated_pairs(algebra, values, _sensitivity(algebra, a, vectors, inverse))
    before = gaps.repeated_pairs(algebra, w)
    same = _same_eigenvalue(algebra, xp.abs(differences), before, after)
    is_mixed = xp.sum(same, axis=-2) != xp.sum(xp.astype(before, same.dtype), axis=-2)
    hopeless = xp.minimum(misfit, new_misfit) > _HOPELESS_MISFIT
    basis = Basis(
        vectors,
        xp.where(hopeless, math.nan, inverse),
        same / xp.sum(same, axis=-2, keepdims=True),
        gaps.inverse_gaps(algebra, differences, same > 0) * scale,
    )
    return needy & (hopeless | (_GAIN * new_misfit < misfit)), basis, is_mixed


def _unresolved_pairs(algebra: Algebra, a: Array, w: Array, v: Array, inverse: Array) -> Array:
    xp = algebra.xp
    residual = xp.sqrt(xp.abs(algebra.matmul(inverse, algebra.matmul(a, v) - v * columns(w))))
    # The product of entries (i, j) and (j, i) does not depend on the vectors' lengths.
    shift = gaps.shifts(algebra, w, residual * residual.mT)
    return gaps.unresolved_pairs(algebra, w, shift, 2 * _sensitivity(algebra, a, v, inverse))


def _sensitivity(algebra: Algebra, a: Array, v: Array, inverse: Array) -> Array:
    xp = algebra.xp
    # |y|^T |A| |x| is, like the solver's balancing, blind to a scaling of rows against columns.
    sensitivity = xp.sum(xp.abs(inverse).mT * algebra.matmul(xp.abs(a), xp.abs(v)), axis=-2)
    return _nan_to_infinity(algebra, sensitivity)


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
