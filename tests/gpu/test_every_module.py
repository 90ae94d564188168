"""Each instantiation runs once, since a compiler's fault can spoil one and spare the others."""

import pytest

import xlinalg
from tests.support import accuracy, matrices
from tests.support.instantiations import PROBLEMS, covering_calls

DISTINCT_MATRICES = 3


@pytest.mark.gpu
@pytest.mark.parametrize("problem", PROBLEMS, ids=["eigh", "eigvalsh", "pencil", "eig", "eigvals"])
def test_every_module_gives_right_answers(kernels, rng, dtype, problem):
    xp = kernels.device.xp
    for _, batch, n in covering_calls(kernels.device.facts, dtype, [problem]):
        a = matrices.gaussian(rng, (min(batch, DISTINCT_MATRICES), n, n), dtype)
        a = matrices.hermitian_part(a) if problem.hermitian else a
        original = xp.arange(batch) % len(a)
        results = solve(problem, kernels.put(a)[original], xp)
        assert all((result == result[original]).all() for result in results), (batch, n)
        check(problem, a, *(kernels.get(result[: len(a)]) for result in results))


def solve(problem, a, xp):
    if not problem.hermitian:
        return xlinalg.eig(a, left=True) if problem.right else [xlinalg.eigvals(a)]
    if problem.generalized:
        w, v = xlinalg.eigh(a, 4 * xp.eye(a.shape[-1], dtype=a.dtype))
        return 4 * w, 2 * v
    return xlinalg.eigh(a) if problem.right else [xlinalg.eigvalsh(a)]


def check(problem, a, w, *vectors):
    if problem.hermitian:
        (accuracy.assert_eigh if vectors else accuracy.assert_eigvalsh)(a, w, *vectors)
    elif vectors:
        accuracy.assert_eig(a, w, vectors[0], left=True)
        accuracy.assert_eig(a, w, vectors[1])
    else:
        accuracy.assert_eigvals(a, w)
