"""Subsets by value, cut from a solver's results, in Array API operations.

Being above the adapters, they serve every array library and are differentiated by it.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import array_api_compat

from xlinalg._adapters import adapter_for
from xlinalg._core.arrays import Array
from xlinalg._decompositions.eigh.interval import common_slice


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
    n, largest = values.shape[-1], float(xp.finfo(values.dtype).max)
    if 0 in values.shape:
        return tuple(result[..., :0] for result in results)
    low, high = (x if abs(x) <= largest else math.copysign(math.inf, x) for x in (low, high))
    on_gpu = getattr(adapter_for(values), "on_gpu", None)
    if on_gpu and (wanted := on_gpu(values, functools.partial(common_slice, interval=(low, high)))):
        return _sliced(xp, results, wanted)

    # NaN is outside every comparison, so a failed matrix has nothing below and nothing above.
    below = xp.asarray(xp.count_nonzero(values <= low, axis=-1))
    above = xp.count_nonzero(values > high, axis=-1)
    least, most = _extremes(xp, below * (n + 1) + above)
    if least == most:
        first, beyond = divmod(least, n + 1)
        return _sliced(xp, results, slice(first, n - beyond))

    count = _extremes(xp, n - above - below)[0]
    most = _extremes(xp, xp.count_nonzero(values <= high, axis=-1) - below)[1]
    if count < most:
        raise ValueError(
            f"the number of eigenvalues in ({low}, {high}] differs across the stack, from "
            f"{count} to {most}, so they do not fit one array: use subset_by_index, or solve "
            "for all of them and mask"
        )
    steps = xp.arange(count, dtype=below.dtype, device=array_api_compat.device(values))
    indices = below[..., None] + steps
    return (
        xp.take_along_axis(values, indices, axis=-1),
        *(xp.take_along_axis(vectors, indices[..., None, :], axis=-1) for vectors in results[1:]),
    )


def _sliced(xp: Any, results: tuple[Array, ...], wanted: slice) -> tuple[Array, ...]:
    """For the same indices in every matrix, where it takes a fraction of the time of gathering."""
    if wanted == slice(0, results[0].shape[-1]):
        return results
    return tuple(xp.astype(x[..., wanted], x.dtype, copy=True) for x in results)


def _extremes(xp: Any, counts: Array) -> tuple[int, int]:
    try:
        if counts.ndim == 0:
            only = int(counts)
            return only, only
        return int(xp.min(counts)), int(xp.max(counts))
    except TypeError as error:
        error.add_note("subset_by_value needs concrete values: when tracing, use subset_by_index")
        raise
