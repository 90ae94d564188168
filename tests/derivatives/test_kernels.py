"""The kernels that speed up torch's derivatives, and the derivatives that use them."""

import numpy as np
import pytest

import xlinalg
from tests.support import losses
from tests.support.libraries import library_fixture
from tests.support.matrices import gaussian
from xlinalg._derivatives import divided_differences, matrix_function
from xlinalg._derivatives import kernels as algebra
from xlinalg._derivatives.algebra import Algebra

in_torch = library_fixture("torch-gpu")


def address(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def factor(array, conjugated=0):
    return algebra.Factor(address(array), *(s // array.itemsize for s in array.strides), conjugated)


@pytest.fixture(params=[1, 3, 7, 16, 17, 32])
def order(request, kernels, dtype):
    if not kernels.is_real_gpu and (dtype.char, request.param) not in (("f", 3), ("D", 17)):
        pytest.skip("each case is compiled anew")
    return request.param


def test_product(kernels, rng, dtype, order):
    x, y = gaussian(rng, (70, order, 2 * order), dtype), gaussian(rng, (1, order, order), dtype)
    x[2] = np.nan
    given_x, given_y = kernels.put(x)[::2, :, ::2], kernels.put(y).swapaxes(1, 2)
    z = kernels.put(np.full((36, order, order), 7, dtype))
    factors = factor(given_x), factor(given_y, 1)._replace(matrix_stride=0)
    algebra.product(kernels.device, algebra.Operands(factors, dtype, 35, order), address(z))
    expected, found = x[::2, :, ::2].astype(complex) @ y.conj().mT, kernels.get(z)
    np.testing.assert_allclose(found[:35], expected, rtol=0, atol=20 * order * np.finfo(dtype).eps)
    assert (found[35] == 7).all()


def test_function_value(kernels, rng, dtype, order):
    v = np.linalg.qr(gaussian(rng, (35, order, order), dtype))[0]
    mapped = gaussian(rng, (35, order), np.finfo(dtype).dtype)
    mapped[2] = np.nan
    given = [kernels.put(x) for x in (v, mapped, np.full((36, order, order), 7, dtype))]
    operands = algebra.Operands([factor(given[0])], dtype, 35, order)
    algebra.function_value(kernels.device, operands, *map(address, given[1:]))
    expected, found = v.astype(complex) * mapped[:, None] @ v.conj().mT, kernels.get(given[2])
    np.testing.assert_allclose(found[:35], expected, rtol=0, atol=20 * np.finfo(dtype).eps)
    assert (found[35] == 7).all()


@pytest.mark.parametrize("whole", [False, True])
def test_function_gradient_follows_the_formula(kernels, rng, dtype, order, whole):
    eps, real = np.finfo(dtype).eps, np.finfo(dtype).dtype
    gaps = [0, *np.geomspace(eps, 0.5, 34)]
    w = np.array([np.resize([1e-3, 1e-3 + gap, 2, 2 + gap, -1], order) for gap in gaps], real)
    v = np.linalg.qr(gaussian(rng, (35, order, order), dtype))[0]
    g, mapped, slopes = gaussian(rng, v.shape, dtype), np.exp(w) - 1, np.exp(w)
    given = [kernels.put(x) for x in (v, g, w, mapped, slopes, np.zeros_like(g), np.zeros_like(w))]
    pair = algebra.Operands([factor(given[0]), factor(given[1])], dtype, 35, order)
    addresses = *map(address, given[2:6]), 0 if whole else address(given[6])
    algebra.function_gradient(kernels.device, pair, divided_differences.ROUNDING, *addresses)

    in_numpy = Algebra(np, np.matmul, None, lambda x: False, None, None, None)
    spectrum = matrix_function.Spectrum(w, v, mapped, slopes)
    expected = matrix_function.vjp(in_numpy, spectrum, g, whole=whole)
    for found, reference in zip(given[5:], expected, strict=True):
        misses = (
            np.abs(kernels.get(found) - (0 if reference is None else reference))
            .reshape(35, -1)
            .max(axis=1)
        )
        assert np.median(misses) < 100 * eps
        # Where the rule is in doubt, a fused operation may tip it the other way.
        assert misses.max() < 20 * eps ** (2 / 3)


def test_function_gradient_judges_each_pair_by_itself(kernels):
    w = np.float32([[-1, 1, 200]])
    identity, ones = np.eye(3, dtype=w.dtype)[None], np.ones((1, 3, 3), w.dtype)
    given = [kernels.put(x) for x in (identity, ones, w, w**3, 3 * w**2, 0 * ones)]
    pair = algebra.Operands([factor(given[0]), factor(given[1])], w.dtype, 1, 3)
    addresses = *map(address, given[2:]), 0
    algebra.function_gradient(kernels.device, pair, divided_differences.ROUNDING, *addresses)
    assert kernels.get(given[-1])[0, 0, 1] == 1


@pytest.mark.parametrize("n", [3, 32])
def test_long_stacks_get_the_derivatives_of_short_ones(in_torch, rng, dtype, n):
    torch = in_torch.torch
    a = losses.with_spectrum(rng, np.arange(1.0, n + 1), dtype, batch=(2, 150))
    weights = in_torch.put(gaussian(rng, (n, n), dtype))

    rate = weights.real.new_tensor(-0.1).requires_grad_()

    def loss(a):
        funcs = torch.log, lambda w: torch.exp(rate * w), lambda w: torch.exp(1j * w).conj()
        results = [xlinalg.funmh(a, func) for func in funcs]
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
