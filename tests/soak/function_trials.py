"""The soak's trials of `sqrtm`, `logm` and `expm`, in the form that trials.py describes."""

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
