import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests.support import matrices, pencils


@pytest.mark.parametrize("pencil_type", [1, 2, 3])
@pytest.mark.parametrize("n", [1, 3, 6, 32, 40, 150])
def test_types_and_subsets(solve, rng, n, pencil_type):
    if solve.is_emulated and n not in (6, 40):
        pytest.skip("the reduction's own tests cover the other orders")
    for dtype in solve.dtypes(emulated="D" if n == 6 else "d"):
        a, b = pencils.hermitian(rng, (2, n, n), dtype), pencils.definite(rng, (2, n, n), dtype)
        w, v = solve(xlinalg.eigh, a, b, type=pencil_type)
        pencils.assert_definite_pencil(a, b, w, v, pencil_type)
        options = {"type": pencil_type, "subset_by_index": (n // 2, n - 1)}
        w, v = solve(xlinalg.eigh, a, b, **options)
        pencils.assert_definite_pencil(a, b, w, v, pencil_type, slice(n // 2, n))
        tolerance = 20 * n * np.finfo(dtype).eps * abs(w).max()
        np.testing.assert_allclose(solve(xlinalg.eigvalsh, a, b, **options), w, atol=tolerance)


@pytest.mark.parametrize(
    ("a_batch", "b_batch"), [((3,), ()), ((), (3,)), ((2, 1), (3,)), ((2, 3), (1, 1))]
)
def test_batches_broadcast(solve, rng, a_batch, b_batch):
    a = pencils.hermitian(rng, (*a_batch, 6, 6), complex)
    b = pencils.definite(rng, (*b_batch, 6, 6), np.float32)
    w, v = solve(xlinalg.eigh, a, b)
    assert w.shape == (*np.broadcast_shapes(a_batch, b_batch), 6)
    pencils.assert_definite_pencil(a, b, w, v)


@pytest.mark.parametrize("n", [6, 40])
def test_a_b_that_is_not_definite_is_named(solve, rng, n):
    (dtype, *_) = solve.dtypes(emulated="D" if n == 6 else "d")
    a, b = pencils.hermitian(rng, (n, n), dtype), pencils.definite(rng, (2, 2, n, n), dtype)
    b[0, 1], b[1, 0, -1, -1] = 1, 0
    for function in (xlinalg.eigh, xlinalg.eigvalsh):
        with pytest.raises(xlinalg.LinAlgError, match="not positive definite") as caught:
            solve(function, a, b)
        assert caught.value.indices == ((0, 1), (1, 0))
    w, v = solve(xlinalg.eigh, a, b, errors="nan")
    good = np.eye(2, dtype=bool)
    assert np.isnan(w[~good]).all()
    assert np.isnan(v[~good]).all()
    pencils.assert_definite_pencil(a, b[good], w[good], v[good])


@pytest.mark.parametrize("n", [6, 40])
def test_eigenvalues_beyond_the_range_are_no_finite_numbers(solve, rng, n):
    (dtype, *_) = solve.dtypes(emulated="D" if n == 6 else "d")
    extreme = np.finfo(dtype).max ** 0.75
    a, b = pencils.hermitian(rng, (n, n), dtype), pencils.definite(rng, (n, n), dtype)
    assert not np.isfinite(solve(xlinalg.eigh, a * extreme, b / extreme, errors="nan")[0]).any()


@pytest.mark.parametrize("name", ["lapack_dgbal01", "lund"])
def test_public_pencils(solve, name):
    stored = matrices.collection("pencils")
    for dtype in solve.dtypes(emulated="d"):
        a, b = (stored[f"{name}__{operand}"].astype(dtype) for operand in "ab")
        w, v = solve(xlinalg.eigh, a, b)
        pencils.assert_definite_pencil(a, b, w, v)
        tolerance = 20 * len(a) * np.finfo(dtype).eps * abs(w).max()
        np.testing.assert_allclose(w, scipy.linalg.eigvalsh(a, b), atol=tolerance)


def test_a_public_pencil_whose_mass_is_singular(solve):
    stored = matrices.collection("pencils")
    stiffness, mass = stored["bcsst01__a"], stored["bcsst01__b"]
    with pytest.raises(xlinalg.LinAlgError, match="b is not positive definite"):
        solve(xlinalg.eigh, stiffness, mass)
    pencils.assert_definite_pencil(mass, stiffness, *solve(xlinalg.eigh, mass, stiffness))
