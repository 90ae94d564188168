"""Each call is made with and without `accelerate`, and must look the same."""

import inspect
import pickle
import threading

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import eigh as imported_earlier

import xlinalg
from tests.support.accelerated import details, passed_on, served
from xlinalg.scipy import linalg as drop_in

EIGEN = ("eigh", "eigvalsh", "eig", "eigvals")
FUNCTIONS = [
    *(("numpy", name) for name in (*EIGEN, "svd")),
    *(("scipy", name) for name in (*EIGEN, "schur", "hessenberg")),
    *(("scipy", name) for name in ("svd", "svdvals", "polar", "pinv")),
]
MATRIX_FUNCTIONS = [("scipy", name) for name in ("sqrtm", "logm", "expm")]
MODULES = {"numpy": np.linalg, "scipy": scipy.linalg}


def sample(rng, dtype, shape=(2, 3, 4, 4)):
    """Not Hermitian, so that the triangle matters."""
    a = 20 * rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        a = a + 20j * rng.standard_normal(shape)
    return a.astype(dtype)


def sorted_sizes(x):
    return np.sort(abs(np.atleast_1d(np.asarray(x))), axis=-1)


def assert_alike(ours, theirs, invariant=sorted_sizes):
    """Up to order and phase, which no library fixes. The accuracy suite checks the rest."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair, invariant)
        return
    assert (np.shape(ours), np.result_type(ours)) == (np.shape(theirs), np.result_type(theirs))
    sizes = [invariant(x) for x in (ours, theirs)]
    tolerance = 1e-3 if sizes[0].dtype == np.float32 else 1e-10
    np.testing.assert_allclose(*sizes, atol=tolerance * np.nan_to_num(sizes[1]).max(initial=0))


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except (ValueError, TypeError, AttributeError) as error:
        return error


@pytest.mark.parametrize(("library", "name"), FUNCTIONS)
def test_types_dtypes_and_values_are_the_librarys(forced, rng, library, name):
    function = getattr(MODULES[library], name)
    general = [sample(rng, dtype) for dtype in ("f", "d", "F", "D", "i2", "i8", ">f8")]
    real_spectrum = np.triu(general[1])
    inputs = [*general, real_spectrum, real_spectrum.astype("f"), general[1][0, 0].tolist()]
    # SciPy 1.18 misreads the other byte order.
    expected = [function(a.astype("d") if a is general[-1] else a) for a in inputs]
    with forced() as report:
        for a, theirs in zip(inputs, expected, strict=True):
            assert_alike(
                function(a), theirs, np.linalg.matrix_norm if name == "schur" else sorted_sizes
            )
    assert served(report) == {f"{library}.linalg.{name}": len(inputs)}
    assert passed_on(report) == {}


@pytest.mark.parametrize("name", ["sqrtm", "logm", "expm"])
def test_matrix_functions_are_scipys(forced, rng, name):
    function = getattr(scipy.linalg, name)
    # With the second shift, real matrices have a complex root and logarithm.
    inputs = [
        (sample(rng, kind) / 20 + np.diag(shift)).astype(dtype)
        for kind, dtype in ("df", "dd", "DF", "DD", "dl")
        for shift in ([9, 9, 9, 9], [9, 9, 9, -9])
    ]
    # From single precision, SciPy's logarithm is double too, with rounding for imaginary parts.
    expected = [function(a * np.float64(1) if name == "logm" else a) for a in inputs]
    with forced() as report:
        for a, theirs in zip(inputs, expected, strict=True):
            ours = function(A=a)
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            tolerance = 1e-4 if a.dtype.char in "fF" else 1e-11
            np.testing.assert_allclose(ours, theirs, atol=tolerance * abs(theirs).max())
    assert served(report) == {f"scipy.linalg.{name}": len(inputs)}


def test_a_wrong_triangle_or_dtype_is_noticed(rng):
    a = sample(rng, "d")
    for wrong in (np.linalg.eigh(a, "U"), np.linalg.eigh(a.astype("f")), tuple(np.linalg.eigh(a))):
        with pytest.raises(AssertionError):
            assert_alike(wrong, np.linalg.eigh(a))


def test_arguments_keep_their_meaning(forced, rng):
    a, b = sample(rng, "D"), np.diag([1.0, 2, 3, 4])
    calls = [
        lambda: np.linalg.eigh(a, "u"),
        lambda: np.linalg.eigvalsh(UPLO="U", a=a),
        lambda: np.linalg.eigh(a[0, 0].view(np.matrix)),
        lambda: np.linalg.eig(a[0, 0].view(np.matrix)),
        lambda: np.linalg.svd(a[..., :3], False),
        lambda: np.linalg.svdvals(a[..., :3]),
        lambda: np.linalg.pinv(a[..., :3], rtol=0.5),
        lambda: scipy.linalg.polar(a[..., :3], "left"),
        lambda: scipy.linalg.eigh(a, b, lower=False, subset_by_index=[1, 2]),
        lambda: scipy.linalg.eigvals(b=b.tolist(), a=a),
        lambda: scipy.linalg.eig(a[0, 0], None, True, False),
        lambda: scipy.linalg.hessenberg(a, True),
        lambda: scipy.linalg.schur(a[0, 0], sort="lhp")[2],
    ]
    expected = [call() for call in calls]
    with forced() as report:
        for call, theirs in zip(calls, expected, strict=True):
            assert_alike(call(), theirs)
    assert sum(served(report).values()) == len(calls)


def test_numpys_single_precision_is_still_solved_in_double(lapack_only, forced, rng):
    x = rng.standard_normal((2, 40, 40))
    a = (x @ x.mT).astype(np.float32)
    expected = np.linalg.eigh(a).eigenvalues
    with forced():
        np.testing.assert_allclose(np.linalg.eigh(a).eigenvalues, expected, rtol=2e-7)
    assert not np.allclose(xlinalg.eigh(a).eigenvalues, expected, rtol=2e-7, atol=0)


@pytest.mark.parametrize(("library", "name"), FUNCTIONS + MATRIX_FUNCTIONS)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_bad_and_odd_input_meets_the_librarys_own_answer(forced, library, name):
    function, eye = getattr(MODULES[library], name), np.eye(3)
    calls = [
        ((np.arange(6.0).reshape(2, 3),), {}),
        ((np.ones(3),), {}),
        ((np.full((2, 3, 3), np.nan),), {}),
        ((np.zeros((0, 3, 3)),), {}),
        ((np.zeros((0, 0)),), {}),
        ((eye.astype(np.float16),), {}),
        ((eye.astype(object),), {}),
        ((np.ma.masked_equal(eye, 0),), {}),
        (([[1.0, 2], [3]],), {}),
        ((None,), {}),
        ((), {}),
        ((eye, "neither"), {}),
        ((eye,), {"device": "cpu"}),
        ((eye,), {"nonesuch": 1}),
    ]
    expected = [outcome(function, *args, **kwargs) for args, kwargs in calls]
    with forced():
        for (args, kwargs), theirs in zip(calls, expected, strict=True):
            ours = outcome(function, *args, **kwargs)
            if isinstance(theirs, Exception):
                assert (type(ours), str(ours)) == (type(theirs), str(theirs))
            else:
                assert_alike(ours, theirs)


def test_scipy_gets_an_unspoilt_input_after_a_failure(forced, rng):
    a, b = (np.asfortranarray(np.tril(x)) for x in (sample(rng, "d", (3, 3)), np.ones((3, 3))))
    with forced() as report, pytest.raises(np.linalg.LinAlgError, match="leading minor"):
        scipy.linalg.eigh(a, b, overwrite_a=True, overwrite_b=True)
    assert details(report) == ["a matrix is not finite, or has no solution"]


def test_logm_still_warns_of_a_poor_result(forced, rng):
    q = np.linalg.qr(rng.standard_normal((3, 3))).Q
    good, poor = (q @ (np.diag([1.0, 2, 3]) + np.diag([x, x], 1)) @ q.T for x in (1, 1e3))
    with pytest.warns(RuntimeWarning, match="logm result may be inaccurate"):
        scipy.linalg.logm(poor)
    with forced() as report:
        scipy.linalg.logm(good)
        with pytest.warns(RuntimeWarning, match="logm result may be inaccurate"):
            scipy.linalg.logm(np.stack([good, poor]))
    assert served(report) == {"scipy.linalg.logm": 2}


def test_functions_keep_their_identity_and_come_back_as_they_were(forced):
    functions = [getattr(MODULES[library], name) for library, name in FUNCTIONS + MATRIX_FUNCTIONS]

    def state():
        inner = [f if inspect.isfunction(f) else f.__wrapped__ for f in functions]
        return [(f.__code__, f.__kwdefaults__, dict(vars(f))) for f in inner]

    before, signatures = state(), list(map(inspect.signature, functions))
    with forced() as report:
        imported_earlier(np.eye(2))
        assert state() != before
        assert list(map(inspect.signature, functions)) == signatures
        assert pickle.loads(pickle.dumps(functions)) == functions
    imported_earlier(np.eye(2))
    assert state() == before
    assert served(report) == {"numpy.linalg.eigh": 1}


def test_another_librarys_array_still_gets_numpys_call(forced):
    class Lazy:
        def __array_function__(self, function, types, args, kwargs):
            return {imported_earlier: "its own"}[function]

    with forced():
        assert np.linalg.eigh(Lazy()) == "its own"


def test_our_own_inner_calls_never_come_back(forced, rng):
    long_stack = sample(rng, "d", (3000, 3, 3))
    with forced() as report:
        for function in (xlinalg.eigh, xlinalg.eigvals):
            function(long_stack, route="numpy_gufunc")
        drop_in.hessenberg(np.eye(2))
        assert (served(report), passed_on(report)) == ({}, {})
        np.linalg.eigh(np.eye(20))
        scipy.linalg.eigvalsh(np.zeros((0, 0)))
    assert served(report) == {"numpy.linalg.eigh": 1}
    assert passed_on(report) == {"scipy.linalg.eigvalsh": 1}


def test_a_librarys_call_for_its_caller_is_served(forced):
    with forced() as report:
        np.testing.assert_allclose(np.sort(np.roots([1, -3, 2])), [1, 2])
        thread = threading.Thread(target=np.linalg.eigh, args=(np.eye(2),))
        thread.start()
        thread.join()
    assert served(report) == {"numpy.linalg.eigvals": 1, "numpy.linalg.eigh": 1}


def test_the_latest_in_force_counts_and_any_order_undoes(forced):
    code = scipy.linalg.eigh.__code__
    outer, inner = forced(), forced()
    scipy.linalg.eigh(np.eye(2))
    outer.undo()
    outer.undo()
    scipy.linalg.eigh(np.eye(2))
    inner.undo()
    assert (served(outer), served(inner)) == ({}, {"scipy.linalg.eigh": 2})
    assert scipy.linalg.eigh.__code__ is code
