"""A call behaves in any state of the process, and leaves that as it found it."""

import pickle
import signal
import subprocess
import sys
import textwrap
import time
import types

import numpy as np
import pytest
import threadpoolctl

import xlinalg
from tests import emulator
from xlinalg._backends.cpu import threads
from xlinalg._backends.gpu import cupy_device
from xlinalg._backends.gpu.vendor import library


def output_of(program):
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "ending",
    [
        "atexit.register(solve)",
        "threading.Thread(target=lambda: (threading.main_thread().join(), solve())).start()",
    ],
)
@pytest.mark.parametrize("device", [None, pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_stack_is_solved_while_the_interpreter_shuts_down(ending, device):
    program = f"""
        import atexit, threading, numpy, xlinalg
        def solve():
            a = numpy.tile(numpy.eye(40), (3000, 1, 1))
            print(xlinalg.eigh(a, device={device!r}).eigenvalues.sum())
        {ending}
    """
    assert output_of(program) == "120000.0\n"


@pytest.mark.parametrize("shape", [(32, 32), (12, 32, 32)])
def test_ctrl_c_never_leaves_blas_limited(shape, rng):
    pytest.importorskip("torch")
    a = rng.standard_normal(shape)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    with threadpoolctl.threadpool_limits(2, "blas"):
        xlinalg.eigh(a)
        for _ in range(200):
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, 1e-3)
                while True:
                    xlinalg.eigh(a)
            except KeyboardInterrupt:
                pass
        time.sleep(0.1)
        signal.signal(signal.SIGVTALRM, previous)
        assert {library.num_threads for library in threads._blas_libraries()} == {2}


def test_a_limit_that_belongs_to_a_thread_is_never_set_in_the_callers(monkeypatch):
    setters = []
    mkl = types.SimpleNamespace(
        internal_api="mkl",
        num_threads=4,
        set_num_threads=lambda _: setters.append(threads.threading.current_thread().name),
    )
    monkeypatch.setattr(threads, "_blas_libraries", lambda: [mkl])
    threads.for_each(lambda index: None, 4, 2)
    threads.without_blas_threads(lambda: None)
    assert set(setters) == {"xlinalg"}


def test_millions_of_failures_raise_promptly():
    a = np.full((3_000_000, 2, 2), np.nan)
    start = time.thread_time()
    with pytest.raises(xlinalg.LinAlgError, match="2999992 more") as caught:
        xlinalg.eigvalsh(a)
    assert time.thread_time() - start < 0.5
    assert pickle.loads(pickle.dumps(caught.value)).indices[-1] == (2_999_999,)


@pytest.mark.parametrize("name", ["eig", "eigh", "eigvals", "eigvalsh"])
def test_our_functions_can_stand_in_for_numpys(monkeypatch, name):
    monkeypatch.setattr(np.linalg, name, getattr(xlinalg, name))
    result = getattr(np.linalg, name)(np.diag([1.0, 2.0]))
    np.testing.assert_array_equal(result if "vals" in name else result[0], [1, 2])


def test_the_drop_in_has_scipys_submodules():
    program = """
        import xlinalg
        xlinalg.scipy.linalg.eig
        from xlinalg.scipy.linalg.lapack import dsyev
        from xlinalg.scipy.linalg import interpolative
        import scipy.linalg
        print(dsyev is scipy.linalg.lapack.dsyev, interpolative is scipy.linalg.interpolative)
    """
    assert output_of(program) == "True True\n"


@pytest.mark.parametrize(
    ("name", "old", "least", "make"),
    [
        ("torch", "2.4.1+cu121", "2.5", "torch.eye(2)"),
        ("jax", "0.6.0", "0.6.1", "jax.numpy.eye(2)"),
    ],
)
def test_an_old_library_is_told_the_least_version(name, old, least, make):
    pytest.importorskip(name)
    program = f"import {name}, xlinalg; a = {make}; {name}.__version__ = {old!r}; xlinalg.eigh(a)"
    assert f"xlinalg needs {name} {least} or newer, and this is {old}" in output_of(program)


@pytest.mark.parametrize(
    ("architecture", "nvrtc", "advice"), [("sm_60", 12, "needs 7.0"), ("sm_70", 13, "cupy-cuda12x")]
)
def test_an_old_gpu_is_told_why(architecture, nvrtc, advice):
    cupy_device.check_architecture(emulator.H100._replace(architecture="sm_75"), nvrtc)
    with pytest.raises(RuntimeError, match=advice):
        cupy_device.check_architecture(emulator.H100._replace(architecture=architecture), nvrtc)


def test_the_cupy_to_install_matches_torch(monkeypatch):
    torch = types.SimpleNamespace(version=types.SimpleNamespace(cuda="12.8", hip=None))
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ModuleNotFoundError, match="`pip install cupy-cuda12x`"):
        cupy_device.import_cupy()


def test_a_cusolver_that_does_not_load_counts_as_missing(monkeypatch):
    def refuse():
        raise RuntimeError("Failed to dlopen libcusolver.so.12")

    monkeypatch.setattr(library, "_Cusolver", refuse)
    assert "could not be loaded (Failed to dlopen" in library.find_library.__wrapped__("cuda")
