"""The derivative of an inverse Y, which is -Y dV Y."""

from __future__ import annotations

from collections.abc import Sequence

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import Point
from xlinalg._derivatives.algebra import Algebra


def widen(call: Call) -> Call:
    return call


def narrow(call: Call, results: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(results)


def reads_operands(call: Call) -> bool:
    return False


def jvp(algebra: Algebra, point: Point, tangents: Sequence[Array]) -> tuple[Array, ...]:
    if tangents[0] is None:
        return (algebra.xp.zeros_like(point.results[0]),)
    return (_between(algebra, point.results[0], tangents[0]),)


def vjp(algebra: Algebra, point: Point, cotangents: Sequence[Array]) -> tuple[Array, ...]:
    if cotangents[0] is None:
        return (None,)
    return (_between(algebra, algebra.adjoint(point.results[0]), cotangents[0]),)


def _between(algebra: Algebra, inverse: Array, change: Array) -> Array:
    return -algebra.matmul(inverse, algebra.matmul(change, inverse))
