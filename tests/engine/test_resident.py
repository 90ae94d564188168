"""Chunks, memory, progress and Ctrl-C for arrays that are solved where they lie."""

import pickle
import re
import signal
import tracemalloc

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy
from tests.support.matrices import gaussian, hermitian_part
from xlinalg._engine import plans


@pytest.fixture
def a(rng):
    return hermitian_part(gaussian(rng, (12, 25, 3, 3), np.float64))


def test_a_strided_stack_is_copied_a_chunk_at_a_time(target, small_chunks, chunks, a):
    w, v = xlinalg.eigh(target.put(a).transpose(1, 0, 2, 3))
    assert len(chunks) > 2
    accuracy.assert_eigh(a.transpose(1, 0, 2, 3), target.get(w), target.get(v))


def test_a_broadcast_stack_is_never_built(small_chunks, monkeypatch):
    monkeypatch.setattr(plans, "_SMALL_WORKSPACE", 10**5)
    a = np.broadcast_to(np.eye(16) * np.arange(40.0)[:, None, None], (40, 40, 16, 16))
    xlinalg.eigvalsh(a[0])
    tracemalloc.start()
    w = xlinalg.eigvalsh(a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 4
    np.testing.assert_array_equal(w, a.diagonal(axis1=2, axis2=3))


def test_failures_in_different_chunks_are_all_named(target, small_chunks, a):
    a[0, 1, 0, 0] = a[11, 24, 0, 0] = np.nan
    with pytest.raises(xlinalg.LinAlgError) as caught:
        xlinalg.eigh(target.put(a).transpose(1, 0, 2, 3))
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.indices == ((1, 0), (24, 11))
    assert str(error) == str(caught.value)


def test_chunks_shrink_until_the_workspace_fits(target, chunks, a):
    def allocate(task):
        if task.batch > 40:
            raise MemoryError

    chunks.before = allocate
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, a))
    assert 20 < max(chunks.sizes) <= 40


def test_a_workspace_that_never_fits(gpu, chunks, a):
    def allocate(task):
        raise MemoryError

    chunks.before = allocate
    with pytest.raises(MemoryError, match=r"one 3 x 3 float64 matrix needs [\d,]+ bytes, and"):
        gpu.call(xlinalg.eigh, a)


def test_results_that_do_not_fit(gpu, cap_memory, chunks):
    a = gpu.put(np.zeros((100_000, 3, 3)))
    cap_memory(3_000_000)
    free = gpu.device.free_bytes()
    with pytest.raises(MemoryError, match=f"needs 9,700,000 bytes, and .* has {free:,} bytes free"):
        xlinalg.eigh(a)
    assert not chunks


@pytest.mark.parametrize("place", ["host", "gpu", "streamed"])
def test_progress_counts_matrices(gpu, small_chunks, chunks, a, place, capsys, monkeypatch):
    monkeypatch.setattr(plans, "_PROCESSOR_WORK_PER_STEP", 1)
    operand = gpu.put(a) if place == "gpu" else a
    device = "cuda" if place == "streamed" else None
    xlinalg.eigvalsh(operand, device=device)
    assert capsys.readouterr() == ("", "")

    chunks.clear()
    w = xlinalg.eigvalsh(operand, device=device, progress=True)
    assert len(chunks) > 1
    assert re.search(r"eigvalsh: 100%.* 300/300 .*matrices", capsys.readouterr().err)
    accuracy.assert_eigvalsh(a, gpu.get(w))


def test_ctrl_c_stops_between_chunks(target, small_chunks, chunks, a, monkeypatch):
    monkeypatch.setattr(plans, "_PROCESSOR_WORK_PER_STEP", 1)
    chunks.before = lambda task: len(chunks) == 1 and signal.raise_signal(signal.SIGINT)
    # A job started in the background ignores the signal.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            target.call(xlinalg.eigh, a, progress=True)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert sum(chunks.sizes) < 300
    del chunks.before
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, a))


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, 'pass errors="nan"'), ({"errors": "nan", "route": "lapack"}, "'lapack' waits")],
)
def test_a_graph_refuses_what_would_wait(gpu, chunks, a, options, message, monkeypatch):
    monkeypatch.setattr(gpu.device, "is_capturing", lambda: True)
    monkeypatch.delattr(plans, "resident_plan")
    with pytest.raises(RuntimeError, match=message):
        gpu.call(xlinalg.eigh, a, **options)
    assert not chunks


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "n"), [(300, 3), (50, 20), (1, 600)])
def test_a_graph_replays_a_call_on_new_input(kernels, rng, batch, n):
    cupy = kernels.device.xp
    first, second = hermitian_part(gaussian(rng, (2, batch, n, n), np.float64))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a = cupy.asarray(first)
        xlinalg.eigh(a, route="large_hermitian" if n > 32 else None)
        stream.begin_capture()
        with pytest.raises(RuntimeError, match='errors="nan"'):
            xlinalg.eigh(a)
        w, v = xlinalg.eigh(a, errors="nan")
        graph = stream.end_capture()
        a.set(second)
        graph.launch()
        accuracy.assert_eigh(second, w.get(), v.get())
