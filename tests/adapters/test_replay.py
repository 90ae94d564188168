"""The compiled launcher, as the engine, torch and JAX use it, on the emulator and on a GPU."""

import ctypes
import functools
import types
from pathlib import Path

import numpy as np
import pytest

import xlinalg
from tests.emulator.build import shared_library
from tests.support import pencils
from tests.support.accuracy import assert_eigh
from tests.support.calls import layout_of
from tests.support.libraries import library_fixture
from tests.support.recording import RecordingGpu
from xlinalg import _engine
from xlinalg._adapters import borrowed
from xlinalg._engine import replayed

STREAM = 0x7F00
on_gpu = library_fixture("torch-gpu", "jax-gpu")


@pytest.fixture
def device(monkeypatch):
    return RecordingGpu(monkeypatch)


@pytest.fixture
def engine_calls(monkeypatch):
    """The calls that were not replayed."""
    calls, solve = [], _engine.solve
    monkeypatch.setattr(_engine, "solve", lambda *given: calls.append(given[1]) or solve(*given))
    return calls


def with_a_failure(rng, shape):
    a = pencils.hermitian(rng, shape, np.float32)
    a[1] = np.nan
    return a


def assert_all_but_the_failure(a, *results):
    assert all(np.isnan(x[1]).all() for x in results)
    assert_eigh(*(np.delete(x, 1, 0) for x in (a, *results)))


def test_a_program_launches_in_its_own_context_and_restores_the_threads(device, rng):
    a = pencils.hermitian(rng, (5, 3, 3), np.float32)
    assert_eigh(a, *_engine.solve(device, layout_of(xlinalg.eigh, "f", 3, 5), (a,)))
    assert (device.streams, device.contexts) == ([0, 0], [0])


def test_a_refused_launch_and_missing_addresses_raise(device):
    recording = replayed.recording_for(device, layout_of(xlinalg.eigh, "f", 3, 5).task)
    with pytest.raises(TypeError, match="more addresses"):
        recording.replay(STREAM, 0, 0, 0, 0)
    device.status = 701
    with pytest.raises(RuntimeError, match="status 701"):
        recording.replay(STREAM, 0, 0, 0, 0, 0)
    assert (device.streams, device.contexts) == ([], [0])


def test_torch_replays_and_leaves_failures_to_the_engine(monkeypatch, device, engine_calls, rng):
    torch = pytest.importorskip("torch")
    from xlinalg._adapters.torch import direct, private

    def solve(a, **options):
        with monkeypatch.context() as patch:
            patch.setattr(direct, "_GPUS", {0: device})
            patch.setattr(direct, "_allocator", lambda device: None)
            patch.setattr(torch.Tensor, "is_cpu", False)
            patch.setattr(torch.Tensor, "is_cuda", True)
            patch.setattr(torch.Tensor, "get_device", lambda self: 0)
            patch.setattr(private, "current_gpu", lambda: 0)
            patch.setattr(private, "is_capturing", lambda: False)
            patch.setattr(private, "current_stream_address", lambda index: STREAM)
            return [x.numpy() for x in xlinalg.eigh(a, **options)]

    a = with_a_failure(rng, (5, 3, 3))
    tensor = torch.from_numpy(a)
    assert_all_but_the_failure(a, *solve(tensor, errors="nan"))
    assert device.waits == 0
    assert_eigh(a[2:], *solve(tensor[2:]))
    assert (set(device.streams), device.waits, engine_calls) == ({STREAM}, 1, [])
    with pytest.raises(xlinalg.LinAlgError, match="index 1"):
        solve(tensor)
    assert_eigh(a[::2], *solve(tensor[::2]))
    assert_eigh(-a[2:], *solve(torch._neg_view(tensor[2:])))


@functools.cache
def _xla_on_host():
    import jax

    from xlinalg._adapters import jax_handler

    source = Path(__file__).with_name("xla_on_host.cpp").read_text()
    include = f"-I{jax.ffi.include_dir()}"
    library = ctypes.CDLL(shared_library(f"// {jax.__version__}\n{source}", include, "-w"))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    handler = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(jax_handler.capsule(), None)
    ctypes.c_void_p.in_dll(library, "handler").value = handler
    jax.ffi.register_ffi_target(jax_handler.TARGET, jax.ffi.pycapsule(library.forward))
    return library


@pytest.fixture
def xla(monkeypatch, device):
    """JAX's CPU arrays go to the handler. It keeps recordings, so each test has its own shapes."""
    jax = pytest.importorskip("jax")
    from xlinalg._adapters import jax_handler

    monkeypatch.setattr(jax_handler, "platform", lambda: "cpu")
    monkeypatch.setattr(jax_handler, "gpu", {3: device}.get)
    names = ("allocations", "releases", "refuses")
    counts = {name: ctypes.c_int.in_dll(_xla_on_host(), name) for name in names}
    for count in counts.values():
        count.value = 0
    jax.clear_caches()
    with jax.default_device(jax.devices("cpu")[0]):
        yield types.SimpleNamespace(jax=jax, **counts)
    jax.clear_caches()
    borrowed._stream_at.cache_clear()


def test_xla_replays_without_python(monkeypatch, xla, device, engine_calls, rng):
    a = with_a_failure(rng, (6, 3, 3))
    solve = xla.jax.jit(xla.jax.vmap(xlinalg.eigh))
    assert_all_but_the_failure(a, *map(np.asarray, solve(a)))
    monkeypatch.setattr(replayed, "recording_for", None)
    assert_all_but_the_failure(2 * a, *map(np.asarray, solve(2 * a)))
    assert (device.streams, engine_calls) == ([STREAM] * 4, [])
    assert xla.allocations.value == xla.releases.value == 2


def test_xla_leaves_broadcasting_and_full_memory_to_the_engine(xla, engine_calls, rng):
    jnp = xla.jax.numpy
    a, b = pencils.hermitian(rng, (3, 3), np.float32), pencils.definite(rng, (7, 3, 3), np.float32)
    found = xlinalg.eigvalsh(jnp.asarray(a), jnp.asarray(b))
    np.testing.assert_allclose(found, xlinalg.eigvalsh(a, b), rtol=1e-3)
    assert xla.allocations.value == 0
    engine_calls.clear()
    xla.refuses.value = True
    assert_eigh(b, *map(np.asarray, xlinalg.eigh(jnp.asarray(b))))
    assert (len(engine_calls), xla.releases.value) == (1, 0)


def test_an_exception_reaches_jaxs_caller(monkeypatch, xla):
    monkeypatch.setattr(replayed, "recording_for", lambda *given: 1 / 0)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        np.asarray(xlinalg.eigvalsh(xla.jax.numpy.ones((8, 3, 3), "float32")))


def test_a_sharded_stack_keeps_its_sharding_and_its_gradient(xla, rng):
    jax = xla.jax
    a = pencils.hermitian(rng, (9, 3, 3), np.float32)
    mesh, spec = jax.sharding.Mesh(jax.devices("cpu")[:1], ["stack"]), jax.sharding.PartitionSpec
    solve = jax.shard_map(
        xlinalg.eigvalsh, mesh=mesh, in_specs=spec("stack"), out_specs=spec("stack")
    )
    np.testing.assert_allclose(jax.jit(solve)(a), np.linalg.eigvalsh(a), atol=1e-5)
    gradient = jax.jit(jax.grad(lambda x: (xlinalg.eigvalsh(x) ** 2).sum()))(a)
    np.testing.assert_allclose(gradient, 2 * a, atol=1e-5)
    assert xla.allocations.value == 2


@pytest.mark.parametrize("shape", [(5, 3, 3), (3000, 22, 22), (3, 600, 600)])
def test_a_gpu_replays_with_the_bits_of_cupy(on_gpu, kernels, engine_calls, rng, shape):
    if kernels.device.facts.platform != "cuda":
        pytest.skip("the launcher serves only NVIDIA's GPUs")
    a = with_a_failure(rng, shape)
    found = [on_gpu.get(x) for x in xlinalg.eigh(on_gpu.put(a), errors="nan")]
    assert not engine_calls
    assert_all_but_the_failure(a, *found)
    for x, expected in zip(found, kernels.call(xlinalg.eigh, a, errors="nan"), strict=True):
        np.testing.assert_array_equal(x, expected)
