"""The stages and launch shapes that the accuracy suite's sizes would not reach on the emulator."""

import tracemalloc

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.support import accuracy, matrices, targets
from xlinalg._gpu import large_hermitian
from xlinalg._gpu.large_hermitian import back_transform
from xlinalg._problem import Problem, Stack, Task

ROUTE = "large_hermitian"
H100 = emulator.HOPPER._replace(processors=132)
MI300 = emulator.CDNA._replace(processors=304)


def hermitian(rng, batch, n, dtype):
    return matrices.hermitian_part(matrices.gaussian(rng, (batch, n, n), dtype))


def families(rng, n, dtype):
    return np.stack(list(matrices.hermitian_families(rng, n, dtype).values()))


def cramped(facts=emulator.HOPPER, *, reverse=False):
    """A device on which small matrices already overflow the chip."""
    return targets.Emulator(facts._replace(shared_bytes=48 * 1024, processors=6), reverse=reverse)


@pytest.fixture
def blocked_reflectors(monkeypatch):
    monkeypatch.setattr(back_transform, "TUNING", back_transform.TUNING._replace(column_order=1))
    large_hermitian._schedule.cache_clear()
    yield
    large_hermitian._schedule.cache_clear()


@pytest.mark.usefixtures("blocked_reflectors")
@pytest.mark.parametrize(
    ("facts", "reverse", "dtype", "n"),
    [
        (emulator.HOPPER, False, "complex128", 170),
        (emulator.HOPPER, True, "complex128", 170),
        (emulator.CDNA, True, "complex128", 130),
    ],
)
def test_a_crew_goes_through_every_stage(rng, facts, reverse, dtype, n):
    target, a = cramped(facts, reverse=reverse), hermitian(rng, 1, n, dtype)
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, a, route=ROUTE))


@pytest.mark.usefixtures("blocked_reflectors")
def test_panels_and_blocks_on_hard_matrices(rng):
    a = families(rng, 67, np.dtype("complex128"))
    accuracy.assert_eigh(a, *cramped().call(xlinalg.eigh, a, route=ROUTE))


@pytest.mark.parametrize("blocked", [False, True])
@pytest.mark.parametrize("subset", [(0, 0), (5, 40), (65, 66)])
def test_a_subset_is_a_slice_of_the_whole(request, rng, blocked, subset):
    if blocked:
        request.getfixturevalue("blocked_reflectors")
    target, a = cramped(), hermitian(rng, 1, 67, "complex128")
    wanted = slice(subset[0], subset[1] + 1)
    w, v = target.call(xlinalg.eigh, a, subset_by_index=subset, route=ROUTE)
    accuracy.assert_eigh(a, w, v)
    accuracy.assert_eigvalsh(a, w, wanted)
    w = target.call(xlinalg.eigvalsh, a, subset_by_index=subset, route=ROUTE)
    accuracy.assert_eigvalsh(a, w, wanted)


@pytest.mark.parametrize("lower", [True, False])
def test_only_the_named_triangle_is_read(kernels, rng, lower):
    a = hermitian(rng, 2, 67, "complex128")
    spoilt = np.where(np.tri(67, dtype=bool) if lower else np.tri(67, dtype=bool).T, a, np.nan)
    accuracy.assert_eigh(a, *kernels.call(xlinalg.eigh, spoilt, lower=lower, route=ROUTE))


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_failed_matrix_spares_its_neighbours_without_a_wait(rng, poison):
    target, a = cramped(), hermitian(rng, 2, 67, "complex128")
    clean = target.call(xlinalg.eigh, a, errors="nan", route=ROUTE)
    a[0, 66, 65] = poison
    for got, expected in zip(
        target.call(xlinalg.eigh, a, errors="nan", route=ROUTE), clean, strict=True
    ):
        assert np.isnan(got[0]).all()
        np.testing.assert_array_equal(got[1], expected[1])
    assert target.device.waits == 0


def test_merges_of_graded_and_nearly_decoupled_tridiagonals(kernels, rng):
    # Tiny weights beside heavy poles are where the secular iteration is slowest.
    batch, n = 24, 50
    d = 10 ** rng.uniform(-7, 0, (batch, n)) + rng.integers(0, 2, (batch, n))
    e = 10 ** rng.uniform(-rng.uniform(1, 8, (batch, 1)), 0, (batch, n))
    a = d[..., None] * np.eye(n) + 2 * e[..., None] * np.eye(n, k=-1)
    a = matrices.hermitian_part(a).astype("float32")
    accuracy.assert_eigh(a, *kernels.call(xlinalg.eigh, a, route=ROUTE))


class Planner(emulator.EmulatedGpu):
    """Checks each launch's shape, and runs nothing."""

    def __init__(self, facts):
        super().__init__(facts)
        self.xp = np

    def _run(self, spec, entry, grid, threads, arguments, shared_bytes, cooperative):
        if cooperative:
            blocks = -(-grid[0] // self.facts.processors)
            assert blocks * shared_bytes <= self.facts.shared_bytes
            assert blocks * threads <= 1024


@pytest.mark.parametrize("facts", [H100, MI300], ids=["hopper", "cdna"])
@pytest.mark.parametrize("batch", [1, 7, 100, 400])
def test_launches_and_workspace_stay_within_bounds(facts, batch, dtype):
    device = Planner(facts)
    for n in (33, 34, 65, 97, 129, 161, 257, 513, 1025, 2049, 8193):
        task = Task(Problem(True, True), dtype, n, batch)
        promised = large_hermitian.workspace(device, task)
        assert promised <= 4 * batch * task.matrix_bytes
        if promised > 2**31:
            continue
        stack = Stack(None, None, None, None, None, None)
        large_hermitian.solve(device, task, stack)
        tracemalloc.start()
        large_hermitian.solve(device, task, stack)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak <= promised + 16 * 1024  # Python's own objects are traced too.


@pytest.mark.gpu
@pytest.mark.parametrize("n", [119, 129, 167, 237, 257, 513, 700])
@pytest.mark.parametrize("copies", [1, 8])
def test_families_around_the_crossovers(kernels, rng, dtype, n, copies):
    a = families(rng, n, dtype)
    w, v = kernels.call(xlinalg.eigh, np.tile(a, (copies, 1, 1)), route=ROUTE)
    accuracy.assert_eigh(a, w[-len(a) :], v[-len(a) :])
    np.testing.assert_array_equal(v[: len(a)], v[-len(a) :])


@pytest.mark.gpu
@pytest.mark.parametrize("n", [300, 1025, 2700])
def test_one_matrix_on_the_whole_device(kernels, rng, dtype, n):
    a = hermitian(rng, 1, n, dtype)
    accuracy.assert_eigh(a, *kernels.call(xlinalg.eigh, a, route=ROUTE))
