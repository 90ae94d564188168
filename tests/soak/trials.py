"""The calls that the soak makes. A new solver joins by a row of TRIALS.

A trial solves a stack and checks it where it lies. It returns each matrix's error as a share of
the flat bound, and a function that judges one matrix on the host by the full rule, which may
allow for what LAPACK itself reaches.
"""

import copy
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

import xlinalg
from tests.soak import function_trials, general_pencils, models, singular
from tests.support import accuracy, forms, pencils
from tests.support.calls import method_named, task_of
from xlinalg._engine import routing


def _worst(*errors):
    for error in errors[1:]:
        errors = (np.maximum(errors[0], error),)
    return errors[0]


def _hermitian_call(run, function, *operands, **options):
    lower = bool(run.rng.integers(2))
    unread = run.xp.tri(run.n, k=-1, dtype=bool)
    spoilt = [run.xp.where(unread.T if lower else unread, x.dtype.type(7), x) for x in operands]
    return run.solve(function, *spoilt, lower=lower, **options)


def _pair_errors(run, a, w, v):
    disorder = (w[:, 1:] < w[:, :-1]).any(axis=1) * 1e9
    errors = _worst(accuracy.residual(a, w, v), accuracy.orthogonality(v), disorder)
    return errors / (20 if run.n <= 32 else 4)


def _value_errors(run, a, w, wanted=slice(None)):
    """Against the values of a full solve, which its vectors vouch for."""
    reference, vectors = _hermitian_call(run, xlinalg.eigh, a)
    scale = accuracy.scale_to_one(a.astype(np.result_type(a.dtype, float)))
    norm = np.maximum((abs(a) * scale[:, None, None]).sum(axis=1).max(axis=1), 0.5)
    distance = abs(w * scale[:, None] - reference[:, wanted] * scale[:, None]).max(axis=1)
    bound = (20 if run.n <= 32 else 4) * run.n * np.finfo(a.dtype).eps * norm
    errors = _worst(distance / bound, _pair_errors(run, a, reference, vectors))

    def judge(one):
        accuracy.assert_eigh(one(a), one(reference), one(vectors), run.triangles)
        accuracy.assert_eigvalsh(one(a), one(w), wanted)

    return errors, judge


def _subset(run):
    first = int(run.rng.integers(run.n))
    count = min(run.n - first, int(run.rng.choice([1, 2, run.n // 2 + 1])))
    return (first, first + count - 1), slice(first, first + count)


def eigh(run, a):
    w, v = _hermitian_call(run, xlinalg.eigh, a)
    return _pair_errors(run, a, w, v), lambda one: accuracy.assert_eigh(
        *map(one, (a, w, v)), run.triangles
    )


def eigvalsh(run, a):
    return _value_errors(run, a, _hermitian_call(run, xlinalg.eigvalsh, a))


def eigh_subset(run, a):
    indices, wanted = _subset(run)
    w, v = _hermitian_call(run, xlinalg.eigh, a, subset_by_index=indices)
    errors, judge_values = _value_errors(run, a, w, wanted)

    def judge(one):
        judge_values(one)
        accuracy.assert_eigh(*map(one, (a, w, v)), run.triangles)

    return _worst(errors, _pair_errors(run, a, w, v)), judge


def eigvalsh_subset(run, a):
    indices, wanted = _subset(run)
    w = _hermitian_call(run, xlinalg.eigvalsh, a, subset_by_index=indices)
    return _value_errors(run, a, w, wanted)


def eigh_pencil(run, a):
    """Checked in the standard problem, whose errors grow with b's condition number of nine."""
    pencil_type = int(run.rng.integers(1, 4))
    factor = models.cholesky_factors(run.xp, run.seed, len(a), run.n, a.dtype)
    b = (factor @ factor.mT).astype(a.dtype)
    w, v = _hermitian_call(run, xlinalg.eigh, a, b, type=pencil_type)
    inverse = run.xp.linalg.inv(factor) if pencil_type != 2 else None
    congruence = inverse if pencil_type == 1 else factor.mT
    y = ((inverse if pencil_type == 3 else factor.mT) @ v).astype(v.dtype)
    errors = _worst(
        accuracy.residual(congruence @ a @ congruence.mT, w, y), accuracy.orthogonality(y)
    )
    return errors / (20 + 4 * 9), lambda one: pencils.assert_definite_pencil(
        *map(one, (a, b, w, v)), pencil_type
    )


def eigh_two_stage(run, a):
    """The trials above by the method of the largest orders, where that can be forced."""
    task = task_of(xlinalg.eigh, a.dtype, run.n, len(a))
    if routing.refusal(method_named("eigh", "two_stage"), run.target.device, task):
        return eigh(run, a)
    forced = copy.copy(run)
    forced.solve = functools.partial(run.solve, route="two_stage")
    return (eigh, eigvalsh, eigh_subset, eigh_pencil)[run.seed % 4](forced, a)


def _general_errors(a, w, v=None):
    if a.dtype.kind == "f":
        mirrored = np.roll(w, 1, axis=1).conj()
        starts_pair = np.roll(w.imag > 0, 1, axis=1)
        unpaired = ((starts_pair != (w.imag < 0)) | (starts_pair & (w != mirrored))).any(axis=1)
    else:
        unpaired = np.zeros_like(w[:, 0].real)
    errors = _worst(accuracy.incompleteness(a, w, points=1), unpaired * 1e9)
    return (errors if v is None else _worst(errors, _vector_errors(a, w, v))) / 20


def _vector_errors(a, w, v):
    lengths = (abs(v.astype(complex)) ** 2).sum(axis=1)
    stretch = abs(lengths - 1).max(axis=1) / (a.shape[-1] * np.finfo(v.dtype).eps)
    return _worst(accuracy.residual(a, w, v), stretch)


def eig(run, a, balance=True):
    w, v = run.solve(xlinalg.eig, a, balance=balance)
    # Only our own kernels promise the flat bound without balancing.
    lenient = balance or run.target.device is None
    return _general_errors(a, w, v), lambda one: accuracy.assert_eig(
        *map(one, (a, w, v)), balance=lenient
    )


def eig_unbalanced(run, a):
    return eig(run, a, balance=False)


def eig_left(run, a):
    w, left, right = run.solve(xlinalg.eig, a, left=True)

    def judge(one):
        accuracy.assert_eig(*map(one, (a, w, right)))
        accuracy.assert_eig(*map(one, (a, w, left)), left=True)

    of_left = _vector_errors(a.conj().mT, w.conj(), left) / 20
    return _worst(_general_errors(a, w, right), of_left), judge


def eigvals(run, a):
    w = run.solve(xlinalg.eigvals, a)
    return _general_errors(a, w), lambda one: accuracy.assert_eigvals(one(a), one(w))


def _form_errors(a, form, basis, is_right):
    return _worst(forms.factor_error(a, form, basis) / 20, ~is_right * 1e9)


def schur(run, a):
    results = run.solve(xlinalg.schur, a)
    errors = _form_errors(a, *results, forms.is_schur(results[0]))
    return errors, lambda one: forms.assert_schur(*map(one, (a, *results)))


def schur_sorted(run, a):
    """A swap can move an ill-conditioned eigenvalue across the axis, so the order is checked only
    where the count is not that of the unsorted form."""
    t, z, count = run.solve(xlinalg.schur, a, sort="lhp")
    expected = (run.solve(xlinalg.schur, a)[0].diagonal(0, 1, 2).real < 0).sum(axis=1)

    def judge(one):
        if one(count) >= 0:
            forms.assert_schur(*map(one, (a, t, z)))
            if one(count) == one(expected) or forms.left_half_error(one(t), one(count)) <= 20:
                return
        assert_lapack_cannot_sort(one(a))

    return _form_errors(a, t, z, forms.is_schur(t) & (count == expected)), judge


def assert_lapack_cannot_sort(a):
    try:
        scipy.linalg.schur(a, sort="lhp")
    except np.linalg.LinAlgError:
        return
    raise AssertionError("not sorted, and LAPACK sorts it")


def hessenberg(run, a):
    results = run.solve(xlinalg.hessenberg, a, calc_q=True)
    errors = _form_errors(a, *results, forms.is_hessenberg(results[0]))
    return errors, lambda one: forms.assert_hessenberg(*map(one, (a, *results)))


class Trial(NamedTuple):
    run: Callable
    models: tuple
    weight: int
    """Its share of the matrices."""


TRIALS = {
    trial.run.__name__: trial
    for trial in (
        Trial(eigh, models.HERMITIAN, 6),
        Trial(eigvalsh, models.HERMITIAN, 2),
        Trial(eigh_subset, models.HERMITIAN, 1),
        Trial(eigvalsh_subset, models.HERMITIAN, 1),
        Trial(eigh_pencil, models.HERMITIAN, 2),
        Trial(eigh_two_stage, models.HERMITIAN, 2),
        Trial(eig, models.GENERAL, 3),
        Trial(eig_unbalanced, models.GENERAL, 1),
        Trial(eig_left, models.GENERAL, 1),
        Trial(eigvals, models.GENERAL, 2),
        Trial(general_pencils.eig_pencil, models.GENERAL, 2),
        Trial(general_pencils.eigvals_pencil, models.GENERAL, 1),
        Trial(schur, models.GENERAL, 1),
        Trial(schur_sorted, models.GENERAL, 1),
        Trial(hessenberg, models.GENERAL, 1),
        Trial(singular.svd, models.GENERAL, 3),
        Trial(singular.jacobi_svd, models.GENERAL, 1),
        Trial(singular.svdvals, models.GENERAL, 1),
        Trial(singular.polar, models.GENERAL, 1),
        Trial(singular.pinv, models.GENERAL, 1),
        Trial(function_trials.sqrtm, models.GENERAL, 1),
        Trial(function_trials.logm, models.GENERAL, 1),
        Trial(function_trials.expm, models.GENERAL, 1),
        Trial(function_trials.inverse_basis, models.GENERAL, 1),
    )
}
