"""`b_rtol=` of `eigh` and `eigvalsh`."""

import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests.support import losses, matrices, pencils
from tests.support.libraries import library_fixture, slow_in_jax

library = library_fixture()
framework = library_fixture("torch", "jax")


def of_rank(rng, ranks, n, dtype):
    values = np.where(np.arange(n) < np.array(ranks)[:, None], 1 + rng.random((len(ranks), n)), 0)
    return losses.with_spectrum(rng, values, dtype, batch=(len(ranks),))


def assert_solved(a, b, w, v, rtol, pencil_type=1):
    """Each pencil, projected in double precision, against the bounds for a definite one."""
    assert (w.dtype, v.dtype) == (np.finfo(a.dtype).dtype, a.dtype)
    for one_a, one_b, values, vectors in zip(*np.broadcast_arrays(a, b), w, v, strict=True):
        s, u = np.linalg.eigh(one_b.astype(np.result_type(a.dtype, float)))
        space = u[:, s > rtol * s[-1]]
        rank = space.shape[1]
        assert (values[rank:] == np.inf).all()
        assert not vectors[:, rank:].any()
        if rank:
            inside = space.conj().T @ vectors[:, :rank]
            error = abs(space @ inside - vectors[:, :rank]).max() / abs(vectors).max()
            assert error <= 20 * len(s) * np.finfo(a.dtype).eps
            small = [(space.conj().T @ x @ space).astype(a.dtype) for x in (one_a, one_b)]
            pairs = values[:rank], inside.astype(a.dtype)
            pencils.assert_definite_pencil(
                *map(matrices.hermitian_part, small), *pairs, pencil_type
            )


@pytest.mark.parametrize("pencil_type", [1, 2, 3])
@pytest.mark.parametrize("n", [6, 40])
def test_ranks_that_differ_across_the_stack(rng, dtype, pencil_type, n):
    a, b = pencils.hermitian(rng, (4, n, n), dtype), of_rank(rng, [n, n - 1, 3, 0], n, dtype)
    given = [pencils.spoil_unread(x, lower=False) for x in (a, b)]
    options = {"b_rtol": 1e-4, "type": pencil_type, "lower": False}
    w, v = xlinalg.eigh(*given, **options)
    assert_solved(a, b, w, v, 1e-4, pencil_type)
    np.testing.assert_allclose(xlinalg.eigvalsh(*given, **options), w, atol=1e-3)


@pytest.mark.parametrize(("n", "kind"), [(6, np.complex128), (6, np.float32), (40, np.float64)])
def test_on_our_kernels_with_at_most_one_wait(kernels, rng, n, kind):
    a, b = pencils.hermitian(rng, (3, n, n), kind), of_rank(rng, [n, n - 2, 0], n, kind)
    for errors, waits, one_b in (("nan", 0, b), ("raise", 1, b[1])):
        before = getattr(kernels.device, "waits", None)
        w, v = kernels.call(xlinalg.eigh, a, one_b, b_rtol=1e-4, errors=errors)
        assert kernels.is_real_gpu or kernels.device.waits == before + waits
        assert_solved(a, one_b, w, v, 1e-4)


def test_a_capture_takes_our_own_product_in_double_too(kernels, rng, monkeypatch):
    a, b = pencils.hermitian(rng, (3, 6, 6), complex), of_rank(rng, [4], 6, complex)[0]
    if kernels.is_real_gpu:
        pytest.skip("only the emulator can pretend to capture")
    monkeypatch.setattr(kernels.device, "is_capturing", lambda: True)
    assert_solved(a, b, *kernels.call(xlinalg.eigh, a, b, b_rtol=1e-4, errors="nan"), 1e-4)


def test_an_overcomplete_basis_gives_the_oscillators_levels(target):
    # Forty Gaussians exp(-(x - c)^2 / 2), far closer together than they are wide.
    centres = np.linspace(-6, 6, 40)
    distance, middle = np.subtract.outer(centres, centres), np.add.outer(centres, centres) / 2
    overlap = np.exp(-(distance**2) / 4)
    hamiltonian = overlap * (0.5 - distance**2 / 8 + middle**2 / 2)
    with pytest.raises(xlinalg.LinAlgError, match=r"not positive definite.*b_rtol"):
        target.call(xlinalg.eigh, hamiltonian, overlap)
    w, v = target.call(xlinalg.eigh, hamiltonian, overlap, b_rtol=1e-10)
    np.testing.assert_allclose(w[:5], np.arange(5) + 0.5, atol=1e-4)
    np.testing.assert_allclose(v[:, :5].T @ overlap @ v[:, :5], np.eye(5), atol=1e-10)
    # That error is the smaller space's. Within that space, the levels are far sharper.
    s, u = np.linalg.eigh(overlap)
    basis = u[:, s > 1e-10 * s[-1]] / np.sqrt(s[s > 1e-10 * s[-1]])
    assert np.isfinite(w).sum() == basis.shape[1] < 30
    np.testing.assert_allclose(
        w[:5], np.linalg.eigvalsh(basis.T @ hamiltonian @ basis)[:5], rtol=1e-9
    )


@pytest.mark.parametrize(("kind", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_average_referenced_covariances(rng, kind, rtol):
    signals = rng.standard_normal((2, 50, 16, 200)).astype(kind)
    signals -= signals.mean(axis=-2, keepdims=True)
    first, second = signals @ signals.mT
    w = xlinalg.eigvalsh(first, first + second, b_rtol=rtol)
    # One channel is redundant, so leaving it out gives the same spatial patterns' values.
    for values, a, b in zip(w, first, first + second, strict=True):
        expected = scipy.linalg.eigvalsh(a[1:, 1:].astype(float), b[1:, 1:].astype(float))
        np.testing.assert_allclose(values, [*expected, np.inf], rtol=100 * np.finfo(kind).eps)


@pytest.mark.parametrize(("kind", "extreme"), [(np.float32, 1e30), (np.float64, 1e290)])
@pytest.mark.parametrize("pencil_type", [1, 2, 3])
def test_entries_at_the_ends_of_the_range(rng, kind, extreme, pencil_type):
    a = pencils.hermitian(rng, (6, 6), kind)
    b = np.diag([1, 0.5, 1e-3, 2e-6, 0, 0]).astype(kind)
    expected = xlinalg.eigvalsh(a, b, b_rtol=1e-6, type=pencil_type)
    for scale in (extreme, 1 / extreme):
        of_b = scale if pencil_type == 1 else 1 / scale
        w, v = xlinalg.eigh(a * scale, b * of_b, b_rtol=1e-6, type=pencil_type)
        limit = 100 * np.finfo(kind).eps * abs(expected[:4]).max()
        np.testing.assert_allclose(w, expected, atol=limit, rtol=0)
        assert np.isfinite(v).all()


def test_failures_have_the_calls_batch_indices(target, rng):
    a, b = pencils.hermitian(rng, (2, 1, 6, 6), complex), of_rank(rng, [4] * 4, 6, complex)
    a[1, 0, 3, 2], b[1, 2, 2], b[3] = np.inf, np.nan, b[3] - 1e-3 * np.eye(6)
    message = r"^b is not positive definite at batch index \(0, 3\)"
    with pytest.raises(xlinalg.LinAlgError, match=message):
        target.call(xlinalg.eigh, a[:1], b, b_rtol=1e-6, check_finite=False)
    with pytest.raises(xlinalg.LinAlgError, match="NaN or infinity") as raised:
        target.call(xlinalg.eigh, a, b, b_rtol=1e-6)
    assert raised.value.indices == ((0, 1), (0, 3), (1, 0), (1, 1), (1, 2), (1, 3))
    w, v = target.call(xlinalg.eigh, a, b, b_rtol=1e-6, errors="nan")
    for index in raised.value.indices:
        assert np.isnan(w[index]).all()
        assert np.isnan(v[index]).all()
    assert_solved(a[0], b[::2], w[0, ::2], v[0, ::2], 1e-6)
    assert np.isinf(target.call(xlinalg.eigh, a[0], b[3], b_rtol=1e-2)[0]).sum() == 2


def test_subsets_are_cut_from_the_whole_result(rng):
    a, b = pencils.hermitian(rng, (40, 40), float), of_rank(rng, [38], 40, float)[0]
    options = {"b_rtol": 1e-9, "fix_phase": True}
    w, v = xlinalg.eigh(a, b, **options)
    for subset, wanted in (
        ({"subset_by_index": (-4, -2)}, slice(36, 39)),
        ({"subset_by_value": (w[:2].mean(), 1e9)}, slice(1, 38)),
    ):
        found = xlinalg.eigh(a, b, **subset, **options)
        np.testing.assert_allclose(found.eigenvalues, w[wanted], atol=1e-12)
        np.testing.assert_allclose(found.eigenvectors, v[:, wanted], atol=1e-11)


def test_in_every_library_with_b_as_lists_of_integers(library, rng):
    a, b = pencils.hermitian(rng, (3, 6, 6), complex), 6 * np.eye(6, dtype=int) - 1
    given = library.put(a)
    results = xlinalg.eigh(given, b.tolist(), b_rtol=1e-9)
    assert all(type(x) is type(given) and x.device == given.device for x in results)
    assert_solved(a, b.astype(complex), *map(library.get, results), 1e-9)
    with pytest.raises(xlinalg.LinAlgError, match="definite at batch indices 0, 1, 2"):
        xlinalg.eigh(given, (-b).tolist(), b_rtol=1e-9, errors="raise")


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
def test_empty(target, shape):
    b = np.eye(shape[-1])
    assert target.call(xlinalg.eigh, np.zeros(shape), b, b_rtol=0)[1].shape == shape


def kept_pairs_loss(pencil_type):
    def loss(a, b):
        w, v = xlinalg.eigh(a, b, b_rtol=0.1, type=pencil_type)
        return losses.of_projectors(w[..., :3], v[..., :3])

    return loss


@slow_in_jax
@pytest.mark.parametrize(
    ("pencil_type", "kind"), [(1, float), (1, complex), (2, float), (3, complex)]
)
def test_derivatives_where_b_has_repeated_eigenvalues(framework, rng, pencil_type, kind):
    spectra = [[0, 0, 1, 1, 1], [0.01, 0.03, 1, 1 + 1e-14, 2]]
    a, b = (
        pencils.hermitian(rng, (5, 5), kind),
        losses.with_spectrum(rng, spectra, kind, batch=(2,)),
    )
    if pencil_type == 1:
        a, b = (pencils.spoil_unread(x, lower=True) for x in (a, b))
    losses.assert_derivatives(framework, rng, kept_pairs_loss(pencil_type), a, b, hermitian=True)


@slow_in_jax
def test_second_derivatives(framework, rng):
    a, da, db = pencils.hermitian(rng, (3, 5, 5), float)
    b = losses.with_spectrum(rng, [0, 0.05, 1, 1.5, 2], float)

    def along(t, put=np.asarray):
        return kept_pairs_loss(1)(put(a) + t * put(da), put(b) + t * put(db))

    found = framework.hessian(lambda t: along(t, framework.put), np.array(0.0))
    expected = (along(1e-4) - 2 * along(0) + along(-1e-4)) / 1e-8
    np.testing.assert_allclose(found, expected, rtol=1e-5)
