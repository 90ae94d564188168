"""Cuts the soak into seeded cases, and runs one."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from tests.soak import models
from tests.soak.trials import TRIALS

SMALL_COUNT, LARGE_COUNT = 10**8, 10**6
SMALL_ORDERS = tuple(range(2, 33))
LARGE_ORDERS = (
    *range(33, 51),
    56,
    63,
    64,
    65,
    72,
    80,
    96,
    97,
    100,
    128,
    129,
    160,
    200,
    257,
    385,
    600,
    800,
)
# A short stack takes other kernels and launch shapes than a long one.
_SHORT_LENGTHS = (1, 3, 20, 100)
_SHORT_CALLS = 16
_MOST_FAULTS_OF_A_CASE = 20


class Case(NamedTuple):
    trial: str
    dtype: str
    n: int
    batch: int
    length: int
    """The matrices in one call."""
    seed: int

    def __str__(self):
        return "-".join(map(str, self))


def _counts(orders, total, power):
    """Fewer of the larger orders, so that each order costs about the same."""
    weights = [max(n, 4) ** -power for n in orders]
    return {n: total * weight / sum(weights) for n, weight in zip(orders, weights, strict=True)}


def plan(share, seed, most_entries, orders=None, dtypes="fdFD", trials=TRIALS):
    """The cases for a share of the whole soak. None has more than `most_entries` entries."""
    rng = np.random.default_rng(seed)
    counts = _counts(SMALL_ORDERS, SMALL_COUNT, 3) | _counts(LARGE_ORDERS, LARGE_COUNT, 3)
    whole_weight = 4 * sum(trial.weight for trial in TRIALS.values())
    for n, dtype, name in itertools.product(orders or counts, dtypes, trials):
        count = math.ceil(share * counts[n] * TRIALS[name].weight / whole_weight)
        length = int(rng.choice(_SHORT_LENGTHS))
        short = min(_SHORT_CALLS * length, count // 4)
        step = max(1, most_entries // n**2)
        stacks = [(min(step, count - start), step) for start in range(short, count, step)]
        for batch, each in [*stacks, (short, length)]:
            if batch:
                yield Case(name, np.dtype(dtype).name, n, batch, each, int(rng.integers(2**31)))


class Run:
    """What a trial needs of its case."""

    def __init__(self, target, case):
        self.target, self.n, self.seed, self._length = target, case.n, case.seed, case.length
        self.xp = target.device.xp if target.is_real_gpu else np
        self.rng = np.random.default_rng(case.seed)
        # The host's route is LAPACK on either triangle, and cannot be held to the other's luck.
        self.triangles = "LU" if target.device is None else "L"

    def solve(self, function, *operands, **options):
        pieces = []
        for start in range(0, len(operands[0]), self._length):
            given = (self.target.put(x[start : start + self._length]) for x in operands)
            pieces.append(function(*given, errors="nan", **options))
        if not isinstance(pieces[0], tuple):
            return self._joined(pieces)
        return tuple(map(self._joined, zip(*pieces, strict=True)))

    def _joined(self, pieces):
        return self.xp.asarray(pieces[0] if len(pieces) == 1 else self.xp.concatenate(pieces))


class Outcome(NamedTuple):
    excused: int
    """Matrices over the flat bound, and within what LAPACK's own error allows."""
    faults: list
    """The index, the matrix and the reason, for each wrong answer or failure."""


def run_case(target, case):
    run, trial = Run(target, case), TRIALS[case.trial]
    a = models.stack(run.xp, case.seed, trial.models, case.batch, case.n, case.dtype)
    with np.errstate(all="ignore"):
        errors, judge = trial.run(run, a)
        excused, faults = 0, []
        for k in np.flatnonzero(~(target.get(errors) <= 1)).tolist():
            try:
                judge(lambda x, k=k: target.get(x[k]))
                excused += 1
            except AssertionError as error:
                reason = f"{float(errors[k]):.3g} times the bound. {error}"
                faults.append((k, target.get(a[k]), reason))
                if len(faults) == _MOST_FAULTS_OF_A_CASE:
                    break
    return Outcome(excused, faults)
