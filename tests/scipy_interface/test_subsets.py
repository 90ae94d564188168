import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, matrices
from tests.support.losses import with_spectrum
from xlinalg._decompositions.eigh import interval
from xlinalg.scipy import linalg


@pytest.mark.parametrize("n", [3, 6, 32, 40, 100, 300])
def test_by_index_on_every_family(solve, rng, n):
    if (solve.is_emulated and n not in (6, 40)) or (n > 100 and not solve.target.is_real_gpu):
        pytest.skip("too slow without a GPU")
    for dtype in solve.dtypes(emulated="D" if n == 6 else "d"):
        a = np.stack(list(matrices.hermitian_families(rng, n, dtype).values()))
        for first, last in ((0, 0), (n // 3, n // 2), (1, n - 1))[solve.is_emulated :]:
            w, v = solve(xlinalg.eigh, a, subset_by_index=(first, last))
            assert v.shape == (len(a), n, last + 1 - first)
            accuracy.assert_eigh(a, w, v)
            for values in (w, solve(xlinalg.eigvalsh, a, subset_by_index=(first, last))):
                accuracy.assert_eigvalsh(a, values, slice(first, last + 1))


@pytest.mark.parametrize(
    ("subset", "expected"), [((-2, -1), [4, 5]), ((3, -2), [3, 4]), ((-6, 0), [0])]
)
def test_negative_indices_count_from_the_end_except_in_the_drop_in(solve, subset, expected):
    a = np.diag(np.arange(6.0))
    w, v = solve(xlinalg.eigh, a, subset_by_index=subset)
    assert w.tolist() == xlinalg.eigvalsh(a.tolist(), subset_by_index=subset).tolist() == expected
    assert (abs(v) == np.eye(6)[:, expected]).all()
    with pytest.raises(ValueError, match="0 <= first"):
        linalg.eigvalsh(a, subset_by_index=subset)


@pytest.mark.parametrize("driver", [None, "evr", "evx"])
def test_the_top_two_of_a_cluster_are_exactly_two(solve, rng, driver):
    """LAPACK's evr and evx return too few pairs for about a tenth of these."""
    if driver and solve.name != "host":
        pytest.skip("a driver matters only on the host")
    values = np.concatenate([rng.random(12), np.ones(38)])
    a = with_spectrum(rng, values, float, batch=(3 if solve.is_emulated else 100,))
    w, v = solve(xlinalg.eigh, a, subset_by_index=(48, 49), driver=driver)
    assert v.shape == (len(a), 50, 2)
    np.testing.assert_allclose(w, 1, rtol=1e-14)
    np.testing.assert_allclose(a @ v, v, atol=1e-13)
    np.testing.assert_allclose(v.mT @ v, np.broadcast_to(np.eye(2), (len(a), 2, 2)), atol=1e-13)


@pytest.mark.parametrize("n", [6, 40])
def test_by_value_where_the_indices_differ(solve, rng, n):
    shifts = np.arange(3)[:, None]
    a = with_spectrum(rng, np.arange(n) - shifts, float, batch=(3,))
    w, v = solve(xlinalg.eigh, a, subset_by_value=(0.5, 2.5))
    np.testing.assert_allclose(w, [[1, 2]] * 3)
    accuracy.assert_eigh(a, w, v)
    assert w.flags.c_contiguous
    assert v.flags.c_contiguous
    b = 4 * np.eye(n)
    w, v = solve(xlinalg.eigh, a, b, subset_by_value=(0.1, 0.6))
    np.testing.assert_allclose(w, [[0.25, 0.5]] * 3)
    accuracy.assert_eigh(a, 4 * w, 2 * v)


@pytest.mark.parametrize("n", [40, 200])
def test_by_value_on_every_family(solve, rng, n):
    if n > 100 and not solve.target.is_real_gpu:
        pytest.skip("too slow without a GPU")
    for dtype in solve.dtypes(emulated="d"):
        families = list(matrices.hermitian_families(rng, n, dtype).values())
        for a in families[:: 5 if solve.is_emulated else 1]:
            exact = np.linalg.eigvalsh(a.astype(complex))
            doubt = 4 * n * np.finfo(dtype).eps * abs(a.astype(complex)).sum(axis=0).max()
            for low, high in ((-np.inf, exact[1]), (exact[n // 2], np.inf), exact[[-4, -2]]):
                if low < high:
                    w, v = solve(xlinalg.eigh, a, subset_by_value=(low, high))
                    fewest, most = (
                        np.count_nonzero((exact > low - x) & (exact <= high + x))
                        for x in (-doubt, doubt)
                    )
                    assert fewest <= len(w) <= most
                    assert ((w > w.dtype.type(low)) & (w <= w.dtype.type(high))).all()
                    if len(w):
                        accuracy.assert_eigh(a, w, v)


@pytest.mark.parametrize("n", [6, 40])
@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((1, 3), [2, 3]),
        ((-np.inf, 1), [0, 1]),
        ((4, 5), [5]),
        ((39, 1e300), []),
        ((2.25, 2.75), []),
        ((-1e300, 5), range(6)),
    ],
)
def test_the_interval_is_open_below_and_closed_above(target, n, bounds, expected):
    a = np.diag(np.arange(n, dtype=np.float32 if n == 6 or not target.device else float))
    w, v = target.call(xlinalg.eigh, a, subset_by_value=bounds)
    assert w.tolist() == list(expected)
    assert (abs(v) == np.eye(n)[:, expected]).all()


def test_the_bounds_are_rounded_to_the_matrixs_precision_as_in_scipy():
    a = np.diag(np.arange(40, dtype=np.float32))
    assert xlinalg.eigvalsh(a, subset_by_value=(1 - 1e-12, 3 - 1e-12)).tolist() == [2, 3]


def test_counts_that_differ_across_the_stack(solve):
    a = np.stack([np.diag(np.arange(6.0) * scale) for scale in (1, 2, 1)])
    with pytest.raises(ValueError, match=r"differs across the stack, from 2 to 4.*subset_by_index"):
        solve(xlinalg.eigvalsh, a, subset_by_value=(0.5, 4.5))


def test_a_failed_matrix_has_no_say_in_the_count(solve):
    a = np.stack([np.diag(np.arange(6.0))] * 3)
    a[0, 3, 1] = np.nan
    w, v = solve(xlinalg.eigh, a, subset_by_value=(0.5, 2.5), errors="nan")
    np.testing.assert_allclose(w, [[np.nan, np.nan], [1, 2], [1, 2]])
    assert np.isnan(v).all(axis=(1, 2)).tolist() == [True, False, False]
    assert np.isnan(solve(xlinalg.eigvalsh, a[0], subset_by_value=(0, 2), errors="nan")).all()
    with pytest.raises(xlinalg.LinAlgError, match="batch index 0"):
        solve(xlinalg.eigh, a, subset_by_value=(0.5, 2.5))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_counting_kernel_notices_one_odd_matrix(kernels, dtype):
    def find(values, *bounds):
        return interval.common_slice(kernels.device, kernels.put(values), bounds)

    values = np.tile(np.arange(7, dtype=dtype), (300, 1))
    assert find(values, 1, 4.5) == slice(2, 5)
    assert find(values, -np.inf, np.inf) == slice(0, 7)
    assert find(values, 6, 7) == slice(7, 7)
    assert find(values, -2, -1) == slice(0, 0)
    values[-1, 1] = 1.5
    assert find(values, 1, 4.5) is None
    assert find(values, 1.5, 4.5) == slice(2, 5)
    values[-1] = np.nan
    assert find(values, 6, 7) is None


def test_empty_stacks(target):
    a = np.zeros((0, 6, 6))
    assert target.call(xlinalg.eigh, a, subset_by_index=(1, 2))[1].shape == (0, 6, 2)
    assert target.call(xlinalg.eigh, a, subset_by_value=(1, 2))[1].shape == (0, 6, 0)
