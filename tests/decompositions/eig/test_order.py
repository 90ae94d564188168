"""`order=` of `eig` and `eigvals`."""

import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests.support import accuracy, losses, matrices, pencils
from tests.support.libraries import library_fixture, slow_in_jax

library = library_fixture()
framework = library_fixture("torch", "jax")
KEYS = {"real": np.real, "-real": lambda w: -w.real, "abs": abs, "-abs": lambda w: -abs(w)}
every_order = pytest.mark.parametrize("order", KEYS)


def assert_sorted(w, order):
    keys = KEYS[order](w)
    assert (keys[..., 1:] >= keys[..., :-1] - 1e-15 * abs(w).max()).all()


@every_order
def test_values_and_both_vectors_are_sorted_together(target, rng, order):
    a = matrices.gaussian(rng, (2, 3, 6, 6), float)
    w, left, right = target.call(xlinalg.eig, a, left=True, order=order)
    assert_sorted(w, order)
    assert all(x.flags.c_contiguous for x in (w, left, right))
    accuracy.assert_eig(a, w, right)
    accuracy.assert_eig(a, w, left, left=True)
    values = target.call(xlinalg.eigvals, a, order=order, homogeneous_eigvals=True)
    np.testing.assert_allclose(values, np.stack([w, np.ones_like(w)], axis=-2))


@every_order
def test_pairs_stay_adjacent_among_ties(target, order):
    turn = np.array([[0.0, -1], [1, 0]])
    blocks = [[turn, turn, 1, -1], [2 * turn, 0, turn, 0], [1, turn, -1, turn]]
    a = np.stack([scipy.linalg.block_diag(*row) for row in blocks])
    w, v = target.call(xlinalg.eig, a, order=order)
    assert_sorted(w, order)
    accuracy.assert_eig(a, w, v)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("real", [-3, 1j, -1j, 2, np.inf]),
        ("-real", [np.inf, 2, 1j, -1j, -3]),
        ("abs", [1j, -1j, 2, -3, np.inf]),
        ("-abs", [np.inf, -3, 2, 1j, -1j]),
    ],
)
def test_a_pencils_infinite_and_undefined_values(target, order, expected):
    a = scipy.linalg.block_diag(-1, 8, [[0, -1], [1, 0]], -3, 0).astype(float)
    b = np.diag([0.0, 4, 1, 1, 1, 0])
    w = target.call(xlinalg.eigvals, a, b, order=order)
    np.testing.assert_allclose(w[:-1], expected, atol=1e-15)
    assert np.isnan(w[-1])
    pairs, v = target.call(xlinalg.eig, a, b, order=order, homogeneous_eigvals=True)
    finite = np.isfinite(w)
    np.testing.assert_allclose(pairs[0, finite] / pairs[1, finite], w[finite])
    assert not pairs[:, -1].any()
    pencils.assert_general_pencil(a, b, pairs[:, :-1], v[:, :-1])


def test_in_every_library_with_a_failed_matrix(library, rng):
    a = matrices.gaussian(rng, (3, 6, 6), float)
    a[1, 0, 0] = np.nan
    given = library.put(a)
    results = xlinalg.eig(given, order="-abs", errors="nan")
    assert all(type(x) is type(given) and x.device == given.device for x in results)
    w, v = map(library.get, results)
    assert np.isnan(w[1]).all()
    assert np.isnan(v[1]).all()
    assert_sorted(w[::2], "-abs")
    accuracy.assert_eig(a[::2], w[::2], v[::2])


def test_sorting_does_not_wait(kernels, rng):
    if kernels.is_real_gpu:
        pytest.skip("only the emulator counts its waits")
    before = kernels.device.waits
    kernels.call(xlinalg.eigvals, matrices.gaussian(rng, (6, 6), float), order="abs", errors="nan")
    assert kernels.device.waits == before


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
def test_empty(target, shape):
    assert target.call(xlinalg.eig, np.zeros(shape), order="abs")[1].shape == shape


@slow_in_jax
def test_derivatives_of_the_leading_pair(framework, rng):
    def loss(a):
        w, v = xlinalg.eig(a, order="-real")
        return losses.weighted_sum(w) + losses.of_projectors(w[..., :1], v[..., :1])

    a = matrices.gaussian(rng, (2, 4, 4), float)
    losses.assert_derivatives(framework, rng, loss, a, hermitian=False)
