"""f(A) = V f(w) V^H for Hermitian A, and its derivative by the Daleckii-Krein formula.

In the eigenbasis, entry (i, j) of a change in A is multiplied by the divided difference
(f(w[i]) - f(w[j])) / (w[i] - w[j]), which tends to f' as the two meet. The diagonal is left to the
array library, as the change in f(w): that way the parameters inside f get their derivatives too.
"""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._core.arrays import Array
from xlinalg._derivatives import gaps
from xlinalg._derivatives.algebra import Algebra, columns, rows

# How many units of rounding an elementwise function is allowed.
ROUNDING = 2


class Spectrum(NamedTuple):
    w: Array
    v: Array
    mapped: Array
    """f(w)."""
    slopes: Array
    """f'(w)."""


def compose(algebra: Algebra, v: Array, mapped: Array) -> Array:
    return algebra.matmul(v * columns(mapped), algebra.adjoint(v))


def jvp(algebra: Algebra, spectrum: Spectrum, da: Array | None, dmapped: Array | None) -> Array:
    v = spectrum.v
    if dmapped is None:
        dmapped = algebra.xp.zeros_like(spectrum.mapped)
    if v.shape[-1] == 0:
        return compose(algebra, v, dmapped)
    dmapped = _first_order_only(algebra, spectrum.w, dmapped)
    if da is None:
        return compose(algebra, v, dmapped)
    change = algebra.into_basis(v, algebra.hermitian_part(da))
    change = change * divided_differences(algebra, spectrum)
    return algebra.out_of_basis(v, algebra.with_diagonal(dmapped, change))


def vjp(
    algebra: Algebra, spectrum: Spectrum, cotangent: Array, *, whole: bool = False
) -> tuple[Array, Array | None]:
    """The cotangents of A and of f(w), or the `whole` of both as that of A.

    function_gradient.cuh follows this.
    """
    xp, v = algebra.xp, spectrum.v
    if v.shape[-1] == 0:
        return xp.zeros_like(v), None if whole else xp.zeros_like(spectrum.mapped)
    for_change = _first_order_only(algebra, spectrum.w, algebra.into_basis(v, cotangent))
    for_mapped, quotients = None, divided_differences(algebra, spectrum)
    if not whole:
        for_mapped = algebra.diagonal(for_change)
        if not algebra.is_complex(spectrum.mapped):
            for_mapped = algebra.real(for_mapped)
        quotients = xp.where(algebra.on_diagonal(v), 0, quotients)
    for_change = for_change * algebra.conj(quotients)
    if not algebra.is_complex(v):
        for_change = algebra.real(for_change)
    return algebra.out_of_basis(v, algebra.hermitian_part(for_change)), for_mapped


def _first_order_only(algebra: Algebra, w: Array, x: Array) -> Array:
    if not algebra.is_tracked(w):
        return x
    return gaps.first_order_only(algebra, w, x, gaps.repeated_pairs(algebra, w))


def divided_differences(algebra: Algebra, spectrum: Spectrum) -> Array:
    """The quotient for each pair of eigenvalues, or their mean slope where that is more accurate.

    No threshold on the gap suits every f: a logarithm bends on the scale of w, a Fermi function on
    that of its temperature. So the mean slope is taken wherever it reproduces the difference of the
    values to within their rounding. The relative error is then about eps^(2/3) at worst.
    """
    xp = algebra.xp
    w, _, mapped, slopes = spectrum
    noise = ROUNDING * algebra.eps(w) * (xp.abs(mapped) + xp.abs(w * slopes))
    gap, rise = gaps.differences(w), gaps.differences(mapped)
    halves = slopes * 0.5
    mean_slope = rows(halves) + columns(halves)
    miss = xp.abs(rise - mean_slope * gap)
    bend = xp.abs(gaps.differences(slopes) * gap)
    pair_noise = rows(noise) + columns(noise)
    agrees = miss <= pair_noise
    if algebra.is_tracked(w):
        # Far apart they may agree by chance, as for an even f at w and -w, and still change at
        # different rates. There the quotient's own derivative has half the digits or more.
        agrees = agrees & (bend * algebra.eps(w) ** 0.5 < pair_noise)
    # An f that cancels, such as exp(w) - 1 near zero, is noisier than its value suggests. It shows
    # as a quotient that lies far outside the two slopes, by no more than the largest noise.
    cancels = (miss > bend) & (miss <= rows(algebra.peak(noise)))
    use_slope = agrees | cancels | (gap == 0)
    return xp.where(use_slope, mean_slope, rise * (1 / xp.where(use_slope, 1, gap)))
