"""Gradients on hard spectra, against 80 digits and beside torch's own rule.

Wherever torch's is within 1e-3, ours is at most ten times as far off, or within 100 n eps. Two
solvers round differently, so each is judged by its worst result over all orderings of one matrix.
"""

import itertools

import mpmath
import numpy as np
import pytest

import xlinalg
from tests.support import references
from tests.support.libraries import library_fixture
from tests.support.losses import relative_error, with_spectrum
from tests.support.matrices import gaussian, hermitian_part

torch = pytest.importorskip("torch")
library = library_fixture("torch")
N = 4


def _hard_matrices(rng, dtype, hermitian):
    eps, wide, spread = np.finfo(dtype).eps, np.result_type(dtype, float), np.linspace(1, 3, N)

    def rotated(values):
        return with_spectrum(rng, values, wide, normal=hermitian)

    stack = []
    for small in float(eps) ** np.array([0.2, 0.45, 0.7, 0.95]):
        gradings = np.geomspace(1, small, N), [1, 1, 1, small], [1, small, small, small]
        stack += [rotated(spread) * np.sqrt(np.outer(x, x)) for x in gradings]
        stack.append(rotated(np.geomspace(small, 1, N)))
        stack.append(rotated([1, 1 + small, 2, 3]))
        stack.append(rotated([1, 1 + small, 1 + 2 * small, 3]))
        stack.append(np.diag(np.array([10 / small**2, 0, 0, 0], wide)))
        stack[-1][1:, 1:] = rotated(spread[1:])
    stack = np.stack(stack).astype(dtype)
    return hermitian_part(stack) if hermitian else stack


def _by_hand(linalg, hermitian, func):
    def function(a):
        w, v = linalg.eigh(a) if hermitian else linalg.eig(a)
        return (v * func(w)[..., None, :]) @ (v.mH if hermitian else torch.linalg.inv(v))

    return function


def _worst_errors(library, function, stack, weights, expected):
    orders = np.array(list(itertools.permutations(range(N))))
    a, g, right = (x[..., orders[..., None], orders[:, None]] for x in (stack, weights, expected))
    # Outside torch.func, torch refuses a whole stack in which one matrix gets NaN.
    gradient = torch.func.grad(lambda a, g: (function(a) * g.conj()).real.sum())
    return relative_error(library.get(gradient(library.put(a), library.put(g))), right).max(axis=-1)


@pytest.mark.parametrize("hermitian", [True, False], ids=["eigh", "eig"])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_no_worse_than_torchs_rule(library, rng, kind, hermitian):
    stack, weights = _hard_matrices(rng, kind, hermitian), gaussian(rng, (N, N), kind)
    eps = np.finfo(kind).eps

    def errors(function, expected):
        return _worst_errors(library, function, stack, weights, expected)

    def assert_no_worse(ours, theirs, among=True):
        binding = (theirs < 1e-3) & among
        assert binding.sum() >= 8
        bound = np.maximum(10 * theirs, 100 * N * eps)
        np.testing.assert_array_less(ours[binding], bound[binding])

    def by_hand(func, expected):
        return [errors(_by_hand(x, hermitian, func), expected) for x in (xlinalg, torch.linalg)]

    for factors in ([0, 1, 4, 9], [0, 0, 0, 1]):
        table = library.put(np.array(factors, kind))
        expected = references.of_projectors(stack, weights, factors, hermitian=hermitian)
        assert_no_worse(*by_hand(lambda w, x=table: x[w.real.argsort().argsort()], expected))

    expected = references.of_function(stack, weights, mpmath.log, hermitian=hermitian)
    ours, theirs = by_hand(torch.log, expected)
    # At a repeated eigenvalue no rule serves a function that is written by hand.
    w = np.sort(np.linalg.eigvals(stack.astype(float)).real)
    assert_no_worse(ours, theirs, (np.diff(w) > 32 * eps * w[:, 1:]).all(axis=1))
    function = xlinalg.funmh if hermitian else xlinalg.funm
    assert_no_worse(errors(lambda a: function(a, torch.log), expected), theirs)
