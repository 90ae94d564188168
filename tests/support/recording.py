"""The compiled launcher on the emulator, through a stand-in for NVIDIA's driver."""

import contextlib
import ctypes
import types
from ctypes import CFUNCTYPE, POINTER, c_int, c_uint, c_uint64, c_void_p

import numpy as np

from tests import emulator
from xlinalg._backends.gpu import recording

CONTEXT = 0xC0
_LAUNCH = (c_uint64, *[c_uint] * 7, c_uint64, POINTER(POINTER(c_uint64)))


class RecordingGpu(emulator.EmulatedGpu):
    """Notes the streams launched on. While `status` is set, the driver refuses with it."""

    index = 0

    def __init__(self, monkeypatch):
        super().__init__()
        assert not isinstance(recording.launcher(), str), recording.launcher()
        self.streams, self.contexts, self.status = [], [0], 0
        self._launchers, self._words = [], np.zeros(4, np.int32)
        self.xp.cuda = types.SimpleNamespace(
            Device=lambda index: contextlib.nullcontext(),
            UnownedMemory=lambda address, size, *_: (ctypes.c_char * size).from_address(address),
            MemoryPointer=lambda memory, offset: memory,
            using_allocator=contextlib.nullcontext,
            get_current_stream=lambda: types.SimpleNamespace(use=lambda: None),
            Stream=types.SimpleNamespace(
                from_external=lambda handle: types.SimpleNamespace(use=lambda: None)
            ),
        )
        self.xp.ndarray = lambda shape, dtype, at, strides=None: np.ndarray(
            shape, dtype, at, strides=strides
        )
        self._driver = types.SimpleNamespace(
            cuLaunchKernel=CFUNCTYPE(c_int, *_LAUNCH, c_void_p)(self._launch),
            cuLaunchCooperativeKernel=CFUNCTYPE(c_int, *_LAUNCH)(self._launch),
            cuStreamSynchronize=CFUNCTYPE(c_int, c_uint64)(self._wait),
            cuCtxGetCurrent=CFUNCTYPE(c_int, POINTER(c_uint64))(self._current_context),
            cuCtxPushCurrent_v2=CFUNCTYPE(c_int, c_uint64)(lambda x: self.contexts.append(x) or 0),
            cuCtxPopCurrent_v2=CFUNCTYPE(c_int, c_void_p)(lambda _: self.contexts.pop() and 0),
            cuGetErrorName=lambda status, name: None,
        )
        monkeypatch.setattr(recording, "driver", lambda: self._driver)

    def _load(self, spec, entry, cooperative):
        kernel = super()._load(spec, entry, cooperative)
        kernel.handle = len(self._launchers)
        count = getattr(emulator.build.module(spec), f"call_{entry}")(None)
        self._launchers.append((kernel, count, cooperative))
        return kernel

    def _launch(self, handle, x, y, z, threads, _, __, shared_bytes, stream, arguments, *extra):
        kernel, count, cooperative = self._launchers[handle]
        if self.status or self.contexts[-1] != CONTEXT or cooperative == bool(extra):
            return self.status or 1
        self.streams.append(stream)
        kernel((x, y, z), threads, shared_bytes, [arguments[k][0] for k in range(count)])
        return 0

    def _wait(self, stream):
        self.waits += 1
        return 0

    def _current_context(self, context):
        context[0] = self.contexts[-1]
        return 0

    def can_record(self):
        return True

    def record(self, launches, workspace_bytes):
        return recording.Recording(CONTEXT, launches, workspace_bytes)

    def stream_address(self):
        return 0

    def host_words(self):
        return self._words, self._words.ctypes.data
