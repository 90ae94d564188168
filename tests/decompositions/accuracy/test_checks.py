"""The checks of the tests and of the benchmark reject wrong answers."""

import numpy as np
import pytest

import xlinalg
from benchmarks import checks
from tests.support import accuracy, matrices


@pytest.fixture
def solved(rng):
    a = matrices.gaussian(rng, (1, 32, 32), "complex64")
    return a, *xlinalg.eig(a)


@pytest.mark.parametrize("picks", [[0] * 32, [1, *range(1, 32)]], ids=["all", "one"])
def test_a_pair_in_the_place_of_others(solved, picks):
    a, w, v = solved
    accuracy.assert_eig(a, w, v)
    checks.check("eig", a, (w, v))
    with pytest.raises(AssertionError, match="wrong spectrum"):
        accuracy.assert_eig(a, w[:, picks], v[..., picks])
    with pytest.raises(ArithmeticError):
        checks.check("eig", a, (w[:, picks], v[..., picks]))


def test_wrong_values_with_the_right_trace(solved):
    a, w, _ = solved
    accuracy.assert_eigvals(a, w)
    w[0, 1:3] += [100, -100]
    with pytest.raises(AssertionError, match="wrong spectrum"):
        accuracy.assert_eigvals(a, w)
    with pytest.raises(ArithmeticError):
        checks.check("eigvals", a, w)


def test_true_eigenvalues_with_the_right_traces_of_both_powers():
    roots = np.exp(2j * np.pi * np.arange(6) / 6)
    with pytest.raises(AssertionError, match="wrong spectrum"):
        accuracy.assert_eigvals(np.diag(roots), np.tile(roots[::2], 2))
