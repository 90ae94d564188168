"""Which calls are served, and where."""

import sys
import types

import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests.support.accelerated import details, passed_on, served
from tests.support.link import CountedMemory, EmulatedLink
from xlinalg._backends.cpu import threads
from xlinalg._backends.gpu import link


def test_a_small_call_is_the_librarys_bit_for_bit(rng):
    a = rng.standard_normal((3, 3))
    expected = np.linalg.eig(a)
    with xlinalg.accelerate() as report:
        for _ in range(1200):
            found = np.linalg.eig(a)
    np.testing.assert_array_equal(found.eigenvectors, expected.eigenvectors)
    assert (served(report), passed_on(report)) == ({}, {"numpy.linalg.eig": 1200})
    assert details(report) == ["one matrix is no faster through xlinalg on this CPU"]
    assert "Passed on: 1,200 calls" in repr(report)
    assert ">numpy.linalg.eig</td>" in report._repr_html_()


def test_scipys_loop_over_a_stack_is_served(rng):
    with xlinalg.accelerate() as report:
        scipy.linalg.eigh(rng.standard_normal((8, 3, 3)))
        scipy.linalg.eigh(rng.standard_normal((3, 3)))
    assert served(report) == passed_on(report) == {"scipy.linalg.eigh": 1}


@pytest.mark.parametrize("cores", [1, 2])
def test_lapack_gains_only_by_threads(monkeypatch, cores):
    monkeypatch.setattr(threads, "available", lambda: cores)
    with xlinalg.accelerate() as report:
        np.linalg.eigvalsh(np.zeros((30, 64, 64)))
    assert len(served(report)) == cores - 1


@pytest.fixture
def gpu(kernels, monkeypatch):
    if not kernels.is_real_gpu:
        monkeypatch.setattr(link, "link_to", lambda index: EmulatedLink(kernels.device))
    return kernels


def test_only_large_calls_move_to_the_gpu(gpu, rng):
    a = rng.standard_normal((8000, 3, 3)).astype(complex)
    with xlinalg.accelerate(device="cuda") as report:
        w = np.linalg.eigvalsh(a)
        np.linalg.eigvalsh(a[0])
    np.testing.assert_allclose(w, np.linalg.eigvalsh(a), atol=1e-13)
    assert details(report) == ["GPU", "one matrix is no faster through xlinalg on this CPU"]
    assert gpu.is_real_gpu or gpu.device._kernels


def test_what_the_gpu_cannot_take_stays_with_the_library(gpu, forced, monkeypatch):
    if gpu.is_real_gpu:
        pytest.skip("caps the emulator's memory")
    monkeypatch.setattr(gpu.device, "xp", CountedMemory(0))
    with forced(device="cuda") as report:
        np.testing.assert_array_equal(np.linalg.eigvalsh(np.eye(3)), 1)
        np.testing.assert_array_equal(scipy.linalg.eigvals(np.eye(3), np.eye(3)), 1)
    assert set(details(report)) == {
        "xlinalg ran out of memory",
        "no GPU route serves a general pencil",
    }


def test_a_wrong_device_raises_and_changes_nothing():
    code = scipy.linalg.eigh.__code__
    with pytest.raises(ValueError, match="device must be"):
        xlinalg.accelerate(device="gpu")
    assert scipy.linalg.eigh.__code__ is code


def test_a_library_that_is_too_old_is_left_alone(monkeypatch):
    old = types.SimpleNamespace(__name__="cupy", __version__="13.6.0")
    monkeypatch.setitem(sys.modules, "cupy", old)
    with pytest.warns(UserWarning, match="leaves cupy alone.*14"), xlinalg.accelerate() as report:
        np.linalg.eigh(np.eye(2))
    assert passed_on(report) == {"numpy.linalg.eigh": 1}


def test_the_notebooks_extension():
    magics = {}
    shell = types.SimpleNamespace(
        register_magic_function=lambda function, magic_name: magics.update({magic_name: function})
    )
    xlinalg.load_ipython_extension(shell)
    np.linalg.eigh(np.eye(2))
    xlinalg.unload_ipython_extension(shell)
    np.linalg.eigh(np.eye(2))
    assert passed_on(magics["xlinalg_report"]("")) == {"numpy.linalg.eigh": 1}
