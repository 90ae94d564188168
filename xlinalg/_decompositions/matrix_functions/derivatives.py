"""The derivatives of `sqrtm`, `logm` and `expm`, which are those functions of a larger matrix:

    f([[A, E], [0, A]]) = [[f(A), L(A, E)], [0, f(A)]],

where L(A, E) is the derivative at A along E (Mathias, 1996). No eigenvector enters, so it holds
for defective matrices, and to any order.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from xlinalg._adapters import solve
from xlinalg._adapters.symmetric_map import apply_symmetric
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import Point
from xlinalg._derivatives.algebra import Algebra


def widen(call: Call) -> Call:
    return call


def narrow(call: Call, results: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(results)


def reads_operands(call: Call) -> bool:
    return True


def jvp(algebra: Algebra, point: Point, tangents: Sequence[Array]) -> tuple[Array, ...]:
    if tangents[0] is None:
        return (algebra.xp.zeros_like(point.results[0]),)
    along_transpose = functools.partial(_along_transpose, algebra, point)
    return (apply_symmetric(algebra.xp, along_transpose, tangents[0].mT),)


def vjp(algebra: Algebra, point: Point, cotangents: Sequence[Array]) -> tuple[Array, ...]:
    if cotangents[0] is None:
        return (None,)
    # Not L(A^H, G), which is on another branch where an eigenvalue is negative.
    return (algebra.adjoint(_along_transpose(algebra, point, algebra.conj(cotangents[0]))),)


def _along_transpose(algebra: Algebra, point: Point, direction: Array) -> Array:
    """L(A, E^T), which as a linear map of E is its own transpose."""
    xp, call, (a,), (value,) = algebra.xp, point.call, point.operands, point.results
    n = a.shape[-1]
    if n == 0:
        return direction
    # The direction gets a size at which it neither drowns in A nor adds squarings.
    size = 1 / n if call.name == "expm" else _peak(algebra, a) / n
    length = _peak(algebra, direction)
    top = xp.concat([a, direction.mT / length * size], axis=-1)
    block = xp.concat([top, xp.concat([xp.zeros_like(a), a], axis=-1)], axis=-2)
    # A GPU's route may not reach twice the order.
    route = "lapack" if call.route and call.route.startswith("lapack") else None
    doubled = call.with_options(copies=2 * call.options.copies)
    (result,) = solve(doubled._replace(errors="nan", route=route, progress=False), block)
    derivative = result[..., :n, n:] / size * length
    if call.name == "expm" or not algebra.is_complex(a):
        return derivative
    # Rounding can put an eigenvalue on the other side of the negative axis than it was before.
    gaps = xp.concat([result[..., :n, :n] - value, result[..., n:, n:] - value], axis=-1)
    allowed = algebra.eps(a) ** 0.5 * (_peak(algebra, value) + (call.name == "logm"))
    is_same = xp.all(xp.abs(gaps) <= allowed, axis=(-2, -1), keepdims=True)
    return derivative * xp.where(is_same, xp.ones_like(allowed), xp.nan)


def _peak(algebra: Algebra, x: Array) -> Array:
    """The power of two below each matrix's largest entry, which has no derivative."""
    xp = algebra.xp
    peak = xp.max(xp.abs(x), axis=(-2, -1), keepdims=True)
    return 2.0 ** xp.floor(xp.log2(xp.where(peak == 0, xp.ones_like(peak), peak)))
