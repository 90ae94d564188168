"""The kernels that speed up torch's derivatives, and the derivatives that use them."""

import numpy as np
import pytest

import xlinalg
from tests.support import losses
from tests.support.calls import task_of
from tests.support.libraries import Torch, library_fixture
from tests.support.matrices import gaussian
from xlinalg._core.decomposition import Point
from xlinalg._decompositions.eigh import derivatives as eigh_rules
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


def pairs_gradients(kernels, a, w, v, for_w, for_v, lower=True):
    """By the kernel, and by the formula."""
    given = [
        kernels.put(x) for x in (v, for_v, a, w, np.full((len(a) + 1, *a.shape[1:]), 7, a.dtype))
    ]
    values = None if for_w is None else kernels.put(for_w)
    operands = algebra.Operands([factor(x) for x in given[:3]], a.dtype, *w.shape)
    addresses = address(given[3]), 0 if values is None else address(values), address(given[4])
    algebra.pairs_gradient(kernels.device, operands, int(lower), *addresses)
    found = kernels.get(given[4])
    assert (found[-1] == 7).all()

    def if_any(call, flags, compute, otherwise):
        return compute()

    in_numpy = Algebra(np, np.matmul, None, lambda x: False, None, None, if_any)
    point = Point(task_of(xlinalg.eigh, a.dtype, 1, 1, lower=lower).call, (a,), (w, v))
    with np.errstate(all="ignore"):
        return found[:-1], eigh_rules.vjp(in_numpy, point, (for_w, for_v))[0]


@pytest.mark.parametrize(("lower", "with_values"), [(True, True), (False, False)])
def test_pairs_gradient_follows_the_formula(kernels, rng, dtype, order, lower, with_values):
    info = np.finfo(dtype)
    a = gaussian(rng, (35, order, order), dtype)
    a = a + a.conj().mT
    # Repeated but for rounding; repeated exactly; graded, and so close yet resolved.
    a[3:9] = losses.with_spectrum(rng, np.resize([1.0, 1.0, 2.0], order), dtype, batch=(6,))
    a[9], a[10] = np.eye(order), 0
    a[11:14, 0, :] = a[11:14, :, 0] = 0
    a[11:14, 0, 0] = 1 / info.eps
    a[14] = np.diag(1 + np.arange(order) * 2 * info.eps)
    a[[1, 4, 12]] *= 1e-25
    a[[5, 13, 15]] *= 1e22
    w, v = np.linalg.eigh(a)
    w[2] = v[2] = np.nan
    a[(slice(None), *(np.triu_indices(order, 1) if lower else np.tril_indices(order, -1)))] = np.nan
    for_w = gaussian(rng, w.shape, info.dtype) if with_values else None
    found, expected = pairs_gradients(kernels, a, w, v, for_w, gaussian(rng, v.shape, dtype), lower)
    assert np.isnan(found[2]).all()
    misses, sizes = (np.abs(np.delete(x, 2, 0)).max((1, 2)) for x in (found - expected, expected))
    assert (misses <= 100 * order * info.eps * sizes).all(), misses / sizes


def test_pairs_gradient_ignores_a_turn_that_is_only_rounding(kernels):
    w = np.float32([[1, 1 + 2**-22, 2]])
    a, v = np.diag(w[0])[None], np.eye(3, dtype=w.dtype)[None]
    for turn, gradient in ((2**-23, 0), (0.5, 2**20)):
        for_v = np.ones_like(v)
        for_v[0, 0, 1] += turn
        found, expected = pairs_gradients(kernels, a, w, v, None, for_v)
        assert found[0, 0, 1] == expected[0, 0, 1] == gradient


@pytest.mark.parametrize("n", [3, 32])
def test_stacks_on_a_gpu_get_the_derivatives_of_those_on_the_host(in_torch, rng, dtype, n):
    torch = in_torch.torch
    a = losses.with_spectrum(rng, np.arange(1.0, n + 1), dtype, batch=(2, 150))
    numbers = gaussian(rng, (n, n), dtype)

    def loss(a):
        weights = a.new_tensor(numbers)
        rate = weights.real.new_tensor(-0.1).requires_grad_()
        funcs = torch.log, lambda w: torch.exp(rate * w), lambda w: torch.exp(1j * w).conj()
        results = [xlinalg.funmh(a, func) for func in funcs]
        for w, v in (xlinalg.eigh(a), xlinalg.eig(a)):
            results.append((v * w.sin()[..., None, :]) @ v.mH)
        return (sum(results) * weights).real.sum()

    def derivatives(library, a):
        leaf, forward_ad = library.put(a).requires_grad_(), torch.autograd.forward_ad
        weights = library.put(numbers)
        (first,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
        (second,) = torch.autograd.grad((first * weights).real.sum(), leaf)
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(leaf.detach(), weights.expand_as(leaf).clone())
            tangent = forward_ad.unpack_dual(xlinalg.funmh(dual, torch.log)).tangent
        return *library.gradient(loss, a), library.get(second), library.get(tangent)

    on_host = derivatives(Torch("cpu"), a[1, -5:])
    for found, expected in zip(derivatives(in_torch, a), on_host, strict=True):
        assert losses.relative_error(found[1, -5:], expected).max() < np.finfo(dtype).eps ** 0.5
