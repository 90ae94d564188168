"""The launch shapes and rare paths that the accuracy suite would not reach on the emulator."""

import numpy as np
import pytest
import scipy.linalg
from scipy.optimize import linear_sum_assignment

import xlinalg
from tests import emulator
from tests.emulator import H100, MI300
from tests.support import accuracy, matrices, targets
from tests.support.calls import task_of
from xlinalg._backends.gpu import source
from xlinalg._backends.gpu.schedule import forget_schedules
from xlinalg._decompositions.eig import large as large_general
from xlinalg._stages import hessenberg
from xlinalg._stages.general import tuning

ROUTE = "large_general"
HARD = ("gaussian", "cyclic", "companion", "frank", "grcar", "jordan", "unitary", "rank_one")


def hard_stack(rng, n, dtype, names=HARD):
    families = matrices.general_families(rng, n, np.dtype(dtype))
    return np.stack([families[name] for name in names])


def check_everything(target, a, **options):
    w, left, right = target.call(xlinalg.eig, a, left=True, route=ROUTE, **options)
    accuracy.assert_eig(a, w, right, **options)
    accuracy.assert_eig(a, w, left, left=True, **options)
    return w, left, right


def relative_distance(values, reference):
    distances = np.abs(values[:, None] / reference - 1)
    return distances[linear_sum_assignment(distances)].max()


@pytest.fixture
def spread_above(monkeypatch):
    """Lets every stage take its kernels for large matrices above an order."""

    def spread(order):
        for stage in tuning.SPREAD_ABOVE:
            monkeypatch.setitem(tuning.SPREAD_ABOVE, stage, order)
        forget_schedules()

    yield spread
    forget_schedules()


@pytest.fixture
def tuned_as(monkeypatch, spread_above):
    """Gives small matrices the kernels, and the helper blocks, of one matrix of a larger order."""
    choose = tuning.choose

    def tune(order):
        spread_above(1500)

        def borrowed(facts, dtype, n, batch):
            larger, padded = choose(facts, dtype, order, 1), choose(facts, dtype, n, batch).padded
            panels = larger.panels._replace(slices=2, crew=3)
            deflation = tuning.DeflationRule(12, rows_per_window_row=3, beside_from=10)
            return larger._replace(
                padded=padded, panels=panels, postponed_rows=40, deflation=deflation
            )

        monkeypatch.setattr(tuning, "choose", borrowed)
        monkeypatch.setattr(large_general, "_GROUPS_PER_PROCESSOR", 100)
        monkeypatch.setattr(hessenberg, "_HELPER_BYTES", 1024)
        monkeypatch.setattr(hessenberg, "_LONE_ROWS", 20)
        monkeypatch.setattr(large_general, "_PANEL_ROWS", 32)
        # Of a panel's three factors, none to all then fit, by the dtype and the rows that are left.
        monkeypatch.setattr(hessenberg, "_CACHE_BYTES", 16_000)
        forget_schedules()

    yield tune
    forget_schedules()


def with_helpers(facts, reverse):
    """An emulator whose blocks run side by side, so that helpers arrive before the work is done."""
    target = targets.Emulator(facts, reverse=reverse)
    run = target.device._run
    target.device._run = lambda spec, entry, *launch: run(
        spec, entry, *launch[:-1], launch[-1] or entry in ("reduce_panel", "iterate_to_schur")
    )
    return target


@pytest.mark.parametrize(
    ("facts", "reverse", "dtype", "order"),
    [
        (emulator.HOPPER, False, "float32", 1000),
        (emulator.HOPPER, False, "float32", 2000),
        (emulator.HOPPER, True, "complex128", 500),
        (emulator.CDNA, True, "complex128", 1000),
        pytest.param(emulator.CDNA, True, "float32", 2000, marks=pytest.mark.slow),
    ],
)
def test_helpers_change_no_bit(tuned_as, rng, facts, reverse, dtype, order):
    tuned_as(order)
    a = hard_stack(rng, 70, dtype, ["gaussian"])
    chosen = tuning.choose(facts, a.dtype, 70, 1)
    assert min(chosen.crew, chosen.panels.crew) > 1
    helped = check_everything(with_helpers(facts, reverse), a)
    # Here a block ends before the next starts, so that no helper ever arrives in time.
    alone = targets.Emulator(facts).call(xlinalg.eig, a, left=True, route=ROUTE)
    for ours, theirs in zip(helped, alone, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    accuracy.assert_eigvals(a, with_helpers(facts, reverse).call(xlinalg.eigvals, a, route=ROUTE))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_hard_matrices_with_threads_in_reverse(rng, dtype):
    """Order 64 leaves a last group of one column after the real groups of 32 and 31."""
    check_everything(targets.emulated(reverse=True), hard_stack(rng, 64, dtype), balance=False)


@pytest.mark.parametrize("dtype", ["float32", pytest.param("complex128", marks=pytest.mark.slow)])
def test_hard_matrices_on_the_kernels_of_large_ones(tuned_as, rng, dtype):
    """These split, cycle, leave tiny columns, and need balancing or not."""
    tuned_as(2000)
    a = hard_stack(rng, 67, dtype, ["cyclic", "rank_one", "grcar", "unbalanced", "gaussian"])
    blocks = matrices.gaussian(rng, (2, 30, 30), dtype)
    a[-1] = scipy.linalg.block_diag(blocks[0], a[-1, :7, :7], blocks[1] * np.float32(2.0**-70))
    target = with_helpers(emulator.HOPPER, reverse=True)
    w, _, _ = check_everything(target, a)
    assert relative_distance(w[-1], np.linalg.eigvals(a[-1].astype(complex))) < 1e-3


@pytest.mark.parametrize("dtype", ["float32", pytest.param("complex128", marks=pytest.mark.slow)])
def test_a_helper_deflates_a_wide_window_beside_the_sweep(tuned_as, rng, dtype, monkeypatch):
    """The chain must pass whole windows before it meets the deflation."""
    tuned_as(2000)
    choose, a = tuning.choose, matrices.gaussian(rng, (1, 150, 150), dtype)

    def values(beside_from, target):
        rule = tuning.DeflationRule(36, rows_per_window_row=3, beside_from=beside_from)
        monkeypatch.setattr(tuning, "choose", lambda *job: choose(*job)._replace(deflation=rule))
        forget_schedules()
        w, v = target.call(xlinalg.eig, a, route=ROUTE)
        accuracy.assert_eig(a, w, v)
        return w

    beside = values(20, with_helpers(emulator.HOPPER, reverse=False))
    np.testing.assert_array_equal(beside, values(20, targets.Emulator()))
    assert (beside != values(150, targets.Emulator())).any()


def test_vectors_that_must_shrink_across_panels(tuned_as, rng):
    tuned_as(2000)
    a = np.triu(matrices.gaussian(rng, (2, 100, 100), "float32"), 1)
    a[1] += np.diag(np.linspace(1, 1.01, 100, dtype="float32"))
    check_everything(targets.Emulator(), a)


def test_a_survey_finds_an_entry_that_is_not_finite(tuned_as, rng):
    tuned_as(2000)
    a = matrices.gaussian(rng, (3, 40, 40), "float32")
    a[0, 39, 1], a[2, 0, 38] = np.nan, np.inf
    w = targets.Emulator().call(xlinalg.eigvals, a, errors="nan", route=ROUTE)
    assert np.isnan(w[::2]).all()
    accuracy.assert_eigvals(a[1], w[1])
    # Without balancing, nothing else looks at the entries.
    with pytest.raises(xlinalg.LinAlgError, match="indices 0, 2"):
        targets.Emulator().call(xlinalg.hessenberg, a)


def test_a_matrix_that_balancing_harms_is_solved_again(kernels, rng):
    a = hard_stack(rng, 40, "complex128", ["gaussian", "wide_range", "unbalanced"])
    w, v = kernels.call(xlinalg.eig, a, route=ROUTE)
    assert (accuracy.residual(a, w, v) <= 20).all()

    _, v_plain = kernels.call(xlinalg.eig, a, route=ROUTE, balance=False)
    assert [(x == y).all() for x, y in zip(v[1:], v_plain[1:], strict=True)] == [True, False]


def test_a_tiny_block_keeps_its_eigenvalues(kernels, rng):
    """The squares of its entries underflow."""
    large, small = matrices.gaussian(rng, (2, 20, 20), "float32")
    scale = np.float32(2.0**-70)
    w = kernels.call(xlinalg.eigvals, scipy.linalg.block_diag(large, small * scale), route=ROUTE)
    reference = np.concatenate([np.linalg.eigvals(x) for x in (large, small * np.float64(scale))])
    assert relative_distance(w, reference) < 1e-3


def test_a_cluster_is_resolved(kernels, rng):
    x = matrices.gaussian(rng, (40, 40), "complex128")
    w = kernels.call(xlinalg.eigvals, np.eye(40) + 1e-8 * x, route=ROUTE)
    assert relative_distance((w - 1) * 1e8, np.linalg.eigvals(x)) < 1e-4


def test_a_matrix_that_does_not_converge_fails_alone(rng, monkeypatch):
    """No such matrix is known, so the cap is lowered under what a cyclic one needs."""
    text = source.ModuleSpec.source
    monkeypatch.setattr(
        source.ModuleSpec,
        "source",
        lambda s: text(s).replace("kMostStalls = 300", "kMostStalls = 1"),
    )
    monkeypatch.setattr(emulator.build, "module", emulator.build.module.__wrapped__)
    target, a = (
        targets.Emulator(),
        hard_stack(rng, 33, "float32", ["jordan", "cyclic", "nilpotent"]),
    )
    w, v = target.call(xlinalg.eig, a, errors="nan", route=ROUTE)
    assert target.device.waits == 0
    assert np.isnan(w[1]).all()
    assert np.isnan(v[1]).all()
    accuracy.assert_eig(a[::2], w[::2], v[::2])
    with pytest.raises(xlinalg.LinAlgError, match="converge"):
        target.call(xlinalg.eig, a, route=ROUTE)


@pytest.mark.slow
@pytest.mark.parametrize("facts", [H100, MI300], ids=["H100", "MI300"])
def test_workspace_and_shared_memory_stay_in_bounds(facts, dtype, spread_above):
    device = emulator.EmulatedGpu(facts)
    for n in (*range(33, 300), 385, 512, 513, 769, 770, 4097, 4098):
        spread_above(384 if n % 2 else 32_000)
        for batch in (1, 64, 5000):
            task = task_of(xlinalg.eig, dtype, n, batch, left=True)
            assert large_general.METHOD.workspace(device, task) <= 4 * batch * task.matrix_bytes, (
                task
            )
            chain = tuning.choose(facts, dtype, n, batch).chain
            assert chain.shared_bytes(dtype) <= facts.shared_bytes, task


@pytest.mark.gpu
@pytest.mark.parametrize("n", [48, 49, 96, 97, 192, 193, 768, 769])
def test_hard_matrices_where_the_tuning_changes(kernels, rng, dtype, n):
    names = (*HARD, "hidden_nilpotent", "graded")
    check_everything(kernels, hard_stack(rng, n, dtype, names), balance=False)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("batch", "n"), [(3000, 40), (3000, 64), (600, 100), (20, 150), (300, 200), (40, 300), (2, 800)]
)
def test_a_full_gpu_gives_the_same_bits_twice(kernels, rng, dtype, batch, n):
    a = matrices.gaussian(rng, (batch, n, n), dtype)
    (w, v), (w_again, v_again) = (kernels.call(xlinalg.eig, a, route=ROUTE) for _ in range(2))
    np.testing.assert_array_equal(w, w_again)
    np.testing.assert_array_equal(v, v_again)
    assert (accuracy.residual(a, w, v) <= 20).all()


@pytest.mark.gpu
@pytest.mark.parametrize(("repeats", "n"), [(1, 385), (1, 803), (6, 400), (30, 386)])
def test_the_kernels_of_large_matrices(kernels, spread_above, rng, dtype, repeats, n):
    spread_above(384)
    a = hard_stack(rng, n, dtype, (*HARD, "hidden_nilpotent", "graded"))
    w, v = kernels.call(xlinalg.eig, np.tile(a, (repeats, 1, 1)), route=ROUTE, balance=False)
    accuracy.assert_eig(a, w[: len(a)], v[: len(a)], balance=False)
    np.testing.assert_array_equal(v[len(a) :], v[: -len(a)])
    check_everything(kernels, a[:1])


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "n"), [(2, 100), (100, 100), (2, 200), (2, 769)])
def test_a_leader_whose_helpers_never_arrive(kernels, rng, dtype, batch, n, monkeypatch):
    """On an idle GPU they come at once, so only a busy one would take this path."""
    a = matrices.gaussian(rng, (batch, n, n), dtype)
    helped = kernels.call(xlinalg.eig, a, route=ROUTE)
    load = kernels.device.kernel

    def with_one_block_a_matrix(file, *arguments, **defines):
        kernel = load(file, *arguments, **defines)
        if file != "general_schur":
            return kernel
        return lambda grid, *launch, **options: kernel(grid[0], *launch, **options)

    monkeypatch.setattr(kernels.device, "kernel", with_one_block_a_matrix)
    monkeypatch.setattr(kernels.device, "can_record", lambda: False)
    forget_schedules()
    alone = kernels.call(xlinalg.eig, a, route=ROUTE)
    forget_schedules()
    accuracy.assert_eig(a, *helped)
    accuracy.assert_eig(a, *alone)


@pytest.mark.parametrize(
    ("vectors", "batch", "largest"),
    [(True, 1, 16_384), (True, 8, 8192), (False, 1, 8192), (False, 8, 4096)],
)
def test_where_the_vendor_takes_over(vectors, batch, largest):
    def prefers(n):
        task = task_of(xlinalg.eig, "float32", n, batch, right=vectors)
        return large_general.prefers(emulator.EmulatedGpu(H100), task)

    assert prefers(largest)
    assert not prefers(largest + 1)
