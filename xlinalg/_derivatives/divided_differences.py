"""(f(w[i]) - f(w[j])) / (w[i] - w[j]) for each pair of eigenvalues, which tends to f' as they meet.

All that is known of f are its values and slopes at the eigenvalues. No threshold on the gap suits
every f: a logarithm bends on the scale of w, a Fermi function on that of its temperature. So the
mean slope is taken wherever it reproduces the difference of the values to within their rounding.
The relative error is then about eps^(2/3) at worst.
"""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._core.arrays import Array
from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, columns, rows

# How many units of rounding an elementwise function is allowed.
ROUNDING = 2


class Differences(NamedTuple):
    values: Array
    by_slope: Array
    """The pairs that took the mean slope."""
    noise: Array
    """The rounding in the difference of each pair's values."""


def find(algebra: Algebra, w: Array, mapped: Array, slopes: Array) -> Differences:
    """function_gradient.cuh follows this, for first derivatives."""
    xp, eps = algebra.xp, algebra.eps(w)
    noise = ROUNDING * eps * (xp.abs(mapped) + xp.abs(w * slopes))
    gap, rise = gaps.differences(w), gaps.differences(mapped)
    mean_slope = _sums(slopes * 0.5)
    excess = rise - mean_slope * gap
    miss, bend = xp.abs(excess), xp.abs(gaps.differences(slopes) * gap)
    # An f that cancels, such as exp(w) - 1 near zero, is noisier than its value suggests. It shows
    # as a quotient that lies outside the two slopes. So does an inflection between the pair, but by
    # more than the pair's slopes make of so small a part of their scale.
    hidden = xp.minimum(algebra.peak(noise), eps ** (2 / 3) * xp.abs(slopes) * scales(algebra, w))
    cancels = (miss > bend) & (miss <= _sums(hidden * 0.5))
    by_slope = (miss <= _sums(noise)) | cancels | (gap == 0)
    values = xp.where(by_slope, mean_slope, rise * gaps.inverse_gaps(algebra, gap, by_slope))
    if algebra.is_tracked(w):
        values = _with_own_derivative(algebra, w, mapped, slopes, values, by_slope)
    return Differences(values, by_slope, _sums(noise))


def scales(algebra: Algebra, w: Array) -> Array:
    """On which f is presumed to bend: |w|, and at least one if the matrix is that large."""
    return algebra.xp.maximum(algebra.xp.abs(w), algebra.xp.clip(algebra.peak(w), max=1))


def _with_own_derivative(algebra: Algebra, w: Array, *samples: Array) -> Array:
    """The same values, with the derivative that a second derivative of f(A) needs.

    Far apart, slope and quotient may agree by chance, as for cos at 0 and 2 pi, and still change at
    different rates. There the quotient's rate is the right one.
    """
    xp, eps, (mapped, slopes, values, by_slope) = algebra.xp, algebra.eps(w), samples
    gap = gaps.differences(w)
    distance, step, size = xp.abs(gap), xp.abs(gaps.differences(slopes)), _sums(xp.abs(slopes))
    reach = eps ** (1 / 6) * xp.clip(algebra.peak(w), max=1) + eps ** (1 / 3) * xp.abs(w)
    is_level = step <= eps ** (1 / 4) * size
    # Slopes that differ a little, and by more than rounding, are no coincidence.
    is_near = (distance <= _sums(reach * 0.5)) | (is_level & (step > 64 * eps * size))
    by_chance = by_slope & ~is_near
    is_far = by_chance & (distance > eps ** (1 / 6))
    excess = gaps.differences(mapped) - algebra.detach(values) * gap
    drift = (excess - algebra.detach(excess)) * gaps.inverse_gaps(algebra, gap, ~is_far)
    values = xp.where(is_far, algebra.detach(values) + drift, values)
    # In a tiny matrix nothing tells a flat f from one that oscillates on the matrix's scale.
    is_unknown = by_chance & ~is_far & ~is_level
    return gaps.without_derivative(algebra, w, values, xp.any(is_unknown, axis=(-2, -1)))


def _sums(x: Array) -> Array:
    return rows(x) + columns(x)
