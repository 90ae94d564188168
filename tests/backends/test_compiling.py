import sys
import threading
import time

import pytest

import xlinalg
from tests.support.calls import layout_of
from tests.support.mock_cupy import launch, mock_gpu
from xlinalg._backends.gpu import compiling

LARGE = layout_of(xlinalg.eigh, "d", 100, 64)


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(compiling, "core_count", lambda: 2)


def test_a_calls_modules_are_compiled_side_by_side_and_once(monkeypatch):
    sources, meeting = [], threading.Barrier(2, timeout=10)

    def compile_source(code):
        sources.append(code)
        if code in sources[:2]:
            meeting.wait()

    device = mock_gpu(monkeypatch, compile_source).device
    launch(device, LARGE)
    launch(device, layout_of(xlinalg.eigh, "d", 100, 63))
    assert len(sources) == len(set(sources)) > 2
    device.xp.cuda.runtime.setDevice.assert_called_with(1)


@pytest.mark.parametrize(
    ("orders", "seconds", "is_foreseen"),
    [((38, 47, 56), 0.02, True), ((38, 46, 56), 0.02, False), ((38, 47, 56), 0, False)],
)
def test_a_loop_over_orders_that_has_to_wait_compiles_ahead(
    monkeypatch, orders, seconds, is_foreseen
):
    monkeypatch.setattr(compiling, "_POLL_SECONDS", 0.002 if seconds else 60)
    sources = []
    device = mock_gpu(monkeypatch, lambda code: (sources.append(code), time.sleep(seconds))).device
    for n in orders:
        launch(device, layout_of(xlinalg.eigh, "d", n, 16))
    count = len(sources)
    launch(device, layout_of(xlinalg.eigh, "d", 74, 16))
    assert (len(sources) == count) == is_foreseen
    assert len(sources) == len(set(sources))


def test_no_thread_is_started_during_a_capture(monkeypatch):
    threads = set()
    device = mock_gpu(monkeypatch, lambda code: threads.add(threading.current_thread())).device
    device.xp.cuda.get_current_stream().is_capturing.return_value = True
    launch(device, LARGE)
    assert threads == {threading.current_thread()}


def test_the_compilers_error_reaches_the_caller_who_can_try_again(monkeypatch):
    errors = [OSError("the disk is full")]

    def compile_source(code):
        if "solve_pieces.cuh" in code and errors:
            raise errors.pop()

    device = mock_gpu(monkeypatch, compile_source).device
    with pytest.raises(OSError, match="disk is full"):
        launch(device, LARGE)
    launch(device, LARGE)


@pytest.mark.parametrize(
    ("place", "is_long", "is_told"),
    [
        ("terminal", True, True),
        ("notebook", True, True),
        ("log", True, False),
        ("terminal", False, False),
    ],
)
def test_a_long_wait_says_what_it_is(monkeypatch, capsys, place, is_long, is_told):
    monkeypatch.setattr(compiling, "_PATIENCE_SECONDS", 0.005 if is_long else 60)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    launch(mock_gpu(monkeypatch, lambda code: time.sleep(0.05)).device, LARGE)
    told = capsys.readouterr().err
    assert ("compiling GPU kernels (reduce_registers, " in told) == is_told
    assert bool(told) == is_told
