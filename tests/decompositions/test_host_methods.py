"""The route to LAPACK, on both sides of the order at which it leaves NumPy's gufuncs."""

import numpy as np
import pytest

import xlinalg
from tests.soak import models
from tests.support import accuracy, forms, matrices, pencils
from xlinalg._backends.cpu import lapack, threads
from xlinalg._decompositions.eig import host as general
from xlinalg._decompositions.eigh.host import cholesky
from xlinalg._decompositions.eigh.host import drivers as hermitian
from xlinalg._decompositions.eigh.host import steps as subset

pytestmark = pytest.mark.usefixtures("lapack_only")


def stack_of(families):
    return np.stack(list(families.values()))


@pytest.fixture
def routines(monkeypatch):
    """The routines that were run, each with its precision and the number of matrices."""
    seen, run = [], lapack.run

    def recording(routine, dtype, count, *arguments):
        seen.append((routine, dtype.char, count))
        return run(routine, dtype, count, *arguments)

    monkeypatch.setattr(lapack, "run", recording)
    return seen


@pytest.mark.parametrize("n", [1, 2, 7, 33, 70])
@pytest.mark.parametrize("lower", [True, False])
def test_hermitian_families(rng, dtype, n, lower):
    a = stack_of(matrices.hermitian_families(rng, n, dtype))
    accuracy.assert_eigh(a, *xlinalg.eigh(pencils.spoil_unread(a, lower, 7), lower=lower))
    accuracy.assert_eigvalsh(a, xlinalg.eigvalsh(pencils.spoil_unread(a, lower), lower=lower))


@pytest.mark.parametrize(("first", "last"), [(0, 0), (1, 3), (40, 42), (72, 74), (10, 60)])
@pytest.mark.parametrize("lower", [True, False])
def test_subsets_of_hermitian_families(rng, dtype, first, last, lower):
    a = stack_of(matrices.hermitian_families(rng, 75, dtype))
    options = {"subset_by_index": (first, last), "lower": lower}
    given = pencils.spoil_unread(a, lower, np.finfo(dtype).max)
    w, v = xlinalg.eigh(given, **options)
    accuracy.assert_eigh(a, w, v)
    for values in (w, xlinalg.eigvalsh(given, **options)):
        accuracy.assert_eigvalsh(a, values, slice(first, last + 1))


def test_a_few_separate_pairs_need_no_full_solve(rng, dtype, routines):
    xlinalg.eigh(pencils.hermitian(rng, (120, 120), dtype), subset_by_index=(0, 2))
    assert [name for name, *_ in routines] == [
        "sytrd",
        "stebz",
        "stein",
        "syrk",
        "ormtr",
        "gemv",
        "gemv",
    ]


def test_a_narrow_interval_needs_no_full_solve(rng, dtype, routines):
    xlinalg.eigh(pencils.hermitian(rng, (120, 120), dtype), subset_by_value=(0, 0.5))
    assert [name for name, *_ in routines] == ["sytrd", *["stebz"] * 3, "stein", "syrk", "ormtr"]


def test_inverse_iteration_is_checked():
    diagonal, beside = np.array([[1.0, 1.0, 2.0]]), np.zeros((1, 3))
    values, axes = np.ones((1, 2)), np.eye(3)[None]
    assert subset._is_accurate(diagonal, beside, values, axes[:, [0, 1]])
    assert not subset._is_accurate(diagonal, beside, values, axes[:, [0, 0]])
    assert not subset._is_accurate(diagonal, beside, values, axes[:, [0, 2]])


@pytest.mark.parametrize("n", [1, 2, 7, 40])
@pytest.mark.parametrize("balance", [True, False])
def test_general_families(rng, dtype, n, balance):
    families = matrices.general_families(rng, n, dtype)
    if balance and dtype.char in "dD":
        # Balancing harms it, and SciPy 1.17's eig, the yardstick then, is wrong beyond 1e138.
        families["wide_range"] *= 1e-160
    a = stack_of(families)
    accuracy.assert_eig(a, *xlinalg.eig(a, balance=balance), balance=balance)
    w, left, right = xlinalg.eig(a, left=True, balance=balance)
    accuracy.assert_eig(a, w, left, balance=balance, left=True)
    accuracy.assert_eig(a, w, right, balance=balance)
    accuracy.assert_eigvals(a, xlinalg.eigvals(a, balance=balance))


@pytest.mark.parametrize("n", [2, 40])
@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize(("precision", "scale"), [("f", 1e-30), ("d", 1e-290)])
def test_a_pair_stays_one_where_its_imaginary_parts_underflow(n, left, precision, scale):
    a = np.eye(n, dtype=precision)
    a[0, 1], a[1, 0] = 1, -1
    w, *_, v = xlinalg.eig(a * scale, np.eye(n, dtype=precision) / scale, left=left)
    assert (w.imag[:2] * [1, -1] > 0).all()
    accuracy.assert_conjugate_pairs(w, v)
    ones = np.stack([np.pad(np.ones((k, k), precision), (0, n - k)) for k in range(1, n + 1)])
    for a in (ones, ones * scale):
        w, *_, v = xlinalg.eig(a, left=left)
        accuracy.assert_eig(a, w, v)


@pytest.mark.parametrize("driver", ["ev", "evd", "evr", "evx", "gv", "gvd", "gvx"])
def test_the_driver_is_honoured(rng, dtype, driver, routines):
    a, b = pencils.hermitian(rng, (2, 40, 40), dtype), pencils.definite(rng, (40, 40), dtype)
    b = b if driver.startswith("g") else None
    w, v = xlinalg.eigh(a, b, driver=driver)
    assert f"sye{driver[1:]}" in [name for name, *_ in routines]
    tolerance = 2000 * np.finfo(dtype).eps
    np.testing.assert_allclose(a @ v, (v if b is None else b @ v) * w[:, None], atol=tolerance)
    np.testing.assert_allclose(xlinalg.eigvalsh(a, b, driver=driver), w, atol=tolerance)


@pytest.mark.parametrize("n", [5, 40])
def test_a_shared_b_is_factored_once(rng, n, routines, monkeypatch):
    factor = cholesky.AcrossStack.__init__

    def recording(self, task, b):
        routines.append(("potrf", "d", len(b)))
        factor(self, task, b)

    monkeypatch.setattr(cholesky.AcrossStack, "__init__", recording)
    a = pencils.hermitian(rng, (100_000 // n**2, n, n), np.float64)
    xlinalg.eigh(a, pencils.definite(rng, (n, n), np.float64))
    assert [count for name, _, count in routines if name == "potrf"] == [1]


@pytest.mark.parametrize("pencil_type", [1, 2, 3])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize(("batch", "n"), [(40, 1), (40, 5), (4, 5), (4, 40)])
def test_both_reductions_of_pencils(rng, dtype, batch, n, lower, pencil_type):
    a, b = (make(rng, (batch, n, n), dtype) for make in (pencils.hermitian, pencils.definite))
    given = [pencils.spoil_unread(x, lower, 7) for x in (a, b)]
    options = {"lower": lower, "type": pencil_type}
    w, v = xlinalg.eigh(given[0], given[1][0], subset_by_index=(0, n // 2), **options)
    pencils.assert_definite_pencil(a, b[0], w, v, pencil_type, slice(n // 2 + 1))
    given[1][1], given[1][2, -1, -1] = 0, -1
    with pytest.raises(xlinalg.LinAlgError, match=r"^b is not positive definite .* 1, 2\."):
        xlinalg.eigh(*given, **options)
    w, v = xlinalg.eigh(*given, errors="nan", **options)
    pencils.assert_definite_pencil(a[3:], b[3:], w[3:], v[3:], pencil_type)


@pytest.mark.parametrize("shape", [(4, 4), (40, 4, 4), (40, 40)])
def test_only_the_real_part_of_the_diagonal_is_read(rng, shape):
    a, b = pencils.hermitian(rng, shape, complex), pencils.definite(rng, shape, complex)
    n = shape[-1]
    for garbage in (3.0, np.nan):
        spoilt = np.stack([a, b])
        spoilt.imag[..., range(n), range(n)] = garbage
        accuracy.assert_eigh(a, *xlinalg.eigh(spoilt[0]))
        pencils.assert_definite_pencil(a, b, *xlinalg.eigh(*spoilt))


@pytest.mark.parametrize("function", [xlinalg.eig, xlinalg.eigh])
@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_a_matrix_that_does_not_converge_fails_alone(rng, monkeypatch, function, n, precision):
    """No input is known to fail every retry, so LAPACK is said to fail on one, and on all alone."""
    a = pencils.hermitian(rng, (4, n, n), precision)
    run = lapack.run

    def failing_run(routine, dtype, count, *arguments):
        return run(routine, dtype, count, *arguments) + ((count == 1) | (np.arange(count) == 2))

    def failing_gufunc(*arguments):
        raise np.linalg.LinAlgError("Eigenvalues did not converge")

    with monkeypatch.context() as patch:
        patch.setattr(lapack, "run", failing_run)
        patch.setattr(threads, "available", lambda: 1)
        patch.setattr(
            general if function is xlinalg.eig else hermitian, function.__name__, failing_gufunc
        )
        with pytest.raises(xlinalg.LinAlgError, match="did not converge at batch index 2"):
            function(a)
        w, v = function(a, errors="nan")
    assert np.isnan(w[2]).all()
    check = accuracy.assert_eig if function is xlinalg.eig else accuracy.assert_eigh
    check(*(np.delete(x, 2, axis=0) for x in (a, w, v)))


def test_a_failure_in_single_precision_is_retried_in_double(rng, monkeypatch):
    run = lapack.run
    monkeypatch.setattr(
        lapack, "run", lambda name, dtype, *rest: run(name, dtype, *rest) + (dtype == np.float32)
    )
    a = pencils.hermitian(rng, (2, 40, 40), np.float32)
    w, v = xlinalg.eigh(a)
    assert (accuracy.residual(a, w, v) < 0.05).all()


def test_lapack_is_never_called_with_arguments_missing():
    with pytest.raises(TypeError, match="expected 5 arguments, got 4"):
        lapack.run("potrf", np.dtype(float), 1, "L", 1, np.ones((1, 1, 1)))


@pytest.mark.parametrize("n", [5, 40])
def test_values_that_lapack_gets_wrong_in_silence_are_found_again(rng, dtype, n, monkeypatch):
    run = lapack.run

    def spoiling_run(routine, dtype, count, *arguments):
        info = run(routine, dtype, count, *arguments)
        if routine == "sterf":
            arguments[1][:, -1] *= 1.01
        return info

    monkeypatch.setattr(lapack, "run", spoiling_run)
    monkeypatch.setattr(hermitian, "eigvalsh", lambda *given: np.linalg.eigvalsh(*given) * 1.01)
    a = pencils.hermitian(rng, (3, n, n), dtype)
    accuracy.assert_eigvalsh(a, xlinalg.eigvalsh(a))


def test_a_random_basis_serves_what_lapack_fails_on(rng, dtype, monkeypatch):
    run = lapack.run

    def failing_on_zeros(routine, dtype, count, *arguments):
        has_zero = next(x for x in arguments if np.ndim(x) == 3)[:, 0, 0] == 0
        return run(routine, dtype, count, *arguments) + has_zero

    monkeypatch.setattr(lapack, "run", failing_on_zeros)
    a, b = 1e10 * matrices.gaussian(rng, (2, 4, 9, 9), dtype)
    a[::2, 0, 0] = 0
    w, left, right = xlinalg.eig(a, left=True)
    accuracy.assert_eig(a, w, left, left=True)
    accuracy.assert_eig(a, w, right)
    pencils.assert_general_pencil(a, b, *xlinalg.eig(a, b, homogeneous_eigvals=True))


@pytest.mark.parametrize(("longest", "routine"), [(2000, "stedc"), (1000, "steqr")])
def test_a_workspace_too_long_to_count_is_avoided(
    rng, dtype, monkeypatch, routines, longest, routine
):
    assert lapack.can_count(2 * 32_000**2)
    assert lapack.integer().itemsize == 8 or not lapack.can_count(2 * 32_751**2)
    monkeypatch.setattr(lapack, "can_count", lambda length: length < longest)
    a = pencils.hermitian(rng, (40, 40), dtype)
    accuracy.assert_eigh(a, *xlinalg.eigh(a))
    assert [name for name, *_ in routines] == ["sytrd", routine, "ormtr"]


@pytest.mark.parametrize(("dtype", "scale"), [("complex64", 1e20), ("complex128", 1e200)])
@pytest.mark.parametrize("power", [1, -1])
def test_lapack_never_scales_for_complex_divide_and_conquer(rng, routines, dtype, scale, power):
    """If it then fails, it undoes the scaling far beyond the end of the eigenvalues."""
    a = pencils.hermitian(rng, (2, 40, 40), dtype)
    a[1] *= scale**power
    accuracy.assert_eigh(a, *xlinalg.eigh(pencils.spoil_unread(a, True, 1)))
    assert [name for name, *_ in routines] == ["sytrd", "stedc", "ormtr"]


@pytest.mark.parametrize("n", [30, 40, 140])
def test_vectors_that_lapack_leaves_askew_are_found_again(rng, n, monkeypatch):
    run = lapack.run

    def spoiling_run(routine, dtype, count, *arguments):
        info = run(routine, dtype, count, *arguments)
        if routine == "syevd":
            arguments[3][0, 1] += 1e-11 * arguments[3][0, 2]
        return info

    monkeypatch.setattr(lapack, "run", spoiling_run)
    a = pencils.hermitian(rng, (2, n, n), complex)
    accuracy.assert_eigh(a, *xlinalg.eigh(a, route="lapack_driver"))


def test_values_after_a_long_cycle():
    a = matrices.oscillators(5.166e-12, -9.549e-25) + 5.166e-12 * np.eye(4, k=-3)
    other = matrices.oscillators(2.810412318091682e-12, -2.320326528949812e-24)
    other[3, 0] = other[0, 3]
    stack = np.stack([a, other])
    for route in ("numpy_gufunc", "lapack_driver"):
        accuracy.assert_eigvals(stack, xlinalg.eigvals(stack, route=route))


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize(
    ("seed", "batch", "n", "index"), [(1783644348, 129, 45, 123), (993486753, 129, 45, 35)]
)
def test_models_on_which_divide_and_conquer_loses_orthogonality(seed, batch, n, index, lower):
    a = models.stack(np, seed, models.HERMITIAN, batch, n, "complex128")[index]
    accuracy.assert_eigh(a, *xlinalg.eigh(a, lower=lower))


@pytest.mark.parametrize("n", [6, 40])
def test_a_schur_basis_that_is_not_unitary_is_found_again(rng, n, monkeypatch):
    run, calls = lapack.run, []

    def spoiling_run(routine, dtype, count, *arguments):
        info = run(routine, dtype, count, *arguments)
        if not calls:
            [x for x in arguments if np.ndim(x) == 3][1][:, 0] *= 1 + 1e-11
        calls.append(routine)
        return info

    monkeypatch.setattr(lapack, "run", spoiling_run)
    a = matrices.gaussian(rng, (n, n), float)
    forms.assert_schur(a, *xlinalg.schur(a))


def test_a_block_whose_upper_entry_underflows_stays_standard():
    stack = models.stack(np, 2045275646, models.GENERAL, 16384, 4, "float64")[-2000:]
    forms.assert_schur(stack, *xlinalg.schur(stack))
