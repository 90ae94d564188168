import os
import signal
import time

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy
from tests.support.calls import watch_chunks
from tests.support.matrices import gaussian, hermitian_part

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def solves(monkeypatch):
    """The length of each stack that a route solves in this process."""
    seen = []
    watch_chunks(monkeypatch, lambda task: seen.append(task.batch))
    return seen


@pytest.fixture
def a(rng):
    return hermitian_part(gaussian(rng, (5, 7, 3, 3), np.float64))


def test_is_lazy_keeps_the_chunks_and_solves_each_once(a, solves):
    w, v = result = xlinalg.eigh(da.from_array(a, ((2, 3), (4, 3), 2, 1)))
    assert isinstance(result, xlinalg.EighResult)
    assert (w.chunks, v.chunks) == (((2, 3), (4, 3), (3,)), ((2, 3), (4, 3), (3,), (3,)))
    assert not solves
    accuracy.assert_eigh(a, *dask.compute(w, v))
    assert sorted(solves) == [6, 8, 9, 12]


def test_a_slice_of_the_result_solves_only_its_chunk(a, solves):
    w = xlinalg.eigvalsh(da.from_array(a, (1, -1, -1, -1)))
    accuracy.assert_eigvalsh(a[3], w[3].compute())
    assert solves == [7]


@pytest.mark.parametrize("kind", ["float16", "int32", "float32", "complex128"])
@pytest.mark.parametrize("batch_shape", [(), (0,), (5,), (2, 3)])
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (xlinalg.eig, {"left": True}),
        (xlinalg.eig, {"homogeneous_eigvals": True}),
        (xlinalg.eigh, {"subset_by_index": (0, 1), "lower": False}),
    ],
)
def test_equals_the_eager_call(rng, function, options, batch_shape, kind):
    a = rng.integers(9, size=(*batch_shape, 3, 3)).astype(kind)
    lazy = function(da.from_array(a, 2), **options)
    for promised, got, expected in zip(
        lazy, dask.compute(*lazy), function(a, **options), strict=True
    ):
        assert (promised.shape, promised.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize(
    ("pick_a", "pick_b", "chunks"),
    [
        (lambda a: da.from_array(a, 2), lambda b: da.from_array(b, 3), ((2, 2, 1), (2, 2, 2, 1))),
        (lambda a: da.from_array(a, 3), lambda b: b[0, 0].tolist(), ((3, 2), (3, 3, 1))),
        (lambda a: da.from_array(a[:, :1], 3), lambda b: da.from_array(b[0], 4), ((3, 2), (4, 3))),
        (lambda a: a[0].tolist(), lambda b: da.from_array(b, 4), ((4, 1), (4, 3))),
        (lambda a: da.from_array(a[0, 0]), lambda b: b, ((5,), (7,))),
    ],
)
def test_pencils_broadcast(a, pick_a, pick_b, chunks):
    a, b = pick_a(a), pick_b(a[::-1] + 8 * np.eye(3))
    w = xlinalg.eigvalsh(a, b)
    assert w.chunks[:2] == chunks
    np.testing.assert_allclose(
        w.compute(), xlinalg.eigvalsh(np.asarray(a), np.asarray(b)), atol=1e-14
    )
    alpha_beta = xlinalg.eigvals(a, b, homogeneous_eigvals=True)
    assert alpha_beta.shape == alpha_beta.compute().shape == (5, 7, 2, 3)


def test_different_calls_never_share_keys(a):
    x = da.from_array(np.triu(a), 3)
    lower, upper = xlinalg.eigvalsh(x), xlinalg.eigvalsh(x, lower=False)
    assert lower.name == xlinalg.eigvalsh(x).name != upper.name
    accuracy.assert_eigvalsh(a, dask.compute(lower, upper)[1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xlinalg.eigh(x[..., :2]), ValueError, "square"),
        (lambda x: xlinalg.eigh(x.astype("U3")), TypeError, "dtype"),
        (lambda x: xlinalg.eigh(x[x[:, 0, 0, 0] > 0]), ValueError, "compute_chunk_sizes"),
        (lambda x: xlinalg.eigh(x, route="fastest"), ValueError, "unknown route"),
        (lambda x: xlinalg.eigh(x, progress=True), ValueError, "distributed.progress"),
    ],
)
def test_mistakes_raise_before_any_work(a, solves, call, error, message):
    with pytest.raises(error, match=message):
        call(da.from_array(a, 3))
    assert not solves


def test_masks_are_not_ignored(a):
    x, masked = da.from_array(a, 3), np.ma.masked_greater(a, 1)
    for operands in [(da.ma.masked_greater(x, 1),), (x, masked)]:
        with pytest.raises(ValueError, match="masked"):
            xlinalg.eigvals(*operands).compute()


def test_explain_describes_the_largest_chunk(a):
    report = xlinalg.explain(xlinalg.eigh, da.from_array(a, 3), subset_by_index=(1, 2))
    assert "eigh of 9 matrices of 3 x 3" in str(report)


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def test_on_a_cluster_each_chunk_is_solved_once(client, a):
    w, v = xlinalg.eigh(da.from_array(a, (1, 4, 3, 3)))
    with distributed.get_task_stream(client) as stream:
        results = dask.compute(w, v, scheduler=client)
    accuracy.assert_eigh(a, *results)
    names = [str(task["key"]) for task in stream.data]
    assert sum("xlinalg-eigh" in name and "-result" not in name for name in names) == 10


def test_on_a_cluster_a_failure_is_named_in_the_whole_array(client, a):
    a[4, 5, 0, 0] = np.nan
    x = da.from_array(a, (2, 4, 3, 3))
    with pytest.raises(xlinalg.LinAlgError, match=r"index \(4, 5\)") as caught:
        xlinalg.eigvalsh(x).compute(scheduler=client)
    assert caught.value.indices == ((4, 5),)
    w = xlinalg.eigvalsh(x, errors="nan").compute(scheduler=client)
    assert np.argwhere(np.isnan(w).any(axis=-1)).tolist() == [[4, 5]]


def test_a_worker_lost_midway(client, a):
    gate = distributed.Event("gate", client)

    def hold_back_the_last(block, block_id=None):
        if block_id[0] == 4:
            distributed.Event("gate").wait(60)
        return block

    x = da.from_array(a, (1, 7, 3, 3)).map_blocks(hold_back_the_last, meta=a[:0])
    w, v = dask.persist(*xlinalg.eigh(x), scheduler=client)
    done = next(distributed.as_completed(client.futures_of(v), loop=client.loop))
    (victim, *_) = client.who_has([done])[done.key]
    os.kill(client.run(os.getpid, workers=[victim])[victim], signal.SIGTERM)
    deadline = time.monotonic() + 60
    while victim in client.nthreads():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    gate.set()
    accuracy.assert_eigh(a, *dask.compute(w, v, scheduler=client))


@pytest.mark.gpu
def test_cupy_chunks_stay_on_the_gpu_and_numpy_chunks_visit_it(client, kernels, a):
    cupy = kernels.device.xp
    x = da.from_array(a, (2, 4, 3, 3))
    w, v = xlinalg.eigh(x.map_blocks(cupy.asarray, meta=cupy.empty((0,) * 4)))
    assert isinstance(w._meta, cupy.ndarray)
    w, v = dask.compute(w, v, scheduler=client)
    accuracy.assert_eigh(a, w.get(), v.get())
    accuracy.assert_eigh(a, *dask.compute(*xlinalg.eigh(x, device="cuda"), scheduler=client))
