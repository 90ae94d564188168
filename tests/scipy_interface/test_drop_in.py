"""The drop-in beside the installed SciPy: names, signatures, types and exceptions."""

import inspect
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

from tests.support import accuracy, matrices, pencils
from xlinalg.scipy import linalg

NAMES = ("eig", "eigvals", "eigh", "eigvalsh")
every_function = pytest.mark.parametrize("name", NAMES)
A = np.array([[2, 1], [1, 3]])
ROTATION = np.array([[0.0, -1], [1, 0]])


def outcome(function, *operands, **options):
    """The types, shapes and dtypes that a call returns, or its exception, and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*operands, **options)
        except np.linalg.LinAlgError:
            return np.linalg.LinAlgError
        except ValueError:
            return ValueError
    arrays = result if isinstance(result, tuple | list) else [result]
    return type(result), [(x.shape, x.dtype) for x in arrays], {w.category for w in caught}


def assert_as_scipy(name, *operands, **options):
    ours, theirs = (getattr(library, name) for library in (linalg, scipy.linalg))
    assert outcome(ours, *operands, **options) == outcome(theirs, *operands, **options)


@every_function
def test_signatures(name):
    def parameters(library):
        signature = inspect.signature(getattr(library, name))
        return [(p.name, p.kind, p.default) for p in signature.parameters.values()]

    device = ("device", inspect.Parameter.KEYWORD_ONLY, None)
    assert parameters(linalg) == [*parameters(scipy.linalg), device]


def test_every_other_name_is_scipys():
    imported = {}
    exec("from xlinalg.scipy.linalg import *", imported)
    for name in scipy.linalg.__all__:
        assert name in dir(linalg)
        assert (imported[name] is getattr(scipy.linalg, name)) == (
            name
            not in (
                *NAMES,
                "schur",
                "hessenberg",
                "svd",
                "svdvals",
                "polar",
                "pinv",
                "sqrtm",
                "logm",
                "expm",
            )
        )
    assert linalg.lapack is scipy.linalg.lapack
    with pytest.raises(AttributeError, match="eigen"):
        _ = linalg.eigen


@every_function
@pytest.mark.parametrize("a_type", "?bBhHiIlLefdgFDG")
def test_dtypes(name, a_type):
    assert_as_scipy(name, A.astype(a_type))
    for b_type in "?hiefdFD":
        assert_as_scipy(name, A.astype(a_type), np.eye(2, dtype=b_type))


@every_function
@pytest.mark.parametrize(
    "operands",
    [
        (A.tolist(),),
        (ROTATION,),
        (np.stack([A, A]),),
        (np.stack([A, ROTATION]),),
        (A, np.stack([A, A])),
        (np.zeros((0, 0), "f"),),
        (np.zeros((2, 0, 0)),),
        (np.ones(2),),
        (np.ones((2, 3)),),
        (A, np.eye(3)),
        (A, "U"),
        (np.stack([A] * 2), np.stack([A] * 3)),
        (A, -A),
        (A.astype(object),),
        (np.eye(2) * 1e308,),
        (np.array([[1, np.nan], [0, 1]]),),
        (A, np.array([[1, np.inf], [0, 1]])),
    ],
)
def test_results_and_exceptions_have_scipys_types(name, operands):
    assert_as_scipy(name, *operands)


@every_function
@pytest.mark.skipif(scipy.__version__.startswith("1.16."), reason="it returns an empty list")
def test_an_empty_stack(name):
    assert_as_scipy(name, np.zeros((0, 2, 2)))


@pytest.mark.parametrize(
    "options",
    [
        {"type": 7},
        {"lower": 0},
        {"subset_by_index": [0.0, 0.9]},
        {"subset_by_index": [0, 2]},
        {"subset_by_value": [7, 8]},
        {"driver": "gv"},
    ],
)
def test_options_of_eigh(options):
    assert_as_scipy("eigh", A, **options)
    assert_as_scipy("eigh", A, A, **options)


def test_numpys_way_to_name_the_triangle_is_refused():
    for arguments in ({"b": "U"}, {"lower": "U"}):
        with pytest.raises(ValueError, match="lower=True or lower=False"):
            linalg.eigh(A, **arguments)


@every_function
def test_masked_and_sparse_input_is_refused_with_the_way_out(name):
    with pytest.raises(ValueError, match=r"masked entries.*filled"):
        getattr(linalg, name)(np.ma.masked_equal(A, 1))
    with pytest.raises(ValueError, match=r"sparse.*toarray"):
        getattr(linalg, name)(A, scipy.sparse.eye_array(2))


@every_function
def test_byte_order_does_not_change_the_answer(name):
    result = getattr(linalg, name)(A.astype(">f8"))
    values = result if "vals" in name else result[0]
    np.testing.assert_allclose(np.sort(values), [1.381966, 3.618034], rtol=1e-6)


def test_nan_in_the_other_triangle_is_refused_unless_unchecked(target, rng):
    a = pencils.hermitian(rng, (6, 6), float)
    given = pencils.spoil_unread(a, lower=True)
    with pytest.raises(ValueError, match="must not contain infs or NaNs"):
        target.call(linalg.eigh, given)
    accuracy.assert_eigh(a, *target.call(linalg.eigh, given, check_finite=False))


def test_a_failure_names_the_matrix():
    with pytest.raises(scipy.linalg.LinAlgError, match=r"positive definite at batch index 1\.$"):
        linalg.eigh(A, np.stack([A, -A]))


def test_overwriting_saves_the_copy_of_a_fortran_matrix(rng):
    a = matrices.gaussian(rng, (150, 150), float)
    linalg.eigvals(a)  # The first call imports.

    def peak_bytes(overwrite):
        given = np.asfortranarray(a)
        tracemalloc.start()
        w = linalg.eigvals(given, overwrite_a=overwrite)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        accuracy.assert_eigvals(a, w)
        assert (given == a).all() != overwrite
        return peak

    assert peak_bytes(True) < peak_bytes(False) - 0.9 * a.nbytes


def test_shared_or_read_only_memory_is_not_overwritten(rng):
    a = np.asfortranarray(matrices.gaussian(rng, (4, 4), float))
    kept = a.copy()
    np.testing.assert_allclose(linalg.eig(a, a, overwrite_a=True)[0], 1)
    a.flags.writeable = False
    linalg.eig(a, overwrite_a=True)
    assert (a == kept).all()


@pytest.mark.parametrize("module", ["torch", "jax.numpy", "array_api_strict"])
def test_other_libraries_get_their_own_arrays_in_scipys_dtypes(module):
    xp = pytest.importorskip(module)
    a = xp.asarray(A.tolist(), dtype=xp.int16)
    w, v = linalg.eig(a)
    assert (type(v), w.dtype, v.dtype) == (type(a), xp.complex64, xp.float32)
    assert linalg.eig(xp.asarray(ROTATION.tolist(), dtype=xp.float32))[1].dtype == xp.complex64
    np.testing.assert_allclose(np.asarray(linalg.eigvalsh(a, a)), 1, rtol=1e-6)
    with pytest.raises(scipy.linalg.LinAlgError):
        linalg.eigh(a, -a)
    with pytest.raises(ValueError, match="infs or NaNs"):
        linalg.eigh(xp.asarray([[1, np.nan], [0, 1]]))
