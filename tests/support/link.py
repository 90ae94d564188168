"""Streams, pinned memory and a capped pool for the emulator."""

import contextlib
import math
import threading
import weakref

import numpy as np

from tests.emulator import PoisoningNumPy


class EmulatedLink:
    """Transfers count as under way until someone waits for them, as on a real GPU.

    So a download arrives only then, and an upload's source must not have changed by then.
    """

    def __init__(self, device):
        self.device = device
        self.streams = {}
        self.unfinished = 0
        self.pinned_bytes = 0
        self._current = None
        self._lock = threading.Lock()

    def selected(self):
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def stream(self, number):
        self._current = self.streams.setdefault(number, [])
        try:
            yield
        finally:
            self._current = None

    def pinned(self, size):
        self.pinned_bytes += size
        return np.full(size, 0xFF, np.uint8)

    def upload(self, target, pinned):
        self._check(target, pinned)
        target[...] = pinned
        sent = pinned.tobytes()

        def finish():
            assert pinned.tobytes() == sent, "a buffer was written during its upload"

        self._queue(finish)

    def download(self, pinned, source):
        self._check(pinned, source)
        self._queue(lambda: np.copyto(pinned, source))

    def mark(self):
        queue = self._current
        with self._lock:
            # Weakly: a real event keeps no buffer alive.
            marked = weakref.WeakSet(queue)

        def wait():
            with self._lock:
                while queue and queue[0] in marked:
                    self.unfinished -= 1
                    queue.pop(0)()

        return wait

    def _queue(self, finish):
        with self._lock:
            self._current.append(finish)
            self.unfinished += 1

    @staticmethod
    def _check(target, source):
        assert (target.shape, target.dtype) == (source.shape, source.dtype)
        assert target.flags.c_contiguous
        assert source.flags.c_contiguous


class CountedMemory(PoisoningNumPy):
    """Refuses to hold more than `limit` bytes of `empty` arrays at once."""

    def __init__(self, limit):
        self.limit, self.used = limit, 0

    def free_bytes(self):
        return self.limit - self.used

    def empty(self, shape, dtype=float):
        size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        if size > self.free_bytes():
            raise MemoryError
        array = super().empty(shape, dtype)
        self.used += size
        weakref.finalize(array.base, self._release, size)
        return array

    def _release(self, size):
        self.used -= size
