"""cuSOLVER's limits and its faults in older releases, and the routes on a real library."""

import concurrent.futures
import threading

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.emulator import nvrtc
from tests.support import accuracy, hipsolver, matrices
from tests.support.calls import task_of
from xlinalg._backends.gpu.vendor import BACKENDS, Backend, Call, backend_for, describe_library
from xlinalg._backends.gpu.vendor.library import Faults
from xlinalg._engine import routing


def posing_as_cusolver(version):
    """A target whose library speaks as hipSOLVER does, and is treated as this cuSOLVER."""
    target = hipsolver.new_target(emulator.HOPPER)
    BACKENDS[target.device].library.faults = Faults.of_cusolver(version)
    return target


@pytest.mark.parametrize(("version", "takes_turns"), [((12, 0, 3), True), ((12, 0, 4), False)])
def test_old_xgeev_is_entered_by_one_thread_at_a_time(version, takes_turns, rng):
    target, a = posing_as_cusolver(version), matrices.gaussian(rng, (2, 4, 4), "float32")
    meeting, met = threading.Barrier(2), []

    def wait_for_company(event):
        try:
            meeting.wait(timeout=0.2 if takes_turns else 60)
            met.append(event)
        except threading.BrokenBarrierError:
            pass

    def solve(_):
        return target.call(xlinalg.eigvals, a, route="vendor_general")

    solve(None)
    with (
        hipsolver.stand_in(True).watched(after=wait_for_company),
        concurrent.futures.ThreadPoolExecutor(2) as callers,
    ):
        for w in callers.map(solve, range(2)):
            accuracy.assert_eigvals(a, w)
    assert len(met) == (0 if takes_turns else 4)


@pytest.mark.parametrize(("version", "zeroed"), [((11, 7, 1), True), ((11, 7, 2), False)])
def test_first_xsyev_batched_gets_a_zeroed_workspace(version, zeroed):
    target, first_bytes = posing_as_cusolver(version), []

    def look(event):
        if event.a is not None:
            first_bytes.append(event.workspace[0])

    with hipsolver.stand_in(True).watched(before=look):
        target.call(xlinalg.eigvalsh, np.ones((2, 4, 4), "float32"), route="vendor_hermitian")
    assert first_bytes == [0 if zeroed else 0xFF]


def test_a_handle_does_not_keep_the_callers_stream():
    """cuSOLVER's next query would crash if the caller had destroyed it."""
    target = hipsolver.new_target(emulator.HOPPER)
    with hipsolver.stand_in(True).watched() as events:
        for n in (3, 4):
            target.call(xlinalg.eigvals, np.ones((n, n), "float32"), route="vendor_general")
    streams = [event.stream for event in events if event.name.startswith("Xgeev")]
    assert streams == [None, hipsolver.HostRuntime.CALLERS_STREAM] * 2


@pytest.mark.parametrize("n", [1, 3, 256, 257, 2048, 46340])
def test_a_batched_call_stays_within_the_routines_limits(n):
    batch = Backend.largest_batch(n)
    assert 1 <= batch < 2**16
    assert batch * n * n < 2**31


def test_a_stack_longer_than_one_call_is_split(monkeypatch, rng):
    monkeypatch.setattr(Backend, "largest_batch", staticmethod(lambda n: 4))
    a = matrices.hermitian_part(matrices.gaussian(rng, (10, 5, 5), "float32"))
    with hipsolver.stand_in(True).watched() as events:
        results = hipsolver.emulated_target().call(xlinalg.eigh, a, route="vendor_hermitian")
    accuracy.assert_eigh(a, *results)
    assert [len(event.info) for event in events if event.a is not None] == [4, 4, 2]


@pytest.mark.parametrize("vectors", [True, False])
@pytest.mark.parametrize("name", ["vendor_hermitian", "vendor_general"])
def test_workspace_is_what_a_solve_allocates(name, vectors, rng):
    target, allocated = hipsolver.new_target(emulator.HOPPER), []

    def allocate(*arguments):
        allocated.append(np.zeros(*arguments))
        return allocated[-1]

    target.device.xp.empty = target.device.xp.zeros = allocate
    hermitian = name == "vendor_hermitian"
    a = matrices.hermitian_part(matrices.gaussian(rng, (3, 20, 20), "complex128"))
    function = getattr(xlinalg, ("eig" if vectors else "eigvals") + "h" * hermitian)
    results = target.call(function, a, route=name)
    used = sum(x.nbytes for x in allocated) - sum(x.nbytes for x in results) - len(a)
    functions = (xlinalg.eigvalsh, xlinalg.eigh) if hermitian else (xlinalg.eigvals, xlinalg.eig)
    task = task_of(functions[vectors], a.dtype, 20, 3, route=name)
    declared = routing.choose(target.device, task).workspace(target.device, task)
    assert used <= declared <= 1.01 * used


@pytest.mark.slow
@pytest.mark.parametrize(("architecture", "dtype"), [("sm_80", "f"), ("sm_90", "D")])
def test_kernels_compile_with_nvrtc(architecture, dtype):
    pytest.importorskip("cuda.pathfinder")
    for spec in hipsolver.vendor_instantiations(emulator.HOPPER, dtype):
        cubin, report = nvrtc.compile_module(spec, architecture)
        assert cubin.startswith(b"\x7fELF")
        assert "warning" not in report, report


@pytest.mark.gpu
@pytest.mark.parametrize(("routine", "batch"), [("syevd", 1), ("syevj", 1), ("syevjBatched", 2)])
def test_typed_routines_on_the_real_library(kernels, routine, batch, dtype, rng):
    assert "SOLVER" in describe_library(kernels.device).split()[0]
    a = matrices.hermitian_part(matrices.gaussian(rng, (3, 20, 20), dtype))
    work, values = kernels.put(a.mT.copy()), kernels.put(np.empty((3, 20), a.real.dtype))
    info = backend_for(kernels.device).solve(Call(routine, dtype, 20, True, batch), work, values)
    assert not info.any()
    accuracy.assert_eigh(a, values.get(), work.get().mT)


@pytest.mark.gpu
def test_more_matrices_than_xsyev_batched_takes(kernels, rng):
    a = matrices.hermitian_part(matrices.gaussian(rng, (70_000, 3, 3), "float32"))
    accuracy.assert_eigh(a, *kernels.call(xlinalg.eigh, a, route="vendor_hermitian"))


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [1, 5])
def test_solves_follow_the_work_on_the_callers_stream(kernels, batch, rng):
    cupy, a = kernels.device.xp, matrices.gaussian(rng, (batch, 64, 64), "float64")
    with cupy.cuda.Stream(non_blocking=True):
        ready, operand, ballast = kernels.put(a), cupy.zeros(a.shape), cupy.empty(2**26)
        for _ in range(100):
            ballast.fill(1)
        operand[...] = ready
        w, v = map(kernels.get, xlinalg.eig(operand, route="vendor_general"))
    accuracy.assert_eig(a, w, v)
