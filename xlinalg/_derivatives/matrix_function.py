"""f(A) = V f(w) V^-1, and its derivative by the Daleckii-Krein formula.

In the eigenbasis, entry (i, j) of a change in A is multiplied by the divided difference of f at
w[i] and w[j]. The diagonal is left to the array library, as the change in f(w): that way the
parameters inside f get their derivatives too, and so does an f that couples the values.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from xlinalg._core.arrays import Array
from xlinalg._derivatives import divided_differences, gaps
from xlinalg._derivatives.algebra import Algebra, Step, columns, rows

# The estimated relative error from which a general matrix's derivative is NaN. It errs high.
_HOPELESS_ERROR = 0.03


class Spectrum(NamedTuple):
    w: Array
    v: Array
    mapped: Array
    """f(w)."""
    slopes: Array
    """f'(w), if f is elementwise."""
    check: Array | None = None
    """The same from another seed, to tell whether it is. None if that is known."""
    inverse: Array | None = None
    """V^-1, or None for a Hermitian matrix."""


def slopes_from(xp: Any, pull_back: Step, w: Array, mapped: Array) -> tuple[Array, Array]:
    """A spectrum's `slopes` and `check`. `pull_back` is that of f, in torch's convention."""
    ones, signs = xp.ones_like(mapped), _signs(xp, w)
    if xp.isdtype(w.dtype, "complex floating"):
        # Only a holomorphic f commutes with the factor i.
        return pull_back(ones).conj(), (pull_back(ones * signs * 1j) * signs * -1j).conj()
    if not xp.isdtype(mapped.dtype, "complex floating"):
        return pull_back(ones), pull_back(ones * signs) * signs
    slopes, check = (pull_back(seed) + 1j * pull_back(1j * seed) for seed in (ones, ones * signs))
    return slopes, check * signs


def _signs(xp: Any, w: Array) -> Array:
    index = xp.arange(w.shape[-1], device=getattr(w, "device", None))
    return xp.astype(1 - 2 * (index % 2), w.dtype)


def compose(algebra: Algebra, v: Array, mapped: Array, inverse: Array | None = None) -> Array:
    return algebra.matmul(v * columns(mapped), algebra.adjoint(v) if inverse is None else inverse)


def jvp(algebra: Algebra, spectrum: Spectrum, da: Array | None, dmapped: Array | None) -> Array:
    v, inverse = spectrum.v, spectrum.inverse
    if dmapped is None:
        dmapped = algebra.xp.zeros_like(spectrum.mapped)
    if v.shape[-1] == 0:
        return compose(algebra, v, dmapped, inverse)
    dmapped = _first_order_only(algebra, spectrum.w, dmapped)
    if da is None:
        return compose(algebra, v, dmapped, inverse)
    if inverse is None:
        inverse, da = algebra.adjoint(v), algebra.hermitian_part(da)
    change = algebra.matmul(inverse, algebra.matmul(da, v)) * _quotients(algebra, spectrum)
    return algebra.matmul(algebra.matmul(v, algebra.with_diagonal(dmapped, change)), inverse)


def vjp(
    algebra: Algebra, spectrum: Spectrum, cotangent: Array, *, whole: bool = False
) -> tuple[Array, Array | None]:
    """The cotangents of A and of f(w), or the `whole` of both as that of A.

    function_gradient.cuh follows this, for Hermitian matrices.
    """
    xp, v, inverse = algebra.xp, spectrum.v, spectrum.inverse
    if v.shape[-1] == 0:
        return xp.zeros_like(v), None if whole else xp.zeros_like(spectrum.mapped)
    left = v if inverse is None else algebra.adjoint(inverse)
    for_change = algebra.matmul(algebra.adjoint(v), algebra.matmul(cotangent, left))
    for_change = _first_order_only(algebra, spectrum.w, for_change)
    for_mapped, quotients = None, _quotients(algebra, spectrum)
    if not whole:
        for_mapped = algebra.diagonal(for_change)
        if not algebra.is_complex(spectrum.mapped):
            for_mapped = algebra.real(for_mapped)
        quotients = xp.where(algebra.on_diagonal(v), 0, quotients)
    for_change = for_change * algebra.conj(quotients)
    if not algebra.is_complex(v):
        for_change = algebra.real(for_change)
    if inverse is None:
        for_change = algebra.hermitian_part(for_change)
    return algebra.matmul(algebra.matmul(left, for_change), algebra.adjoint(v)), for_mapped


def own_slopes(algebra: Algebra, spectrum: Spectrum) -> Array:
    """Of a Hermitian matrix: the limit of each value's quotient with its nearest neighbour.

    If f couples the values, as softmax does, a seed also pulls back a term from all the others.
    That term is smooth in w, so opposite seeds at two close neighbours cancel it.
    """
    xp, w, check = algebra.xp, spectrum.w, spectrum.check
    if check is None or w.shape[-1] < 2:
        return spectrum.slopes
    means, distances = (check[..., 1:] + check[..., :-1]) * 0.5, w[..., 1:] - w[..., :-1]
    inner = xp.where(distances[..., :-1] < distances[..., 1:], means[..., :-1], means[..., 1:])
    limits = xp.concat([means[..., :1], inner, means[..., -1:]], axis=-1)
    return xp.where(_is_coupled(algebra, spectrum), limits, spectrum.slopes)


def _is_coupled(algebra: Algebra, spectrum: Spectrum) -> Array:
    xp, slopes, check = algebra.xp, spectrum.slopes, spectrum.check
    noise = 16 * algebra.eps(slopes) * xp.abs(slopes)
    return xp.any(xp.abs(check - slopes) > noise, axis=-1, keepdims=True)


def _quotients(algebra: Algebra, spectrum: Spectrum) -> Array:
    xp, (w, _, mapped, slopes, check, inverse) = algebra.xp, spectrum
    if inverse is not None:
        found = divided_differences.find(algebra, w, mapped, slopes)
        misfit = algebra.peak(check - slopes) > algebra.eps(w) ** 0.5 * algebra.peak(slopes)
        is_lost = rows(misfit) | _is_swamped(algebra, spectrum, found)
        return found.values * xp.where(is_lost, math.nan, xp.ones_like(found.noise))
    found = divided_differences.find(algebra, w, mapped, own_slopes(algebra, spectrum))
    if check is None or not algebra.is_tracked(w):
        return found.values
    # The slopes of a coupling f are limits, whose own derivatives are not those of the quotients.
    has_limits = xp.any(found.by_slope & ~algebra.on_diagonal(w), axis=(-2, -1))
    is_coupled = _is_coupled(algebra, spectrum)[..., 0]
    return gaps.without_derivative(algebra, w, found.values, has_limits & is_coupled)


def _is_swamped(
    algebra: Algebra, spectrum: Spectrum, found: divided_differences.Differences
) -> Array:
    """Whether nearly dependent vectors magnify the quotients' errors beyond the derivative itself.

    Both are estimated for a change of rank one, which takes no product of matrices.
    """
    xp, (w, v, _, _, _, inverse) = algebra.xp, spectrum
    distance = xp.abs(gaps.differences(w))
    errors = found.noise * gaps.inverse_gaps(algebra, distance, distance == 0)
    truncation = _truncation(algebra, spectrum, distance)
    errors = xp.where(found.by_slope, xp.minimum(errors, truncation), errors)
    errors = errors + algebra.eps(w) * xp.abs(found.values)

    probe = xp.sin(xp.astype(algebra.indices(w) + 1, distance.dtype) ** 2)
    left = xp.sum(inverse * columns(probe), axis=-1)
    right = xp.sum(v * rows(xp.cos(7 * probe)), axis=-2) * left
    mixed = left * xp.sum(found.values * columns(right), axis=-1)
    change = algebra.peak(xp.sum(v * columns(mixed), axis=-1))
    error = algebra.peak(algebra.peak(errors * columns(xp.abs(right)))[..., 0] * left)
    return rows(error * algebra.peak(algebra.peak(v)[..., 0]) > _HOPELESS_ERROR * change)


def _truncation(algebra: Algebra, spectrum: Spectrum, distance: Array) -> Array:
    """How far each pair's mean slope may be from its quotient."""
    xp, (w, _, mapped, slopes, _, _) = algebra.xp, spectrum

    def ratio(x: Array, y: Array) -> Array:
        return xp.where(x == 0, 0, x / y)

    size, height = (xp.maximum(rows(xp.abs(x)), columns(xp.abs(x))) for x in (slopes, mapped))
    step = xp.abs(gaps.differences(slopes))
    # The distance, in units of the length on which f bends. That length is presumed from w and the
    # slopes, unless f hardly changes over it, as exp and cos do near a zero matrix.
    scales = rows(divided_differences.scales(algebra, w))
    presumed = xp.maximum(ratio(distance, scales), ratio(step, size))
    seen = xp.maximum(distance * ratio(size, height), xp.sqrt(distance * ratio(step, height)))
    relative = xp.minimum(presumed, xp.maximum(xp.where(distance == 0, 0, seen), distance))
    return (size * relative + step) * relative


def _first_order_only(algebra: Algebra, w: Array, x: Array) -> Array:
    if not algebra.is_tracked(w):
        return x
    return gaps.first_order_only(algebra, w, x, gaps.repeated_pairs(algebra, w))
