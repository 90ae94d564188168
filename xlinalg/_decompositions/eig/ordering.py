"""Sorts the results of `eig`."""

from __future__ import annotations

import functools
import math
from typing import Any

from xlinalg._adapters.operations import Operations, solve_in_steps
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._decompositions.eig.options import check_order


def solve_in_order(call: Call, a: Array, b: Array | None, order: str) -> tuple[Array, ...]:
    check_order(order)
    operands = (a,) if b is None else (a, b)
    return solve_in_steps(functools.partial(_steps, order=order), call, *operands)


def _steps(ops: Operations, call: Call, *operands: Array, order: str) -> tuple[Array, ...]:
    results = ops.solve(call, *operands)
    if 0 in results[0].shape:
        return results
    keys = _keys(ops.xp, ops.detach(results[0]), call.options.homogeneous, order.lstrip("-"))
    # Being stable, the sort leaves a conjugate pair adjacent and in its order.
    places = ops.argsort(-keys if order.startswith("-") else keys)
    return tuple([_gathered(ops, result, places) for result in results])


def _keys(xp: Any, values: Array, is_homogeneous: bool, measure: str) -> Array:
    if is_homogeneous:
        alpha, beta = values[..., 0, :], xp.real(values[..., 1, :])
        is_infinite = (beta == 0) & (alpha != 0)
        real, imaginary = xp.real(alpha) / beta, xp.imag(alpha) / beta
        real = xp.where(is_infinite, math.inf, real)
    else:
        real, imaginary = xp.real(values), xp.imag(values)
    if measure == "real":
        return real
    sizes = xp.hypot(real, imaginary)
    # A vectorised loop and its scalar tail may round the sizes of a pair differently.
    is_second = (
        (imaginary[..., 1:] < 0)
        & (imaginary[..., 1:] == -imaginary[..., :-1])
        & (real[..., 1:] == real[..., :-1])
    )
    rest = xp.where(is_second, sizes[..., :-1], sizes[..., 1:])
    return xp.concat([sizes[..., :1], rest], axis=-1)


def _gathered(ops: Operations, result: Array, places: Array) -> Array:
    if result.ndim > places.ndim:
        places = places[..., None, :]
    return ops.contiguous(ops.take(result, places))
