"""On every route, a failed matrix is named or given NaN, and its neighbours do not notice."""

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, matrices

ORDERS = [3, 8, 33], [2, 32, 130]


def check_failure(route, function, a, poison):
    clean = route(function, a)
    a[1, 2, -1, 0] = poison
    before = a.copy()
    with pytest.raises(np.linalg.LinAlgError, match=r"\(1, 2\)"):
        route(function, a)
    for options in ({"errors": "nan"}, {"check_finite": False}):
        results = route(function, a, **options)
        pairs = zip(results, clean, strict=True) if isinstance(clean, tuple) else [(results, clean)]
        for result, expected in pairs:
            assert np.isnan(result[1, 2]).all()
            assert np.isfinite(result[0]).all()
            if not route.method.waits:
                np.testing.assert_array_equal(result[0], expected[0])
                np.testing.assert_array_equal(result[1, :2], expected[1, :2])
    np.testing.assert_array_equal(a, before)
    return results


@pytest.mark.parametrize(("dtype", "poison"), [("float32", np.nan), ("complex128", np.inf)])
def test_hermitian_matrix_that_is_not_finite(hermitian_route, dtype, poison, rng):
    for n in hermitian_route.orders(*ORDERS):
        a = matrices.hermitian_part(matrices.gaussian(rng, (2, 3, n, n), dtype))
        check_failure(hermitian_route, xlinalg.eigvalsh, a.copy(), poison)
        w, v = check_failure(hermitian_route, xlinalg.eigh, a, poison)
        accuracy.assert_eigh(a[:, :2], w[:, :2], v[:, :2])


@pytest.mark.parametrize(("dtype", "poison"), [("float32", -np.inf), ("complex128", np.nan)])
def test_general_matrix_that_is_not_finite(general_route, dtype, poison, rng):
    for n in general_route.orders(*ORDERS):
        a = matrices.gaussian(rng, (2, 3, n, n), dtype)
        check_failure(general_route, xlinalg.eigvals, a.copy(), poison)
        w, v = check_failure(general_route, xlinalg.eig, a, poison)
        accuracy.assert_eig(a[:, :2], w[:, :2], v[:, :2])


@pytest.mark.parametrize("lower", [True, False])
def test_the_other_triangle_is_not_read(hermitian_route, lower, rng):
    for n in hermitian_route.orders(*ORDERS):
        a = matrices.hermitian_part(matrices.gaussian(rng, (2, n, n), "complex128"))
        given = np.where(np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T, a, np.nan)
        accuracy.assert_eigh(a, *hermitian_route(xlinalg.eigh, given, lower=lower))
