"""What holds for the arrays of every library."""

import array_api_compat
import numpy as np
import pytest
import scipy.sparse

import xlinalg
from tests.support import pencils
from tests.support.accuracy import assert_eig, assert_eigh, assert_eigvals, assert_eigvalsh
from tests.support.libraries import library_fixture
from tests.support.matrices import gaussian

library = library_fixture()
strided_library = library_fixture("numpy", "strict", "cupy", "torch")

PAIR = np.array([[2.0, 1.0], [1.0, 3.0]])
PAIR_VALUES = [(5 - 5**0.5) / 2, (5 + 5**0.5) / 2]


def fetch(library, model, *results):
    """The results in NumPy, once they are seen to be like the model and C-contiguous."""
    for result in results:
        assert type(result) is type(model)
        assert array_api_compat.device(result) == array_api_compat.device(model)
    arrays = [library.get(result) for result in results]
    assert all(array.flags.c_contiguous for array in arrays)
    return arrays


def test_results_are_in_the_callers_library_and_on_its_device(library, rng, dtype):
    a, h = gaussian(rng, (2, 3, 5, 5), dtype), pencils.hermitian(rng, (2, 3, 5, 5), dtype)
    given_a, given_h = library.put(a.copy()), library.put(h.copy())
    assert_eig(a, *fetch(library, given_a, *xlinalg.eig(given_a)))
    assert_eigvals(a, *fetch(library, given_a, xlinalg.eigvals(given_a)))
    assert_eigh(h, *fetch(library, given_h, *xlinalg.eigh(given_h)))
    assert_eigvalsh(h, *fetch(library, given_h, xlinalg.eigvalsh(given_h)))
    np.testing.assert_array_equal(library.get(given_a), a)
    np.testing.assert_array_equal(library.get(given_h), h)


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda xp, x: x[1:, ...], id="offset"),
        pytest.param(lambda xp, x: x[::2, ::2, ::2], id="steps"),
        pytest.param(lambda xp, x: x.mT, id="transposed"),
        pytest.param(lambda xp, x: xp.permute_dims(x, (2, 1, 0)), id="fortran"),
        pytest.param(lambda xp, x: xp.flip(x), id="reversed"),
        pytest.param(lambda xp, x: xp.broadcast_to(x[:, None, ...], (5, 2, 5, 5)), id="broadcast"),
        pytest.param(lambda xp, x: xp.broadcast_to(x[4, 4, :], (5, 5)), id="equal rows"),
        pytest.param(lambda xp, x: xp.real(x), id="real part"),
        pytest.param(lambda xp, x: xp.imag(x)[1:, 2:, 2:], id="imaginary corner"),
    ],
)
def test_strides_do_not_change_the_answer(strided_library, rng, view):
    library = strided_library
    a = view(library.xp, library.put(gaussian(rng, (5, 5, 5), np.complex64)))
    plain = library.put(library.get(a).copy())
    for function in (xlinalg.eig, xlinalg.eigh):
        pairs = zip(fetch(library, a, *function(a)), function(plain), strict=True)
        for found, expected in pairs:
            np.testing.assert_array_equal(found, library.get(expected))


@pytest.mark.parametrize("name", ["bool", "int8", "uint8", "int64", "float16", "bfloat16"])
def test_other_dtypes_are_promoted(library, name):
    xp = library.xp
    if not hasattr(xp, name):
        pytest.skip(f"the library has no {name}")
    w, v = xlinalg.eigh(xp.astype(library.put(np.ones((2, 2))), getattr(xp, name)))
    assert w.dtype == v.dtype == (xp.float32 if "float" in name else xp.float64)
    np.testing.assert_allclose(library.get(w), [0, 2], atol=1e-6)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0), (2, 0, 40, 40)])
def test_empty_input_gives_empty_results(library, shape):
    a = library.put(np.zeros(shape, np.float32))
    results = fetch(library, a, *xlinalg.eigh(a), *xlinalg.eigh(a, a), *xlinalg.eig(a))
    assert [x.shape for x in results] == [shape[:-1], shape] * 3
    assert [x.dtype for x in results] == [np.float32] * 4 + [np.complex64] * 2


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_a_wrong_shape_is_named(library, shape):
    with pytest.raises(ValueError, match="square") as caught:
        xlinalg.eigh(library.put(np.zeros(shape)))
    assert str(shape) in str(caught.value)


def test_a_failed_matrix_is_named_or_nan(library):
    a = np.tile(PAIR, (2, 2, 1, 1))
    a[1, 0, 0, 0] = np.nan
    given = library.put(a)
    with pytest.raises(xlinalg.LinAlgError, match="NaN") as caught:
        xlinalg.eigvalsh(given, errors=None if library.raises_by_default else "raise")
    assert caught.value.indices == ((1, 0),)
    expected = np.tile(PAIR_VALUES, (2, 2, 1))
    expected[1, 0] = np.nan
    for options in (
        {"errors": "nan" if library.raises_by_default else None},
        {"errors": "raise", "check_finite": False},
    ):
        np.testing.assert_allclose(library.get(xlinalg.eigvalsh(given, **options)), expected)


def test_a_pencils_operands_broadcast_and_promote(library, rng):
    a, b = (
        pencils.hermitian(rng, (2, 1, 3, 3), np.complex64),
        pencils.definite(rng, (4, 3, 3), float),
    )
    given = library.put(a)
    w, v = fetch(library, given, *xlinalg.eigh(given, library.put(b)))
    pencils.assert_definite_pencil(a.astype(complex), b, w, v)


@pytest.mark.parametrize(
    "host",
    [
        pytest.param(np.ndarray.tolist, id="list"),
        pytest.param(lambda x: x.astype(x.dtype.newbyteorder()), id="swapped"),
        pytest.param(lambda x: x[::-1, ::-1].copy()[::-1, ::-1], id="reversed"),
    ],
)
def test_b_may_be_on_the_host(library, host):
    a = library.put(PAIR)
    (w,) = fetch(library, a, xlinalg.eigvalsh(a, host(np.eye(2) / 10)))
    np.testing.assert_allclose(w / 10, PAIR_VALUES, rtol=1e-14)


def test_a_list_follows_the_library_of_b(library):
    b = library.put(np.eye(2))
    (w,) = fetch(library, b, xlinalg.eigvalsh((PAIR / 10).tolist(), b))
    np.testing.assert_allclose(w * 10, PAIR_VALUES, rtol=1e-14)


def test_a_masked_or_sparse_b_is_refused(library):
    with pytest.raises(ValueError, match=r"masked.*filled"):
        xlinalg.eigh(library.put(PAIR), np.ma.masked_equal(np.eye(2), 0))
    with pytest.raises(TypeError, match=r"sparse.*toarray"):
        xlinalg.eigh(library.put(PAIR), scipy.sparse.eye_array(2))


def test_solving_on_the_host_hands_the_results_back(library):
    a = library.put(PAIR)
    np.testing.assert_allclose(*fetch(library, a, xlinalg.eigvalsh(a, device="cpu")), PAIR_VALUES)


@pytest.mark.gpu
def test_solving_on_the_gpu_hands_the_results_back(library):
    a = library.put(PAIR)
    np.testing.assert_allclose(*fetch(library, a, xlinalg.eigvalsh(a, device="cuda")), PAIR_VALUES)


def test_the_route_is_that_of_the_arrays_device(library):
    a = library.put(PAIR)
    route = "small_hermitian" if library.on_gpu else "simd"
    assert xlinalg.explain(xlinalg.eigh, a).route == route
    with pytest.raises(ValueError, match="solves only eig, schur"):
        xlinalg.eigh(a, route="small_general")
