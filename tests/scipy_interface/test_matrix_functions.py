"""The drop-in's `sqrtm`, `logm` and `expm`: SciPy's own tests of them, and its habits."""

import functools
import inspect
import warnings

import numpy as np
import pytest
import scipy.linalg
from scipy.linalg.tests import test_matfuncs

import xlinalg
from tests.support.libraries import library_fixture
from xlinalg.scipy import _matrix_functions, linalg

NAMES = ("sqrtm", "logm", "expm")
every_function = pytest.mark.parametrize("name", NAMES)
library = library_fixture("torch-cpu", "jax-cpu")


@pytest.fixture(autouse=True)
def _drop_in(monkeypatch, both_host_routes):
    """Even for one small matrix, which would otherwise go to SciPy."""
    monkeypatch.setattr(_matrix_functions, "_LEAST_BATCH", 0)
    for name in NAMES:
        monkeypatch.setattr(test_matfuncs, name, getattr(linalg, name))


class TestSqrtM(test_matfuncs.TestSqrtM):
    pass


class TestLogM(test_matfuncs.TestLogM):
    pass


class TestExpM(test_matfuncs.TestExpM):
    pass


def outcome(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arguments, **options)
        except Exception as error:
            return type(error)


@every_function
def test_signatures(name):
    ours, theirs = (inspect.signature(getattr(x, name)).parameters for x in (linalg, scipy.linalg))
    assert list(ours) == [*theirs, "device"]


@every_function
@pytest.mark.parametrize(
    "a",
    [
        *(np.array([[2, 1], [1, 3]], char) for char in "?bHlefdgFD"),
        *(np.array([[[1, 2], [2, 1]], [[2, 0], [1, 2]]], char) for char in "lfd"),
        *(np.ones(shape) for shape in ((), (3,), (2, 3), (0, 2, 2), (2, 1, 1))),
        *(np.diag([1, bad]) for bad in (np.nan, 1000.0, 0.0)),
        [[4, 1], [0, 9]],
    ],
)
def test_as_scipy(name, a):
    ours, theirs = (outcome(getattr(x, name), a) for x in (linalg, scipy.linalg))
    if isinstance(theirs, type):
        assert ours is theirs
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("name", ["sqrtm", "logm"])
def test_a_deprecated_argument(name):
    ours, theirs = (outcome(getattr(x, name), np.eye(2), False) for x in (linalg, scipy.linalg))
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize(
    ("name", "with_cpu_kernels"),
    [("sqrtm", [(3, 3), (2, 8, 8), (9, 64, 64)]), ("expm", [(3, 3), (2, 8, 8)])],
)
def test_only_a_few_small_matrices_go_to_scipy(name, with_cpu_kernels, monkeypatch):
    monkeypatch.undo()
    served = []

    @functools.wraps(getattr(linalg, name))
    def record(a, **options):
        served.append(a.shape)

    monkeypatch.setattr(_matrix_functions.api, name, record)
    for shape in [(3, 3), (20, 20), (2, 8, 8), (9, 64, 64), (10, 3, 3), (65, 65)]:
        getattr(linalg, name)(np.broadcast_to(np.eye(shape[-1]), shape))
    has_kernels = xlinalg.explain(xlinalg.eigh, np.eye(3)).route == "simd"
    assert served == [*(with_cpu_kernels if has_kernels else []), (10, 3, 3), (65, 65)]


def test_what_scipy_converts_comes_back_as_numpy(library, monkeypatch):
    a = library.put(np.array([[1.0, 2], [2, 1]]))
    assert type(linalg.sqrtm(a)) is np.ndarray
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    root = linalg.sqrtm(a)
    assert type(root) is type(a)
    np.testing.assert_allclose(library.get(root @ root), library.get(a), atol=1e-14)


def test_a_tensor_keeps_its_gradient():
    torch = pytest.importorskip("torch")
    a = torch.zeros(2, 2, requires_grad=True)
    linalg.expm(a).sum().backward()
    np.testing.assert_allclose(a.grad, 1)


@every_function
def test_on_the_kernels(kernels, name):
    a = np.array([[2, 1], [1, 3]], "f")
    found = getattr(linalg, name)(kernels.put(a))
    assert type(found) is type(kernels.put(a))
    np.testing.assert_allclose(
        kernels.get(found), outcome(getattr(scipy.linalg, name), a), rtol=1e-5
    )
