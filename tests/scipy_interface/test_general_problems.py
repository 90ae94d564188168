"""Left vectors, `balance=False`, and general pencils."""

import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests.support import accuracy, matrices, pencils


@pytest.mark.parametrize("balance", [True, False])
@pytest.mark.parametrize("n", [2, 6, 32, 40, 100])
def test_left_vectors_on_every_family(target, rng, n, balance):
    is_emulated = target.device is not None and not target.is_real_gpu
    if not target.is_real_gpu and n not in (6, 40):
        pytest.skip("too slow without a GPU")
    for dtype in ("dD" if n == 6 else "d") if is_emulated else "fdFD":
        families = matrices.general_families(rng, n, np.dtype(dtype))
        if balance:
            # Balancing can ruin this one's vectors, by an amount that depends on rounding.
            del families["wide_range"]
        a = np.stack(list(families.values()))[:: 5 if is_emulated and n > 32 else 1]
        w, left, right = target.call(xlinalg.eig, a, left=True, balance=balance)
        accuracy.assert_eig(a, w, left, balance=balance, left=True)
        accuracy.assert_eig(a, w, right, balance=balance)
        w, left = target.call(xlinalg.eig, a[0], left=True, right=False, balance=balance)
        accuracy.assert_eig(a[0], w, left, balance=balance, left=True)
        accuracy.assert_eigvals(a[0], target.call(xlinalg.eigvals, a[0], balance=balance))


@pytest.mark.parametrize("n", [6, 40])
def test_left_and_right_vectors_are_biorthogonal(target, rng, n):
    _, left, right = target.call(xlinalg.eig, matrices.gaussian(rng, (n, n), float), left=True)
    products = left.conj().T @ right
    np.testing.assert_allclose(products / products.diagonal(), np.eye(n), atol=1e-10)


@pytest.mark.parametrize("name", ["tols90_hessenberg", "fs_183_1", "west0479_hessenberg"])
def test_matrices_that_balancing_harms(target, name):
    a = matrices.collection("general")[name]
    if target.device is not None and not target.is_real_gpu and len(a) > 100:
        pytest.skip("too slow on the emulator")
    w, left, right = target.call(xlinalg.eig, a, left=True, balance=False)
    accuracy.assert_eig(a, w, right, balance=False)
    accuracy.assert_eig(a, w, left, balance=False, left=True)


def check_pencil(a, b):
    homogeneous, left, right = xlinalg.eig(a, b, left=True, homogeneous_eigvals=True)
    pencils.assert_general_pencil(a, b, homogeneous, right)
    pencils.assert_general_pencil(a, b, homogeneous, left, left=True)
    w, v = xlinalg.eig(a, b)
    if w.dtype != np.result_type(a, b):
        accuracy.assert_conjugate_pairs(w, v)
    return w


@pytest.mark.parametrize("n", [1, 6, 40])
def test_pencils(rng, dtype, n):
    a, b = matrices.gaussian(rng, (2, 1, n, n), dtype), matrices.gaussian(rng, (3, n, n), dtype)
    assert check_pencil(a, b).shape == (2, 3, n)


@pytest.mark.parametrize("corner", [3, 3j])
def test_infinite_and_undefined_values_are_spelled_as_in_scipy(corner):
    a, b = np.diag([corner, -1, 0, 0]), np.diag([1.0, 0, 2, 0])
    with np.errstate(all="ignore"):
        expected = scipy.linalg.eigvals(a, b)
    np.testing.assert_array_equal(xlinalg.eigvals(a, b).view(float), expected.view(float))
    np.testing.assert_array_equal(
        xlinalg.eigvals(a, b, homogeneous_eigvals=True), [a.sum(0), b.sum(0)]
    )


def test_public_pencils():
    stored = matrices.collection("pencils")
    for name in sorted({key.partition("__")[0] for key in stored}):
        a, b = stored[f"{name}__a"], stored[f"{name}__b"]
        w = check_pencil(a, b)
        with np.errstate(all="ignore"):
            expected = scipy.linalg.eig(a, b)[0]
        assert (np.isinf(w).sum(), np.isnan(w).sum()) == (
            np.isinf(expected).sum(),
            np.isnan(expected).sum(),
        ), name


def test_a_pencil_on_a_gpu_stays_there(kernels, rng, monkeypatch):
    monkeypatch.setenv("XLINALG_STRICT", "1")
    a, b = matrices.gaussian(rng, (2, 3, 6, 6), float)
    w, v = kernels.call(xlinalg.eig, a, b, homogeneous_eigvals=True)
    pencils.assert_general_pencil(a, b, w, v)
