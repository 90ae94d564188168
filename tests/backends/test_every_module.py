"""Each instantiation runs once, since a compiler's fault can spoil one and spare the others."""

import functools

import pytest

import xlinalg
from tests.support import accuracy, forms, general_pencils, matrices, matrix_functions, singular
from tests.support.instantiations import ALL_CALLS, covering_calls

DISTINCT_MATRICES = 3


@pytest.mark.gpu
@pytest.mark.parametrize("name", ALL_CALLS)
def test_every_module_gives_right_answers(kernels, rng, dtype, name):
    xp = kernels.device.xp
    for _, batch, n in covering_calls(kernels.device.facts, dtype, [name]):
        a = matrices.gaussian(rng, (min(batch, DISTINCT_MATRICES), n, n), dtype)
        a = matrices.hermitian_part(a) if name in ("eigh", "eigvalsh", "pencil", "two_stage") else a
        a = matrix_functions.tamed(name, a) if name in ("sqrtm", "expm") else a
        original = xp.arange(batch) % len(a)
        results = solve(name, kernels.put(a)[original], xp)
        assert all((result == result[original]).all() for result in results), (batch, n)
        CHECKS[name](a, *(kernels.get(result[: len(a)]) for result in results))


def solve(name, a, xp):
    if name == "pencil":
        w, v = xlinalg.eigh(a, 4 * xp.eye(a.shape[-1], dtype=a.dtype))
        return 4 * w, 2 * v
    function, options = ALL_CALLS[name]
    if options.get("with_b"):
        options = {"b": right_side(a), "homogeneous_eigvals": True} | options
        del options["with_b"]
    results = function(a, **options)
    return results if isinstance(results, tuple) else [results]


def right_side(a):
    """The b of a general pencil."""
    return a[:, ::-1].swapaxes(1, 2)


def assert_pencil(a, *results):
    general_pencils.assert_solved(a, right_side(a), *results)


def assert_both_sides(a, w, left, right):
    accuracy.assert_eig(a, w, left, left=True)
    accuracy.assert_eig(a, w, right)


CHECKS = {
    "eigh": accuracy.assert_eigh,
    "eigvalsh": accuracy.assert_eigvalsh,
    "two_stage": accuracy.assert_eigh,
    "pencil": accuracy.assert_eigh,
    "eig": assert_both_sides,
    "eigvals": accuracy.assert_eigvals,
    "eig_pencil": assert_pencil,
    "eigvals_pencil": assert_pencil,
    "schur": forms.assert_schur,
    "sorted": forms.assert_schur,
    "hessenberg": forms.assert_hessenberg,
    "svd": singular.assert_svd,
    "jacobi_svd": singular.assert_svd,
    "polar": lambda *factors: singular.assert_within_bound(singular.polar_error(*factors)),
    "sqrtm": functools.partial(matrix_functions.assert_accurate, "sqrtm"),
    "expm": functools.partial(matrix_functions.assert_accurate, "expm"),
}
