"""Losses that have a derivative whatever the solver's signs, phases and order, and its check."""

import array_api_compat
import numpy as np

from tests.support.matrices import gaussian, hermitian_part


def namespace(x):
    return array_api_compat.array_namespace(x)


def weighted_sum(x):
    """A real number that depends on every entry, and on each differently."""
    xp = namespace(x)
    index = xp.arange(int(np.prod(x.shape)), dtype=xp.float64, device=getattr(x, "device", None))
    weights = xp.reshape(xp.sin(index * index + 1), x.shape)
    if xp.isdtype(x.dtype, "complex floating"):
        return xp.sum(xp.real(x) * weights + xp.imag(x) * xp.cos(5 * weights))
    return xp.sum(x * weights)


def of_values(w):
    return weighted_sum(namespace(w).sum(namespace(w).sin(w), axis=-1))


def of_projectors(w, v):
    """Blind to the vectors' phases."""
    scaled = v * namespace(w).sin(w)[..., None, :]
    # Without `@`, which JAX rounds to TF32 on a GPU. Only our own products are on trial.
    return weighted_sum((scaled[..., :, None, :] * v.conj()[..., None, :, :]).sum(-1))


def of_phased_vectors(w, v):
    """Blind to the vectors' signs only."""
    return weighted_sum((v * namespace(w).sin(w)[..., None, :]) @ v.mT)


def with_spectrum(rng, values, dtype, *, batch=(), normal=True):
    """Matrices with these eigenvalues in random bases, rounded to the dtype."""
    values = np.asarray(values)[..., None, :]
    n = values.shape[-1]
    basis = np.linalg.qr(gaussian(rng, (*batch, n, n), np.result_type(dtype, np.float64)))[0]
    if normal:
        return hermitian_part((basis * values) @ basis.conj().mT).astype(dtype)
    basis = basis + 0.2 / n**0.5 * rng.standard_normal(basis.shape)
    return ((basis * values) @ np.linalg.inv(basis)).astype(dtype)


def finite_difference(function, operands, directions, step=1e-4):
    """The derivative along the directions, to fourth order."""

    def at(t):
        return function(*(x + t * dx for x, dx in zip(operands, directions, strict=True)))

    return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)


def assert_derivatives(framework, rng, loss, *operands, hermitian, reference=None):
    """Reverse mode for each operand, and forward mode for all, against finite differences.

    Those are taken in NumPy, of `reference` if it is given.
    """
    directions = [gaussian(rng, x.shape, x.dtype) for x in operands]
    if hermitian:
        directions = [hermitian_part(x) for x in directions]
    expected = [
        finite_difference(reference or loss, operands, [x * (x is one) for x in directions])
        for one in directions
    ]
    gradients = framework.gradient(loss, *operands)
    assert [(g.shape, g.dtype) for g in gradients] == [(x.shape, x.dtype) for x in operands]
    found = [np.vdot(g, dx).real for g, dx in zip(gradients, directions, strict=True)]
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-8)
    slope = framework.slope(loss, operands, directions)
    np.testing.assert_allclose(slope, sum(expected), rtol=1e-7, atol=1e-8)


def relative_error(found, expected):
    """For each matrix, in the largest entries."""
    found, expected = (x.astype(np.complex128) for x in (found, expected))
    return np.abs(found - expected).max(axis=(-2, -1)) / np.abs(expected).max(axis=(-2, -1))
