"""Gradients in 80 digits, for a stack exactly as it is stored."""

import functools

import mpmath
import numpy as np

from tests.support.matrices import hermitian_part

_DIGITS = 80


def of_function(stack, weights, func, *, hermitian):
    """Of Re <weights, func(a)>, where `func` takes mpmath's numbers."""

    def quotient(k, w, i, j):
        x, y = w[i], w[j] + 1e-22 * (abs(w[j]) + 1e-22)
        return (func(x) - func(y)) / (x - y)

    return _gradients(stack, weights, quotient, hermitian)


def of_projectors(stack, weights, factors, *, hermitian):
    """Of Re <weights, the sum of factors[i] times the projector of the i-th least eigenvalue>."""
    factors = np.broadcast_to(factors, stack.shape[:-1]).tolist()

    def quotient(k, w, i, j):
        rise = factors[k][i] - factors[k][j]
        return rise and rise / (w[i] - w[j])

    return _gradients(stack, weights, quotient, hermitian)


def _gradients(stack, weights, quotient, hermitian):
    gradients = np.empty(stack.shape, complex)
    with mpmath.workdps(_DIGITS):
        for k, a in enumerate(stack):
            w, v, inverse = _decomposed(tuple(map(tuple, a.tolist())), hermitian)
            pulled = v.H * mpmath.matrix(weights.tolist()) * inverse.H
            for i, j in np.ndindex(a.shape):
                pulled[i, j] *= mpmath.conj(quotient(k, w, i, j))
            gradients[k] = (inverse.H * pulled * v.H).tolist()
    gradients = hermitian_part(gradients) if hermitian else gradients
    return gradients if np.iscomplexobj(stack) else gradients.real


@functools.lru_cache(maxsize=256)
def _decomposed(rows, hermitian):
    """In ascending order of the real parts."""
    if hermitian:
        w, v = mpmath.eigh(mpmath.matrix(rows))
        return list(w), v, v.H
    w, v = mpmath.eig(mpmath.matrix(rows))
    w, v = mpmath.eig_sort(w, ER=v)
    return w, v, v**-1
