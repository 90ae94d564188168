"""Makes whole Hermitian matrices from the triangle that a solver reads."""

from __future__ import annotations

from xlinalg._adapters.operations import Operations
from xlinalg._core.arrays import Array


def adjoint(x: Array) -> Array:
    return x.conj().swapaxes(-1, -2)


def change_of(ops: Operations, x: Array) -> Array:
    """Zero, with the derivatives of `x`."""
    return x - ops.detach(x)


def whole_matrices(ops: Operations, x: Array, lower: bool) -> Array:
    """As for `eigh`, changes are taken to be Hermitian, and so gradients are."""
    whole = _mirrored(ops, x, lower)
    if not ops.is_tracked(x):
        return whole
    # The other triangle may hold NaN, which no difference cancels.
    change = change_of(ops, ops.xp.where(ops.xp.isfinite(x), x, whole))
    return ops.detach(whole) + (change + adjoint(change)) * 0.5


def values_above(ops: Operations, x: Array, lower: bool) -> Array:
    """For each matrix n constants, a little above all its eigenvalues.

    They are for padding its diagonal. Far larger ones would spoil its accuracy, and equal ones its
    second derivatives.
    """
    xp, n = ops.xp, x.shape[-1]
    sums = xp.sum(xp.abs(_mirrored(ops, ops.detach(x), lower)), axis=-1)
    norms = xp.max(sums, axis=-1, keepdims=True)
    return xp.where(norms == 0, 1, norms) * (
        1.125 + xp.astype(ops.indices(n), sums.dtype) / (8 * n)
    )


def with_diagonal(ops: Operations, x: Array, where: Array, diagonal: Array) -> Array:
    """`x`, with those entries of its diagonal replaced for which `where` is true."""
    index = ops.indices(x.shape[-1])
    replaced = (index[:, None] == index) & where[..., None, :]
    return ops.xp.where(replaced, ops.xp.astype(diagonal, x.dtype)[..., None, :], x)


def _mirrored(ops: Operations, x: Array, lower: bool) -> Array:
    xp, index = ops.xp, ops.indices(x.shape[-1])
    whole = xp.where(index[:, None] > index if lower else index[:, None] < index, x, adjoint(x))
    if x.dtype not in (xp.complex64, xp.complex128):
        return whole
    return xp.where(index[:, None] == index, xp.astype(xp.real(x), x.dtype), whole)
