"""The drop-in's SVD and its kin: beside the installed SciPy, and under SciPy's own tests."""

import numpy as np
import pytest
import scipy.linalg
from scipy.linalg.tests import test_basic, test_decomp, test_decomp_polar

from tests.scipy_interface import test_drop_in
from tests.scipy_interface.test_scipys_own_tests import on
from tests.support import targets
from xlinalg.scipy import linalg

every_function = pytest.mark.parametrize("name", ["svd", "svdvals", "polar", "pinv"])
A = np.array([[2, 1, 0], [1, 3, 1]])


@every_function
def test_signatures(name):
    test_drop_in.test_signatures(name)


@every_function
def test_results_and_exceptions_have_scipys_types(name):
    odd = A.tolist(), np.stack([A, A]), np.ones((2, 0)), np.ones(2), A + np.inf, A.astype(object)
    for a in (*map(A.astype, "?bBhHiIlLefdgFDG"), *odd):
        test_drop_in.assert_as_scipy(name, a)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("svd", {"full_matrices": False, "lapack_driver": "gesvd"}),
        ("svd", {"compute_uv": 0, "overwrite_a": True}),
        ("svd", {"lapack_driver": "gejsv"}),
        ("svdvals", {"check_finite": False}),
        ("polar", {"side": "left"}),
        ("polar", {"side": "up"}),
        ("pinv", {"return_rank": True, "atol": np.float32(2)}),
        ("pinv", {"rtol": -1}),
        ("pinv", {"check_finite": False}),
    ],
)
def test_options(name, options):
    for a in (A, np.stack([A, A]), A + np.nan):
        test_drop_in.assert_as_scipy(name, a, **options)


def test_the_vectors_have_scipys_signs(rng):
    for a in (rng.standard_normal((5, 3)), rng.standard_normal((40, 60))):
        for ours, theirs in zip(linalg.svd(a), scipy.linalg.svd(a), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_a_basis_that_scipy_cannot_index_is_refused():
    with pytest.raises(ValueError, match="full_matrices=False"):
        linalg.svd(np.broadcast_to(1.0, (4799, 53130)))


@every_function
def test_a_tensor_comes_back_as_numpy_unless_scipy_would_refuse_it(name):
    torch = pytest.importorskip("torch")
    for tracked, kind in ((False, np.ndarray), (True, torch.Tensor)):
        results = getattr(linalg, name)(torch.eye(2, requires_grad=tracked))
        assert isinstance(results[0] if isinstance(results, tuple) else results, kind)


@pytest.fixture
def _drop_in(target, monkeypatch, request):
    given = request.node.callspec.params
    if given.get("overwrite_a") and (given["order"], given["ndim"]) == ("F", 2):
        reason = "SciPy 1.18 demands that the input be destroyed, and our SVD never writes it"
        request.applymarker(pytest.mark.xfail(given["dtyp"] is not int, reason=reason, strict=True))
    if isinstance(target, targets.Emulator):
        pytest.skip("their many dtypes and sizes would each cost a compilation")
    modules = {"svd": test_decomp, "svdvals": test_decomp, "polar": test_decomp_polar}
    for name, module in (modules | {"pinv": test_basic}).items():
        function = getattr(linalg, name)
        monkeypatch.setattr(module, name, on(target, function) if target.device else function)


@pytest.mark.usefixtures("_drop_in")
class OnTheDropIn:
    pass


class TestGesdd(OnTheDropIn, test_decomp.TestSVD_GESDD):
    pass


class TestGesvd(OnTheDropIn, test_decomp.TestSVD_GESVD):
    pass


class TestSvdvals(OnTheDropIn, test_decomp.TestSVDVals):
    pass


class TestPinv(OnTheDropIn, test_basic.TestPinv):
    pass


class TestPolarAndNan(OnTheDropIn):
    test_precomputed = staticmethod(test_decomp_polar.test_precomputed_cases)
    test_verified = staticmethod(test_decomp_polar.test_verify_cases)
    test_empty = staticmethod(test_decomp_polar.test_empty)
    test_nan = staticmethod(test_decomp.test_gesdd_nan_error_message)
