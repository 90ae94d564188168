"""The real device class over a mock of CuPy, which notes what is compiled and launched."""

import contextlib
import types
from unittest import mock

import numpy as np

from xlinalg._backends.gpu import cupy_device
from xlinalg._core.call import Stack
from xlinalg._engine import first_call, routing
from xlinalg._engine.settle import settle

H100 = {
    "name": b"H100",
    "major": 9,
    "minor": 0,
    "warpSize": 32,
    "sharedMemPerBlockOptin": 227 * 1024,
    "multiProcessorCount": 132,
    "totalGlobalMem": 80 * 2**30,
}


def mock_gpu(monkeypatch, compile_source):
    """A link to a GPU of number 1, whose modules call `compile_source` as CuPy would NVRTC."""

    def raw_module(code, options):
        is_compiled = False

        def compile():
            nonlocal is_compiled
            if not is_compiled:
                compile_source(code)
            is_compiled = True

        def get_function(entry):
            compile()
            return types.SimpleNamespace(shared_size_bytes=0, kernel=lambda *launch: None)

        return types.SimpleNamespace(compile=compile, get_function=get_function)

    cupy = mock.MagicMock(RawModule=raw_module, ndarray=np.ndarray, empty=lambda *shape: 0)
    cupy.cuda.runtime.is_hip = False
    cupy.cuda.runtime.getDeviceProperties.return_value = H100
    cupy.cuda.nvrtc.getVersion.return_value = (13, 0)
    cupy.cuda.get_current_stream.return_value.is_capturing.return_value = False
    monkeypatch.setattr(cupy_device, "import_cupy", lambda: cupy)
    monkeypatch.setattr(cupy_device, "launcher", lambda: "would launch on the real driver")
    return types.SimpleNamespace(device=cupy_device.CupyGpu(1), selected=contextlib.nullcontext)


def launch(device, layout):
    """All that a call does on the GPU, on null pointers."""
    task = layout.task._replace(call=layout.task.call._replace(errors="nan"))
    stack = Stack((0,) * len(task.operands), (0,) * len(layout.per_matrix), 0)
    if not device.is_capturing():
        first_call.prepare(device, task)
    routing.choose(device, task).solve(device, task, stack)
    settle(device, task, stack)
