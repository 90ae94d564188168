"""Results that are cut or padded from a solver's, in Array API operations.

Being above the adapters, they serve every array library and are differentiated by it.
"""

from __future__ import annotations

import math
from typing import Any

import array_api_compat

from xlinalg._problem import Array


def homogeneous(values: Array) -> Array:
    """The values of a standard problem as (alpha, beta) rows. A failed matrix stays all NaN."""
    xp = array_api_compat.array_namespace(values)
    return xp.stack([values, xp.where(xp.isnan(values), values, xp.ones_like(values))], axis=-2)


def within(results: tuple[Array, ...], low: float, high: float) -> tuple[Array, ...]:
    """The ascending values in (low, high], and their vectors if there are any.

    A failed matrix has no say in how many those are, and stays NaN.
    """
    values = results[0]
    if array_api_compat.is_dask_array(values):
        raise TypeError(
            "subset_by_value gives a shape that depends on the data, which a lazy Dask array "
            "cannot have: use subset_by_index"
        )
    xp = array_api_compat.array_namespace(values)
    first, count = _positions(xp, values, low, high)
    steps = xp.arange(count, dtype=first.dtype, device=array_api_compat.device(values))
    indices = first[..., None] + steps
    return (
        xp.take_along_axis(values, indices, axis=-1),
        *(xp.take_along_axis(vectors, indices[..., None, :], axis=-1) for vectors in results[1:]),
    )


def _positions(xp: Any, values: Array, low: float, high: float) -> tuple[Array, int]:
    """Each matrix's first index in the interval, and the count that they have in common."""
    largest, n = float(xp.finfo(values.dtype).max), values.shape[-1]
    low, high = (x if abs(x) <= largest else math.copysign(math.inf, x) for x in (low, high))
    first = xp.asarray(xp.count_nonzero(values <= low, axis=-1))
    if 0 in values.shape:
        return first, 0
    # NaN is outside every comparison, so a failed matrix counts n in one and 0 in the other.
    at_least = xp.count_nonzero(values <= high, axis=-1) - first
    at_most = n - xp.count_nonzero(values > high, axis=-1) - first
    try:
        most, fewest = int(xp.max(at_least)), int(xp.min(at_most))
    except TypeError as error:
        error.add_note("subset_by_value needs concrete values: when tracing, use subset_by_index")
        raise
    if fewest < most:
        raise ValueError(
            f"the number of eigenvalues in ({low}, {high}] differs across the stack, from "
            f"{fewest} to {most}, so they do not fit one array: use subset_by_index, or solve "
            "for all of them and mask"
        )
    return first, fewest
