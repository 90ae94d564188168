"""The calls that we make to hipSOLVER, against a stand-in with its C interface."""

import gc
import shutil
import threading

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.emulator import build
from tests.support import accuracy, hipsolver, matrices
from xlinalg._backends.gpu.vendor import BACKENDS, describe_library, library
from xlinalg._backends.gpu.vendor.prototypes import HIPSOLVER, symbol_of

ROCM_7_0, ROCM_7_13 = False, True


def hermitian(rng, batch, n, dtype="float32"):
    return matrices.hermitian_part(matrices.gaussian(rng, (batch, n, n), dtype))


def names(events):
    return [event.name for event in events]


def solves(events):
    return [event for event in events if event.a is not None]


def eigh(target, a):
    return target.call(xlinalg.eigh, a, route="vendor_hermitian")


@pytest.mark.parametrize(
    ("release", "batch", "n", "routine", "calls"),
    [
        (ROCM_7_0, 1, 32, "syevj", 1),
        (ROCM_7_0, 3, 32, "syevjBatched", 1),
        (ROCM_7_0, 1, 33, "syevd", 1),
        (ROCM_7_0, 3, 33, "syevd", 3),
        (ROCM_7_13, 1, 33, "Xsyevd", 1),
        (ROCM_7_13, 3, 33, "XsyevBatched", 1),
    ],
)
def test_each_hermitian_routine_gives_right_eigenpairs(
    release, batch, n, routine, calls, dtype, rng
):
    target, a = hipsolver.new_target(emulator.CDNA, release), hermitian(rng, batch, n, dtype)
    with hipsolver.stand_in(release).watched() as events:
        accuracy.assert_eigh(a, *eigh(target, a))
        accuracy.assert_eigvalsh(a, target.call(xlinalg.eigvalsh, a, route="vendor_hermitian"))
    assert names(solves(events)) == [symbol_of(routine, dtype.char)] * 2 * calls


def test_xgeev_gives_right_eigenpairs(dtype, rng):
    target, a = hipsolver.new_target(emulator.CDNA), matrices.gaussian(rng, (3, 33, 33), dtype)
    with hipsolver.stand_in(ROCM_7_13).watched() as events:
        accuracy.assert_eig(a, *target.call(xlinalg.eig, a, route="vendor_general"))
        accuracy.assert_eigvals(a, target.call(xlinalg.eigvals, a, route="vendor_general"))
    assert names(solves(events)) == ["Xgeev"] * 6


def test_xgeev_runs_only_when_named():
    """It is LAPACK on the host, which nobody should get unawares."""
    target = hipsolver.new_target(emulator.CDNA)
    explanation = xlinalg.explain(xlinalg.eig, target.put(np.empty((4096, 4096), "float32")))
    assert explanation.route == "large_general"
    assert "only when named" in str(explanation)


def test_a_release_without_xgeev_says_so():
    target = hipsolver.new_target(emulator.CDNA, ROCM_7_0)
    assert describe_library(target.device).endswith("without Xsyevd, XsyevBatched, Xgeev")
    with pytest.raises(ValueError, match=r"needs Xgeev, which came with ROCm 7\.13"):
        target.call(xlinalg.eig, np.eye(3), route="vendor_general")


def test_the_whole_sequence(rng):
    target, a = hipsolver.new_target(emulator.CDNA, ROCM_7_0), hermitian(rng, 1, 8)
    with hipsolver.stand_in(ROCM_7_0).watched() as events:

        def solve_twice():
            eigh(target, a)
            eigh(target, a)

        gc.collect()
        events.clear()
        # A handle lives as long as its thread.
        thread = threading.Thread(target=solve_twice)
        thread.start()
        thread.join()
    assert names(events) == [
        *("Create", "CreateSyevjInfo", "Ssyevj_bufferSize"),
        *("SetStream", "Ssyevj", "SetStream") * 2,
        *("DestroySyevjInfo", "Destroy"),
    ]
    handle, stream = events[0].resource, hipsolver.HostRuntime.CALLERS_STREAM
    assert {(event.resource, event.stream) for event in solves(events)} == {(handle, stream)}
    assert events[-1].resource == handle


def test_each_thread_has_its_own_handle_and_stream(rng):
    target, a = hipsolver.new_target(emulator.CDNA, ROCM_7_0), hermitian(rng, 3, 33)
    together = threading.Barrier(3, timeout=60)
    with hipsolver.stand_in(ROCM_7_0).watched(after=lambda event: together.wait()) as events:
        accuracy.assert_eigh(a, *eigh(target, a))
    assert len({event.resource for event in solves(events)}) == 3
    assert len({event.stream for event in solves(events)}) == 3


def failing(symbol, status):
    return lambda event: status if event.name == symbol else 0


@pytest.mark.parametrize("batch", [1, 3], ids=["on the caller's stream", "on own streams"])
@pytest.mark.parametrize("symbol", ["Create", "Ssyevd_bufferSize", "SetStream", "Ssyevd"])
def test_a_failed_step_is_named_and_leaves_no_damage(symbol, batch, rng):
    target, a = hipsolver.new_target(emulator.CDNA, ROCM_7_0), hermitian(rng, batch, 33)
    with (
        hipsolver.stand_in(ROCM_7_0).watched(before=failing(symbol, 8)),
        pytest.raises(
            RuntimeError,
            match=rf"hipSOLVER failed in hipsolverDn{symbol} with ARCH_MISMATCH \(8\): it was not",
        ),
    ):
        eigh(target, a)
    accuracy.assert_eigh(a, *eigh(target, a))


@pytest.mark.parametrize("status", [1, *range(3, 14), 99])
def test_each_status_is_reported(status, rng):
    target, name = hipsolver.new_target(emulator.CDNA), HIPSOLVER.statuses.get(status, "unknown")
    with (
        hipsolver.stand_in(ROCM_7_13).watched(before=failing("Xsyevd", status)),
        pytest.raises(RuntimeError, match=rf"{name}.* \({status}\)"),
    ):
        eigh(target, hermitian(rng, 1, 4))


def test_a_failed_allocation_is_a_memory_error(rng):
    target = hipsolver.new_target(emulator.CDNA)
    with (
        hipsolver.stand_in(ROCM_7_13).watched(before=failing("Xsyevd", 2)),
        pytest.raises(MemoryError, match="vendor_hermitian"),
    ):
        eigh(target, hermitian(rng, 1, 4))


def test_info_names_the_matrix_that_did_not_converge(rng):
    def fail_the_last(event):
        event.info[-1] = 1

    target = hipsolver.new_target(emulator.CDNA, ROCM_7_0)
    with (
        hipsolver.stand_in(ROCM_7_0).watched(after=fail_the_last),
        pytest.raises(xlinalg.LinAlgError, match=r"(?s)(?=.*converge).*\b4\b"),
    ):
        eigh(target, hermitian(rng, 5, 8))


@pytest.fixture
def find(monkeypatch):
    """Looks for hipSOLVER afresh, with these variables set."""

    def find(**variables):
        for name in ("XLINALG_HIPSOLVER", "ROCM_HOME", "ROCM_PATH"):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return library.find_library.__wrapped__("rocm")

    return find


@pytest.fixture
def no_system_library(monkeypatch):
    monkeypatch.setattr(library, "_HIPSOLVER_FILES", ("libhipsolver-for-tests.so",))


def test_the_variable_names_the_library(find):
    path = hipsolver.stand_in(ROCM_7_0).path
    assert find(XLINALG_HIPSOLVER=path).path == path


@pytest.mark.parametrize("variable", ["ROCM_HOME", "ROCM_PATH"])
@pytest.mark.usefixtures("no_system_library")
def test_the_library_is_found_in_the_installation(find, variable, tmp_path):
    (tmp_path / "lib").mkdir()
    path = shutil.copy(
        hipsolver.stand_in(ROCM_7_0).path, tmp_path / "lib/libhipsolver-for-tests.so"
    )
    assert find(**{variable: tmp_path}).path == str(path)


def test_a_wrongly_named_library_is_reported(find, tmp_path):
    assert "XLINALG_HIPSOLVER" in (reason := find(XLINALG_HIPSOLVER=tmp_path / "absent.so"))
    assert "absent.so" in reason
    other = build.shared_library("int unrelated;")
    assert "no function hipsolverDnCreate" in find(XLINALG_HIPSOLVER=other)


@pytest.mark.usefixtures("no_system_library")
def test_own_kernels_work_without_the_library(find, monkeypatch, rng):
    target, a = hipsolver.new_target(emulator.CDNA), hermitian(rng, 2, 33)
    monkeypatch.setitem(BACKENDS, target.device, find())
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, a))
    with pytest.raises(ValueError, match=r"needs hipSOLVER.*install.*XLINALG_HIPSOLVER"):
        eigh(target, a)

    monkeypatch.setattr("xlinalg._reports.configuration.find_gpus", lambda: ([target.device], None))
    assert "missing hipSOLVER" in str(xlinalg._reports.configuration.configuration())
