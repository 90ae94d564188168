"""A small, seeded share of the soak, and proof that each of its trials can fail."""

import numpy as np
import pytest

from tests.soak import cases
from tests.soak.trials import TRIALS
from tests.support import targets

every_trial = pytest.mark.parametrize("trial", TRIALS)


def faults_of(target, planned):
    outcomes = {str(case): cases.run_case(target, case) for case in planned}
    return {name: outcome.faults for name, outcome in outcomes.items() if outcome.faults}


@every_trial
@pytest.mark.usefixtures("both_host_routes")
def test_on_the_host(trial):
    planned = cases.plan(1e-3, 0, 2**18, orders=(2, 3, 4, 7, 16, 32, 40, 65), trials=[trial])
    assert not faults_of(targets.Host(), planned)


@pytest.mark.slow
@every_trial
@pytest.mark.parametrize(
    ("dtype", "rounding"), [("f", {"noise": 1}), ("D", {"noise": 2, "contract": False})]
)
def test_on_the_emulator(trial, dtype, rounding):
    lengths = {4: 1000, 8: 100, 33: 6}
    planned = [cases.Case(trial, dtype, n, batch, batch, n) for n, batch in lengths.items()]
    planned.append(cases.Case(trial, dtype, 8, 24, 3, 0))
    assert not faults_of(targets.emulated(**rounding), planned)


@every_trial
@pytest.mark.parametrize("wrong", [np.nan, 1e18])
def test_a_wrong_value_is_caught(trial, wrong, monkeypatch):
    solve = cases.Run.solve

    def solve_wrongly(*arguments, **options):
        results = solve(*arguments, **options)
        (results[0] if isinstance(results, tuple) else results)[0, -1] = wrong
        return results

    monkeypatch.setattr(cases.Run, "solve", solve_wrongly)
    outcome = cases.run_case(targets.Host(), cases.Case(trial, "float64", 6, 50, 50, 0))
    assert [index for index, *_ in outcome.faults] == [0]


def test_the_whole_soak_has_its_size():
    planned = list(cases.plan(1, 0, 2**23))
    assert sum(case.batch for case in planned if case.n <= 32) >= 10**8
    assert sum(case.batch for case in planned if case.n > 32) >= 10**6
