"""Host arrays solved on a GPU."""

import threading
import tracemalloc

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, forms, targets
from tests.support.link import EmulatedLink
from tests.support.matrices import gaussian, hermitian_part
from xlinalg._backends.gpu import link
from xlinalg.scipy import linalg


def symmetric(rng, *batch_shape, n=3):
    return hermitian_part(gaussian(rng, (*batch_shape, n, n), np.float64))


@pytest.mark.parametrize("batch_shape", [(), (1,), (8,), (9,), (27,), (100,), (5, 1, 7)])
def test_gives_the_bits_of_a_resident_call(gpu, small_chunks, rng, batch_shape):
    a = symmetric(rng, *batch_shape)
    streamed = xlinalg.eigh(a, device="cuda")
    accuracy.assert_eigh(a, *streamed)
    for result, resident in zip(streamed, gpu.call(xlinalg.eigh, a), strict=True):
        assert type(result) is np.ndarray
        assert result.flags.c_contiguous
        assert result.flags.owndata
        np.testing.assert_array_equal(result, resident)


def test_runs_on_the_gpu_in_chunks(gpu, small_chunks, chunks, rng):
    xlinalg.eigvalsh(symmetric(rng, 100), device="cuda:0")
    assert {name for name, _ in chunks} == {"small_hermitian"}
    assert len(chunks) > 3
    assert sum(chunks.sizes) == 100


def test_left_and_right_vectors(gpu, small_chunks, rng):
    a = gaussian(rng, (30, 3, 3), np.float64)
    w, left, right = xlinalg.eig(a, left=True, device="cuda")
    accuracy.assert_eig(a, w, right)
    accuracy.assert_eig(a, w, left, left=True)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((40,), (40,)), ((40,), ()), ((), (40,)), ((6, 1), (7,)), ((), ())]
)
def test_pencils_broadcast(gpu, small_chunks, rng, a_shape, b_shape):
    a, b = symmetric(rng, *a_shape), symmetric(rng, *b_shape) + 8 * np.eye(3)
    options = {"subset_by_index": (1, 2)}
    w, v = xlinalg.eigh(a, b, device="cuda", **options)
    np.testing.assert_allclose(w, xlinalg.eigvalsh(a, b, **options), atol=1e-14)
    np.testing.assert_allclose(a @ v, b @ v * w[..., None, :], atol=1e-14)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a.transpose(1, 0, 3, 2),
        lambda a: a[::-1, ::2],
        lambda a: np.broadcast_to(a[:, :1], a.shape),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.int16),
    ],
)
def test_any_strides_and_dtype(gpu, small_chunks, rng, view):
    a = view(np.round(10 * symmetric(rng, 6, 11)))
    accuracy.assert_eigh(a.astype(np.float64), *xlinalg.eigh(a, device="cuda"))


@pytest.mark.parametrize("shape", [(0, 3, 3), (4, 0, 0)])
def test_empty(gpu, shape):
    w, v = xlinalg.eigh(np.empty(shape), device="cuda")
    assert (w.shape, v.shape) == (shape[:-1], shape)


def test_a_memmap_is_never_held_in_memory(gpu, cap_memory, rng, tmp_path):
    a = symmetric(rng, 200, 200)
    np.save(tmp_path / "stack.npy", a)
    on_disk = np.load(tmp_path / "stack.npy", mmap_mode="r").transpose(1, 0, 2, 3)
    xlinalg.eigvalsh(on_disk[:2], device="cuda")
    cap_memory(a.nbytes // 8)
    tracemalloc.start()
    w = xlinalg.eigvalsh(on_disk, device="cuda")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert type(w) is np.ndarray
    assert peak < w.nbytes + a.nbytes / 2
    accuracy.assert_eigvalsh(a.transpose(1, 0, 2, 3), w)


def test_the_drop_in_streams_a_memmap(gpu, small_chunks, chunks, rng, tmp_path):
    a = symmetric(rng, 40)
    np.save(tmp_path / "stack.npy", a)
    on_disk = np.load(tmp_path / "stack.npy", mmap_mode="r")
    w, v = linalg.eigh(on_disk, device="cuda")
    assert type(w) is type(v) is np.ndarray
    accuracy.assert_eigh(a, w, v)
    accuracy.assert_eigvals(a, linalg.eigvals(on_disk, device="cuda"))
    assert {name for name, _ in chunks} == {"small_hermitian", "small_general"}


def test_a_stack_four_times_a_capped_pool(gpu, cap_memory, rng):
    a = symmetric(rng, 500_000 if gpu.is_real_gpu else 2000)
    cap_memory(a.nbytes // 4)
    with pytest.raises(MemoryError):
        gpu.device.xp.empty(a.shape)
    accuracy.assert_eigh(a, *xlinalg.eigh(a, device="cuda"))


def test_recovers_when_less_is_free_than_reported(gpu, cap_memory, rng, monkeypatch):
    a = symmetric(rng, 2000)
    cap_memory(a.nbytes // 4)
    monkeypatch.setattr(gpu.device, "free_bytes", lambda: 2**40)
    accuracy.assert_eigh(a, *xlinalg.eigh(a, device="cuda"))


def test_a_matrix_too_large_is_refused_before_any_copy(gpu, cap_memory):
    a = np.broadcast_to(1.0, (10**9, 32, 32))
    cap_memory(4096)
    with pytest.raises(MemoryError, match=r"needs [\d,]{6,} bytes, and .* has [\d,]+ bytes free"):
        xlinalg.eigh(a, device="cuda")


def test_failures_are_named_in_the_whole_array(gpu, small_chunks, rng):
    a = symmetric(rng, 10, 10)
    a[0, 3, 1, 1], a[8, 9, 2, 0] = np.nan, np.inf
    with pytest.raises(xlinalg.LinAlgError, match=r"\(0, 3\), \(8, 9\)") as caught:
        xlinalg.eigh(a, device="cuda")
    assert caught.value.indices == ((0, 3), (8, 9))

    w, v = xlinalg.eigh(a, device="cuda", errors="nan")
    finite = np.isfinite(a).all(axis=(2, 3))
    assert np.isnan(w[~finite]).all()
    assert np.isnan(v[~finite]).all()
    accuracy.assert_eigh(a[finite], w[finite], v[finite])


def test_ctrl_c_stops_between_chunks(gpu, small_chunks, chunks, cap_memory, rng):
    def interrupt(task):
        if len(chunks) == 4:
            chunks.before = lambda task: None
            raise KeyboardInterrupt

    a = symmetric(rng, 200)
    xlinalg.eigh(a[:1], device="cuda")
    chunks.clear()
    chunks.before = interrupt
    cap_memory(2**20)
    free = gpu.device.free_bytes()
    with pytest.raises(KeyboardInterrupt) as caught:
        xlinalg.eigh(a, device="cuda")
    assert len(chunks) == 4
    assert caught.tb is not None
    assert gpu.device.free_bytes() == free, "the traceback must not keep the buffers"
    if not gpu.is_real_gpu:
        assert link.link_to(0).unfinished == 0
    accuracy.assert_eigh(a, *xlinalg.eigh(a, device="cuda"))


def test_a_failed_read_reaches_the_caller(gpu, small_chunks, rng, monkeypatch):
    def unreadable(target, source, start):
        if start > 50:
            raise OSError("the disk is gone")
        target[...] = 0

    monkeypatch.setattr("xlinalg._engine.streamed.copy_matrices", unreadable)
    with pytest.raises(OSError, match="the disk is gone"):
        xlinalg.eigh(symmetric(rng, 100), device="cuda")


def test_the_next_chunks_are_queued_before_the_first_returns(small_chunks, rng, monkeypatch):
    class SlowLink(EmulatedLink):
        """Finishes nothing until three chunks are queued."""

        marks, three_queued = 0, threading.Event()

        def mark(self):
            wait = super().mark()
            self.marks += 1
            if self.marks == 3:
                self.three_queued.set()

            def slow_wait():
                assert self.three_queued.wait(10), "the pipeline waited for a lone chunk"
                wait()

            return slow_wait

    slow = SlowLink(targets.emulated().device)
    monkeypatch.setattr(link, "link_to", lambda index: slow)
    a = symmetric(rng, 100)
    accuracy.assert_eigh(a, *xlinalg.eigh(a, device="cuda"))
    assert len(slow.streams) == 3


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("batch", "n", "kind"),
    [(100_000, 16, "float32"), (2500, 64, "complex128"), (140, 300, "float32")],
)
def test_every_size_at_the_real_chunk_sizes(chunks, rng, batch, n, kind):
    general = gaussian(rng, (7, n, n), np.dtype(kind))
    for function, check, few in [
        (xlinalg.eig, accuracy.assert_eig, general),
        (xlinalg.eigh, accuracy.assert_eigh, hermitian_part(general)),
    ]:
        chunks.clear()
        a = np.resize(few, (batch, n, n))
        w, v = function(a, device="cuda")
        assert len(chunks) > 1
        sample = slice(None, None, -(batch // 20))
        check(a[sample], w[sample], v[sample])
        # The trace is cheap enough to check for every matrix.
        sums = np.trace(a, axis1=1, axis2=2)
        np.testing.assert_allclose(w.sum(axis=1), sums, atol=20 * n**2 * np.finfo(kind).eps)


@pytest.mark.gpu
@pytest.mark.parametrize("route", ["vendor_hermitian", "large_hermitian"])
def test_routes_on_several_streams(small_chunks, rng, route):
    a = symmetric(rng, 10, n=40)
    accuracy.assert_eigh(a, *xlinalg.eigh(a, device="cuda", route=route))


@pytest.mark.parametrize("sort", ["lhp", lambda w: w.real < 0], ids=["name", "function"])
def test_three_operands_and_a_count(gpu, small_chunks, rng, sort):
    a = gaussian(rng, (5, 9, 3, 3), np.float64)
    forms.assert_schur(a, *xlinalg.schur(a, sort=sort, device="cuda"))
