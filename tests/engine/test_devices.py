"""`device=` in the other directions, and the fallback to the host."""

import re
import subprocess
import sys
import warnings

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.support import accuracy, general_pencils, targets
from tests.support.link import EmulatedLink
from tests.support.matrices import gaussian, hermitian_part
from xlinalg._backends.gpu import link


@pytest.fixture
def a(rng):
    return hermitian_part(gaussian(rng, (4, 5, 3, 3), np.float64))


def test_from_a_gpu_to_the_host_and_back(gpu, chunks, a, monkeypatch):
    monkeypatch.setenv("XLINALG_STRICT", "1")
    monkeypatch.setattr("xlinalg._engine._UPLOAD_BYTES", 200)
    on_gpu = gpu.put(a)
    w, v = xlinalg.eigh(on_gpu, device="cpu")
    assert chunks == [("simd", 20)]
    assert type(w) is type(v) is type(on_gpu)
    accuracy.assert_eigh(a, gpu.get(w), gpu.get(v))


def test_from_one_gpu_to_another(kernels, a, monkeypatch):
    other = EmulatedLink(emulator.EmulatedGpu())
    monkeypatch.setattr(link, "link_to", {1: other}.get)
    accuracy.assert_eigh(a, *kernels.call(xlinalg.eigh, a, device="cuda:1"))
    assert other.pinned_bytes > a.nbytes


@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_the_arrays_own_gpu_costs_no_copy(gpu, a, device, monkeypatch):
    monkeypatch.delattr(type(gpu.device), "to_host")
    accuracy.assert_eigh(a, *gpu.call(xlinalg.eigh, a, device=device))


def test_a_failure_keeps_its_index_on_the_way(gpu, a):
    a[2, 4, 0, 0] = np.nan
    with pytest.raises(xlinalg.LinAlgError, match=r"index \(2, 4\)"):
        gpu.call(xlinalg.eigh, a, device="cpu")


@pytest.mark.parametrize(
    ("device", "route", "reason"),
    [("cuda", "lapack", "runs on the host"), ("cpu", "small_hermitian", "needs a GPU array")],
)
def test_a_route_that_contradicts_the_device(gpu, a, device, route, reason):
    for operand in (a, gpu.put(a)):
        with pytest.raises(ValueError, match=reason):
            xlinalg.eigh(operand, device=device, route=route)


def test_a_gpu_that_does_not_exist(a):
    if targets.real_gpu():
        with pytest.raises(
            ValueError, match='"cuda:99" does not exist: the GPUs here are "cuda:0"'
        ):
            xlinalg.eigh(a, device="cuda:99")
    else:
        with pytest.raises((RuntimeError, ModuleNotFoundError), match="CuPy"):
            xlinalg.eigh(a, device="cuda")


def test_without_cupy_the_error_gives_the_install_command():
    script = (
        "import sys; sys.modules['cupy'] = None; import xlinalg; xlinalg.eigh([[1]], device='cuda')"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.search(r"pip install .?cupy-cuda13x", finished.stderr.splitlines()[-1])


@pytest.mark.parametrize("from_host", [False, True])
@general_pencils.too_large_for_the_gpu()
def test_the_fallback_warns_at_the_users_line(gpu, a, from_host, monkeypatch):
    b = a + 8 * np.eye(3)
    operands, device = ((a, b), "cuda") if from_host else ((gpu.put(a), gpu.put(b)), None)
    with pytest.warns(xlinalg.FallbackWarning, match="generalized general") as caught:
        w, line = xlinalg.eigvals(*operands, device=device), sys._getframe().f_lineno
    assert [(warning.filename, warning.lineno) for warning in caught] == [(__file__, line)]
    assert type(w) is type(operands[0])
    np.testing.assert_array_equal(gpu.get(w), xlinalg.eigvals(a, b))

    with warnings.catch_warnings(action="error"):
        xlinalg.eigvals(*operands, device="cpu")
    monkeypatch.setenv("XLINALG_STRICT", "1")
    with pytest.raises(RuntimeError, match="XLINALG_STRICT"):
        xlinalg.eigvals(*operands, device=device)


@pytest.mark.gpu
def test_torch_tensors_come_back_where_they_were(a):
    torch = pytest.importorskip("torch")
    for home, device in [("cpu", "cuda"), ("cuda", "cpu")]:
        tensor = torch.tensor(a, device=home, requires_grad=True)
        w, v = xlinalg.eigh(tensor, device=device)
        assert w.device == v.device == tensor.device
        accuracy.assert_eigh(a, w.numpy(force=True), v.numpy(force=True))
        w.sum().backward()
        np.testing.assert_allclose(
            tensor.grad.cpu(), np.broadcast_to(np.eye(3), a.shape), atol=1e-13
        )
