"""Spreads work over the cores, and holds BLAS to one thread meanwhile."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any


@functools.cache
def _blas_libraries() -> list[Any]:
    import threadpoolctl

    # SciPy may bring a BLAS of its own, and only loaded libraries are found.
    importlib.import_module("scipy.linalg")
    return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_limit(library: Any, limit: int) -> None:
    # From 3.8, threadpoolctl silently ignores all threads but the first that set OpenBLAS's limit.
    # Here the thread that restores a limit need not be the one that imposed it.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(limit)
    release(force=False)


class _BlasLimit:
    """The limit is the process's, so the first caller notes the user's and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._users_limits: list[int] = []

    def share_of(self, cores: int) -> int:
        """How many of the cores one more caller may use."""
        with self._lock:
            limits = self._users_limits if self._callers else self._current_limits()
            return max(1, min([cores, *limits]) // (self._callers + 1))

    @contextlib.contextmanager
    def restored_afterwards(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._users_limits = self._current_limits()
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._restore(only_this_threads=self._callers > 1)
                self._callers -= 1

    def impose(self) -> None:
        """Called by every worker, because a BLAS built on OpenMP keeps a limit for each thread."""
        with self._lock:
            for library in _blas_libraries():
                _set_limit(library, 1)

    def reset_in_child(self) -> None:
        """The threads that held the limit, and maybe the lock, do not survive a fork."""
        self._lock = threading.Lock()
        if self._callers:
            self._restore()
        self._callers = 0

    def _current_limits(self) -> list[int]:
        return [library.num_threads or 1 for library in _blas_libraries()]

    def _restore(self, *, only_this_threads: bool = False) -> None:
        for library, limit in zip(_blas_libraries(), self._users_limits, strict=True):
            if not only_this_threads or getattr(library, "threading_layer", None) == "openmp":
                _set_limit(library, limit)


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_limit.reset_in_child)


def core_count() -> int:
    """The cores on which this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def available() -> int:
    """The threads that a call may start: no more than the user allows BLAS."""
    return _blas_limit.share_of(core_count())


def for_each(work: Callable[[int], None], count: int, threads: int) -> None:
    """Call `work` with each index below `count`. An exception, or Ctrl-C, drops the rest."""
    if threads == 1:
        for index in range(count):
            work(index)
        return
    pending, lock = list(reversed(range(count))), threading.Lock()

    def drop_pending() -> None:
        with lock:
            pending.clear()

    def take() -> int | None:
        with lock:
            return pending.pop() if pending else None

    def drain() -> None:
        _blas_limit.impose()
        try:
            while (index := take()) is not None:
                work(index)
        finally:
            drop_pending()

    # No thread outlives the call, so there is no pool for a fork to break.
    with _blas_limit.restored_afterwards(), ThreadPoolExecutor(threads, "xlinalg") as pool:
        try:
            helpers = [pool.submit(drain) for _ in range(threads - 1)]
            drain()
            for helper in helpers:
                helper.result()
        finally:
            drop_pending()
