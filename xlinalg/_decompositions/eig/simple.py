"""Derivatives of simple eigenpairs that need none of the other vectors.

The value's comes from its own left and right vector. The vector's solves
(w - A) dv = dA v - dw v by substitution in the Schur form A = Q T Q^H, which is stable however
dependent the other vectors are.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from xlinalg._core.arrays import Array
from xlinalg._core.call import DECOMPOSITIONS, Call
from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, columns, rows


class SimplePairs(NamedTuple):
    chosen: Array
    """The eigenpairs that are served. The columns of the others are zero in what follows."""
    left: Array
    """The left vectors, with y^H v = 1."""
    factors: Array
    """Entry (j, i) is 1 / (w[i] - T[j, j]), or zero where T[j, j] is w[i]."""
    form: Array
    basis: Array


def none(algebra: Algebra, v: Array) -> SimplePairs:
    zeros = algebra.xp.zeros_like(v)
    return SimplePairs(zeros[..., 0] != 0, zeros, zeros, zeros, zeros)


def find(algebra: Algebra, call: Call, tolerance: Array, *point: Array) -> SimplePairs:
    """Serves the eigenvalues that the Schur form reproduces within `tolerance` times their gap."""
    xp, (a, w, v) = algebra.xp, point
    # The others become zero matrices, which take a solver the least time.
    needy = xp.where(xp.any(rows(tolerance) > 0, axis=-2, keepdims=True), a, 0)
    options = DECOMPOSITIONS["schur"].options(is_complex=True)
    form, basis = algebra.solve(Call("schur", options, errors="nan", device=call.device), needy)

    differences = columns(w) - rows(algebra.diagonal(form))
    distances = xp.abs(differences)
    is_own = rows(algebra.indices(w)) == xp.argmin(distances, axis=-2, keepdims=True)
    gap = xp.min(xp.where(is_own, math.inf, distances), axis=-2)
    chosen = xp.min(distances, axis=-2) < tolerance * gap
    factors = gaps.inverse_gaps(algebra, differences, is_own | ~columns(chosen))

    start = xp.astype(is_own & columns(chosen), v.dtype)
    left = algebra.matmul(basis, _substitute_adjoint(algebra, form, factors + start, start))
    left = left / xp.sum(algebra.conj(v) * left, axis=-2, keepdims=True)
    chosen = chosen & xp.all(xp.isfinite(left), axis=-2)
    left, factors = (xp.where(columns(chosen), x, 0) for x in (left, factors))
    return SimplePairs(chosen, left, factors, form, basis)


def jvp(
    algebra: Algebra, pairs: SimplePairs, v: Array, da: Array, *, vectors: bool
) -> tuple[Array, Array]:
    """dw, and dv but for a multiple of each vector. The latter is zero unless `vectors`."""
    moved = algebra.matmul(da, v)
    dw = algebra.xp.sum(algebra.conj(pairs.left) * moved, axis=-2)
    if not vectors:
        return dw, algebra.xp.zeros_like(moved)
    sources = algebra.matmul(algebra.adjoint(pairs.basis), moved - v * columns(dw))
    return dw, algebra.matmul(pairs.basis, algebra.substitute(pairs.form, pairs.factors, sources))


def vjp(
    algebra: Algebra, pairs: SimplePairs, v: Array, for_w: Array | None, for_dv: Array | None
) -> Array:
    for_moved = 0 if for_w is None else pairs.left * columns(for_w)
    if for_dv is not None:
        for_solution = algebra.matmul(algebra.adjoint(pairs.basis), for_dv)
        for_sources = _substitute_adjoint(algebra, pairs.form, pairs.factors, for_solution)
        pulled = algebra.matmul(pairs.basis, for_sources)
        along = algebra.xp.sum(algebra.conj(v) * pulled, axis=-2, keepdims=True)
        for_moved = for_moved + pulled - pairs.left * along
    return algebra.matmul(for_moved, algebra.adjoint(v))


def _substitute_adjoint(algebra: Algebra, form: Array, factors: Array, sources: Array) -> Array:
    """With the unknowns in reverse order, the adjoint system is upper triangular too."""
    xp = algebra.xp
    form = xp.flip(algebra.adjoint(form), axis=(-2, -1))
    factors, sources = (xp.flip(x, axis=-2) for x in (algebra.conj(factors), sources))
    return xp.flip(algebra.substitute(form, factors, sources), axis=-2)
