"""Turns a pencil into a standard problem with the same right vectors, for its derivatives.

With a shift s that is no eigenvalue and M = A - s B, the matrix C = |s| M^-1 B has the eigenvalues
t = |s| / (w - s). An infinite w becomes t = 0, so B may be singular. Let L be the derivative of an
eigenpair of C, P = M^-1 dA and Q = |s| M^-1 dB. With u = w / |s|,

    dw = (w - s) (L(P) - u L(Q))        dv = -t L(P) + t u L(Q)

An infinite eigenvalue has t u = 1, and no dw.
"""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._core.arrays import Array
from xlinalg._decompositions.eig import bases
from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, columns, rows

# In a left vector, as refinement estimates it. The derivative's own is often 30 times that.
_HOPELESS_ERROR = 1e-3


class Term(NamedTuple):
    """How the change in one operand reaches the eigenpairs."""

    solver: Array
    """Makes P of dA, or Q of dB."""
    for_values: Array
    for_vectors: Array


class Shifted(NamedTuple):
    matrix: Array
    values: Array
    differences: Array
    """Those of the values, without the digits that the shift cancels."""
    terms: tuple[Term, Term]
    pivot: Array
    """M."""


def shifted(algebra: Algebra, a: Array, b: Array, w: Array) -> Shifted:
    xp = algebra.xp
    is_infinite = xp.isinf(w)
    w = xp.where(is_infinite, 0, w)
    size, phase = _shift(algebra, is_infinite, *map(algebra.detach, (a, b, w)))
    pivot = a - rows(size * phase) * b
    solver = _inverse(algebra, pivot)
    u = w * (1 / size)
    t = gaps.inverse_gaps(algebra, u - phase, is_infinite)
    differences = xp.where(
        rows(is_infinite) | columns(is_infinite),
        gaps.differences(t),
        -gaps.differences(u) * rows(t) * columns(t),
    )
    reach = w - size * phase
    of_b = Term(solver * rows(size), -reach * u, xp.where(is_infinite, 1, t * u))
    terms = Term(solver, reach, -t), of_b
    return Shifted(algebra.matmul(of_b.solver, b), t, differences, terms, pivot)


def spoilt_pairs(algebra: Algebra, problem: Shifted, frame: bases.Frame) -> Array:
    """The eigenpairs that are lost to the errors in M^-1, as when it is all but singular."""
    xp, basis, pairs = algebra.xp, frame.basis, frame.pairs
    left = algebra.matmul(basis.shares.mT, basis.inverse)
    if pairs is not None:
        left = xp.where(rows(pairs.chosen), algebra.adjoint(pairs.left), left)
    left, pivot, solver = map(algebra.detach, (left, problem.pivot, problem.terms[0].solver))
    errors = bases.row_errors(algebra, algebra.matmul(left, solver), pivot, solver, left)
    return errors > _HOPELESS_ERROR


def _inverse(algebra: Algebra, m: Array) -> Array:
    """Keeps the zeros of a triangular matrix, which pivoting fills in unless it is an upper one."""
    xp, sizes, index = algebra.xp, algebra.xp.abs(algebra.detach(m)), algebra.indices(m)
    excess = xp.where(rows(index) > columns(index), sizes - sizes.mT, 0)
    is_lower = xp.sum(excess, axis=(-2, -1), keepdims=True) > 0
    m = xp.where(is_lower, m.mT, m)
    # The sparsest columns go first, which undoes a permutation of a triangle.
    counts = xp.sum(xp.astype(m != 0, index.dtype), axis=-2)
    order = xp.argsort(counts * m.shape[-1] + index, axis=-1)
    permutation = xp.astype(rows(index) == columns(order), m.dtype)
    inverse = algebra.matmul(permutation, algebra.inverse(algebra.matmul(m, permutation)))
    return xp.where(is_lower, inverse.mT, inverse)


def _shift(algebra: Algebra, is_infinite: Array, *point: Array) -> tuple[Array, Array]:
    """Its size, which is that of a typical eigenvalue, and the phase that keeps it far from all."""
    xp, (a, b, w) = algebra.xp, point
    peaks = [algebra.peak(algebra.peak(x)[..., 0]) for x in (a, b)]
    ratio = xp.where(peaks[0] > 0, peaks[0], 1) / xp.where(peaks[1] > 0, peaks[1], 1)
    # A smaller shift would leave M as singular as A may be, and a larger one as B.
    sizes = xp.clip(xp.where(is_infinite, 1, xp.abs(w) / ratio), algebra.eps(w) ** (1 / 3), 1)
    size = ratio * xp.exp(xp.mean(xp.log(sizes), axis=-1, keepdims=True))
    phases = xp.exp(1j * (1 + 2.4 * xp.astype(algebra.indices(w), size.dtype)))
    clearance = xp.min(xp.abs(rows(w * (1 / size)) - columns(phases)), axis=-2)
    is_best = algebra.indices(w) == xp.argmax(clearance, axis=-1, keepdims=True)
    return size, xp.sum(xp.where(is_best, phases, 0), axis=-1, keepdims=True)
