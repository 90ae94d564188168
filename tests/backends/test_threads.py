import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import xlinalg
from tests.support import pencils
from xlinalg._backends.cpu import threads
from xlinalg._decompositions.eig import host as general
from xlinalg._decompositions.eigh.host import drivers as hermitian


def blas_limits():
    return {library.num_threads for library in threads._blas_libraries()}


@pytest.fixture(autouse=True)
def _two_blas_threads():
    if not threads._blas_libraries():
        pytest.skip("threadpoolctl cannot control this BLAS")
    with threadpoolctl.threadpool_limits(2, "blas"):
        yield


def test_blas_has_one_thread_during_the_work_and_the_users_limit_after():
    both_inside, seen = threading.Barrier(2, timeout=30), []

    def work(index):
        both_inside.wait()
        seen.append((index, blas_limits()))

    threads.for_each(work, 4, 2)
    assert sorted(seen) == [(index, {1}) for index in range(4)]
    assert blas_limits() == {2}


def test_the_first_of_two_overlapping_calls_leaves_the_limit_in_place():
    second_inside, first_done, seen = threading.Event(), threading.Event(), []

    def second_work(index):
        second_inside.set()
        first_done.wait(30)
        seen.append(blas_limits())

    second = threading.Thread(target=threads.for_each, args=(second_work, 1, 2))
    threads.for_each(lambda index: (second.start(), second_inside.wait(30)), 1, 2)
    first_done.set()
    second.join()
    assert seen == [{1}]
    assert blas_limits() == {2}


def test_an_exception_drops_the_remaining_work():
    done = []

    def work(index):
        if index == 1:
            raise KeyError(index)
        time.sleep(0.002)
        done.append(index)

    with pytest.raises(KeyError):
        threads.for_each(work, 5000, 2)
    assert len(done) < 2500
    assert blas_limits() == {2}


def test_a_user_who_limits_blas_limits_us():
    with threadpoolctl.threadpool_limits(1, "blas"):
        assert threads.available() == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_a_call_can_solve():
    codes = []

    def fork(index):
        with threads._blas_limit._lock:
            if (child := os.fork()) == 0:
                code = 1
                try:
                    threads.for_each(lambda index: xlinalg.eigh(np.eye(3)), 2, 2)
                    code = 0 if blas_limits() == {2} else 2
                finally:
                    os._exit(code)
        codes.append(os.waitpid(child, 0)[1])

    threads.for_each(fork, 1, 2)
    assert codes == [0]


@pytest.mark.parametrize(("batch", "n"), [(2000, 5), (24, 40)])
def test_concurrent_stacks_give_what_one_thread_gives(rng, monkeypatch, batch, n):
    a, b = pencils.hermitian(rng, (batch, n, n), complex), pencils.definite(rng, (n, n), complex)
    a[batch // 2, 1, 0] = np.inf
    with threadpoolctl.threadpool_limits(1, "blas"):
        expected = xlinalg.eigvalsh(a, b, errors="nan")
    monkeypatch.setattr(threads, "available", lambda: 3)
    with ThreadPoolExecutor(3) as pool:
        for values in pool.map(lambda _: xlinalg.eigvalsh(a, b, errors="nan"), range(3)):
            np.testing.assert_allclose(values, expected, atol=1e-12)
    assert np.isnan(expected).any(axis=1).nonzero()[0].tolist() == [batch // 2]
    assert blas_limits() == {2}


@pytest.mark.parametrize("function", [xlinalg.eigvals, xlinalg.eigvalsh])
@pytest.mark.parametrize(("batch", "n"), [(20, 32), (250, 32), (100, 12), (4000, 3)])
def test_no_piece_is_so_short_that_numpy_keeps_the_gil(rng, monkeypatch, function, batch, n):
    gufunc, rows = getattr(np.linalg, function.__name__), []
    monkeypatch.setattr(
        general if function is xlinalg.eigvals else hermitian,
        function.__name__,
        lambda a, *more: rows.append(len(a) * n) or gufunc(a, *more),
    )
    monkeypatch.setattr(threads, "available", lambda: 2)
    a = pencils.hermitian(rng, (batch, n, n), complex)
    np.testing.assert_allclose(np.sort(function(a).real), np.sort(gufunc(a).real), atol=1e-12)
    assert min(rows, default=501) > 500


def test_the_checks_of_one_large_root_wake_no_blas_threads(monkeypatch):
    seen, solve = [], np.linalg.solve
    monkeypatch.setattr(np.linalg, "solve", lambda *x: seen.append(blas_limits()) or solve(*x))
    np.testing.assert_allclose(xlinalg.sqrtm(4 * np.eye(300)), 2 * np.eye(300))
    assert seen == [{1}]
    assert blas_limits() == {2}
