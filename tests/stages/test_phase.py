"""`fix_phase=True`, and the stage behind it."""

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, losses, matrices, pencils
from tests.support.libraries import library_fixture, slow_in_jax
from xlinalg._stages.phase import phases_of

library = library_fixture()
framework = library_fixture("torch", "jax")


def assert_fixed(v):
    first = (abs(v) > 0.99 * abs(v).max(axis=-2, keepdims=True)).argmax(axis=-2, keepdims=True)
    pivots = np.take_along_axis(v, first, axis=-2)
    assert (pivots.imag == 0).all()
    assert (pivots.real > 0).all()


def test_the_pivot_is_the_first_entry_within_a_hundredth_of_the_largest():
    columns = np.array([[0.5, 0.995j, -1], [0.98j, 0, -1], [0, 0, 0], [3e-300 + 4e-300j, 0, 0]]).T
    np.testing.assert_allclose(phases_of(columns), [[-1j, -1, 1, 0.6 - 0.8j]])
    assert phases_of(np.zeros((2, 0, 3))).tolist() == [[[1, 1, 1]]] * 2


def test_devices_and_precisions_agree_where_entries_tie(kernels):
    # The modes of a chain are even or odd, so that each has two largest entries.
    chain = matrices.ring(6, 1.0, 0j) * np.exp(1j * np.subtract.outer(*[np.arange(6)] * 2))
    chain = matrices.hermitian_part(chain)
    w, v = xlinalg.eigh(chain, fix_phase=True)
    assert_fixed(v)
    accuracy.assert_eigh(chain, w, v)
    np.testing.assert_allclose(kernels.call(xlinalg.eigh, chain, fix_phase=True)[1], v, atol=1e-13)
    single = xlinalg.eigh(chain.astype(np.complex64), lower=False, fix_phase=True).eigenvectors
    assert single.dtype == np.complex64
    np.testing.assert_allclose(single, v, atol=1e-5)


def test_in_every_library_with_a_failed_matrix(library, rng):
    a = pencils.hermitian(rng, (3, 6, 6), complex)
    a[1, 0, 0] = np.nan
    given = library.put(a)
    results = xlinalg.eigh(given, fix_phase=True, errors="nan")
    assert all(type(x) is type(given) and x.device == given.device for x in results)
    w, v = map(library.get, results)
    assert np.isnan([v[1].real, v[1].imag]).all()
    assert_fixed(v[::2])
    accuracy.assert_eigh(a[::2], w[::2], v[::2])


@pytest.mark.parametrize("subset", [{"subset_by_index": (-2, -1)}, {"subset_by_value": (0, 99)}])
def test_with_b_and_subsets(rng, dtype, subset):
    a, b = pencils.hermitian(rng, (6, 6), dtype), pencils.definite(rng, (6, 6), dtype)
    w, v = xlinalg.eigh(a, b, fix_phase=True, **subset)
    assert_fixed(v)
    pencils.assert_definite_pencil(a, b, w, v, wanted=slice(6 - len(w), 6))


@slow_in_jax
@pytest.mark.parametrize("kind", [float, complex])
def test_the_vectors_themselves_have_derivatives(framework, rng, kind):
    def loss(a):
        return losses.weighted_sum(xlinalg.eigh(a, fix_phase=True, subset_by_index=(-3, -1))[1])

    a = pencils.hermitian(rng, (2, 4, 4), kind)
    losses.assert_derivatives(framework, rng, loss, a, hermitian=True)
