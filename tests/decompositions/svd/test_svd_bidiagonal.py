"""The kernels for bidiagonal form, in each of the ways in which they lay a matrix out."""

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.emulator import nvrtc, spills
from tests.support import singular, targets
from tests.support.calls import task_of
from tests.support.matrices import gaussian
from tests.support.singular_schedules import further_instantiations, schedule_of
from xlinalg._backends.gpu.schedule import forget_schedules
from xlinalg._core.decomposition import decomposition_of
from xlinalg._decompositions.svd.bidiagonal import reduction
from xlinalg._engine import routing
from xlinalg._stages import held_matrix

CRAMPED = emulator.HOPPER._replace(shared_bytes=36_000, architecture="sm_80")


def features(launch):
    names = {launch.entry, *(name for name, value in launch.module.defines.items() if value)}
    return names | ({f"crew of {launch.blocks}"} if launch.cooperative else set())


@pytest.fixture
def small_shares(monkeypatch):
    """Small matrices outgrow the registers, and get crews and several runs of columns."""
    monkeypatch.setitem(held_matrix.TILINGS, 16, held_matrix.TILINGS[16][:2])
    monkeypatch.setattr(reduction, "_CREW_BYTES", 1)
    monkeypatch.setattr(reduction, "_RUN_BYTES", 8192)
    forget_schedules()
    yield
    forget_schedules()


@pytest.mark.slow
@pytest.mark.usefixtures("small_shares")
@pytest.mark.parametrize(
    ("facts", "shape", "full", "expected"),
    [
        (CRAMPED._replace(processors=1), (70, 35), True, {"SPREAD", "singular_vectors"}),
        (CRAMPED._replace(processors=2), (66, 70), False, {"crew of 2", "bidiagonalize_held"}),
        (CRAMPED._replace(processors=10), (70, 41), False, {"crew of 10"}),
        (CRAMPED._replace(processors=1), (66, 130), True, {"subtract_shadows"}),
        (emulator.HOPPER, (41, 70), True, {"grouped_vectors"}),
        (CRAMPED._replace(processors=6), (17, 400), False, {"cut_slabs", "crew of 6"}),
        (emulator.CDNA._replace(shared_bytes=26_000), (600, 2), True, {"FAR_ARRAYS"}),
    ],
    ids=["streamed", "small_crew", "large_crew", "products", "groups", "slabs", "far_arrays"],
)
def test_each_layout_with_its_threads_in_reverse(rng, facts, shape, full, expected):
    names, a = singular.families(rng, *shape, "D")
    a = a[[names.index("half_rank")]]
    schedule = schedule_of(facts, a.dtype, a.shape, full_matrices=full, route="bidiagonal")
    assert expected <= set().union(*map(features, schedule.launches))
    target = targets.Emulator(facts, reverse=True)
    singular.assert_svd(a, *target.call(xlinalg.svd, a, full_matrices=full, route="bidiagonal"))


@pytest.mark.slow
@pytest.mark.usefixtures("small_shares")
def test_crews_take_a_stack_in_rounds(rng, monkeypatch):
    a, facts = gaussian(rng, (3, 66, 70), "D"), CRAMPED._replace(processors=6)
    monkeypatch.setattr(reduction, "_ON_CHIP_BYTES", a[0].nbytes // 3)
    launches = schedule_of(facts, a.dtype, a.shape).launches
    assert [launch.blocks for launch in launches if launch.entry == "bidiagonalize"] == [6, 3]
    singular.assert_svd(a, *targets.Emulator(facts).call(xlinalg.svd, a))


def test_values_alone_are_those_that_come_with_vectors(kernels, rng):
    names, a = singular.families(rng, 33, 35, "f")
    u, s, vh = kernels.call(xlinalg.svd, a, route="bidiagonal")
    singular.assert_svd(a, u, s, vh, names)
    np.testing.assert_array_equal(kernels.call(xlinalg.svdvals, a, route="bidiagonal"), s)


@pytest.mark.slow
def test_tiled_products(kernels, rng):
    names, a = singular.families(rng, 33, 35, "f")
    a = a[[names.index(name) for name in ("gaussian", "half_rank")]]
    for side in ("left", "right"):
        factors = kernels.call(xlinalg.polar, a, side=side)
        singular.assert_within_bound(singular.polar_error(a, *factors, side))
    inverse, rank = kernels.call(xlinalg.pinv, a, return_rank=True)
    singular.assert_within_bound(singular.pinv_error(a, inverse))
    assert rank.tolist() == [33, 17]


def test_a_diagonal_matrix_keeps_its_values(kernels):
    values = np.float32(np.r_[2.0 ** -np.arange(31), 0, 0])
    a = np.eye(33, 35, dtype="f") * -values[::-1, None]
    np.testing.assert_array_equal(kernels.call(xlinalg.svdvals, a, route="bidiagonal"), values)


@pytest.mark.parametrize(
    "shape", [(33, 35), pytest.param((2, 2100), marks=pytest.mark.slow)], ids=["whole", "slabs"]
)
def test_a_failed_matrix_spares_the_others(kernels, rng, shape):
    a = gaussian(rng, (3, *shape), "f") * np.float32([[[1e30]], [[1]], [[1e-30]]])
    options = {"full_matrices": False, "route": "bidiagonal"}
    expected = kernels.call(xlinalg.svd, a, **options)
    singular.assert_svd(a, *expected)
    a[1, -1, -1] = np.inf
    with pytest.raises(xlinalg.LinAlgError, match="NaN or infinity at batch index 1"):
        kernels.call(xlinalg.svd, a, **options)
    results = kernels.call(xlinalg.svd, a, errors="nan", **options)
    for found, clean in zip(results, expected, strict=True):
        clean[1] = np.nan
        np.testing.assert_array_equal(found, clean)


def test_what_bad_arithmetic_spoils_is_reported(rng):
    a, ruined = gaussian(rng, (2, 33, 35), "f"), targets.Emulator(noise=emulator.RUINOUS)
    with pytest.raises(xlinalg.LinAlgError) as caught:
        ruined.call(xlinalg.svd, a, route="bidiagonal")
    assert len(caught.value.indices) == len(a)


@pytest.mark.parametrize("facts", [emulator.H100, emulator.MI300], ids=["H100", "MI300"])
@pytest.mark.parametrize("function", [xlinalg.svd, xlinalg.svdvals, xlinalg.polar, xlinalg.pinv])
def test_every_shape_has_kernels_whose_workspace_is_bounded(facts, function, dtype):
    device = emulator.EmulatedGpu(facts)
    options = {"full_matrices": False} if function is xlinalg.svd else {}
    for k in (1, 3, 5, 6, 9, 33, 129, 513, 3000):
        for m in (k, 3 * k, 600 + k, 2_000_000):
            task = task_of(function, dtype, k, max(1, 10**7 // (m * k)), **options)._replace(m=m)
            method, outputs = (
                routing.choose(device, task),
                decomposition_of(task.call).outputs(task),
            )
            size = m * k * dtype.itemsize + sum(spec.size for spec in outputs if spec)
            assert method.on_gpu
            assert method.workspace(device, task) <= 4 * task.batch * size, (m, k)


@pytest.mark.slow
def test_the_modules_of_slabs_and_of_jacobis_method_compile():
    pytest.importorskip("cuda.pathfinder")
    specs = further_instantiations(emulator.H100, "F")
    assert {spec.file for spec in specs} == {"slabs", "bidiagonalize", "small_svd"}
    for spec in specs:
        assert not spills.unstored_in_module(*nvrtc.compile_module(spec)), spec


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape",
    [(1024, 64), (129, 128), (257, 300), (600, 520), (3, 100_000), (20_000, 40), (150, 4000)],
)
def test_large_shapes(kernels, rng, dtype, shape):
    names, a = singular.families(rng, *shape, dtype)
    singular.assert_svd(a, *kernels.call(xlinalg.svd, a, full_matrices=False), names)
    alone = a[names.index("half_rank")]
    singular.assert_svd(alone, *kernels.call(xlinalg.svd, alone, full_matrices=False))
