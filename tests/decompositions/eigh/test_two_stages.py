"""The method of the largest Hermitian problems, forced at orders that reach each of its paths."""

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.emulator import H100, MI300
from tests.soak import cases
from tests.support import accuracy, matrices, pencils, targets
from tests.support.calls import method_named, task_of
from xlinalg._backends.gpu.schedule import Schedule, schedule_for
from xlinalg._decompositions.eigh import large
from xlinalg._engine import routing
from xlinalg._stages import band
from xlinalg._stages.matrix_unit import has_matrix_unit

pytestmark = pytest.mark.slow

ROUTE = "two_stage"
METHOD = method_named("eigh", ROUTE)


@pytest.fixture
def kernels(kernels):
    if not has_matrix_unit(kernels.device.facts):
        pytest.skip("needs the matrix unit")
    return kernels


def hermitian(rng, batch, n, dtype):
    return matrices.hermitian_part(matrices.gaussian(rng, (batch, n, n), dtype))


def planned(facts, function, dtype, n, batch):
    return schedule_for(facts, METHOD.solve.planner, task_of(function, dtype, n, batch))


@pytest.mark.parametrize("reverse", [False, True])
def test_blocks_share_a_panel_and_a_product(rng, reverse):
    a, facts = hermitian(rng, 1, 300, "float32"), emulator.HOPPER._replace(processors=16)
    launches = planned(facts, xlinalg.eigvalsh, a.dtype, 300, 1).launches
    assert {x.entry for x in launches if x.cooperative} == {"factor_panel", "chase_band"}
    target = targets.Emulator(facts, reverse=reverse)
    accuracy.assert_eigvalsh(a, target.call(xlinalg.eigvalsh, a, route=ROUTE))


def test_vectors_take_several_passes(rng):
    a, target = hermitian(rng, 1, 300, "float32"), targets.Emulator(reverse=True)
    w, v = target.call(xlinalg.eigh, a, subset_by_index=(140, 158), route=ROUTE)
    accuracy.assert_eigh(a, w, v)
    accuracy.assert_eigvalsh(a, w, slice(140, 159))


@pytest.mark.parametrize("n", [34, 64, 65, 66])
def test_orders_around_a_whole_number_of_bands(kernels, rng, n):
    a = hermitian(rng, 1, n, "complex128")
    accuracy.assert_eigh(a, *kernels.call(xlinalg.eigh, a, route=ROUTE))


@pytest.mark.parametrize("family", ["diagonal", "ones", "repeated", "glued"])
def test_deflated_vectors(kernels, rng, family):
    a = matrices.hermitian_families(rng, 99, np.dtype("float32"))[family]
    accuracy.assert_eigh(a, *kernels.call(xlinalg.eigh, a, route=ROUTE))
    accuracy.assert_eigh(a, *kernels.call(xlinalg.eigh, a, subset_by_index=(40, 70), route=ROUTE))


def test_errors_in_sums_of_equal_terms_do_not_add_up(kernels):
    """In plain sums they grow faster than the bound, of which they take half at order 180."""
    for n in (180, 1500, 4200) if kernels.is_real_gpu else (180,):
        a = np.stack([np.ones((n, n)), 0.3 + np.eye(n)])
        w, v = kernels.call(xlinalg.eigh, a + 0j, subset_by_index=(n - 2, n - 1), route=ROUTE)
        # The check's own sums are of equal terms too, so they take extended precision.
        v = v.astype(np.clongdouble)
        misses = abs(
            np.array([[[1]], [[0.3]]]) * v.sum(axis=1, keepdims=True)
            + v * ([[[0]], [[1]]] - w[:, None])
        )
        assert (misses.sum(axis=1) / (n * np.finfo(float).eps * a.sum(axis=1)[:, :1])).max() <= 1.25


def test_matrices_take_turns_and_spare_each_other(rng):
    target, a = targets.Emulator(), hermitian(rng, 9, 70, "complex128")
    a[0, -1, -2] = np.nan
    w = target.call(xlinalg.eigvalsh, a, errors="nan", route=ROUTE)
    assert target.device.waits == 0
    assert np.isnan(w[0]).all()
    accuracy.assert_eigvalsh(a[1:], w[1:])


def test_an_interval_keeps_its_vectors(kernels, rng):
    a = hermitian(rng, 1, 90, "complex128")[0]
    edges = np.linalg.eigvalsh(a)
    interval = (edges[30:32].mean(), edges[32:34].mean())
    w, v = kernels.call(xlinalg.eigh, a, subset_by_value=interval, route=ROUTE)
    accuracy.assert_eigh(a, w, v)
    accuracy.assert_eigvalsh(a, w, slice(31, 33))


def test_a_pencil(kernels, rng):
    a, b = hermitian(rng, 2, 50, "complex128")
    b += 30 * np.eye(50)
    pencils.assert_definite_pencil(a, b, *kernels.call(xlinalg.eigh, a, b, route=ROUTE), 1)


@pytest.mark.parametrize("function", [xlinalg.eigh, xlinalg.eigvalsh])
@pytest.mark.parametrize("batch", [1, 7, 100])
def test_launches_and_workspace_stay_within_bounds(function, batch, dtype):
    for n in (513, 1025, 4097, band.largest_order(H100, dtype))[: 4 if batch == 1 else 3]:
        schedule = planned(H100, function, dtype, n, batch)
        assert schedule.workspace_bytes <= 4 * batch * n * n * dtype.itemsize, n
        for launch in schedule.launches:
            assert launch.shared_bytes <= H100.shared_bytes
            if launch.cooperative:
                assert launch.blocks <= H100.processors * launch.module.defines["BLOCKS"]


def test_crossovers_choose_the_method_and_the_products(monkeypatch):
    def entries(facts, function, n, batch):
        task = task_of(function, "float64", n, batch)
        schedule = Schedule(facts, task)
        routing.choose(emulator.EmulatedGpu(facts), task, may_wait=False).solve.planner(schedule)
        return {launch.entry for launch in schedule.launches} & {"chase_band", "root_vectors"}

    monkeypatch.setitem(large.TWO_STAGE_VALUES, "d", large.Crossover(500, 4 * 500**2))
    monkeypatch.setitem(large.TWO_STAGE_PAIRS, "d", large.Crossover(700, 0))
    monkeypatch.setitem(large.UNIT_PRODUCTS, "d", large.Crossover(600, 0))
    assert entries(H100, xlinalg.eigvalsh, 500, 4) == {"chase_band"}
    assert entries(H100, xlinalg.eigh, 600, 4) == {"root_vectors"}
    assert entries(H100, xlinalg.eigh, 700, 4) == {"chase_band", "root_vectors"}
    assert not entries(H100, xlinalg.eigvalsh, 500, 3)
    assert not entries(H100, xlinalg.eigvalsh, 499, 9)
    assert not entries(H100, xlinalg.eigh, 599, 4)
    assert not entries(H100._replace(architecture="sm_89"), xlinalg.eigh, 700, 4)


def test_it_says_why_it_cannot_serve():
    def refusal(facts, n):
        task = task_of(xlinalg.eigh, "complex128", n, 1)
        return routing.refusal(METHOD, emulator.EmulatedGpu(facts), task)

    assert refusal(H100, 16_384) is None
    assert "n <= 16,897" in refusal(H100, 20_000)
    assert "matrix unit" in refusal(H100._replace(architecture="sm_89"), 4096)
    assert "matrix unit" in refusal(MI300, 4096)


@pytest.mark.gpu
@pytest.mark.parametrize(("n", "copies"), [(97, 40), (290, 4), (600, 1), (1099, 2)])
def test_families(kernels, rng, dtype, n, copies):
    a = np.stack(list(matrices.hermitian_families(rng, n, dtype).values()))
    stack = kernels.put(np.tile(a, (copies, 1, 1)))
    w, v = xlinalg.eigh(stack, route=ROUTE)
    assert accuracy.residual(stack, w, v).max() <= 4
    assert accuracy.orthogonality(v).max() <= 4
    assert (v[: len(a)] == v[-len(a) :]).all()
    assert (xlinalg.eigh(stack, route=ROUTE)[1] == v).all()


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n", "batch", "length"), [(1027, 32, 32), (2500, 3, 1)])
def test_the_soak_at_large_orders(kernels, dtype, n, batch, length, seed):
    case = cases.Case("eigh_two_stage", dtype.name, n, batch, length, seed)
    assert not cases.run_case(kernels, case).faults


@pytest.mark.gpu
def test_it_can_be_captured_in_a_graph(kernels, rng):
    first, second = hermitian(rng, 2, 400, "float32")
    a = kernels.put(first)
    with kernels.device.xp.cuda.Stream() as stream:
        xlinalg.eigh(a, route=ROUTE)  # Compiles.
        stream.begin_capture()
        w, v = xlinalg.eigh(a, errors="nan", route=ROUTE)
        graph = stream.end_capture()
        for given in (first, second):
            a.set(given)
            graph.launch(stream)
            stream.synchronize()
    accuracy.assert_eigh(second, kernels.get(w), kernels.get(v))
