"""The CPU kernels' own safeguards, in every build that this processor runs."""

import functools
import threading
from unittest import mock

import numpy as np
import pytest

import xlinalg
from tests.soak import cases, models
from tests.support import accuracy, matrices, matrix_functions, pencils, singular, targets
from xlinalg._backends.cpu import simd, threads
from xlinalg._backends.cpu.simd.builds import BUILDS, load
from xlinalg._core.status import Status


def of_tamed(name):
    """Such matrices have the function, and need no help from LAPACK."""

    def call(a, **options):
        given = np.where(
            np.isfinite(a), matrix_functions.tamed(name, np.nan_to_num(a, posinf=0)), a
        )
        return getattr(xlinalg, name)(given, **options)

    return call


FUNCTIONS = ("sqrtm", "logm", "expm")
CALLS = {
    "eigh": xlinalg.eigh,
    "eigvalsh": xlinalg.eigvalsh,
    "subset": functools.partial(xlinalg.eigh, subset_by_index=(0, 0)),
    "eig": functools.partial(xlinalg.eig, left=True),
    "eigvals": xlinalg.eigvals,
    "svd": xlinalg.svd,
    "svdvals": xlinalg.svdvals,
    **{name: of_tamed(name) for name in FUNCTIONS},
}
TRIALS = [
    *("eigh", "eigvalsh", "eigh_subset", "eigh_pencil", "eig", "eig_unbalanced", "eig_left"),
    *("eigvals", "svd", "svdvals", *FUNCTIONS),
]
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture(params=[build.name for build in BUILDS])
def build(request):
    """The compiled module, which is then the only one."""
    module = load(request.param)
    if isinstance(module, str) and module.startswith("needs a processor"):
        pytest.skip(module)
    assert not isinstance(module, str), f"{request.param} {module}"
    with targets.only_cpu_build(request.param):
        yield module


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def bits(results, index=...):
    return [x[index].tobytes() for x in as_tuple(results)]


def hard_stack(rng, n, dtype):
    kinds = (matrices.hermitian_families, matrices.general_families)
    return np.stack([a for kind in kinds for a in kind(rng, n, dtype).values()])


def test_the_widest_build_serves_small_matrices_and_lapack_the_rest():
    widest = next(build for build in BUILDS if not isinstance(load(build.name), str))
    for function in (xlinalg.eigh, xlinalg.eig, xlinalg.svd, xlinalg.polar, xlinalg.pinv):
        assert xlinalg.explain(function, np.zeros((5, 3, 3))).method == f"simd_{widest.name}"
        for_a_few = "avx2" if widest.name == "avx512" else widest.name
        assert xlinalg.explain(function, np.eye(3)).method == f"simd_{for_a_few}"
        assert xlinalg.explain(function, np.eye(64)).route == "lapack"
        assert xlinalg.explain(function, np.zeros((99, 129, 129))).route == "lapack"
    assert xlinalg.explain(xlinalg.eigh, np.zeros((99, 40, 40))).route == "simd"
    assert xlinalg.explain(xlinalg.eigh, np.eye(3), driver="evr").route == "lapack"
    assert xlinalg.explain(xlinalg.svd, np.eye(3), lapack_driver="gesvd").route == "lapack"
    with pytest.raises(ValueError, match="needs n <= 64"):
        xlinalg.svd(np.eye(65), route="simd")
    with pytest.raises(ValueError, match="needs n <= 128"):
        xlinalg.eig(np.eye(129), route="simd")


@every_call
@pytest.mark.parametrize("n", [2, 3, 6, 17])
def test_a_result_does_not_depend_on_the_neighbours(build, rng, dtype, call, n):
    a = hard_stack(rng, n, dtype)
    a[::7, -1, 0] = np.nan
    order = rng.permutation(len(a))
    together, shuffled = (call(x, errors="nan", route="simd") for x in (a, a[order]))
    assert bits(together, order) == bits(shuffled)
    for k in (1, 20, len(a) - 1):
        assert bits(together, k) == bits(call(a[k], errors="nan", route="simd"))


@every_call
@pytest.mark.parametrize("n", [3, 17])
def test_a_short_stack_s_narrower_build_changes_no_bit(rng, dtype, call, n):
    a = hard_stack(rng, n, dtype)
    together = call(a, errors="nan", route="simd")
    for first in range(0, len(a), 4):
        few = slice(first, first + 4)
        assert bits(together, few) == bits(call(a[few], errors="nan", route="simd"))


@every_call
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_matrix_fails_alone(build, rng, dtype, call, bad):
    a = matrices.gaussian(rng, (11, 4, 4), dtype)
    a[[2, 10], 3, 1] = bad
    with pytest.raises(xlinalg.LinAlgError) as caught:
        call(a)
    assert caught.value.indices == ((2,), (10,))
    for result in as_tuple(call(a, errors="nan")):
        assert np.isnan(result[[2, 10]]).all()
        assert np.isfinite(np.delete(result, [2, 10], axis=0)).all()


@pytest.mark.parametrize("trial", TRIALS)
def test_a_share_of_the_soak_needs_no_help_from_lapack(build, trial, monkeypatch):
    """A kernel that gave up on everything would pass the other tests, through its repairs."""
    repaired, solve_chosen = [], simd.solve_chosen

    def counting(repair, task, stack, chosen):
        # Solving again without balancing is the kernel's own work.
        if not (task.call.name == "eig" and task.options.balance and trial != "eigvals"):
            repaired.append(np.count_nonzero(chosen))
        solve_chosen(repair, task, stack, chosen)

    monkeypatch.setattr(simd, "solve_chosen", counting)
    for dtype, n, batch in [("d", 3, 600), ("F", 4, 400), ("f", 9, 100), ("D", 16, 30)]:
        case = cases.Case(trial, dtype, n, batch, batch, n)
        assert not cases.run_case(targets.Host(), case).faults
    assert not sum(repaired)


@pytest.mark.parametrize(
    "case",
    [
        cases.Case("eigh", "float64", 44, 27, 135, 1462348003),
        cases.Case("eigh_subset", "complex128", 42, 6, 148, 488225758),
    ],
    ids=str,
)
def test_vectors_whose_rounding_errors_add_up_stay_orthogonal(build, case):
    assert not cases.run_case(targets.Host(), case).faults


def test_above_order_32_only_a_large_residual_goes_to_lapack(build, monkeypatch):
    """Without fused products, the kernel's residual for the last matrix is 3.25."""
    a = models.stack(np, 442, models.HERMITIAN, 1500, 42, "float64")[76:116]
    assert accuracy.residual(a, *xlinalg.eigh(a, route="simd")).max() <= 3.2
    monkeypatch.setattr(simd, "solve_chosen", lambda *arguments: None)
    for given in (a[:-1], a[:-1] * np.exp(1j * np.subtract.outer(range(42), range(42)))):
        unrepaired = xlinalg.eigh(given, errors="nan", route="simd").eigenvalues
        assert np.isnan(unrepaired[:, 0]).mean() < 0.1


@pytest.mark.parametrize("status", [Status.NOT_CONVERGED, Status.INCONSISTENT])
@pytest.mark.parametrize(
    ("name", "check"),
    [("eigh", accuracy.assert_eigh), ("eig", accuracy.assert_eig), ("svd", singular.assert_svd)],
)
def test_lapack_solves_what_a_kernel_gives_up_on(build, rng, monkeypatch, name, check, status):
    kernel = getattr(build, name)

    def give_up_on_the_last(*arguments):
        kernel(*arguments)
        *_, first, second, third, statuses = arguments
        for output in (first, second, third):
            if len(output):
                output[-1] = 7
        statuses[-1] = status
        return True

    monkeypatch.setattr(build, name, give_up_on_the_last)
    a = pencils.hermitian(rng, (10, 5, 5), np.float32)
    check(a, *getattr(xlinalg, name)(a))


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("n", [3, 6])
def test_a_function_that_needs_lapack_leaves_its_neighbours_alone(build, rng, dtype, name, n):
    function, a = getattr(xlinalg, name), matrices.gaussian(rng, (11, n, n), dtype)
    a = matrix_functions.tamed(name, a)
    sound = function(a)
    a[1], a[6] = (
        np.diag([-1e9, *[1] * (n - 1)]) if name == "expm" else np.diag([1e-25, *[1] * (n - 1)]),
        1e30,
    )
    found = function(a, errors="nan")
    assert bits(np.delete(found, [1, 6], 0)) == bits(np.delete(sound, [1, 6], 0))
    expected = getattr(np, name[:-1])(a[1].diagonal())
    np.testing.assert_allclose(found[1], np.diag(expected), 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shared", [False, True])
def test_threads_give_the_bits_of_one(build, rng, monkeypatch, shared):
    a = pencils.hermitian(rng, (4003, 8, 8), np.complex64)
    b = pencils.definite(rng, a.shape[shared:], np.complex64)
    monkeypatch.setattr(threads, "available", lambda: 1)
    alone, names, kernel = xlinalg.eigh(a, b), set(), build.eigh

    def recording(*arguments):
        names.add(threading.current_thread().name)
        return kernel(*arguments)

    monkeypatch.setattr(threads, "available", lambda: 3)
    monkeypatch.setattr(build, "eigh", recording)
    assert bits(xlinalg.eigh(a, b)) == bits(alone)
    assert names == {"xlinalg"}


def test_a_kernel_runs_without_the_gil(build, rng):
    a = matrices.gaussian(rng, (400, 32, 32), np.complex128)
    w, status = np.empty(a.shape[:2], complex), np.full(len(a), 255, np.uint8)
    arguments = ("D", 32, 32, (1, 0, 0, 0), a, b"", w, bytearray(), bytearray(), status)
    worker = threading.Thread(target=build.eig, args=arguments)
    worker.start()
    seen_midway = False
    while worker.is_alive() and not seen_midway:
        now = status.tobytes()
        seen_midway = now[0] != now[-1]
    worker.join()
    assert seen_midway


@pytest.mark.parametrize("name", CALLS)
def test_unaligned_input(build, rng, dtype, name):
    call = getattr(xlinalg, name) if name in FUNCTIONS else CALLS[name]
    a = matrix_functions.tamed(name, matrices.gaussian(rng, (9, 5, 5), dtype))
    shifted = np.frombuffer(b"." + a.tobytes(), dtype, offset=1).reshape(a.shape)
    assert bits(call(shifted)) == bits(call(a))


@pytest.mark.parametrize("shape", [(1, 1), (1, 64), (64, 1), (64, 64), (63, 20)])
def test_the_extreme_shapes(build, rng, dtype, shape):
    a = matrices.gaussian(rng, (3, *shape), dtype)
    for full in (False, True):
        singular.assert_svd(a, *xlinalg.svd(a, full, route="simd"))
    if shape[0] == shape[1]:
        accuracy.assert_eig(a, *xlinalg.eig(a, left=True, route="simd")[::2])
        for name in FUNCTIONS:
            given = matrix_functions.tamed(name, a)
            matrix_functions.assert_accurate(
                name, given, getattr(xlinalg, name)(given, route="simd")
            )
        a, b = matrices.hermitian_part(a), pencils.definite(rng, a.shape, dtype)
        pencils.assert_definite_pencil(a, b, *xlinalg.eigh(a, b, route="simd"))


@pytest.mark.parametrize("n", [65, 128])
def test_large_general_matrices_with_and_without_isolated_values(build, rng, dtype, n):
    families = matrices.general_families(rng, n, dtype)
    a = np.stack([families[name] for name in ("gaussian", "cyclic", "lower_jordan", "sparse")])
    with mock.patch.object(simd, "solve_chosen", side_effect=AssertionError("LAPACK was needed")):
        accuracy.assert_eig(a, *xlinalg.eig(a, route="simd"))
        w = xlinalg.eigvals(a, route="simd")
    accuracy.assert_complete(a, w)
    assert (w[2] == 2).all()


@pytest.mark.parametrize("n", [17, 67, 128])
def test_hermitian_orders_whose_rotations_are_held_back(build, rng, dtype, n):
    a = np.stack(list(matrices.hermitian_families(rng, n, dtype).values()))[:: 1 + n // 32]
    with mock.patch.object(simd, "solve_chosen", side_effect=AssertionError("LAPACK was needed")):
        accuracy.assert_eigh(a, *xlinalg.eigh(a, route="simd"))
        accuracy.assert_eigvalsh(a, xlinalg.eigvalsh(a, route="simd"))


@pytest.mark.parametrize(
    ("n", "matrices_given", "values_given"), [(3, 4, 5), (3, 5, 4), (0, 5, 5), (129, 5, 5)]
)
def test_arrays_that_do_not_fit_are_refused(build, n, matrices_given, values_given):
    a, w, none = np.zeros((matrices_given, n, n)), np.zeros((values_given, n)), bytearray()
    with pytest.raises(ValueError, match="cannot take"):
        build.eigh("d", n, n, (1, 0, 0, n), a, none, w, none, none, bytearray(5))
