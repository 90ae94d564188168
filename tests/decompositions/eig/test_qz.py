"""General pencils on our own kernels.

Each module costs the emulator seconds of compiling, so most tests keep to those of the soak's
share: float32 and complex128, at the orders of one thread, of some lanes, and of the large kernels.
"""

import functools
import itertools

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.support import accuracy, matrices, targets
from tests.support import general_pencils as pencils
from tests.support.calls import task_of
from xlinalg._backends.gpu.schedule import forget_schedules, schedule_for
from xlinalg._decompositions.eig import qz
from xlinalg._decompositions.eig.qz import tuning
from xlinalg._engine import routing

ON_GPU = isinstance(targets.kernel_target(), targets.RealGpu)
dtypes = pytest.mark.parametrize("dtype", [*map(np.dtype, "fdFD" if ON_GPU else "fD")], ids=str)
orders = pytest.mark.parametrize("n", [4, 7, 33])


def target_for(dtype, **manner):
    return targets.real_gpu() if ON_GPU else targets.emulated(contract=dtype != "D", **manner)


def solve(a, b, target=None, **options):
    """Homogeneous values and both sides' vectors, unless the options say otherwise."""
    options = {"left": True, "homogeneous_eigvals": True} | options
    return (target or target_for(a.dtype)).call(xlinalg.eig, a, b, **options)


def values_of(a, b, **options):
    return solve(a, b, **{"left": False, "right": False, "homogeneous_eigvals": False} | options)


def stacked_families(rng, n, dtype):
    return map(np.stack, zip(*pencils.families(rng, n, dtype).values(), strict=True))


def assert_same_bits(results, expected):
    for x, y in zip(results, expected, strict=True):
        np.testing.assert_array_equal(x, y)


@dtypes
@pytest.mark.parametrize("n", [1, 2, 3, 4, 7, 33, *([16, 17, 32, 64, 65, 129, 200, 400] * ON_GPU)])
def test_every_family(rng, dtype, n):
    a, b = stacked_families(rng, n, dtype)
    if n > 32 and not ON_GPU:
        a, b = (np.concatenate([x[:-11:6], x[-11:]]) for x in (a, b))
    pencils.assert_solved(a, b, *solve(a, b))
    backwards = target_for(dtype, reverse=True)
    pencils.assert_solved(a, b, values_of(a, b, target=backwards, homogeneous_eigvals=True))


@dtypes
@orders
def test_neither_the_order_of_threads_nor_the_other_side_changes_a_bit(rng, dtype, n):
    named = pencils.families(rng, n, dtype)
    chosen = ("both gaussian", "constrained", "both sparse")
    a, b = map(np.stack, zip(*map(named.get, chosen), strict=True))
    w, left, right = solve(a, b)
    backwards = target_for(dtype, reverse=True)
    assert_same_bits(solve(a, b, backwards, left=False), (w, right))
    assert_same_bits(solve(a, b, backwards, right=False), (w, left))


@pytest.mark.parametrize(
    ("dtype", "n", "shared_bytes"),
    [pytest.param("d", 33, 2**15, marks=pytest.mark.slow), ("F", 12, 2**12)],
)
def test_little_shared_memory_and_waves_of_64(rng, dtype, n, shared_bytes):
    facts = emulator.CDNA._replace(shared_bytes=shared_bytes)
    task = task_of(xlinalg.eig, dtype, n, 2, with_b=True, left=True)
    assert schedule_for(facts, qz.plan, task).workspace_bytes > 0
    a, b = (x[-11:] for x in stacked_families(rng, n, np.dtype(dtype)))
    for reverse, right_sides in ((False, b), (True, b[5])):
        results = solve(a, right_sides, targets.Emulator(facts, reverse=reverse))
        pencils.assert_solved(a, right_sides, *results)


@dtypes
@orders
def test_a_shared_b_is_factored_once(rng, dtype, n):
    a, b = matrices.gaussian(rng, (3, n, n), dtype), matrices.gaussian(rng, (n, n), dtype)
    # The first pencil is permuted, and so cannot use the factor.
    a[0, 1, 1:], b[1, 1:] = 0, 0
    results = solve(a, b)
    pencils.assert_solved(a, b, *results)
    assert_same_bits(results, solve(a, np.stack([b] * 3)))
    task = task_of(xlinalg.eig, dtype, n, 3, with_b=True)
    task = task._replace(operands=(task.operands[0], task.operands[1]._replace(is_shared=True)))
    launches = {x.entry: x.blocks for x in schedule_for(emulator.H100, qz.plan, task).launches}
    assert launches["factor_shared_b" if n <= 32 else "share_factor"] == 1


class SideBySide(emulator.EmulatedGpu):
    """Runs a crew's blocks together. One after another, none would find a leader to help."""

    def _run(self, spec, entry, *launch):
        super()._run(spec, entry, *launch[:-1], entry in ("qz_reduce", "qz_schur"))


@dtypes
def test_helpers_change_no_bit(rng, dtype, monkeypatch):
    a, b = matrices.gaussian(rng, (2, *[300 if ON_GPU else 70] * 2), dtype)
    b[-5:], a[3, 1:], b[3, 1:] = 0, 0, 0
    target, results = target_for(dtype), []
    if not ON_GPU:
        target = targets.Emulator()
        target.device = SideBySide(reverse=dtype == "D", contract=dtype != "D")
    for blocks in (1, 3):
        monkeypatch.setattr(tuning, "crew", lambda *shape, blocks=blocks: blocks)
        forget_schedules()
        results.append(solve(a, b, target))
    forget_schedules()
    pencils.assert_solved(a, b, *results[0])
    assert_same_bits(*results)


@dtypes
def test_infinite_and_undefined_values_are_the_hosts(dtype):
    extreme = 1e30 if np.finfo(dtype).bits == 32 else 1e290
    diagonals = [
        ([3, -1, 0, 0], [1, 0, 2, 0]),
        ([3j if dtype.kind == "c" else 3, -1, 0, 0], [-1, 0, 2, 0]),
        ([1, 1, 1, 1], [1, 2.0**-60, 0, 4]),
        ([0, 0, 0, 0], [0, 0, 0, 0]),
    ]
    a, b = (
        np.array(x, dtype)[..., None] * np.eye(4, dtype=dtype) for x in zip(*diagonals, strict=True)
    )
    for homogeneous in (False, True):
        expected = xlinalg.eigvals(a, b, homogeneous_eigvals=homogeneous)
        w = values_of(a, b, homogeneous_eigvals=homogeneous)
        assert_same_bits((w.real, w.imag), (expected.real, expected.imag))
    # Scaling must not turn what is tiny beside the rest into 0 / 0.
    a = np.diag([extreme, *[1 / extreme] * 3]).astype(dtype)
    a[1:, 1:] += a[1, 1]
    np.testing.assert_allclose(values_of(a, 2 * a), 0.5, rtol=1e-5)


@dtypes
@orders
def test_structure_decides_the_number_of_infinite_values(rng, dtype, n):
    named = pencils.families(rng, n, dtype)
    counts = {"massless": (n + 1) // 2, "gaussian over zero": n, "both gaussian": 0}
    for name, count in counts.items():
        w = values_of(*named[name])
        assert (w == np.inf).sum() == (~np.isfinite(w)).sum() == count, name


@dtypes
@orders
def test_quotients_are_those_of_the_homogeneous_values(rng, dtype, n):
    a, b = matrices.gaussian(rng, (2, 2, n, n), dtype)
    a, b = a * 2.0**40, b * 2.0**-50
    w, v = solve(a, b, left=False, homogeneous_eigvals=False)
    alpha, beta = values_of(a, b, homogeneous_eigvals=True).swapaxes(0, 1)
    np.testing.assert_allclose(w, alpha / beta, rtol=4 * np.finfo(dtype).eps)
    if dtype.kind == "f":
        accuracy.assert_conjugate_pairs(w, v)


@pytest.mark.parametrize("gap", [7.098e-14, 0.0035])
def test_a_cycle_inside_a_cluster_ends(gap):
    """Three eigenvalues lie on a small circle around the usual shift."""
    a = np.eye(4) + np.roll(np.eye(4), 1, axis=1)
    b = gap * np.eye(4) + np.outer([0, 1, 0, 1], [0, 1, 0, 1]) * (1 if gap < 1e-3 else -1)
    pencils.assert_solved(a, b, *solve(a, b))


def test_a_subnormal_alpha_still_gets_its_vectors():
    a = np.array([[0, -1e-268, -1e109], [0, -1e32, -1e168], [1e-179, -1e-265, 1e-146]])
    b = np.array([[0, 0, -1e194], [-1e197, 1e162, -1e209], [0, 0, 0]])
    pencils.assert_solved(a, b, *solve(a, b))


def test_a_beta_below_the_range_is_lifted_with_its_alpha():
    phase = np.exp(2j * np.pi / 3)
    a = np.array([[0, 1e-262, 0], [1e-242, 0, 0], [0, 0, 1e46]]) * phase.conj()
    b = np.array([[1e-78 * phase.conj(), 0, 0], [1e-272, 1e-157 * phase, 0], [0, 0, 1e-78]])
    pencils.assert_solved(a, b, *solve(a, b))


def test_a_diagonal_entry_just_above_roundoff_converges(rng):
    """Its parts are each under roundoff, and their sum is not."""
    a = matrices.gaussian(rng, (200, 2, 2), complex)
    b = np.tile(np.eye(2, dtype=complex), (200, 1, 1))
    b[:, 1, 1] = np.linspace(0.5, 1, 200) * np.finfo(float).eps * (1 + 1j)
    pencils.assert_solved(a, b, *solve(a, b))


def test_the_leading_mode_of_plane_poiseuille_flow():
    sweep = [pencils.orr_sommerfeld(reynolds, 1, 64) for reynolds in (5000, 10_000)]
    w = values_of(*map(np.stack, zip(*sweep, strict=True)))
    assert (np.isinf(w).sum(axis=1) == 4).all()
    # The tau method also has a few spurious values, all far faster than the flow.
    stable, unstable = (max(c[abs(c) < 2], key=np.imag) for c in w)
    assert stable.imag < 0
    assert abs(unstable - (0.23752649 + 0.00373967j)) < 5e-9


@pytest.mark.parametrize("precision", ["single", "double"])
def test_public_pencils(precision):
    stored = matrices.collection("pencils")
    for name in sorted({key.partition("__")[0] for key in stored}):
        a, b = stored[f"{name}__a"], stored[f"{name}__b"]
        if precision == "single":
            if a.dtype.kind == "c" and not ON_GPU:
                continue
            a, b = (x.astype(np.complex64 if a.dtype.kind == "c" else np.float32) for x in (a, b))
        if len(a) <= 64 or ON_GPU:
            pencils.assert_solved(a, b, *solve(a, b))
            if name in ("bcsst01", "bug_falker") and precision == "double":
                assert np.isinf(values_of(a, b)).sum() == np.isinf(xlinalg.eigvals(a, b)).sum()


@dtypes
@orders
def test_a_failure_spoils_only_its_own_pencil_and_nothing_waits(rng, dtype, n):
    a, b = matrices.gaussian(rng, (2, 3, n, n), dtype)
    expected, target = solve(a[1], b[1]), target_for(dtype)
    a[0, -1, 0], b[2, 0, -1] = np.nan, np.inf
    waits = getattr(target.device, "waits", None)
    results = solve(a, b, errors="nan")
    assert getattr(target.device, "waits", None) == waits
    assert all(np.isnan(x[::2]).all() for x in results)
    assert_same_bits((x[1] for x in results), expected)
    assert all(np.isnan(x).all() for x in solve(a[1:], b[2], errors="nan"))
    with pytest.raises(xlinalg.LinAlgError, match=r"finite|NaN"):
        solve(a[::2], b[::2])


@pytest.mark.gpu
@pytest.mark.parametrize("n", [7, 40, 200])
def test_a_call_can_be_captured(kernels, rng, n):
    cupy = kernels.device.xp
    first, second = matrices.gaussian(rng, (2, 2, 3, n, n), float)
    given = kernels.put(first)
    call = functools.partial(xlinalg.eig, *given, homogeneous_eigvals=True, errors="nan")
    call()
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        w, v = call()
        graph = stream.end_capture()
        given.set(second)
        graph.launch()
        stream.synchronize()
    pencils.assert_solved(*second, w.get(), right=v.get())


@pytest.mark.parametrize("n", [4, 7, 33])
def test_wrong_arithmetic_ends_and_is_reported(rng, n):
    a, b = matrices.gaussian(rng, (2, 20 if n < 33 else 1, n, n), np.float32)
    results = solve(a, b, targets.emulated(noise=emulator.RUINOUS), errors="nan")
    assert all(np.isnan(x).all() for x in results)


@pytest.mark.parametrize("facts", [emulator.H100, emulator.MI300], ids=["H100", "MI300"])
def test_launches_fit_and_workspace_is_at_most_four_times_the_chunk(facts, dtype):
    sides = [{"right": False}, {}, {"left": True}]
    for n, batch, options in itertools.product([*range(1, 200, 4), 32, 160, 5000], [1, 999], sides):
        task = task_of(xlinalg.eig, dtype, n, batch, with_b=True, **options)
        schedule = schedule_for(facts, qz.plan, task)
        assert schedule.workspace_bytes <= 4 * batch * task.matrix_bytes
        assert all(0 < launch.shared_bytes <= facts.shared_bytes for launch in schedule.launches)


def test_it_is_the_default_for_pencils_alone(kernels):
    task = functools.partial(task_of, xlinalg.eig, float, 8, 5)
    assert routing.choose(kernels.device, task(with_b=True)).name == "qz"
    assert routing.choose(kernels.device, task()).name == "shared_qr"
    with pytest.raises(ValueError, match="needs b"):
        routing.choose(kernels.device, task(route="qz"))


def test_the_checks_catch_wrong_answers(rng):
    a, b = matrices.gaussian(rng, (2, 6, 6), complex)
    w, left, right = xlinalg.eig(a, b, left=True, homogeneous_eigvals=True)
    pencils.assert_solved(a, b, w, left, right)
    twice = [0, 0, 2, 3, 4, 5]
    for wrong in (
        (w[:, twice], left[:, twice], right[:, twice]),
        (w * [[1 + 1e-11], [1]],),
        (w * (np.arange(6) > 0), left, right),
        (w, right, right),
        (w, left, 1j * right),
    ):
        with pytest.raises(AssertionError):
            pencils.assert_solved(a, b, *wrong)
