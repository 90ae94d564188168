"""Every method of the SVD and its kin keeps the bound, on matrices that are hard for some."""

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.soak import cases
from tests.support import singular, targets
from tests.support.calls import task_of
from tests.support.matrices import gaussian
from xlinalg._core.call import DECOMPOSITIONS
from xlinalg._decompositions.svd import host

METHODS = DECOMPOSITIONS["svd"].methods
SHAPES = [(1, 1), (2, 2), (3, 3), (2, 4), (4, 1), (8, 5), (7, 8), (16, 16), (9, 40), (70, 45)]


def assert_all_four(target, names, a, **options):
    (batch, m, n), k = a.shape, min(a.shape[1:])
    u, s, vh = target.call(xlinalg.svd, a, **options)
    assert (u.shape, s.shape, vh.shape) == ((batch, m, m), (batch, k), (batch, n, n))
    singular.assert_svd(a, u, s, vh, names)
    singular.assert_svdvals(a, target.call(xlinalg.svdvals, a, **options), names)
    side = "left" if m % 2 else "right"
    factors = target.call(xlinalg.polar, a, side=side, **options)
    singular.assert_within_bound(singular.polar_error(a, *factors, side), names)
    inverse = target.call(xlinalg.pinv, a, **options)
    singular.assert_within_bound(singular.pinv_error(a, inverse), names)


def serves(method, target, shape, dtype):
    task = task_of(xlinalg.svd, dtype, 1, 1)._replace(m=shape[0], n=shape[1])
    return method.supports(target.device, task) is None


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_families(method, rng, dtype):
    target, shapes = targets.kernel_target() if method.on_gpu else targets.Host(), SHAPES
    if isinstance(target, targets.Emulator):
        # Each dtype and size of team costs a compilation.
        shapes = {"f": SHAPES[:7], "D": SHAPES[5:7], "d": [(2, 3)], "F": [(3, 2)]}[dtype.char]
        if method.name == "thread_jacobi":  # Here each shape does.
            shapes = {"f": [(3, 3)], "D": [(2, 3)]}.get(dtype.char, [])
        if method.name == "bidiagonal":  # Here each costs several.
            shapes = {"f": [(1, 1), (2, 4)], "D": [(8, 5)]}.get(dtype.char, [])
        if not shapes:
            pytest.skip("left to a GPU")
    for shape in shapes:
        if serves(method, target, shape, dtype):
            assert_all_four(target, *singular.families(rng, *shape, dtype), route=method.name)


@pytest.mark.parametrize("driver", ["gesdd", "gesvd"])
@pytest.mark.parametrize("shape", [(5, 5), (300, 20), (35, 90)])
def test_the_drivers_give_thin_factors_and_values(rng, dtype, driver, shape):
    names, a = singular.families(rng, *shape, dtype)
    u, s, vh = xlinalg.svd(a, full_matrices=False, lapack_driver=driver)
    assert u.shape[-1] == vh.shape[-2] == min(shape)
    singular.assert_svd(a, u, s, vh, names)
    singular.assert_svdvals(a, xlinalg.svd(a, compute_uv=False, lapack_driver=driver), names)


@pytest.mark.parametrize("dtype", "dD")
@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (4, 3), (3, 4)])
def test_the_couplings_that_lapack_drops_between_close_values_are_put_back(rng, shape, dtype):
    """NumPy's own error reaches 25 on these."""
    noise = gaussian(rng, (2, 3000, *shape), dtype)
    u, _, vh = np.linalg.svd(np.eye(*shape) + 0.1 * noise[0], full_matrices=False)
    a = u @ vh + noise[1] * rng.uniform(0, 40, (3000, 1, 1)) * 2.0**-52
    singular.assert_svd(a, *xlinalg.svd(a, route="lapack_driver"))


@pytest.mark.parametrize("shape", [(4, 3), (12, 40)])
@pytest.mark.parametrize("spoilt", range(3), ids=["U", "S", "Vh"])
@pytest.mark.parametrize("factor", [np.nan, 1 + 1e-9])
def test_a_fault_of_lapack_is_repaired_or_reported(rng, monkeypatch, shape, spoilt, factor):
    a, run, faults = gaussian(rng, (3, *shape), float), host.lapack.run, []

    def run_wrongly(routine, dtype, count, *arguments):
        info = run(routine, dtype, count, *arguments)
        s, u, vh = [x for x in arguments if isinstance(x, np.ndarray)][1:4]
        if faults:
            faults.pop()
            (u, s, vh)[spoilt][-1] *= factor
        return info

    monkeypatch.setattr(host.lapack, "run", run_wrongly)
    faults += [True] * 2
    singular.assert_svd(a, *xlinalg.svd(a, route="lapack_driver"))
    assert not faults
    faults += [True] * 9
    with pytest.raises(xlinalg.LinAlgError, match="converge at batch index 2"):
        xlinalg.svd(a, route="lapack_driver", compute_uv=spoilt != 1)


@pytest.mark.parametrize(
    ("facts", "shape", "dtype"),
    [
        (emulator.CDNA, (13, 11), "d"),
        (emulator.CDNA, (18, 21), "F"),
        (emulator.CDNA._replace(shared_bytes=2**14), (130, 35), "f"),
        (emulator.HOPPER._replace(shared_bytes=2**12), (17, 40), "D"),
    ],
    ids=["lanes", "block", "tall_part_in_global_memory", "all_in_global_memory"],
)
def test_each_kind_of_team_with_its_threads_in_reverse(rng, facts, shape, dtype):
    names, a = singular.families(rng, *shape, dtype)
    a = a[[names.index(name) for name in ("half_rank", "gaussian", "zero_rows")]]
    forward, backward = (
        targets.Emulator(facts, reverse=reverse).call(
            xlinalg.svd, a, full_matrices=shape[0] < 99, route="one_sided_jacobi"
        )
        for reverse in (False, True)
    )
    singular.assert_svd(a, *backward)
    np.testing.assert_equal(forward, backward)


@pytest.mark.parametrize("route", ["thread_jacobi", "one_sided_jacobi"])
def test_the_kernel_reports_what_bad_arithmetic_spoils(rng, route):
    a = gaussian(rng, (4, 3, 3), "f")
    ruined = targets.Emulator(noise=emulator.RUINOUS)
    for function in (xlinalg.svd, xlinalg.svdvals, xlinalg.pinv):
        with pytest.raises(xlinalg.LinAlgError) as caught:
            ruined.call(function, a, route=route)
        assert len(caught.value.indices) == len(a)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1024, 64), (64, 64), (129, 128), (256, 256), (3, 100_000)])
def test_the_largest_shapes_of_jacobis_method(kernels, rng, dtype, shape):
    names, a = singular.families(rng, *shape, dtype)
    results = kernels.call(xlinalg.svd, a, full_matrices=False, route="one_sided_jacobi")
    singular.assert_svd(a, *results, names)


def test_the_checks_notice_wrong_answers(rng):
    a = gaussian(rng, (1, 4, 3), float)
    (u, s, vh), (q, p), off = xlinalg.svd(a), xlinalg.polar(a), 1 + 1e-12
    flip = np.eye(3) - 2 * vh[0, :1].T * vh[0, :1]
    errors = (
        singular.svd_error(a, u * [1, 1, 1, off], s, vh),
        singular.svd_error(a, u, s * off, vh),
        singular.svd_error(a, u[..., 2::-1], s[:, ::-1], vh[:, ::-1]),
        singular.value_error(a, s * off, s),
        singular.polar_error(a, q * off, p / off),
        singular.polar_error(a, q @ flip, (flip @ p + p @ flip).mT / 2),
        singular.pinv_error(a, xlinalg.pinv(a) * off),
        singular.pinv_error(a, xlinalg.pinv(a, rtol=0.99)),
    )
    assert all(error > singular.BOUND for error in errors)


@pytest.mark.usefixtures("lapack_only")
@pytest.mark.parametrize(
    "case",
    [
        cases.Case("polar", "float64", 46, 123, 123, 1395876958),
        cases.Case("pinv", "complex128", 3, 29127, 29127, 784068116),
    ],
    ids=str,
)
def test_products_keep_the_bound_where_lapacks_factors_only_just_do(case):
    assert not cases.run_case(targets.Host(), case).faults
