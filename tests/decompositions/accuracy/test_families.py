"""Method x dtype x matrix family x orders on both sides of each change of method."""

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, forms, matrices

pytestmark = pytest.mark.slow

# Orders that run everywhere, and those that the emulator would take too long for.
ORDERS = {
    "tiny": ([2, 3], [1, 4]),
    "small": ([5, 8, 13], [6, 7, 9, 12, 16]),
    "warp": ([32], [17, 24, 25, 31]),
    "block": ([33], [48, 64, 65, 100]),
    "large": ([], [128, 129, 257]),
}
orders = pytest.mark.parametrize("orders", ORDERS.values(), ids=ORDERS)


def check_each(families, check, a, *results):
    for k, name in enumerate(families):
        try:
            check(a[k], *(result[k] for result in results))
        except AssertionError as error:
            error.add_note(f"family {name}, n = {a.shape[-1]}")
            raise


@orders
def test_hermitian(hermitian_route, dtype, orders, rng):
    for n in hermitian_route.orders(*orders):
        families = matrices.hermitian_families(rng, n, dtype)
        a = np.stack(list(families.values()))
        check_each(families, accuracy.assert_eigh, a, *hermitian_route(xlinalg.eigh, a))
        check_each(families, accuracy.assert_eigvalsh, a, hermitian_route(xlinalg.eigvalsh, a))


@orders
def test_general(general_route, dtype, orders, rng):
    for n in general_route.orders(*orders):
        families = matrices.general_families(rng, n, dtype)
        a = np.stack(list(families.values()))
        check_each(families, accuracy.assert_eig, a, *general_route(xlinalg.eig, a))
        check_each(families, accuracy.assert_eigvals, a, general_route(xlinalg.eigvals, a))


@orders
def test_schur(schur_route, dtype, orders, rng):
    for n in schur_route.orders(*orders):
        families = matrices.general_families(rng, n, dtype)
        a = np.stack(list(families.values()))
        check_each(families, forms.assert_schur, a, *schur_route(xlinalg.schur, a))
        t, z, count = schur_route(xlinalg.schur, a, sort="lhp")
        check_each(families, forms.assert_schur, a, t, z)
        # A swap can move a defective eigenvalue across the axis, in LAPACK too.
        sound = np.isin(list(families), ["gaussian", "cyclic", "unitary", "skew", "huge", "tiny"])
        forms.assert_schur(a[sound], t[sound], z[sound], count[sound])


@orders
def test_hessenberg(hessenberg_route, dtype, orders, rng):
    for n in hessenberg_route.orders(*orders):
        families = matrices.general_families(rng, n, dtype)
        a = np.stack(list(families.values()))
        check_each(
            families,
            forms.assert_hessenberg,
            a,
            *hessenberg_route(xlinalg.hessenberg, a, calc_q=True),
        )


@pytest.mark.parametrize("n", [3, 8, 13])
def test_long_stacks_of_small_integers(target, dtype, n, rng):
    """They are full of exact zeros, ties and defective eigenvalues."""
    batch = 20_000 if target.is_real_gpu else 2000 // n**2
    a = (rng.integers(-1, 2, (batch, n, n)) * (rng.random((batch, n, n)) < 2 / n)).astype(dtype)
    accuracy.assert_eig(a, *target.call(xlinalg.eig, a))
    accuracy.assert_eigh(a + a.mT, *target.call(xlinalg.eigh, a + a.mT))
