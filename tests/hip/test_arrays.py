"""How arrays and devices on ROCm are recognised, with a mock of CuPy's ROCm build."""

import types
from unittest import mock

import numpy as np
import pytest

from tests import emulator
from xlinalg._adapters import borrowed
from xlinalg._backends.gpu import cupy_device

PROPERTIES = {
    "name": b"AMD Instinct MI300X",
    "gcnArchName": b"gfx942:sramecc+:xnack-",
    "warpSize": 64,
    "sharedMemPerBlock": 65536,
    "multiProcessorCount": 304,
    "totalGlobalMem": 192 * 2**30,
}


@pytest.fixture
def device(monkeypatch):
    cupy = mock.MagicMock()
    cupy.cuda.runtime.is_hip = True
    cupy.cuda.runtime.getDeviceProperties.return_value = PROPERTIES
    monkeypatch.setattr(cupy_device, "import_cupy", lambda: cupy)
    device = cupy_device.CupyGpu(1)
    monkeypatch.setattr(borrowed, "gpu", {1: device}.__getitem__)
    return device


def exporting(kind):
    return types.SimpleNamespace(__dlpack_device__=lambda: (kind, 1))


def test_facts(device):
    facts = device.facts
    assert (facts.platform, facts.architecture) == ("rocm", "gfx942")
    assert (facts.lanes, facts.shared_bytes, facts.processors) == (
        64,
        emulator.CDNA.shared_bytes,
        304,
    )


def test_dlpack_tells_the_platform(device):
    rocm, pinned, rocm_pinned, cuda = map(exporting, (10, 3, 11, 2))
    assert borrowed.device_of(rocm) is device
    assert borrowed.device_of(pinned) is None
    assert borrowed.device_of(rocm_pinned) is None
    with pytest.raises(RuntimeError, match=r"built for rocm: install cupy-cuda13x"):
        borrowed.device_of(cuda)


def test_stream_zero_is_the_default_and_one_is_not(device):
    streams = device.xp.cuda.Stream
    for address, expected in enumerate([streams.null, streams.from_external.return_value]):
        with borrowed.stream(device, address):
            expected.use.assert_called_once()


def test_what_cupy_cannot_do_on_rocm_is_not_asked(device):
    # Setting any attribute that this class lacks raises, as the limit on shared memory does there.
    kernel = type("RawKernel", (), {"__slots__": (), "kernel": mock.Mock()})()
    device.xp.RawModule.return_value.get_function.return_value = kernel
    device.xp.cuda.get_current_stream.return_value.is_capturing.side_effect = RuntimeError
    device.kernel("settle", "settle", np.dtype("float32"))
    assert "#define XL_LANES 64" in device.xp.RawModule.call_args.kwargs["code"]
    assert not device.is_capturing()
