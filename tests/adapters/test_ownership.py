"""Whose memory and whose stream a call on a GPU uses."""

import gc
import time

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, pencils
from tests.support.libraries import library_fixture
from xlinalg._backends.gpu import capture

pytestmark = pytest.mark.gpu
in_torch = library_fixture("torch-gpu")


@pytest.mark.parametrize("shape", [(3, 3), (10, 40, 40), (5000, 8, 8)])
def test_a_tensors_call_takes_nothing_from_cupys_allocator(in_torch, kernels, rng, shape):
    def refuse(size):
        raise MemoryError

    a = pencils.hermitian(rng, shape, "float32")
    with kernels.device.xp.cuda.using_allocator(refuse):
        accuracy.assert_eigh(a, *map(in_torch.get, xlinalg.eigh(in_torch.put(a))))


def test_a_stream_that_the_user_set_stays_current(in_torch, kernels):
    cuda, a = kernels.device.xp.cuda, np.tile(np.eye(8), (100, 1, 1))
    stream = cuda.Stream().use()
    try:
        xlinalg.eigh(in_torch.put(a))
        xlinalg.eigh(a, device="cuda")
        assert cuda.get_current_stream().ptr == stream.ptr
    finally:
        cuda.Stream.null.use()


@pytest.mark.parametrize("shape", [(5000, 8, 8), (4, 100, 100)])
def test_a_graph_owns_what_it_writes_for_as_long_as_it_lives(kernels, rng, shape):
    if kernels.device.facts.platform != "cuda":
        pytest.skip("CuPy cannot capture on ROCm")
    cupy, a = kernels.device.xp, pencils.hermitian(rng, shape, "float32")
    with cupy.cuda.Stream() as stream, cupy.cuda.using_allocator(cupy.cuda.MemoryPool().malloc):
        operand, before = cupy.asarray(a), set(capture._pools)
        xlinalg.eigh(operand)
        stream.begin_capture()
        w = xlinalg.eigh(operand, errors="nan").eigenvalues
        graph = stream.end_capture()
        others = [cupy.zeros(2**bits, np.uint8) for bits in range(21, 8, -1) for _ in range(4)]
        graph.launch(stream)
        assert not any(other.any() for other in others)
        accuracy.assert_eigvalsh(a, w.get())
        assert set(capture._pools) - before
    del graph
    gc.collect()
    cupy.cuda.Device().synchronize()
    deadline = time.monotonic() + 10
    while set(capture._pools) - before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not set(capture._pools) - before


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_the_product_that_tf32_cannot_round(in_torch, rng, dtype):
    from xlinalg._adapters.torch.product import unrounded_product

    torch = in_torch.torch
    x, y = (
        torch.randn(shape, dtype=getattr(torch, dtype), device="cuda")
        for shape in ((3, 70, 45), (130, 45))
    )

    def derived(product):
        def loss(x, y):
            return product(x, y.mH).abs().square().sum()

        gradient = torch.func.grad(loss, (0, 1))
        return (
            product(x, y.mH),
            *torch.func.jvp(gradient, (x, y), (x, y))[1],
            torch.vmap(product, (0, None))(x, y.mT),
        )

    for ours, exact in zip(derived(unrounded_product), derived(torch.matmul), strict=True):
        assert (ours - exact).abs().max() <= 1e-5 * exact.abs().max()
