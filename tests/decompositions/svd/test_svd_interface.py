"""The arguments, arrays and failures of the SVD and its kin."""

import pickle

import numpy as np
import pytest

import xlinalg
from tests.support import singular, targets
from tests.support.libraries import library_fixture
from tests.support.matrices import gaussian

library = library_fixture()
every_function = pytest.mark.parametrize(
    "function", [xlinalg.svd, xlinalg.svdvals, xlinalg.polar, xlinalg.pinv]
)


def everything(a):
    return (
        *xlinalg.svd(a, fix_phase=True),
        xlinalg.svdvals(a),
        *xlinalg.polar(a),
        *xlinalg.pinv(a, return_rank=True),
    )


def listed(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("shape", [(2, 1, 2, 2), (2, 0)])
def test_every_library(library, rng, shape):
    a = gaussian(rng, shape, "D")
    given = library.put(a)
    for found, expected in zip(everything(given), everything(a), strict=True):
        assert type(found) is type(given)
        np.testing.assert_allclose(library.get(found), expected, atol=1e-13, strict=True)


@pytest.mark.parametrize("shape", [(6, 2, 3), (6, 0, 3)])
def test_dask(rng, shape):
    da = pytest.importorskip("dask.array")
    a = gaussian(rng, shape, float)
    lazy = everything(da.from_array(a, chunks=(4, 1, 2)))
    for found, expected in zip(da.compute(*lazy), everything(a), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-13, strict=True)


def test_the_result_has_names_and_pickles():
    result = pickle.loads(pickle.dumps(xlinalg.svd([[0, 2]])))
    assert isinstance(result, xlinalg.SVDResult)
    assert (result.U.shape, result.S.tolist(), result.Vh.shape) == ((1, 1), [2], (2, 2))


@every_function
def test_strides_change_nothing_and_the_input_is_kept(function, rng):
    a = gaussian(rng, (3, 40, 50), "F").mT[:, ::-1]
    a.flags.writeable = False
    for found, expected in zip(listed(function(a)), listed(function(a.copy())), strict=True):
        assert found.flags.c_contiguous
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("shape", [(0, 3), (2, 3, 0), (0, 3, 2)])
def test_arrays_without_entries(target, shape):
    a = np.ones(shape, "f")
    for full in (True, False):
        np.testing.assert_equal(
            target.call(xlinalg.svd, a, full_matrices=full), (*np.linalg.svd(a, full),)
        )
    inverse, rank = target.call(xlinalg.pinv, a, return_rank=True)
    assert inverse.shape == a.mT.shape
    np.testing.assert_array_equal(rank, np.zeros(shape[:-2], np.int32), strict=True)
    assert not target.call(xlinalg.polar, a)[1].any()


@every_function
def test_a_failed_matrix_spares_the_others(target, function, rng):
    a = gaussian(rng, (2, 3, 4, 3), "f")
    expected = listed(target.call(function, a))
    a[0, 1, 3, 2], a[1, 2, 0, 0] = np.nan, -np.inf
    with pytest.raises(xlinalg.LinAlgError, match="NaN or infinity") as caught:
        target.call(function, a)
    assert caught.value.indices == ((0, 1), (1, 2))
    for found, clean in zip(listed(target.call(function, a, errors="nan")), expected, strict=True):
        clean[0, 1] = clean[1, 2] = np.nan
        np.testing.assert_array_equal(found, clean)


def test_results_out_of_range_are_failures(target):
    huge, tiny = np.full((3, 3), 2e38, "f"), np.float32([[2e-38, 2e-38], [2e-38, 2.1e-38]])
    assert target.call(xlinalg.svdvals, huge)[0] == np.inf
    for function, a in ((xlinalg.polar, huge), (xlinalg.pinv, huge)):
        with pytest.raises(xlinalg.LinAlgError, match="overflows"):
            target.call(function, a)
    with pytest.raises(xlinalg.LinAlgError, match="overflows"):
        target.call(xlinalg.pinv, tiny)


@pytest.mark.parametrize(
    ("options", "kept"),
    [({}, 3), ({"rtol": 0}, 4), ({"atol": 2}, 1), ({"rtol": 0.25}, 2), ({"atol": 1, "rtol": 1}, 0)],
)
def test_the_tolerances_of_pinv(target, options, kept):
    values = np.float32([4, 2, 1, 1e-6])
    a = np.stack([np.diag(values), np.diag(values + np.nan)])
    inverse, rank = target.call(xlinalg.pinv, a, return_rank=True, check_finite=False, **options)
    np.testing.assert_allclose(inverse[0], np.diag((np.arange(4) < kept) / values), rtol=1e-6)
    assert rank.tolist() == [kept, -1]


@pytest.mark.parametrize("shape", [(8, 5), (5, 8)])
def test_fixed_phases_agree_across_devices_and_precisions(kernels, rng, shape):
    a = gaussian(rng, (5, *shape), "D")
    u, s, vh = kernels.call(xlinalg.svd, a, fix_phase=True)
    singular.assert_svd(a, u, s, vh)
    single = xlinalg.svd(a.astype("F"), full_matrices=False, fix_phase=True)
    np.testing.assert_allclose(u[..., :5], single.U, atol=1e-4)
    np.testing.assert_allclose(vh[:, :5], single.Vh, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "options", "error", "words"),
    [
        (xlinalg.svd, {"lapack_driver": "gejsv"}, ValueError, "gejsv"),
        (xlinalg.svd, {"lapack_driver": 1}, TypeError, "lapack_driver"),
        (xlinalg.svd, {"lapack_driver": "gesvd", "route": "numpy_gufunc"}, ValueError, "xGESVD"),
        (xlinalg.polar, {"side": "up"}, ValueError, "'up'"),
        (xlinalg.pinv, {"atol": -1}, ValueError, "atol"),
        (xlinalg.pinv, {"rtol": np.nan}, ValueError, "rtol"),
        (xlinalg.pinv, {"rtol": np.ones(2)}, TypeError, "one real number"),
    ],
)
def test_wrong_arguments(function, options, error, words):
    with pytest.raises(error, match=words):
        function(np.eye(2), **options)


@every_function
def test_a_vector_is_refused(function):
    with pytest.raises(ValueError, match=r"\(\.\.\., m, n\).*\(3,\)"):
        function(np.ones(3))


@every_function
def test_explain_names_the_method(target, function):
    report = xlinalg.explain(function, target.put(np.zeros((9, 256, 300))))
    assert report.method == ("bidiagonal" if target.device else "lapack_driver")
    assert "256 x 300" in str(report)


def test_a_basis_too_large_for_32_bit_integers_goes_to_numpys_lapack():
    a = np.broadcast_to(0.0, (50_000, 40))
    assert xlinalg.explain(xlinalg.svd, a).method == "numpy_gufunc"
    assert xlinalg.explain(xlinalg.svd, a, full_matrices=False).method == "lapack_driver"


@pytest.mark.parametrize(
    ("shape", "words"), [((257, 257), r"min\(m, n\) <= 256"), ((1025, 1), "full_matrices=False")]
)
def test_jacobis_method_refuses_large_shapes(kernels, shape, words):
    with pytest.raises(ValueError, match=words):
        kernels.call(xlinalg.svd, np.ones(shape), route="one_sided_jacobi")


def test_the_kernels_do_not_wait(rng):
    emulated = targets.Emulator()
    for function in (xlinalg.svd, xlinalg.polar, xlinalg.pinv):
        emulated.call(function, gaussian(rng, (2, 3, 3), "f"), errors="nan")
    assert emulated.device.waits == 0


def test_a_compiled_pinv_follows_a_changing_tolerance():
    torch = pytest.importorskip("torch")
    compiled = torch.compile(lambda a, t: xlinalg.pinv(a, rtol=t), fullgraph=True, backend="eager")
    a = torch.diag(torch.tensor([1.0, 0.5]))
    assert [compiled(a, rtol)[1, 1].item() for rtol in (0.25, 0.75)] == [2, 0]
