"""The inverse that `funm` rests on, on the host and on our own kernels."""

import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests import emulator
from tests.support import matrices, targets
from tests.support.matrix_functions import invert_basis as invert

ON_GPU = targets.kernel_target().is_real_gpu
orders = pytest.mark.parametrize("n", [1, 3, 8, 13, 32, 33, 70, 300, 1000] if ON_GPU else [7, 45])
dtypes = pytest.mark.parametrize("dtype", ["complex64", "complex128"] if ON_GPU else ["complex64"])


def bases(rng, n, dtype, conditions):
    left, _, right = np.linalg.svd(matrices.gaussian(rng, (len(conditions), n, n), "complex128"))
    v = left * np.geomspace(1, conditions, n).T[:, None, :] @ right
    return (v / np.linalg.norm(v, axis=1, keepdims=True)).astype(dtype)


@orders
@dtypes
def test_the_residual_on_the_right_is_that_of_lu(target, rng, n, dtype):
    eps = np.finfo(dtype).eps
    ramp = np.arange(n)
    with_ties = [np.eye(n)[::-1], np.exp(2j * np.pi * np.outer(ramp, ramp) / n) / n**0.5]
    v = np.concatenate([bases(rng, n, dtype, [1, 100, eps**-0.6]), np.array(with_ties, dtype)])
    by_lu = [scipy.linalg.lu_solve(scipy.linalg.lu_factor(x), np.eye(n, dtype=dtype)) for x in v]
    wide, inverses = v.astype(complex), np.array([target.call(invert, v), by_lu])
    ours, lapacks = np.linalg.norm(wide @ inverses - np.eye(n), 2, axis=(2, 3))
    # From about order 64 the pivots of a unitary matrix grow, and LAPACK exceeds the flat bound.
    assert (ours <= np.maximum(4 * (n + 1) ** 0.5 * eps * np.linalg.cond(wide), 2 * lapacks)).all()


@orders
@dtypes
def test_dependent_vectors_fail_and_nan_stays_nan(target, rng, n, dtype):
    limit, n = np.finfo(dtype).eps ** (-2 / 3), max(n, 2)
    v = bases(rng, n, dtype, [limit / 3, limit * 10, 1, 1, 1])
    v[2, :, 1], v[3] = v[2, :, 0], np.nan
    is_finite = np.isfinite(target.call(invert, v))
    assert is_finite[[0, 4]].all()
    assert not is_finite[1:4].any()
    with pytest.raises(xlinalg.LinAlgError, match="too dependent") as caught:
        target.call(invert, v, errors="raise")
    assert caught.value.indices == ((1,), (2,))


@pytest.mark.parametrize("n", [7, 75])
def test_the_order_of_the_threads_changes_no_bit(rng, n):
    """With this little shared memory, a panel stays in global memory."""
    v = bases(rng, n, "complex64", [10, 1000])
    tight = emulator.HOPPER._replace(shared_bytes=9500)
    results = (targets.Emulator(tight, reverse=r).call(invert, v) for r in (False, True))
    np.testing.assert_array_equal(*results)
    assert np.allclose(v @ targets.Emulator(tight).call(invert, v), np.eye(n), atol=1e-3)
