"""Lets JAX transpose a linear map that it cannot see into, such as one that calls a solver."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import array_api_compat

from xlinalg._core.arrays import Array


def apply_symmetric(xp: Any, linear_map: Callable[[Array], Array], x: Array) -> Array:
    """``linear_map(x)``, for a differentiable map M with sum(y * M(x)) = sum(x * M(y))."""
    if not array_api_compat.is_jax_namespace(xp):
        return linear_map(x)
    # Only a linear solve can be given its transpose and still be mapped and differentiated. So M
    # poses as a block of [[M, I], [I, 0]], which is the inverse of [[0, I], [I, -M]].
    return linear_solve(
        lambda pair: xp.stack([pair[1], pair[0] - linear_map(pair[1])]),
        xp.stack([x, xp.zeros_like(x)]),
        lambda _, pair: xp.stack([linear_map(pair[0]) + pair[1], pair[0]]),
        symmetric=True,
    )[0]


def linear_solve(*arguments: Any, **options: Any) -> Array:
    """`jax.lax.custom_linear_solve`, whose result need not reach the loss."""
    import jax

    solution = jax.lax.custom_linear_solve(*arguments, **options)
    if jax.__version_info__ >= (0, 10):
        return solution
    # JAX 0.6 fails on a cotangent that is symbolically zero. The barrier makes it an array.
    return jax.lax.optimization_barrier(solution)
