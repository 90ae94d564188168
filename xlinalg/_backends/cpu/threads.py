"""Spreads work over the cores, and holds BLAS to one thread meanwhile."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import threading
from collections.abc import Callable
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


def _is_shared(library: Any) -> bool:
    """Whether the library has one limit for all threads."""
    return library.internal_api != "mkl" and getattr(library, "threading_layer", None) != "openmp"


class _BlasLimit:
    """Holds BLAS to one thread while any thread asks. The last to leave restores the user's limit.

    Where a limit belongs to a thread, as MKL's does, only workers set it, and it ends with them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: dict[object, object] = {}
        """For each hold on the limit, what stands for its call."""
        self._users_limits: list[int] = []

    def share_of(self, cores: int) -> int:
        """How many of the cores one more caller may use."""
        with self._lock:
            limits = self._users_limits if self._holders else self._current_limits()
            return max(1, min([cores, *limits]) // (len(set(self._holders.values())) + 1))

    def run(self, work: Callable[[], None], *, is_worker: bool) -> None:
        hold = object()
        try:
            with self._lock:
                if not self._holders:
                    self._users_limits = self._current_limits()
                self._holders[hold] = work
                for library, limit in zip(_blas_libraries(), self._users_limits, strict=True):
                    if (is_worker and not _is_shared(library)) or (
                        limit > 1 and _is_shared(library)
                    ):
                        _set_limit(library, 1)
            work()
        finally:
            try:
                self._release(hold)
            except BaseException:
                self._release(hold)  # Ctrl-C came in the middle.
                raise

    def _release(self, hold: object) -> None:
        with self._lock:
            if list(self._holders) == [hold]:
                self._restore()
            self._holders.pop(hold, None)

    def reset_in_child(self) -> None:
        """The threads that held the limit, and maybe the lock, do not survive a fork."""
        self._lock = threading.Lock()
        if self._holders:
            self._restore()
        self._holders = {}

    def _current_limits(self) -> list[int]:
        return [library.num_threads or 1 for library in _blas_libraries()]

    def _restore(self) -> None:
        for library, limit in zip(_blas_libraries(), self._users_limits, strict=True):
            if library.internal_api != "mkl" and limit > 1:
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


def without_blas_threads(work: Callable[[], None]) -> None:
    """Do the work in this thread, and wake no thread of a BLAS that has its own pool."""
    _blas_limit.run(work, is_worker=False)


def for_each(work: Callable[[int], None], count: int, threads: int) -> None:
    """Call `work` with each index below `count`. An exception, or Ctrl-C, drops the rest."""
    if threads == 1:
        for index in range(count):
            work(index)
        return
    pending, errors = list(reversed(range(count))), []

    def drain() -> None:
        try:
            for index in iter(lambda: _take(pending), None):
                work(index)
        except BaseException as error:
            pending.clear()
            errors.append(error)

    def drain_with_limit(finished: threading.Event) -> None:
        try:
            if pending:
                _blas_limit.run(drain, is_worker=True)
        finally:
            finished.set()

    # No thread outlives the call, so there is no pool for a fork or the interpreter's exit to end.
    started = []
    try:
        for _ in range(threads):
            finished = threading.Event()
            try:
                threading.Thread(target=drain_with_limit, args=(finished,), name="xlinalg").start()
            except RuntimeError:
                break  # An interpreter that is shutting down starts no more.
            started.append(finished)
        # Not `join`: after Ctrl-C, Python before 3.13 takes the thread for finished.
        for finished in started:
            finished.wait()
        drain()
    finally:
        pending.clear()
        for finished in started:
            finished.wait()
    if errors:
        raise errors.pop(0)


def _take(pending: list[int]) -> int | None:
    with contextlib.suppress(IndexError):
        return pending.pop()
    return None
