"""The soak's trials of `eig(a, b)`. They give each of the models' matrices a b."""

import numpy as np

import xlinalg
from tests.soak import models
from tests.support import general_pencils as checks


def _solve(run, function, a, **options):
    """A quarter of the cases have one b for the whole stack."""
    b = models.stack(run.xp, run.seed + 1, models.MASSES, len(a), run.n, a.dtype)
    b = b[run.xp.asarray(run.rng.permutation(len(a)))]
    options["homogeneous_eigvals"] = True
    if run.rng.integers(4):
        return b, run.solve(function, a, b, **options)
    return run.xp.broadcast_to(b[0], a.shape), run.solve(
        function, a, b=run.target.put(b[0]), **options
    )


def _errors(a, b, w, vectors, *more):
    errors = np.maximum(
        checks.incompleteness(a, b, w), ~checks.is_well_formed(a, w, *vectors) * 1e9
    )
    for error in more:
        errors = np.maximum(errors, error)
    return errors / checks.BOUND


def eig_pencil(run, a):
    b, (w, left, right) = _solve(run, xlinalg.eig, a, left=True)
    residuals = checks.residual(a, b, w, left, left=True), checks.residual(a, b, w, right)
    return _errors(a, b, w, (left, right), *residuals), lambda one: checks.assert_solved(
        *map(one, (a, b, w, left, right))
    )


def eigvals_pencil(run, a):
    b, w = _solve(run, xlinalg.eigvals, a)
    k = int(run.rng.integers(run.n))
    errors = _errors(a, b, w, (), checks.value_error(a, b, w, slice(k, k + 1)))
    return errors, lambda one: checks.assert_solved(*map(one, (a, b, w)))
