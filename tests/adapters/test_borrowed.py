"""How another library's GPU, streams and memory reach CuPy, on stand-ins for both vendors."""

import contextlib
import ctypes
import subprocess
import sys
import types

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.support import pencils
from tests.support.accuracy import assert_eigh
from tests.support.calls import task_of
from xlinalg._adapters import borrowed

CPU, CUDA, PINNED_CUDA, ROCM, PINNED_ROCM = 1, 2, 3, 10, 11


class Exporter:
    """An Array API array that claims to be on a device of this DLPack type."""

    device = None

    def __init__(self, kind, index=0):
        self.__dlpack_device__ = lambda: (kind, index)

    def __array_namespace__(self, api_version=None):
        return np

    def __dlpack__(self, **options):
        raise AssertionError("nothing may be read")


def install_gpus(monkeypatch, facts):
    monkeypatch.setattr(borrowed, "gpu", lambda i: types.SimpleNamespace(facts=facts, index=i))


@pytest.mark.parametrize(("kind", "facts"), [(CUDA, emulator.HOPPER), (ROCM, emulator.CDNA)])
def test_a_gpu_is_known_by_its_dlpack_device(monkeypatch, kind, facts):
    install_gpus(monkeypatch, facts)
    assert borrowed.device_of(Exporter(kind, 3)).index == 3


@pytest.mark.parametrize("kind", [CPU, PINNED_CUDA, PINNED_ROCM])
def test_pinned_memory_is_the_hosts(kind):
    assert borrowed.device_of(Exporter(kind)) is None


@pytest.mark.parametrize(
    ("kind", "facts", "package"),
    [(ROCM, emulator.HOPPER, "cupy-rocm"), (CUDA, emulator.CDNA, "cupy-cuda")],
)
def test_cupy_for_the_other_vendor_is_named(monkeypatch, kind, facts, package):
    install_gpus(monkeypatch, facts)
    with pytest.raises(RuntimeError, match=f"install {package}"):
        borrowed.device_of(Exporter(kind))


@pytest.mark.parametrize("kind", [CUDA, ROCM])
def test_without_cupy_the_install_command_is_given(monkeypatch, kind):
    def find_spec(name, *_):
        if name == "cupy":
            raise ModuleNotFoundError(name=name)

    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    finder = types.SimpleNamespace(find_spec=find_spec)
    monkeypatch.setattr(sys, "meta_path", [finder, *sys.meta_path])
    with pytest.raises(ImportError, match="pip install cupy-"):
        xlinalg.eigh(Exporter(kind, 99))
    with pytest.raises(ImportError, match="pip install cupy-"):
        borrowed.device_of(Exporter(kind, 99))


class RocmCupy(emulator.PoisoningNumPy):
    """Host memory behind the names of CuPy that the adapters use. It notes the streams entered."""

    def __init__(self):
        self.entered = []
        self.cuda = types.SimpleNamespace(
            Device=lambda index: contextlib.nullcontext(),
            UnownedMemory=lambda address, size, *_: (ctypes.c_char * size).from_address(address),
            MemoryPointer=lambda memory, offset: memory,
            using_allocator=contextlib.nullcontext,
            get_current_stream=lambda: types.SimpleNamespace(use=lambda: None),
            Stream=types.SimpleNamespace(from_external=self._stream, null=self._stream(None)),
        )

    def _stream(self, handle):
        entered = self.entered

        class Stream:
            def use(self):
                entered.append("null" if handle is None else handle.__cuda_stream__()[1])

        return Stream()

    @staticmethod
    def ndarray(shape, dtype, pointer, strides=None):
        return np.ndarray(shape, dtype, pointer, strides=strides)

    @staticmethod
    def from_dlpack(buffer):
        return buffer.array


@pytest.fixture
def amd_gpu(monkeypatch):
    device = emulator.EmulatedGpu(emulator.CDNA)
    device.xp, device.index = RocmCupy(), 0
    monkeypatch.setattr(borrowed, "gpu", lambda index: device)
    return device


def test_torch_on_rocm_is_solved_in_its_own_memory_and_on_its_stream(monkeypatch, amd_gpu, rng):
    torch = pytest.importorskip("torch")
    from xlinalg._adapters.torch import algebra, direct, private

    a = pencils.definite(rng, (600, 3, 3), np.float32)
    with monkeypatch.context() as patch:
        patch.setattr(direct, "_GPUS", {})
        patch.setattr(torch.Tensor, "is_cpu", False)
        patch.setattr(torch.Tensor, "is_cuda", True)
        patch.setattr(torch.Tensor, "get_device", lambda self: 0)
        patch.setattr(torch.Tensor, "__dlpack_device__", lambda self: (ROCM, 0))
        patch.setattr(private, "current_gpu", lambda: 0)
        patch.setattr(private, "current_stream_address", lambda index: 0x7F00)
        leaf = torch.from_numpy(a)[1::2].requires_grad_()
        xlinalg.funmh(leaf, torch.log, errors="nan").diagonal(0, -2, -1).sum().backward()
        (by_values,) = torch.autograd.grad(xlinalg.eigvalsh(leaf, errors="nan").log().sum(), leaf)
        w, v = xlinalg.eigh(leaf, errors="nan")
        (by_pairs,) = torch.autograd.grad((v.square() * w.log()[:, None]).sum(), leaf)
        squares = algebra.ALGEBRA.matmul(leaf.detach(), leaf.detach())
    np.testing.assert_allclose(squares.numpy(), a[1::2] @ a[1::2], atol=1e-4)
    np.testing.assert_allclose(by_pairs.numpy(), np.linalg.inv(a[1::2]), atol=1e-4)
    np.testing.assert_allclose(leaf.grad.numpy(), np.linalg.inv(a[1::2]), atol=1e-5)
    np.testing.assert_allclose(by_values.numpy(), np.linalg.inv(a[1::2]), atol=1e-5)
    assert (set(amd_gpu.xp.entered), amd_gpu.waits) == ({0x7F00}, 0)
    launched = {file for file, *_ in amd_gpu._kernels}
    assert {"small_product", "function_value", "function_gradient", "pairs_gradient"} <= launched


@pytest.mark.parametrize(("address", "stream"), [(0, "null"), (0x7F00, 0x7F00)])
def test_xlas_buffers_on_rocm_come_by_dlpack_and_are_solved_on_its_stream(
    amd_gpu, rng, address, stream
):
    pytest.importorskip("jax")
    from xlinalg._adapters import jax as adapter

    a, w, v = buffers = [Exporter(ROCM) for _ in range(3)]
    a.array = pencils.hermitian(rng, (5, 3, 3), np.float32)
    w.array, v.array = np.empty((5, 3), np.float32), np.empty((5, 3, 3), np.float32)
    callback = adapter._callback(task_of(xlinalg.eigh, "f", 3, 5, errors="nan").call)
    callback(types.SimpleNamespace(stream=address), [w, v], a)
    assert_eigh(*(buffer.array for buffer in buffers))
    assert (amd_gpu.xp.entered, amd_gpu.waits) == ([stream], 0)


def test_numpy_calls_load_no_other_array_library():
    script = (
        "import sys, numpy, xlinalg; xlinalg.funmh([[1.0]], numpy.exp);"
        "print({'cupy', 'dask', 'jax', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
