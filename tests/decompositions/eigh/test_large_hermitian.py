"""The stages and launch shapes that the accuracy suite's sizes would not reach on the emulator."""

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.emulator import H100, MI300
from tests.support import accuracy, matrices, targets
from tests.support.calls import hermitian_schedule, task_of
from xlinalg._decompositions.eigh import large as large_hermitian

pytestmark = pytest.mark.slow

ROUTE = "large_hermitian"
# On this device a matrix of order OVERFLOWING already needs every stage.
CRAMPED = emulator.HOPPER._replace(shared_bytes=50 * 1024, processors=6)
OVERFLOWING = 170


def hermitian(rng, batch, n, dtype):
    return matrices.hermitian_part(matrices.gaussian(rng, (batch, n, n), dtype))


def families(rng, n, dtype):
    return np.stack(list(matrices.hermitian_families(rng, n, dtype).values()))


def launches(facts, a):
    return hermitian_schedule(facts, a.dtype, a.shape[-1], a[..., 0, 0].size).launches


@pytest.mark.parametrize("reverse", [False, True])
def test_crews_go_through_every_stage(rng, reverse):
    a = hermitian(rng, 1, OVERFLOWING, "complex128")
    planned = launches(CRAMPED, a)
    crewed = {launch.entry for launch in planned if launch.cooperative}
    assert crewed == {"reduce_panels", "reduce_rows", "merge_values"}
    assert "add_shadows" in {launch.entry for launch in planned}
    target = targets.Emulator(CRAMPED, reverse=reverse)
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, a, route=ROUTE))


@pytest.mark.parametrize("family", ["zero", "ones", "graded", "glued", "huge"])
def test_crews_on_hard_matrices(rng, family):
    a = matrices.hermitian_families(rng, OVERFLOWING, np.dtype("complex128"))[family]
    accuracy.assert_eigh(a, *targets.Emulator(CRAMPED).call(xlinalg.eigh, a, route=ROUTE))


def test_nearly_parallel_reflectors(kernels, dtype):
    """What the first steps leave of these matrices is rounding noise, again with equal entries."""
    if not kernels.is_real_gpu and dtype != "complex128":
        pytest.skip("too slow without a GPU")
    for n in (60, 120, 180, 300, 1500) if kernels.is_real_gpu else (300,):
        blocks = np.kron([[1, 2, -1], [2, 0.3, 0.5], [-1, 0.5, 0]], np.ones((n // 3, n // 3)))
        a = np.stack([0.3 + np.eye(n), blocks]).astype(dtype)
        copies = 200 if n < 300 else 1
        w, v = kernels.call(xlinalg.eigh, np.tile(a, (copies, 1, 1)), route=ROUTE)
        accuracy.assert_eigh(a, w[:2], v[:2])


def test_wide_waves_need_no_crews(rng):
    a = hermitian(rng, 1, 300, "float32")
    assert "reduce_panels" in {launch.entry for launch in launches(emulator.CDNA, a)}
    target = targets.Emulator(emulator.CDNA, reverse=True)
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, a, route=ROUTE))


def test_tiles_beyond_the_registers(kernels, rng):
    a = hermitian(rng, 1, 140, "complex128")
    accuracy.assert_eigvalsh(a, kernels.call(xlinalg.eigvalsh, a, route=ROUTE))


def test_a_long_stack_changes_blocks_as_it_shrinks(rng):
    a = np.tile(families(rng, 60, np.dtype("float32")), (3, 1, 1))[:49]
    assert [launch.entry for launch in launches(emulator.HOPPER, a)].count("reduce_registers") > 1
    accuracy.assert_eigvalsh(a, targets.Emulator().call(xlinalg.eigvalsh, a, route=ROUTE))


def test_a_long_stack_takes_large_pieces(rng):
    a = families(rng, 67, np.dtype("float32"))
    assert "merge_values" not in {launch.entry for launch in launches(emulator.HOPPER, a)}
    accuracy.assert_eigh(a, *targets.Emulator().call(xlinalg.eigh, a, route=ROUTE))


@pytest.mark.parametrize("n", [40, OVERFLOWING])
@pytest.mark.parametrize("subset", [(0, 0), (5, 39)])
def test_a_subset_is_a_slice_of_the_whole(rng, n, subset):
    target, a = targets.Emulator(CRAMPED), hermitian(rng, 1, n, "complex128")
    wanted = slice(subset[0], subset[1] + 1)
    w, v = target.call(xlinalg.eigh, a, subset_by_index=subset, route=ROUTE)
    accuracy.assert_eigh(a, w, v)
    accuracy.assert_eigvalsh(a, w, wanted)
    w = target.call(xlinalg.eigvalsh, a, subset_by_index=subset, route=ROUTE)
    accuracy.assert_eigvalsh(a, w, wanted)


@pytest.mark.parametrize("n", [40, OVERFLOWING])
def test_an_interval_keeps_its_vectors(rng, n):
    target, a = targets.Emulator(CRAMPED), hermitian(rng, 1, n, "complex128")[0]
    edges = np.linalg.eigvalsh(a)
    interval = (edges[30:32].mean(), edges[32:34].mean())
    w, v = target.call(xlinalg.eigh, a, subset_by_value=interval, route=ROUTE)
    accuracy.assert_eigh(a, w, v)
    accuracy.assert_eigvalsh(a, w, slice(31, 33))


# Registers, rows and panels each read the caller's matrix where they come first.
@pytest.mark.parametrize("n", [40, 110, OVERFLOWING])
@pytest.mark.parametrize("lower", [True, False])
def test_only_the_named_triangle_is_read(rng, n, lower):
    a = hermitian(rng, 1, n, "complex128")
    spoilt = np.where(np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T, a, np.nan)
    spoilt.imag[:, range(n), range(n)] = np.nan
    target = targets.Emulator(CRAMPED)
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, spoilt, lower=lower, route=ROUTE))


@pytest.mark.parametrize(("n", "poison"), [(40, np.inf), (OVERFLOWING, np.nan)])
def test_a_failed_matrix_spares_its_neighbours_without_a_wait(rng, n, poison):
    target, a = targets.Emulator(CRAMPED), hermitian(rng, 2, n, "complex128")
    clean = target.call(xlinalg.eigvalsh, a, errors="nan", route=ROUTE)
    a[0, -1, -2] = poison
    w = target.call(xlinalg.eigvalsh, a, errors="nan", route=ROUTE)
    assert np.isnan(w[0]).all()
    np.testing.assert_array_equal(w[1], clean[1])
    assert target.device.waits == 0


def test_merges_of_graded_and_nearly_decoupled_tridiagonals(kernels, rng):
    # Tiny weights beside heavy poles are where the secular iteration is slowest.
    batch, n = 2000 if kernels.is_real_gpu else 40, 50
    d = 10 ** rng.uniform(-7, 0, (batch, n)) + rng.integers(0, 2, (batch, n))
    e = 10 ** rng.uniform(-rng.uniform(1, 8, (batch, 1)), 0, (batch, n))
    a = d[..., None] * np.eye(n) + 2 * e[..., None] * np.eye(n, k=-1)
    a = matrices.hermitian_part(a).astype("float32")
    accuracy.assert_eigh(a, *kernels.call(xlinalg.eigh, a, route=ROUTE))


@pytest.mark.parametrize("facts", [H100, MI300], ids=["hopper", "cdna"])
@pytest.mark.parametrize("batch", [1, 7, 100, 400])
def test_launches_and_workspace_stay_within_bounds(facts, batch, dtype):
    for n in (*range(33, 400, 8), 513, 1025, 2049, 8193):
        schedule = hermitian_schedule(facts, dtype, n, batch)
        assert schedule.workspace_bytes <= 4 * batch * n * n * dtype.itemsize, n
        for launch in schedule.launches:
            assert not launch.cooperative or facts.platform == "cuda"
            neighbours = -(-launch.blocks // facts.processors) if launch.cooperative else 1
            assert neighbours * launch.shared_bytes <= facts.shared_bytes, (n, launch)
            assert neighbours * launch.threads <= 1024, (n, launch)


def test_only_few_large_matrices_on_rocm_go_to_the_vendor():
    def prefers(facts, batch, n):
        task = task_of(xlinalg.eigh, "float32", n, batch)
        return large_hermitian.prefers(emulator.EmulatedGpu(facts), task)

    assert prefers(H100, 1, 8192)
    assert prefers(MI300, 1, 256)
    assert prefers(MI300, 64, 1024)
    assert not prefers(MI300, 1, 1024)


@pytest.mark.gpu
def test_crews_can_be_captured_in_a_graph(kernels, rng):
    if kernels.device.facts.platform != "cuda":
        pytest.skip("CuPy cannot capture on ROCm")
    first, second = hermitian(rng, 2, 400, "float32")
    a = kernels.put(first)
    with kernels.device.xp.cuda.Stream() as stream:
        xlinalg.eigh(a, route=ROUTE)  # Compiles.
        stream.begin_capture()
        w, v = xlinalg.eigh(a, errors="nan", route=ROUTE)
        graph = stream.end_capture()
        a.set(second)
        graph.launch(stream)
        stream.synchronize()
    accuracy.assert_eigh(second, kernels.get(w), kernels.get(v))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("n", "copies"),
    [
        (33, 100),
        (64, 100),
        (66, 100),
        (96, 1),
        (128, 20),
        (130, 1),
        (160, 8),
        (200, 20),
        (258, 8),
        (400, 1),
        (513, 1),
        (640, 1),
    ],
)
def test_families_around_the_crossovers(kernels, rng, dtype, n, copies):
    a = families(rng, n, dtype)
    stack = np.tile(a, (copies, 1, 1))
    w, v = kernels.call(xlinalg.eigh, stack, route=ROUTE)
    accuracy.assert_eigh(a, w[-len(a) :], v[-len(a) :])
    np.testing.assert_array_equal(v[: len(a)], v[-len(a) :])
    accuracy.assert_eigvalsh(a, kernels.call(xlinalg.eigvalsh, stack, route=ROUTE)[-len(a) :])


@pytest.mark.gpu
@pytest.mark.parametrize("n", [400, 1025, 1300, 2700])
def test_one_matrix_on_the_whole_device(kernels, rng, dtype, n):
    a = hermitian(rng, 1, n, dtype)
    w, v = kernels.call(xlinalg.eigh, a, route=ROUTE)
    accuracy.assert_eigh(a, w, v)
    np.testing.assert_array_equal(kernels.call(xlinalg.eigh, a, route=ROUTE)[1], v)
