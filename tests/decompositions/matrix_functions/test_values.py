"""`sqrtm`, `logm` and `expm`: their values and their failures."""

import mpmath
import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests import emulator
from tests.support import matrices, matrix_functions, targets
from tests.support.calls import task_of
from tests.support.libraries import library_fixture
from tests.support.matrix_functions import assert_accurate, distance, tamed
from xlinalg._backends.gpu.schedule import schedule_for
from xlinalg._decompositions.matrix_functions.kernels import EXPONENTIAL

library = library_fixture("strict", "torch-cpu", "jax-cpu", "cupy-gpu", "torch-gpu", "jax-gpu")
every_function = pytest.mark.parametrize("name", ["sqrtm", "logm", "expm"])
root_and_logarithm = pytest.mark.parametrize("name", ["sqrtm", "logm"])


def cases(chars):
    on_host = [f"{route}-{char}" for route in ("simd", "lapack") for char in chars]
    return on_host + [f"kernels-{char}" for char in chars if char in "fD"]


@pytest.fixture(params=cases("fdFD"))
def solve(request):
    """Takes a function's name and matrices, which it rounds to its `dtype`.

    The emulator runs backwards, on the modules that the soak's share compiles.
    """
    place, char = request.param.split("-")
    target = targets.kernel_target() if place == "kernels" else targets.Host()
    if place == "lapack":
        request.getfixturevalue("lapack_only")
    if isinstance(target, targets.Emulator):
        target = targets.emulated(reverse=True, contract=char == "f")

    def call(name, a, **options):
        return target.call(getattr(xlinalg, name), np.asarray(a, char), **options)

    call.dtype, call.eps, call.is_complex = np.dtype(char), np.finfo(char).eps, char.isupper()
    call.on_host = place != "kernels"
    return call


real_only = pytest.mark.parametrize("solve", cases("fd"), indirect=True)
complex_only = pytest.mark.parametrize("solve", cases("FD"), indirect=True)


def assert_close(found, expected):
    assert (distance(found, np.asarray(expected)) <= matrix_functions.BOUND).all()


def unitary(rng, shape, dtype):
    return np.linalg.qr(matrices.gaussian(rng, shape, np.result_type(dtype, float))).Q


def test_the_reference_exponential_keeps_its_digits_where_it_is_small():
    a = 8 * np.exp(1j * np.linspace(0, np.pi, 50))[:, None, None]
    assert distance(matrix_functions.plain_exponential(a), np.exp(a)).max() < 20


@every_function
@pytest.mark.parametrize("n", [1, 2, 3, 7, 33])
def test_families(solve, rng, name, n):
    families = list(matrices.general_families(rng, n, solve.dtype).values())
    a = tamed(name, np.stack(families[:: 1 if solve.on_host or n < 33 else 5]))
    assert_accurate(name, a, solve(name, a))


@every_function
@pytest.mark.parametrize(("batch", "n"), [(5, 13), (1, 33), (1, 70)])
def test_the_widest_team_and_crews(kernels, rng, name, batch, n):
    a = tamed(name, matrices.gaussian(rng, (batch, n, n), "f"))
    assert_accurate(name, a, kernels.call(getattr(xlinalg, name), a))


@pytest.mark.parametrize("dtype", ["f", pytest.param("D", marks=pytest.mark.slow)])
def test_exponentials_on_the_matrix_unit(rng, dtype):
    """An odd order leaves the tiles ragged, and their rows unaligned."""
    a = tamed("expm", matrices.gaussian(rng, (2, 99, 99), dtype))
    a[1] = np.triu(a[1])
    task = task_of(xlinalg.expm, dtype, 99, 2)
    launches = schedule_for(emulator.HOPPER, EXPONENTIAL.solve.planner, task).launches
    assert launches[-1].module.defines["ON_UNIT"]
    assert_accurate("expm", a, targets.Emulator().call(xlinalg.expm, a))


@every_function
def test_against_higher_precision(solve, rng, name):
    """With eigenvalues all around zero, and in a real matrix all in pairs."""
    turns = scipy.linalg.block_diag(*([[c, 3], [-1, c]] for c in (-4, 0.1)))
    q = unitary(rng, (4, 4), solve.dtype)
    a = (q @ (turns + np.triu(rng.standard_normal((4, 4)), 2)) @ q.conj().T).astype(solve.dtype)
    with mpmath.workdps(30):
        w, v = mpmath.eig(mpmath.matrix(a.tolist()))
        exact = v * mpmath.diag([getattr(mpmath, name[:-1])(x) for x in w]) * v**-1
    for batch in (1, 12):
        assert_close(solve(name, [a] * batch), np.array(exact.tolist(), complex))


@pytest.mark.parametrize(
    ("name", "series"),
    [
        ("sqrtm", [2, 1 / 4, -1 / 64, 1 / 512]),
        ("logm", [np.log(4), 1 / 4, -1 / 32, 1 / 192]),
        ("expm", np.exp(4) / np.array([1, 1, 2, 6])),
    ],
)
def test_a_jordan_block(solve, rng, name, series):
    q, steps = unitary(rng, (4, 4), solve.dtype), [np.eye(4, k=k) for k in range(4)]
    found = solve(name, q @ (4 * steps[0] + steps[1]) @ q.conj().T)
    assert_close(found, q @ np.tensordot(series, steps, 1) @ q.conj().T)
    found = solve(name, 4 * steps[0] + 1e6 * steps[1])
    assert_close(found, np.tensordot(series * 1e6 ** np.arange(4), steps, 1))


@pytest.mark.parametrize("n", [2, 7, 27])
def test_a_covariance_of_low_rank_has_its_root(solve, rng, n):
    q = unitary(rng, (40, n, n), solve.dtype)
    factor = q[..., : n // 2] * rng.uniform(0.5, 2, (40, 1, n // 2))
    a = (factor @ factor.conj().mT).astype(solve.dtype)
    x = solve("sqrtm", a)
    assert_close(x @ x, a)
    # Now and then rounding leaves an eigenvalue just too large to count as zero.
    errors = distance(x, factor @ q[..., : n // 2].conj().mT)
    assert np.quantile(errors, 0.9) <= matrix_functions.BOUND


@pytest.mark.parametrize("n", [3, 4])
def test_a_long_stack_is_screened_for_singular_matrices(both_host_routes, rng, dtype, n):
    q = unitary(rng, (200, n, n), dtype)
    projectors = q[..., 1:] @ q[..., 1:].conj().mT
    errors = distance(xlinalg.sqrtm(projectors.astype(dtype)), projectors)
    assert np.quantile(errors, 0.9) <= matrix_functions.BOUND


def test_a_projector_is_its_own_root(solve):
    """Its square alone does not fix the entry between the two zeros."""
    a = [[0, 2, 3, 23], [0, 1, 0, 4], [0, 0, 1, 5], [0, 0, 0, 0]]
    assert_close(solve("sqrtm", a), a)
    assert not solve("sqrtm", np.zeros((3, 3))).any()


@root_and_logarithm
def test_a_small_eigenvalue_that_is_exact_is_kept(solve, name):
    values = np.array([1, 1e-20, 4])
    found = solve(name, np.diag(values) + np.eye(3, k=1)).diagonal()
    np.testing.assert_allclose(found, getattr(np, name[:-1])(values), rtol=8 * solve.eps)


def test_the_logarithm_near_the_identity_keeps_its_digits(solve):
    values = 1 + np.array([4, -8, 16]) * solve.eps
    assert_close(solve("logm", np.diag(values)), np.diag(np.log(values.astype(float))))


@real_only
@root_and_logarithm
def test_nearly_half_a_turn(solve, name):
    a, turn = np.array([[-1, -1e-9, 0], [1e-9, -1, 0], [0, 0, 1]]), np.pi - 1e-9
    root, logarithm = [[0, -1, 0], [1, 0, 0], [0, 0, 1]], [[0, -turn, 0], [turn, 0, 0], [0, 0, 0]]
    expected = np.array(root) + np.diag([5e-10, 5e-10, 0]) if name == "sqrtm" else logarithm
    assert_close(solve(name, a), expected)


@complex_only
@root_and_logarithm
@pytest.mark.parametrize("n", [2, 7])
@pytest.mark.parametrize("kind", ["real", "hermitian", "triangular"])
def test_a_negative_eigenvalue_takes_the_upper_branch(solve, rng, name, n, kind):
    values = (np.arange(n) + 1) * (-1) ** np.arange(n) + 0j
    v = unitary(rng, (30, n, n), float if kind == "real" else complex)
    if kind != "hermitian":
        v = np.eye(n) + (v if kind == "real" else np.triu(v, 1)) / 2
    a, expected = (v * w @ np.linalg.inv(v) for w in (values, getattr(np, name[:-1])(values)))
    assert_close(solve(name, matrices.hermitian_part(a) if kind == "hermitian" else a), expected)


@complex_only
@root_and_logarithm
def test_an_eigenvalue_just_under_the_negative_axis_stays_there(solve, name):
    values = np.array([-1 - 1e-20j, 2])
    assert_close(solve(name, np.diag(values)), np.diag(getattr(np, name[:-1])(values)))


@pytest.mark.parametrize("batch", [1, 12])
def test_exponentials_of_large_norm(solve, batch):
    def check(a, expected):
        assert_close(solve("expm", [a] * batch), expected)

    check([[-1e6, 1e6], [0, -1]], np.array([[0, 1e6 / (1e6 - 1)], [0, 1]]) / np.e)
    check([[0, 1e7], [-1e-7, 0]], [[np.cos(1), 1e7 * np.sin(1)], [-1e-7 * np.sin(1), np.cos(1)]])
    assert not solve("expm", [[[-2e30, 1e30], [1e30, -2e30]]] * batch).any()


@complex_only
def test_a_triangular_matrix_keeps_its_phases(solve):
    values = np.array([1e6j, -12345j, 3 + 100j])
    np.testing.assert_allclose(
        solve("expm", np.diag(values)), np.diag(np.exp(values)), 9 * solve.eps
    )


FAILURES = [
    ("sqrtm", [[1, 0, 0], [0, 0, 1], [0, 0, 0]], "singular"),
    ("logm", np.diag([1, 0, 2]), "singular"),
    ("logm", np.ones((3, 3)), "singular"),
    ("expm", np.full((3, 3), 300), "overflows"),
    *((name, np.diag([1, np.inf, 1]), "NaN or infinity") for name in ("sqrtm", "logm", "expm")),
]


def assert_fails(solve, name, bad, reason):
    a = np.stack([np.eye(len(bad)) + np.tri(len(bad))] * 3)
    sound = solve(name, a)
    a[1] = bad
    with pytest.raises(xlinalg.LinAlgError, match=reason) as caught:
        solve(name, a)
    assert caught.value.indices == ((1,),)
    found = solve(name, a, errors="nan")
    assert np.isnan(found[1]).all()
    assert_close(found[::2], sound[::2])


@pytest.mark.parametrize(("name", "bad", "reason"), FAILURES)
def test_a_failed_matrix_spares_the_others(solve, name, bad, reason):
    assert_fails(solve, name, bad, reason)


@real_only
@root_and_logarithm
@pytest.mark.parametrize("bad", [[[1, 2], [2, 1]], -np.eye(2), np.diag([1, -1e-4, 1]), [[-1]]])
def test_a_real_matrix_without_a_real_result(solve, name, bad):
    assert_fails(solve, name, bad, "pass a as complex")


@every_function
def test_a_wrong_product_is_noticed(rng, name, monkeypatch):
    """The launch is spoilt: the result takes the place of a factor of the last products."""
    target = targets.Emulator(emulator.HOPPER)
    run, a = target.device._run, tamed(name, matrices.gaussian(rng, (7, 7), "f"))

    def run_wrongly(spec, entry, grid, threads, arguments, *rest):
        if entry == "schur_function":
            arguments[8] = arguments[6]
        if entry == "exponential":
            arguments[6] = arguments[8] + 4 * a.nbytes
        run(spec, entry, grid, threads, arguments, *rest)

    monkeypatch.setattr(target.device, "_run", run_wrongly)
    with pytest.raises(xlinalg.LinAlgError, match="failed their check"):
        target.call(getattr(xlinalg, name), a)


@pytest.mark.parametrize("batch", [1, 3])
def test_an_inaccurate_root_from_scipy_is_found_again(lapack_only, rng, monkeypatch, batch):
    a, root = tamed("sqrtm", rng.standard_normal((batch, 5, 5))), scipy.linalg.sqrtm
    monkeypatch.setattr(scipy.linalg, "sqrtm", lambda x: root(x) * (1 + 1e-11))
    assert_accurate("sqrtm", a, xlinalg.sqrtm(a))


@pytest.mark.parametrize("batch", [1, 3])
def test_a_root_on_which_scipys_lapack_does_not_converge(lapack_only, batch):
    weak = np.zeros((5, 5))
    weak[[0, 2, 4, 4], [3, 1, 0, 3]] = 1.2041128e-06
    turn = [[0, 1], [-1, 0]]
    a = np.float32([1.250003 * np.eye(5) + scipy.linalg.block_diag(turn, turn, 0) + weak] * batch)
    assert_accurate("sqrtm", a, xlinalg.sqrtm(a))


@pytest.mark.parametrize("name", ["sqrtm", "expm"])
def test_a_lone_matrix_fares_as_in_a_stack(lapack_only, rng, dtype, name):
    """It takes a shortcut, which must hand on whatever needs care."""
    q, limits = unitary(rng, (6, 6), dtype), np.finfo(dtype)
    low_rank, indefinite = (q * w @ q.conj().T for w in ([0, 0, 0, 1, 2, 3], [-3, -2, -1, 1, 2, 3]))
    plain = tamed(name, matrices.gaussian(rng, (6, 6), dtype))
    scaled = (plain * scale for scale in (limits.tiny * 2**12, limits.max / 2**12, 1e3, np.nan))
    hermitian, skew = (indefinite + indefinite.conj().T) / 2, 1e4 * (plain - plain.conj().T)
    a = np.array([plain, low_rank, hermitian, skew, *scaled], dtype)
    function = getattr(xlinalg, name)
    for matrix, expected in zip(a, function(a, errors="nan"), strict=True):
        found = function(matrix, errors="nan")
        assert found.dtype == dtype
        if np.isnan(expected).all():
            assert np.isnan(found).all()
        else:
            assert np.abs(found - expected).max() <= 600 * limits.eps * np.abs(expected).max()


def test_a_lone_exponential_that_overflows_in_few_squarings_fails(lapack_only):
    with pytest.raises(xlinalg.LinAlgError, match="overflow"):
        xlinalg.expm(np.diag(np.float32([100] + [0] * 69)))


@every_function
def test_kernels_never_wait_and_ignore_neighbours(rng, name):
    target = targets.Emulator(emulator.HOPPER)
    a = tamed(name, matrices.gaussian(rng, (9, 7, 7), "f"))
    whole = target.call(getattr(xlinalg, name), a, errors="nan")
    a[::2] *= 5
    again = target.call(getattr(xlinalg, name), a, errors="nan")
    np.testing.assert_array_equal(again[1::2], whole[1::2])
    assert target.device.waits == 0


@every_function
def test_every_library(library, rng, name):
    a = tamed(name, rng.standard_normal((2, 3, 4, 4)))
    given = library.put(a)
    found = getattr(xlinalg, name)(given)
    assert type(found) is type(given)
    assert_accurate(name, a, library.get(found))


@every_function
def test_dask(rng, name):
    dask_array = pytest.importorskip("dask.array")
    a = tamed(name, rng.standard_normal((6, 4, 4)))
    assert_accurate(name, a, getattr(xlinalg, name)(dask_array.from_array(a, 2)).compute())


@every_function
def test_shapes_strides_and_dtypes(target, rng, name):
    function = getattr(xlinalg, name)
    for shape in ((0, 3, 3), (2, 0, 0)):
        assert target.call(function, np.zeros(shape, "f")).shape == shape
    a = tamed(name, matrices.gaussian(rng, (12, 4, 4), "f")).mT[::-1]
    a.flags.writeable = False
    assert_accurate(name, a, target.call(function, a))
    assert function([[2, 1], [0, 2]]).dtype == np.float64
    with pytest.raises(ValueError, match="square"):
        function(np.ones((2, 3)))


@every_function
def test_explain(kernels, name):
    a, function = kernels.put(np.eye(3)), getattr(xlinalg, name)
    route = "scaling_and_squaring" if name == "expm" else "small_general"
    assert xlinalg.explain(function, a).route == route
    assert xlinalg.explain(function, a, device="cpu").route == "simd"


@every_function
def test_foreach(target, rng, name):
    function = getattr(xlinalg, name)
    items = [tamed(name, matrices.gaussian(rng, s, "f")) for s in ((3, 3), (7, 7), (2, 3, 3))]
    for a, x in zip(items, xlinalg.foreach(function, map(target.put, items)), strict=True):
        assert_accurate(name, a, target.get(x))
    items[2][1] = np.diag([-1, 1, 999])
    with pytest.raises(xlinalg.LinAlgError) as caught:
        xlinalg.foreach(function, map(target.put, items))
    assert caught.value.indices == ((2, 1),)
