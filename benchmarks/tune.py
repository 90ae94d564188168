"""Times the entries of the tuning tables beside their alternatives, on this machine's GPU.

Each line gives a shape, and each candidate's time over that of the table's entry. A figure under
one means that this card wants another entry. Every answer that is timed is checked.
"""

from __future__ import annotations

import argparse
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import xlinalg
from benchmarks.checks import check
from benchmarks.harness import DTYPES, gaussian, measure
from xlinalg._backends.gpu.cupy_device import find_gpus
from xlinalg._backends.gpu.schedule import forget_schedules
from xlinalg._decompositions.eigh import small as small_hermitian
from xlinalg._stages import back_transform
from xlinalg._stages.general import small as small_general
from xlinalg._stages.general import tuning


class Trial(NamedTuple):
    call: str
    batch: int
    n: int
    table: dict[Any, Any]
    key: Any
    candidates: dict[str, Any]


def teams(dtype: np.dtype, processors: int) -> Iterator[Trial]:
    for n, row in small_general.TEAMS.items():
        field = f"of_{dtype.itemsize}"
        sizes = (getattr(row, field) // 2, getattr(row, field) * 2)
        others = {
            f"{size} lanes": row._replace(**{field: size}) for size in sizes if 1 <= size <= 32
        }
        yield Trial("eig", 2**23 // n**2, n, small_general.TEAMS, n, others)


def ql_teams(dtype: np.dtype, processors: int) -> Iterator[Trial]:
    table = small_hermitian.VECTOR_TEAMS
    for (n, char), own in table.items():
        sizes = [size for size in (own.lanes // 2, own.lanes * 2) if 2 <= size < min(2 * n, 64)]
        others = {f"{size} lanes": small_hermitian.VectorTeam(size) for size in sizes}
        if char == dtype.char:
            yield Trial("eigh", 2**23 // n**2, n, table, (n, char), others)


def chains(dtype: np.dtype, processors: int) -> Iterator[Trial]:
    names = list(tuning.CHAINS)
    for batch, n in (
        (64, 64),
        (4096, 48),
        (2048, 64),
        (512, 128),
        (256, 256),
        (16, 512),
        (16, 1024),
    ):
        name = tuning.chain_name(dtype, n, batch / processors)
        neighbours = names[max(0, names.index(name) - 1) : names.index(name) + 2]
        others = {other: tuning.CHAINS[other] for other in neighbours if other != name}
        yield Trial("eig", batch, n, tuning.CHAINS, name, others)


def spread_stages(dtype: np.dtype, processors: int) -> Iterator[Trial]:
    table = tuning.SPREAD_ABOVE
    for batch, n in ((64, 256), (64, 512), (16, 1024), (1, 512), (1, 2048)):
        for stage, order in table.items():
            other = {"switched off": n} if n > order else {"switched on": n - 1}
            yield Trial("eig", batch, n, table, stage, other)


def column_orders(dtype: np.dtype, processors: int) -> Iterator[Trial]:
    table = back_transform.COLUMN_ORDERS
    n = table[dtype.char]
    yield Trial("eigh", 2**24 // n**2, n, table, dtype.char, {"products": n - 1})
    yield Trial("eigh", 2**24 // n**2, n + 8, table, dtype.char, {"registers": n + 8})


TABLES = {
    table.__name__: table for table in (teams, ql_teams, chains, spread_stages, column_orders)
}


def _time(trial: Trial, a: Any, entry: Any, wait: Any) -> float:
    with mock.patch.dict(trial.table, {trial.key: entry}):
        forget_schedules()
        milliseconds, result = measure(
            functools.partial(getattr(xlinalg, trial.call), a), wait, seconds=0.02
        )
    forget_schedules()
    check(trial.call, a, result)
    return milliseconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tune", description=__doc__)
    parser.add_argument("--table", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    options, (gpus, why_none) = parser.parse_args(), find_gpus()
    if not gpus:
        parser.error(str(why_none))
    xp, wait = gpus[0].xp, gpus[0].xp.cuda.Device().synchronize
    for name in options.table:
        for dtype in options.dtype:
            for trial in TABLES[name](np.dtype(dtype), gpus[0].facts.processors):
                a = gaussian(xp, trial.batch, trial.n, dtype, hermitian=trial.call == "eigh")
                own = _time(trial, a, trial.table[trial.key], wait)
                ratios = (
                    f"{label} {_time(trial, a, entry, wait) / own:.2f}"
                    for label, entry in trial.candidates.items()
                )
                shape = f"{trial.batch} x {trial.n} {dtype}"
                print(
                    f"{name}[{trial.key!r}] {shape}: {own:.3f} ms; {', '.join(ratios)}", flush=True
                )


if __name__ == "__main__":
    main()
