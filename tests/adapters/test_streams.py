"""On a GPU, work is queued on the caller's stream, and nothing passes through the host."""

import concurrent.futures

import numpy as np
import pytest

import xlinalg
from tests.support import pencils
from tests.support.accuracy import assert_eig, assert_eigh
from tests.support.general_pencils import too_large_for_the_gpu
from tests.support.libraries import library_fixture

pytestmark = pytest.mark.gpu
library = library_fixture("cupy-gpu", "torch-gpu", "jax-gpu")
in_torch = library_fixture("torch-gpu")
in_jax = library_fixture("jax-gpu")
in_cupy = library_fixture("cupy-gpu")

every_solver = pytest.mark.parametrize(
    ("solver", "check"),
    [(xlinalg.eigh, assert_eigh), (xlinalg.eig, assert_eig)],
    ids=["eigh", "eig"],
)
every_size = pytest.mark.parametrize("n", [3, 16, 48])
BUSY_CYCLES = 5 * 10**8


def own_route(solver, n):
    kind = "hermitian" if solver is xlinalg.eigh else "general"
    return f"{'small' if n <= 32 else 'large'}_{kind}"


def keep_busy():
    """Occupies CuPy's current stream for a good part of a second."""
    import cupy

    source = """extern "C" __global__ void spin(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""
    cupy.RawKernel(source, "spin")((1,), (1,), (BUSY_CYCLES,))


@every_solver
@every_size
def test_torchs_side_stream_is_used_and_not_awaited(in_torch, rng, solver, check, n):
    torch, a = in_torch.torch, pencils.hermitian(rng, (20, n, n), np.float32)
    source, options = in_torch.put(a), {"errors": "nan", "route": own_route(solver, n)}
    late, side = torch.zeros_like(source), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        solver(late, **options)
        torch.cuda._sleep(BUSY_CYCLES)
        results = solver(late.copy_(source), **options)
        assert not side.query()
        check(a, *map(in_torch.get, results))


@every_solver
@every_size
def test_cupys_side_stream_is_used_and_not_awaited(in_cupy, rng, solver, check, n):
    import cupy

    a = pencils.hermitian(rng, (20, n, n), np.float32)
    options = {"errors": "nan", "route": own_route(solver, n)}
    with cupy.cuda.Stream(non_blocking=True) as side:
        source, late = cupy.asarray(a), cupy.zeros(a.shape, a.dtype)
        solver(late, **options)
        keep_busy()
        late[...] = source
        results = solver(late, **options)
        assert not side.done
        check(a, *map(in_cupy.get, results))


@every_solver
def test_the_vendors_routes_follow_torchs_side_stream(in_torch, rng, solver, check):
    torch, a = in_torch.torch, pencils.hermitian(rng, (5, 48, 48), np.float32)
    source, route = in_torch.put(a), own_route(solver, 48).replace("large", "vendor")
    late = torch.zeros_like(source)
    solver(source, route=route)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        check(a, *map(in_torch.get, solver(late.copy_(source), route=route)))


@every_solver
@every_size
def test_xlas_stream_orders_the_solve_between_its_neighbours(in_jax, rng, solver, check, n):
    jax, a = in_jax.jax, pencils.hermitian(rng, (20, n, n), np.float32)

    @jax.jit
    def late_solve(a, ballast):
        for _ in range(8):
            ballast = ballast @ ballast
        return [-result for result in solver(a + ballast[0, 0])]

    ballast = jax.numpy.zeros((4096, 4096), np.float32)
    late_solve(in_jax.put(a[::-1]), ballast)
    check(a, *(-in_jax.get(result) for result in late_solve(in_jax.put(a), ballast)))


def test_no_array_passes_through_the_host(library, in_torch, rng):
    torch, a = in_torch.torch, pencils.hermitian(rng, (64, 16, 16), np.float32)
    given = library.put(a)

    def activities(call):
        library.get(call())
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            getattr(call(), "block_until_ready", torch.cuda.synchronize)()
        return " ".join(event.name for event in profile.events())

    assert "DtoH" in activities(lambda: xlinalg.eigvalsh(given, device="cpu"))
    seen = activities(lambda: (xlinalg.eig(given), xlinalg.eigh(given.mT))[1][1])
    assert "settle" in seen
    assert "DtoH" not in seen
    assert "HtoD" not in seen


def captured(torch, step):
    """The graph of a function, and the tensors in which its replays leave their results."""
    step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step()
    return graph, results


@every_solver
@every_size
def test_a_cuda_graph_is_replayed_on_new_matrices(in_torch, rng, solver, check, n):
    torch = in_torch.torch
    static = torch.zeros(20, n, n, device="cuda")
    graph, results = captured(torch, lambda: solver(static.mT, errors="nan"))
    for failing in (0, 7):
        a = pencils.hermitian(rng, static.shape, np.float32)
        a[failing] = np.nan
        static.copy_(in_torch.put(a))
        # The graph's workspace is its own: a call in between neither takes nor spoils it.
        between = solver(static.nan_to_num())
        before = [x.clone() for x in between]
        graph.replay()
        w, v = map(in_torch.get, results)
        assert np.isnan(w[failing]).all()
        check(*(np.delete(x, failing, axis=0) for x in (a, w, v)))
        assert all(map(torch.equal, between, before))


def test_a_cuda_graph_holds_the_backward_pass_too(in_torch, rng):
    torch = in_torch.torch
    first, second = in_torch.put(pencils.definite(rng, (2, 20, 8, 8), float))

    def gradient(a):
        a = a.detach().requires_grad_()
        w, v = xlinalg.eigh(a, first.cos() / 100 + torch.eye(8, device="cuda"), errors="nan")
        loss = xlinalg.funmh(a, torch.log, errors="nan").sin().sum() + (w[..., None] * v**4).sum()
        return torch.autograd.grad(loss, a)

    static = first.clone()
    graph, found = captured(torch, lambda: gradient(static))
    static.copy_(second)
    graph.replay()
    torch.testing.assert_close(found, gradient(second))


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_cuda_graph_refuses_a_call_that_would_wait(in_torch):
    a = in_torch.put(np.eye(3))
    with pytest.raises(RuntimeError, match='errors="nan"'):
        captured(in_torch.torch, lambda: xlinalg.eigh(a))


def test_backward_on_a_side_stream(in_torch, rng):
    torch, a = in_torch.torch, pencils.definite(rng, (20, 16, 16), float)
    source = in_torch.put(a)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        leaf = source.clone().requires_grad_()
        xlinalg.funmh(leaf, torch.log, errors="nan").diagonal(0, -2, -1).sum().backward()
        np.testing.assert_allclose(in_torch.get(leaf.grad), np.linalg.inv(a), atol=1e-12)


def test_calls_from_several_threads(library, rng):
    stacks = pencils.hermitian(rng, (8, 200, 16, 16), np.float32)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(xlinalg.eigh, [library.put(a) for a in stacks]))
    for a, result in zip(stacks, results, strict=True):
        assert_eigh(a, *map(library.get, result))


def test_torchs_calls_take_their_workspace_from_torch_and_return_it(in_torch, rng):
    import cupy

    torch, a = in_torch.torch, in_torch.put(pencils.hermitian(rng, (4000, 16, 16), float))
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes(), torch.cuda.memory_allocated()
    xlinalg.eigh(a.mT)
    assert (pool.total_bytes(), torch.cuda.memory_allocated()) == before


def test_another_librarys_gpu_arrays(in_cupy, rng):
    import cupy

    class Foreign:
        """The least that the standard asks of an array, and of its namespace."""

        device = "gpu"

        def __init__(self, source):
            self.array = cupy.from_dlpack(source)
            self.__dlpack__ = self.array.__dlpack__
            self.__dlpack_device__ = self.array.__dlpack_device__

        def __array_namespace__(self, api_version=None):
            return Foreign

        from_dlpack = staticmethod(lambda source: Foreign(source))
        asarray = staticmethod(lambda array, device: array)

    a = pencils.hermitian(rng, (5, 4, 4), float)
    given = Foreign(in_cupy.put(a))
    assert xlinalg.explain(xlinalg.eigh, given).route == "small_hermitian"
    assert_eigh(a, *(result.array.get() for result in xlinalg.eigh(given)))


@too_large_for_the_gpu()
def test_a_general_pencil_falls_back_aloud(library, monkeypatch):
    a, b = library.put(np.diag([2.0, 6.0])), library.put(2 * np.eye(2))
    with pytest.warns(xlinalg.FallbackWarning) as caught:
        w = library.get(xlinalg.eigvals(a, b))
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_allclose(np.sort(w), [1, 3])
    monkeypatch.setenv("XLINALG_STRICT", "1")
    with pytest.raises(RuntimeError, match=r"^no GPU route"):
        xlinalg.eigvals(a, b)
