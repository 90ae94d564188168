"""The soak's trials of the SVD and its kin. They cut the models' matrices tall or wide."""

import xlinalg
from tests.support import singular
from xlinalg._decompositions.svd import jacobi


def _cut(run, a):
    short = int(run.rng.choice([run.n, run.rng.integers(run.n) + 1]))
    return a[:, :short] if run.rng.integers(2) else a[:, :, -short:]


def _judged(errors):
    return errors / singular.BOUND, lambda one: singular.assert_within_bound(one(errors))


def svd(run, a, route=None):
    a, full = _cut(run, a), bool(run.rng.integers(2))
    factors = run.solve(xlinalg.svd, a, full_matrices=full, route=route)
    return _judged(singular.svd_error(a, *factors))


def jacobi_svd(run, a):
    is_served = run.target.device and run.n <= jacobi.LARGEST_ORDER
    return svd(run, a, "one_sided_jacobi" if is_served else None)


def svdvals(run, a):
    a = _cut(run, a)
    u, reference, vh = run.solve(xlinalg.svd, a, full_matrices=False)
    errors = singular.value_error(a, run.solve(xlinalg.svdvals, a), reference)
    return _judged(run.xp.maximum(errors, singular.svd_error(a, u, reference, vh)))


def polar(run, a):
    a, side = _cut(run, a), str(run.rng.choice(["right", "left"]))
    return _judged(singular.polar_error(a, *run.solve(xlinalg.polar, a, side=side), side))


def pinv(run, a):
    a = _cut(run, a)
    return _judged(singular.pinv_error(a, run.solve(xlinalg.pinv, a)))
