"""On CuPy where there is a GPU, and otherwise on a stand-in whose arrays are the emulator's."""

import contextlib
import sys
import types

import numpy as np
import pytest

import xlinalg
from tests.support.accelerated import details, passed_on, served


def stand_in(kernels):
    def eigh(a, UPLO="L"):
        return tuple(np.linalg.eigh(a, UPLO))

    def eigvalsh(a, UPLO="L"):
        return np.linalg.eigvalsh(a, UPLO)

    def eig(a):
        return tuple(np.linalg.eig(a))

    def eigvals(a):
        return np.linalg.eigvals(a)

    def svd(a, full_matrices=True, compute_uv=True):
        return np.linalg.svd(a, full_matrices, compute_uv)

    settings = {"linalg": "ignore"}

    @contextlib.contextmanager
    def errstate(**changes):
        settings.update(changes)
        yield
        settings.update(linalg="ignore")

    linalg = types.SimpleNamespace(eigh=eigh, eigvalsh=eigvalsh, eig=eig, eigvals=eigvals, svd=svd)
    cupy = types.SimpleNamespace(
        __name__="cupy", __version__="14.2.0", ndarray=kernels.array_type, linalg=linalg
    )
    return {"cupy": cupy, "cupyx": types.SimpleNamespace(geterr=settings.copy, errstate=errstate)}


@pytest.fixture
def linalg(kernels, monkeypatch):
    if kernels.device.facts.platform != "cuda":
        pytest.skip("no gain is known on this GPU")
    if not kernels.is_real_gpu:
        for name, module in stand_in(kernels).items():
            monkeypatch.setitem(sys.modules, name, module)
    return sys.modules["cupy"].linalg


def test_results_are_plain_tuples_on_the_gpu(linalg, kernels, rng):
    a = rng.standard_normal((5, 3, 3))
    x = kernels.put(a)
    with xlinalg.accelerate() as report:
        hermitian, general = linalg.eigh(x, "U"), linalg.eig(x)
        values = linalg.eigvalsh(x), linalg.eigvals(a=x)
    assert type(hermitian) is type(general) is tuple
    assert {type(result) for result in (*hermitian, *general, *values)} == {type(x)}
    np.testing.assert_allclose(kernels.get(hermitian[0]), np.linalg.eigvalsh(a, "U"))
    np.testing.assert_allclose(kernels.get(values[0]), np.linalg.eigvalsh(a))
    w, v = map(kernels.get, general)
    np.testing.assert_allclose(a @ v, v * w[:, None], atol=1e-13)
    np.testing.assert_allclose(np.sort(kernels.get(values[1])), np.sort(w))
    assert len(served(report)) == 4
    assert set(details(report)) == {"GPU"}


def test_the_svd_is_served(linalg, kernels, rng):
    a = rng.standard_normal((5, 4, 3))
    with xlinalg.accelerate() as report:
        found = linalg.svd(kernels.put(a), False)
    assert details(report) == ["GPU"]
    assert type(found) is tuple
    u, s, vh = map(kernels.get, found)
    np.testing.assert_allclose(u * s[:, None] @ vh, a, atol=1e-13)
    assert served(report) == {"cupy.linalg.svd": 1}


def test_a_failure_is_looked_for_only_if_errstate_asks(linalg, kernels):
    x = kernels.put(np.stack([np.eye(3), np.full((3, 3), np.nan)]))
    waits = getattr(kernels.device, "waits", None)
    with xlinalg.accelerate() as report:
        w, _ = linalg.eigh(x)
        assert getattr(kernels.device, "waits", None) == waits
        with sys.modules["cupyx"].errstate(linalg="raise"), contextlib.suppress(ValueError):
            linalg.eigh(x)
    np.testing.assert_array_equal(kernels.get(w), [[1] * 3, [np.nan] * 3])
    assert served(report)["cupy.linalg.eigh"] == passed_on(report)["cupy.linalg.eigh"] == 1


def test_what_cupy_converts_or_refuses_is_left_to_it(linalg, kernels):
    with xlinalg.accelerate() as report:
        linalg.eigh(kernels.put(np.eye(3, dtype=int)))
        with pytest.raises(ValueError, match="UPLO"):
            linalg.eigh(kernels.put(np.eye(3)), "X")
    assert passed_on(report)["cupy.linalg.eigh"] == 2
