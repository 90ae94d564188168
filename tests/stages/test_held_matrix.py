"""The two reductions in registers, with each tiling full and with it nearly empty."""

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.support import forms, matrices, singular, targets
from xlinalg._backends.gpu.schedule import forget_schedules
from xlinalg._stages.general import tuning
from xlinalg._stages.held_matrix import TILINGS, tiling_for

FAMILIES = ("gaussian", "rank_one", "graded", "cyclic", "zero")


@pytest.fixture(autouse=True)
def _short_stacks_are_held(monkeypatch):
    monkeypatch.setattr(tuning, "_HELD_PER_PROCESSOR", 0)
    forget_schedules()
    yield
    forget_schedules()


def ends_of_tilings(dtype):
    orders = [tiling.order for tiling in TILINGS[np.dtype(dtype).itemsize]]
    return [n for order in orders for n in (order, order + 1)]


def check_both(target, rng, dtype, n, names=FAMILIES):
    families = matrices.general_families(rng, n, np.dtype(dtype))
    a = np.stack([families[name] for name in names])
    forms.assert_hessenberg(a, *target.call(xlinalg.hessenberg, a, calc_q=True))
    for part in (a, a[:, : 2 * n // 3]):
        singular.assert_svd(part, *target.call(xlinalg.svd, part, route="bidiagonal"))


@pytest.mark.parametrize(
    ("dtype", "n"),
    [
        ("D", 49),
        pytest.param("f", 48, marks=pytest.mark.slow),
        pytest.param("d", 65, marks=pytest.mark.slow),
    ],
)
def test_threads_in_reverse(rng, dtype, n):
    """At orders 49 and 65 these dtypes have some of their entries in shared memory."""
    check_both(targets.emulated(reverse=True), rng, dtype, n, FAMILIES[:3])


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "n"), [(x, n) for x in "fdFD" for n in ends_of_tilings(x)])
def test_each_tiling(kernels, rng, dtype, n):
    check_both(kernels, rng, dtype, n)


@pytest.mark.parametrize("facts", [emulator.H100, emulator.MI300], ids=["H100", "MI300"])
def test_the_chosen_tiling_fits_the_device(facts, dtype):
    for n in (*ends_of_tilings(dtype), 5000):
        tiling = tiling_for(facts, dtype, n)
        assert tiling.shared_bytes(facts, dtype) <= facts.shared_bytes
        assert tiling.order >= min(n, 96)
