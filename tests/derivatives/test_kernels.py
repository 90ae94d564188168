"""The kernels that speed up torch's derivatives, and the derivatives that use them."""

import numpy as np
import pytest

import xlinalg
from tests.support import losses
from tests.support.libraries import library_fixture
from tests.support.matrices import gaussian
from xlinalg._derivatives import Algebra, matrix_function
from xlinalg._gpu import algebra

in_torch = library_fixture("torch-gpu")


def address(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def factor(array, conjugated):
    return algebra.Factor(address(array), *(s // array.itemsize for s in array.strides), conjugated)


@pytest.mark.parametrize("n", [1, 3, 7, 16, 17, 32])
def test_product(kernels, rng, dtype, n):
    if not kernels.is_real_gpu and (dtype.char, n) not in (("f", 3), ("D", 17)):
        pytest.skip("each case is compiled anew")
    x, y = gaussian(rng, (70, n, 2 * n), dtype), gaussian(rng, (1, n, n), dtype)
    x[2] = np.nan
    given_x, given_y = kernels.put(x)[::2, :, ::2], kernels.put(y).swapaxes(1, 2)
    z = kernels.put(np.full((36, n, n), 7, dtype))
    factors = factor(given_x, False), factor(given_y, True)._replace(matrix_stride=0)
    algebra.product(kernels.device, dtype, 35, n, *factors, address(z))
    expected = x[::2, :, ::2].astype(complex) @ y.conj().mT
    np.testing.assert_allclose(
        kernels.get(z)[:35], expected, rtol=0, atol=20 * n * np.finfo(dtype).eps
    )
    assert (kernels.get(z)[35] == 7).all()


@pytest.mark.parametrize("kind", [np.float32, np.complex128])
def test_divided_differences_equal_the_formulas(kernels, kind):
    real = np.finfo(kind).dtype
    gaps = [0, *np.geomspace(np.finfo(kind).eps, 0.5, 30)]
    w = np.array([[-1, 1e-3, 1e-3 + gap, 2, 2 + gap] for gap in gaps], real)
    rate = 1j if kind is np.complex128 else 1
    spectrum = matrix_function.Spectrum(w, None, np.exp(rate * w) - 1, rate * np.exp(rate * w))

    def fused(*operands):
        given, result = list(map(kernels.put, operands)), kernels.put(np.empty((*w.shape, 5), kind))
        addresses = list(map(address, given))
        algebra.divided_differences(
            kernels.device, result.dtype, *w.shape, addresses, address(result)
        )
        return kernels.get(result)

    plain = Algebra(np, *[None] * 6)
    found = matrix_function.divided_differences(
        plain._replace(fused_divided_differences=fused), spectrum
    )
    expected = matrix_function.divided_differences(plain, spectrum)
    # Where the rule is in doubt, a fused operation may tip it the other way.
    np.testing.assert_allclose(found, expected, rtol=10 * np.finfo(kind).eps ** (2 / 3))
    assert np.isclose(found, expected, rtol=4 * np.finfo(kind).eps, atol=0).mean() > 0.98


@pytest.mark.parametrize("n", [3, 32])
def test_long_stacks_get_the_derivatives_of_short_ones(in_torch, rng, dtype, n):
    torch = in_torch.torch
    a = losses.with_spectrum(rng, np.arange(1.0, n + 1), dtype, batch=(2, 150))
    weights = in_torch.put(gaussian(rng, (n, n), dtype))

    def loss(a):
        results = [
            xlinalg.funmh(a, func) for func in (torch.log, lambda w: torch.exp(1j * w).conj())
        ]
        for w, v in (xlinalg.eigh(a), xlinalg.eig(a)):
            results.append((v * w.sin()[..., None, :]) @ v.mH)
        return (sum(results) * weights).real.sum()

    def derivatives(a):
        leaf, forward_ad = in_torch.put(a).requires_grad_(), torch.autograd.forward_ad
        (first,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
        (second,) = torch.autograd.grad((first * weights).real.sum(), leaf)
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(leaf.detach(), weights.expand_as(leaf).clone())
            tangent = forward_ad.unpack_dual(xlinalg.funmh(dual, torch.log)).tangent
        return *in_torch.gradient(loss, a), in_torch.get(second), in_torch.get(tangent)

    for found, expected in zip(derivatives(a), derivatives(a[1, -5:]), strict=True):
        assert losses.relative_error(found[1, -5:], expected).max() < np.finfo(dtype).eps ** 0.5
