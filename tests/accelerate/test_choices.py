"""Which calls are served, and where."""

import contextlib
import sys
import types

import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests import emulator
from tests.support.accelerated import details, passed_on, served
from tests.support.calls import task_of
from tests.support.link import CountedMemory, EmulatedLink
from tests.support.targets import only_cpu_build
from xlinalg._accelerate import gains
from xlinalg._accelerate.served import PassOn
from xlinalg._backends.cpu import threads
from xlinalg._backends.cpu.simd import builds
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


def test_scipys_svd_takes_our_own_route_unless_a_driver_is_named(forced, rng):
    a = rng.standard_normal((400, 3, 3))
    expected = scipy.linalg.svd(a, lapack_driver="gesvd")[0]
    with forced():
        np.testing.assert_array_equal(scipy.linalg.svd(a)[0], xlinalg.svd(a).U)
        np.testing.assert_array_equal(scipy.linalg.svdvals(a), xlinalg.svdvals(a))
        np.testing.assert_allclose(scipy.linalg.svd(a, lapack_driver="gesvd")[0], expected)


def test_the_root_gains_only_by_the_cpu_kernels(both_host_routes, rng):
    a = rng.standard_normal((40, 3, 3)) + 9 * np.eye(3)
    with xlinalg.accelerate() as report:
        scipy.linalg.logm(a)
        scipy.linalg.sqrtm(a)
        scipy.linalg.sqrtm(a[:4])
    by_kernels = xlinalg.explain(xlinalg.sqrtm, a).route == "simd"
    roots = {"scipy.linalg.sqrtm": 1} if by_kernels else {}
    assert served(report) == {"scipy.linalg.logm": 1, **roots}
    assert passed_on(report) == {"scipy.linalg.sqrtm": 1 if by_kernels else 2}


@pytest.mark.parametrize("cores", [1, 2])
def test_lapack_gains_only_by_threads(lapack_only, monkeypatch, cores):
    monkeypatch.setattr(threads, "available", lambda: cores)
    with xlinalg.accelerate() as report:
        np.linalg.eigvalsh(np.zeros((30, 64, 64)))
    assert len(served(report)) == cores - 1


@pytest.mark.parametrize("name", ["eigh", "eigvals", "svd"])
def test_numpys_small_stacks_are_served_only_by_the_cpu_kernels(both_host_routes, rng, name):
    a = rng.standard_normal((400, 3, 3))
    has_kernels = xlinalg.explain(getattr(xlinalg, name), a).route == "simd"
    with xlinalg.accelerate() as report:
        getattr(np.linalg, name)(a)
        getattr(np.linalg, name)(a[:2])
    assert passed_on(report) == {f"numpy.linalg.{name}": 1 if has_kernels else 2}


@pytest.mark.parametrize(("build", "largest"), [("baseline", 8), ("avx2", 16)])
def test_the_svds_limit_follows_the_width_of_the_vectors(build, largest):
    if isinstance(reason := builds.load(build), str):
        pytest.skip(f"{build} {reason}")
    with only_cpu_build(build), xlinalg.accelerate() as report:
        for n in (largest, largest + 1):
            np.linalg.svdvals(np.ones((8, 30, n)))
    assert served(report) == passed_on(report) == {"numpy.linalg.svd": 1}


@pytest.mark.parametrize(
    ("facts", "function", "n", "is_served"),
    [
        (emulator.H100, xlinalg.eig, 8, True),
        (emulator.H100, xlinalg.eigh, 2048, True),
        (emulator.H100, xlinalg.svd, 8, True),
        (emulator.H100, xlinalg.expm, 8, False),
        (emulator.H100, xlinalg.logm, 8, False),
        (emulator.MI300, xlinalg.eigh, 8, False),
    ],
)
def test_a_gpu_serves_only_what_was_timed_unless_forced(facts, function, n, is_served):
    device, task = emulator.EmulatedGpu(facts), task_of(function, "d", n, 4)
    assert gains.where_to_solve(device, None, task, "numpy", serves_all=True) is device
    with contextlib.nullcontext() if is_served else pytest.raises(PassOn, match="no gain"):
        assert gains.where_to_solve(device, None, task, "numpy", serves_all=False) is device


@pytest.fixture
def gpu(kernels, monkeypatch):
    if kernels.device.facts.platform != "cuda":
        pytest.skip("no gain is known on this GPU")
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
    assert set(details(report)) == {"xlinalg ran out of memory"}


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
