"""The soak's trials of the matrix functions, in the form that trials.py describes."""

import numpy as np

import xlinalg
from tests.support import matrix_functions


def _trial(name, run, given):
    a = matrix_functions.tamed(name, given)
    x = run.solve(getattr(xlinalg, name), a)
    errors = matrix_functions.errors(name, a, x) / matrix_functions.BOUND
    return errors, lambda one: matrix_functions.assert_accurate(name, one(a), one(x))


def sqrtm(run, a):
    return _trial("sqrtm", run, a)


def logm(run, a):
    return _trial("logm", run, a)


def expm(run, a):
    return _trial("expm", run, a)


def inverse_basis(run, a):
    """What `funm` adds to `eig`. A basis may fail only if it is as dependent as promised."""
    xp, n = run.xp, run.n
    v = run.solve(xlinalg.eig, a)[1]
    inverse, eps = run.solve(matrix_functions.invert_basis, v), np.finfo(v.dtype).eps
    v, inverse = v.astype(complex), inverse.astype(complex)
    residuals, size = (xp.linalg.norm(x, 1, (1, 2)) for x in (v @ inverse - xp.eye(n), inverse))
    values = run.solve(xlinalg.svdvals, v)
    independence = values[:, -1] / values[:, 0] / (2 * eps ** (2 / 3))
    errors = xp.where(xp.isnan(size), independence, residuals / (20 * n * eps * size))

    def judge(one):
        raise AssertionError(f"the inverse has norm {one(size)}, at singular values {one(values)}")

    return errors, judge
