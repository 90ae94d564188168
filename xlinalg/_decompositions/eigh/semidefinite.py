"""Pencils with a semidefinite b, by Löwdin's canonical orthogonalisation.

With b = U S U^H, the kept columns of X = U S^(-1/2) are a basis in which b is the identity. The
other columns are zero, and the reduced a gets values above its spectrum in their places. So the
pairs that are left out come last, and no shape depends on the data.

The reduced problem is solved as a pencil, whose second matrix is a multiple of the identity. That
matrix carries the derivative with respect to b, and is made negative where b is indefinite. So the
second solve reports every failure, at the batch index of the call, and only it may wait.
"""

from __future__ import annotations

import math

from xlinalg._adapters.operations import Operations
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import decomposition_of
from xlinalg._decompositions.eigh.options import Options
from xlinalg._stages.triangle import (
    adjoint,
    change_of,
    values_above,
    whole_matrices,
    with_diagonal,
)

# Times n eps and the largest eigenvalue, how far below zero rounding may put one of b's.
_ROUNDING = 4


def solve_semidefinite(
    ops: Operations, call: Call, a: Array, b: Array, rtol: float
) -> tuple[Array, ...]:
    xp, options = ops.xp, call.options
    a, b = ops.operands(call, a, b)
    if 0 in a.shape or 0 in b.shape:
        return ops.solve(call, a, b)
    a, b = whole_matrices(ops, a, options.lower), whole_matrices(ops, b, options.lower)
    spectrum = ops.solve(_call_for_b(call), b)
    s, u = ops.detach(spectrum[0]), ops.detach(spectrum[1])
    largest = s[..., -1:]
    kept = (s > rtol * largest) & (s > 0)
    rounding = _ROUNDING * s.shape[-1] * float(xp.finfo(s.dtype).eps)
    is_indefinite = s[..., :1] < -max(rtol, rounding) * largest

    # In units of the middle of b's kept spectrum, the reduced a stays within range.
    least = xp.min(xp.where(kept, s, math.inf), axis=-1, keepdims=True)
    unit = xp.where(kept[..., -1:], xp.sqrt(least) * xp.sqrt(largest), 1)
    roots = xp.sqrt(xp.where(kept, s / unit, 0))
    basis = u * xp.where(kept, 1 / roots, 0)[..., None, :]
    # That is b X, with which types 2 and 3 become the pencil (b a b, b).
    image = basis if options.pencil_type == 1 else u * roots[..., None, :]
    weight = unit if options.pencil_type == 1 else 1 / unit
    metric = with_diagonal(
        ops, xp.zeros_like(u), xp.ones_like(kept), xp.where(is_indefinite, -weight, weight)
    )

    if ops.is_tracked(b):
        # Differentiating U and S would go wrong at b's repeated eigenvalues. Instead X stays as it
        # is, and is projected into the kept space, which moves with b.
        basis = basis + ops.matmul(change_of(ops, _projector(ops, b, spectrum, kept)), basis)
        moved = ops.matmul(b * (1 / unit)[..., None], basis)
        image = basis if options.pencil_type == 1 else image + change_of(ops, moved)
        metric = metric + change_of(ops, ops.matmul(adjoint(basis), moved)) * weight[..., None]

    reduced = ops.matmul(adjoint(image), ops.matmul(a, image))
    reduced = with_diagonal(ops, reduced, ~kept, values_above(ops, reduced, True))
    w, *vectors = ops.solve(call.with_options(lower=True, pencil_type=1), reduced, metric)

    first, last = options.subset or (0, s.shape[-1] - 1)
    left_out = ~xp.flip(kept, axis=-1)[..., first : last + 1] & ~xp.isnan(w)
    w = xp.where(left_out, math.inf, w)
    if not vectors:
        return (w,)
    if options.pencil_type != 1:
        basis = image if options.pencil_type == 3 else basis * weight[..., None]
    return w, xp.where(left_out[..., None, :], 0, ops.matmul(basis, vectors[0]))


def _call_for_b(call: Call) -> Call:
    route = call.route
    if route is not None and not call.options.vectors:
        # The method that was named may give no vectors, where another of its group does.
        route = {m.name: m.route for m in decomposition_of(call).methods}.get(route, route)
    return Call(call.name, Options(vectors=True), errors="nan", route=route, device=call.device)


def _projector(ops: Operations, b: Array, spectrum: tuple[Array, ...], kept: Array) -> Array:
    def step(s: Array) -> Array:
        return ops.xp.where(kept, ops.xp.ones_like(s), 0)

    return ops.adapter.recompose(b, *spectrum, step(spectrum[0]), step)
