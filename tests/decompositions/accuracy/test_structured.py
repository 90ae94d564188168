"""Ordinary matrices whose ties and symmetries once gave wrong answers, or none."""

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, matrices, pencils, targets

FLUX = np.exp(0.3j)
COUPLINGS = np.geomspace(1e-3, 0.5, 2000).round(6)


@pytest.fixture(params=["simd", "lapack", "kernels"])
def target(request):
    if request.param == "lapack":
        request.getfixturevalue("lapack_only")
    return targets.kernel_target() if request.param == "kernels" else targets.Host()


@pytest.mark.parametrize(
    ("n", "t", "phase", "dtype"),
    [
        (47, 0.002978, FLUX, "complex64"),
        (100, 0.003423, 1, "float32"),
        (48, 0.001816, 1, "float64"),
    ],
)
def test_a_ring_with_ties_in_a_merge(target, n, t, phase, dtype):
    a = matrices.ring(n, t, phase).astype(dtype)
    w, v = target.call(xlinalg.eigh, a)
    accuracy.assert_eigh(a, w, v)
    assert np.abs(w).max() <= 1 + t + 1e-5


@pytest.mark.parametrize("n", [47, 48, 100])
def test_a_sweep_of_rings(target, dtype, n):
    is_emulated = isinstance(target, targets.Emulator)
    couplings = COUPLINGS[:: 1 if target.is_real_gpu else 500 if is_emulated else 20]
    a = np.stack([matrices.ring(n, t, FLUX if dtype.kind == "c" else 1) for t in couplings])
    a = a.astype(dtype)
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, a))
    accuracy.assert_eigvalsh(a, target.call(xlinalg.eigvalsh, a))


def test_two_weakly_coupled_oscillators(target):
    w = target.call(xlinalg.eigvals, matrices.oscillators(1e-5, 1e-5).astype("float32"))
    np.testing.assert_allclose(np.sort(abs(w)), [0.999995] * 2 + [1.000005] * 2, atol=1e-6)
    for precision in "fd":
        a = matrices.oscillators(-1e-14, 1e-14).astype(precision)
        w = target.call(xlinalg.eigvals, a)
        np.testing.assert_allclose(w, [1j, -1j, 1j, -1j], atol=20 * np.finfo(precision).eps)
        accuracy.assert_eig(a, *target.call(xlinalg.eig, a))


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("n", [4, 33])
def test_a_sweep_of_oscillators(target, precision, n):
    count = 12 if n > 4 and isinstance(target, targets.Emulator) else 30
    sizes = np.geomspace(np.finfo(precision).eps, 1e-2, count)
    a = np.tile(np.diag(np.linspace(2, 3, n)), (2 * count**2, 1, 1)).astype(precision)
    a[:, -4:, -4:] = [matrices.oscillators(c, d) for c in (*sizes, *-sizes) for d in sizes]
    accuracy.assert_eig(a, *target.call(xlinalg.eig, a))


def test_noise_between_equal_eigenvalues(target):
    d = 2.5085797355235312e-18
    a = np.array([[d, 0, 0, 0], [0, -d, 0, 0], [d, 1j, d, 0], [-1j, d, d * 1j, 0]])
    np.testing.assert_allclose(target.call(xlinalg.eigh, a)[0], [-1, -1, 1, 1], atol=1e-15)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_values_of_sparse_graphs_on_the_host(dtype):
    edges = np.tril(np.random.default_rng(0).random((2000, 40, 40)) < 0.05, -1)
    a = (edges | edges.mT).astype(dtype)
    found = [xlinalg.eigvalsh(a, driver=driver) for driver in ("ev", "evd", "evr", "evx")]
    found.append(xlinalg.scipy.linalg.eigvalsh(a))
    subsets = []
    for route in ("simd", "lapack"):
        found.append(xlinalg.eigvalsh(a, route=route))
        assert found[-1][1155, 9] == pytest.approx(-0.8621, abs=1e-4)
        found.append(xlinalg.eigvalsh(a, np.eye(40, dtype=dtype), route=route))
        subsets.append(xlinalg.eigvalsh(a, subset_by_index=(5, 30), route=route))
    accuracy.assert_eigvalsh(a, np.stack(found))
    accuracy.assert_eigvalsh(a, np.stack(subsets), slice(5, 31))


def test_left_vectors_that_overflow_in_lapack(target):
    a = np.array([[0, 0, 1], [1, 0, 0], [0, 1e20, 0]], complex)
    w, left, right = target.call(xlinalg.eig, a, left=True, balance=False)
    accuracy.assert_eig(a, w, left, left=True, balance=False)
    accuracy.assert_eig(a, w, right, balance=False)


def test_sparse_matrices_over_the_whole_range(target, rng):
    shape = (20_000, 4, 4)
    lower = np.tril(10.0 ** rng.integers(-290, 291, shape) * (rng.random(shape) < 0.5))
    a = lower + np.tril(lower, -1).mT
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, a))
    accuracy.assert_eigvalsh(a, target.call(xlinalg.eigvalsh, a))


@pytest.mark.parametrize("n", [5, 40])
@pytest.mark.usefixtures("both_host_routes")
def test_the_host_undoes_the_harm_of_balancing(rng, dtype, n):
    a = np.stack([matrices.general_families(rng, n, dtype)["wide_range"] for _ in range(20)])
    w, left, right = xlinalg.eig(a, left=True)
    accuracy.assert_eig(a, w, left, left=True, balance=False)
    accuracy.assert_eig(a, w, right, balance=False)
    accuracy.assert_eig(a, *xlinalg.eig(a), balance=False)


@pytest.mark.parametrize("n", [3, 40])
def test_a_pencil_that_overflows_says_so(target, rng, n):
    a, b = 1e200 * pencils.hermitian(rng, (3, n, n), float), 1e200 * np.eye(n)
    a[0] /= 1e200
    a[2, -1, 0] = np.nan
    with pytest.raises(xlinalg.LinAlgError, match=r"infinity at batch index 2; .*overflow.* 1\."):
        target.call(xlinalg.eigh, a, b, type=2)


def test_uplo_wins_over_the_default_of_lower(target):
    a = np.array([[0.0, 2.0], [5.0, 0.0]])
    np.testing.assert_allclose(target.call(xlinalg.eigh, a, lower=True, UPLO="U")[0], [-2, 2])


def test_couplings_whose_squares_underflow(target):
    a = np.zeros((4, 4), "complex64")
    a[1, :2] = 7.7224e-22 - 6.3533e-22j, -9.9705e-25
    a[2, 1] = 5.7553e-22 + 8.1778e-22j
    a[3, 1:3] = -1.5026e-03 + 9.8865e-03j, 5.0626e-21 - 8.6238e-21j
    assert accuracy.orthogonality(target.call(xlinalg.eigh, a)[1]) < 2


@pytest.mark.parametrize("n", [17, 40])
def test_balancing_blows_up_what_joins_an_isolated_eigenvalue(target, n):
    entries = {
        (0, 0): 1e17, (0, 11): -1e11, (2, 2): -0.01, (2, 5): 1e-19, (4, 8): -1e7, (4, 9): 1e5,
        (4, 13): -1e-15, (5, 0): -1e-14, (5, 1): -1e10, (5, 2): -1e-4, (6, 3): 100, (6, 8): 0.01,
        (7, 14): 1e15, (8, 7): 1e-17, (8, 8): -1e-23, (8, 16): 1e9, (9, 4): 1e16, (9, 8): -1e11,
        (11, 2): 1e-24, (11, 11): -1e-15, (12, 11): -1e-4, (13, 13): -1e-7, (15, 2): -1e12,
        (16, 5): -10, (16, 16): -1e-10,
    }  # fmt: skip
    a = np.zeros((n, n), "float32")
    a[*zip(*entries, strict=True)] = list(entries.values())
    w = target.call(xlinalg.eigvals, a)
    assert np.abs(w).max() == pytest.approx(1e17, rel=1e-6)
    accuracy.assert_eigvals(a, w)
    accuracy.assert_eig(a, *target.call(xlinalg.eig, a))
