"""What the accuracy suite leaves out for n <= 32: races, batch edges and repeatability."""

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.support import accuracy, matrices, targets
from tests.support.calls import task_of
from xlinalg._engine import routing

orders = pytest.mark.parametrize("n", [3, 8, 13, 32])


def sample(rng, function, n, dtype):
    families = matrices.general_families if function is xlinalg.eig else matrices.hermitian_families
    return np.stack(list(families(rng, n, dtype).values()))


@orders
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("function", [xlinalg.eigh, xlinalg.eig])
def test_the_order_of_the_lanes_changes_no_bit(function, dtype, n, rng):
    a = sample(rng, function, n, dtype)
    forward, backward = (targets.emulated(reverse).call(function, a) for reverse in (False, True))
    np.testing.assert_equal(forward, backward)


@orders
@pytest.mark.parametrize("function", [xlinalg.eigh, xlinalg.eig])
def test_a_result_depends_on_neither_its_place_nor_its_neighbours(kernels, function, n, rng):
    a = sample(rng, function, n, "float32")
    results = kernels.call(function, a)
    picks = rng.integers(len(a), size=len(a))
    np.testing.assert_equal(kernels.call(function, a[picks]), tuple(x[picks] for x in results))


@pytest.mark.parametrize("is_short", [True, False], ids=["short", "long"])
def test_hermitian_stacks_of_either_length(kernels, dtype, is_short, rng):
    """Short stacks go to Jacobi's method, and long ones to Householder and QL."""
    for n in range(5, 33) if kernels.is_real_gpu else (5, 8, 13, 32):
        a = sample(rng, xlinalg.eigh, n, dtype)
        copies = 1 + kernels.device.facts.processors // 4
        for stack in np.array_split(a, 5) if is_short else [np.tile(a, (copies, 1, 1))]:
            accuracy.assert_eigh(stack, *kernels.call(xlinalg.eigh, stack))
            accuracy.assert_eigvalsh(stack, kernels.call(xlinalg.eigvalsh, stack))
            w, v = kernels.call(xlinalg.eigh, stack, subset_by_index=(1, 3))
            accuracy.assert_eigh(stack, w, v)
            accuracy.assert_eigvalsh(stack, w, slice(1, 4))


@pytest.mark.parametrize(
    ("route", "n"), [("jacobi", 4), ("parallel_jacobi", 8), ("ql", 8), ("ql", 32)]
)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_one_large_feature_leaves_the_small_eigenvalues_their_digits(kernels, rng, route, n, dtype):
    eps = np.finfo(dtype).eps
    samples = matrices.gaussian(rng, (5, 200, n), dtype)
    samples[..., 0] /= eps**0.5
    a = matrices.hermitian_part(samples.conj().mT @ samples)
    # The inverse's large eigenvalues are well conditioned.
    expected = 1 / np.linalg.eigvalsh(np.linalg.inv(a.astype(complex)))[:, :0:-1]
    w = kernels.call(xlinalg.eigh, a, route=route)[0]
    np.testing.assert_allclose(w[:, :-1], expected, rtol=20 * n * eps)
    np.testing.assert_array_equal(kernels.call(xlinalg.eigvalsh, a, route=route), w)


@pytest.mark.parametrize("n", [3, 5])
def test_jacobi_resolves_a_block_far_below_rounding_error(kernels, n):
    a = np.eye(n, dtype="float32")
    a[:2, :2] = [[2e-18, 1e-18], [1e-18, 2e-18]]
    np.testing.assert_allclose(kernels.call(xlinalg.eigvalsh, a)[:2], [1e-18, 3e-18], rtol=1e-6)


@pytest.mark.parametrize("n", [5, 32])
def test_the_order_of_the_threads_changes_no_bit_of_a_short_stack(n, rng):
    a = sample(rng, xlinalg.eigh, n, "complex128")[:4]
    np.testing.assert_equal(*(targets.emulated(r).call(xlinalg.eigh, a) for r in (False, True)))


@pytest.mark.parametrize("n", [3, 8, 32])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_left_and_right_vectors(kernels, dtype, n, rng):
    a = sample(rng, xlinalg.eig, n, dtype)
    w, left, right = kernels.call(xlinalg.eig, a, left=True)
    accuracy.assert_eig(a, w, left, left=True)
    accuracy.assert_eig(a, w, right)


def test_a_pair_whose_imaginary_part_underflows_stays_a_pair(kernels, rng):
    # The noise that stands for the zero eigenvalues lies far below the smallest normal number.
    a = np.float32(1e-30 * rng.integers(1, 4, (200, 8, 1)) * rng.integers(1, 3, (200, 1, 8)))
    w, v = kernels.call(xlinalg.eig, a)
    accuracy.assert_eig(a, w, v)
    assert (w.imag == np.finfo("float32").tiny).any()


@pytest.mark.parametrize("n", [6, 13])
def test_a_subset_has_the_bits_of_the_whole(rng, n):
    """Only the whole has room in its result for what QL hands from kernel to kernel."""
    a = matrices.hermitian_part(matrices.gaussian(rng, (23, n, n), "float32"))
    whole = targets.emulated().call(xlinalg.eigh, a, route="ql")
    subset = targets.emulated().call(xlinalg.eigh, a, route="ql", subset_by_index=(1, 3))
    for found, expected in zip(subset, whole, strict=True):
        np.testing.assert_array_equal(found, expected[..., 1:4])


def test_the_workspace_of_ql_is_bounded(dtype):
    device = emulator.EmulatedGpu(emulator.H100)
    for n in range(5, 33):
        task = task_of(xlinalg.eigh, dtype, n, 1000, route="ql")
        workspace = routing.choose(device, task).workspace(device, task)
        assert workspace <= (1 if n <= 8 else 4) * task.batch * task.matrix_bytes, n
