"""Many threads, many calls, and long stacks."""

import gc
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy
from tests.support.matrices import gaussian, hermitian_part
from xlinalg._backends.gpu.vendor.backend import MAX_STREAMS, backend_for
from xlinalg._engine import streamed

THREADS = 6


def in_threads(work):
    barrier = threading.Barrier(THREADS)

    def start(number):
        barrier.wait(30)
        work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(start, range(THREADS)))


def test_threads_on_the_host_get_their_own_results_and_errors():
    def work(number):
        a = gaussian(np.random.default_rng(number), (200, 6, 6), np.float64)
        for _ in range(3):
            accuracy.assert_eig(a, *xlinalg.eig(a))
        a[number, 0, 0] = np.nan
        with pytest.raises(xlinalg.LinAlgError, match=rf"index {number}\."):
            xlinalg.eig(a)

    in_threads(work)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("function", "batch", "n", "options"),
    [
        (xlinalg.eigh, 5000, 3, {}),
        (xlinalg.eig, 500, 16, {}),
        (xlinalg.eigh, 20, 64, {}),
        (xlinalg.eig, 20, 64, {}),
        (xlinalg.eigh, 2, 600, {}),
        (xlinalg.eigh, 4, 40, {"route": "vendor_hermitian"}),
        (xlinalg.eig, 4, 40, {"route": "vendor_general"}),
        (xlinalg.eigh, 10_000, 16, {"device": "cuda"}),
    ],
)
def test_threads_on_their_own_streams(kernels, function, batch, n, options):
    cupy = kernels.device.xp
    check = accuracy.assert_eigh if function is xlinalg.eigh else accuracy.assert_eig
    put = np.asarray if "device" in options else cupy.asarray

    def work(number):
        a = gaussian(np.random.default_rng(number), (batch, n, n), np.float64)
        a = hermitian_part(a) if function is xlinalg.eigh else a
        broken = a.copy()
        broken[number % batch, 0, 0] = np.nan
        with cupy.cuda.Stream(non_blocking=True):
            for _ in range(4):
                # Odd threads fail while even ones must not notice.
                if number % 2:
                    with pytest.raises(xlinalg.LinAlgError, match=rf"index {number % batch}\."):
                        function(put(broken), **options)
                results = function(put(a), **options)
            check(a, *map(cupy.asnumpy, results))

    in_threads(work)


def test_ten_thousand_calls_on_the_host_keep_nothing():
    a = np.eye(3)
    xlinalg.eigh(a)
    gc.collect()
    objects, threads = len(gc.get_objects()), threading.active_count()
    for _ in range(10_000):
        xlinalg.eigh(a)
    gc.collect()
    assert len(gc.get_objects()) < objects + 100
    assert threading.active_count() <= threads


def test_streamed_calls_return_their_memory_without_the_collector(gpu, cap_memory, small_chunks):
    a = np.zeros((50, 3, 3))
    xlinalg.eigh(a, device="cuda")
    cap_memory(2**20)
    free = gpu.device.free_bytes()
    gc.disable()
    try:
        for _ in range(20):
            xlinalg.eigh(a, device="cuda")
        assert gpu.device.free_bytes() == free
    finally:
        gc.enable()


@pytest.mark.gpu
def test_ten_thousand_calls_leak_no_device_memory_or_handles(kernels, rng):
    cupy = kernels.device.xp
    small, large = gaussian(rng, (4, 3, 3), np.float64), gaussian(rng, (2, 33, 33), np.float64)
    on_gpu, large = cupy.asarray(small), cupy.asarray(large)

    def hundred_calls():
        # Most calls do not wait: on a GPU that other tests share, each wait takes milliseconds.
        for _ in range(44):
            xlinalg.eigh(on_gpu, errors="nan")
            xlinalg.eig(on_gpu, errors="nan")
        for _ in range(4):
            xlinalg.eigh(on_gpu)
            xlinalg.eigh(small, device="cuda")
        for function, kind in [(xlinalg.eigh, "hermitian"), (xlinalg.eig, "general")]:
            function(large, route=f"large_{kind}")
            function(large, route=f"vendor_{kind}")

    def start_vendor_thread(_):
        all_started.wait(60)
        with backend._runtime.on_own_stream():
            xlinalg.eigh(large[0], route="vendor_hermitian")
            xlinalg.eig(large[0], route="vendor_general")

    def holdings():
        gc.collect()
        streams_and_events = (cupy.cuda.Stream, cupy.cuda.Event)
        return {
            "pool bytes": cupy.get_default_memory_pool().used_bytes(),
            "streams and events": sum(
                issubclass(type(x), streams_and_events) for x in gc.get_objects()
            ),
            "threads": threading.active_count(),
            "files": len(list(Path("/proc/self/fd").iterdir())),
        }

    def resident_bytes():
        # Other processes may share the GPU, so the driver's count says nothing. Each handle, stream
        # or event that the driver keeps for us costs host memory too.
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    # A pool adds threads at times of its own choosing, which up to its limit is no leak.
    backend, all_started = backend_for(kernels.device), threading.Barrier(MAX_STREAMS)
    list(backend._workers.map(start_vendor_thread, range(MAX_STREAMS)))
    copiers = threading.Barrier(streamed._MOST_THREADS)
    list(streamed._helpers().map(copiers.wait, [60] * copiers.parties))
    for _ in range(5):
        hundred_calls()
    before, resident = holdings(), resident_bytes()
    for _ in range(100):
        hundred_calls()
    after = holdings()
    assert all(after[name] <= before[name] for name in before), (before, after)
    assert resident_bytes() - resident < 8 * 2**20


def test_ten_times_the_stack_takes_at_most_ten_times_the_memory(rng):
    a = gaussian(rng, (20_000, 3, 3), np.float64)

    def peak_bytes(stack):
        tracemalloc.start()
        xlinalg.eigh(stack)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    xlinalg.eigh(a)
    assert peak_bytes(a) <= 10 * peak_bytes(a[:2000])


@pytest.mark.parametrize("place", ["host", "gpu", "streamed"])
def test_ten_times_the_stack_is_at_most_ten_times_the_work(gpu, small_chunks, chunks, place):
    """Counts, which a busy machine does not disturb. The benchmarks measure the time."""

    def work(batch):
        chunks.clear()
        a = np.zeros((batch, 3, 3), np.int8)
        xlinalg.eigh(
            gpu.put(a) if place == "gpu" else a, device="cuda" if place == "streamed" else None
        )
        assert sum(chunks.sizes) == batch
        return len(chunks)

    assert work(1000) <= 10 * work(100)
