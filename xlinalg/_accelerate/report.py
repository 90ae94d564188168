"""Counts the calls that were served and passed on."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from xlinalg._reports.tables import Report, Table


class Outcome(NamedTuple):
    function: str
    is_served: bool
    detail: str
    """Where it was solved, or why it was passed on."""


@dataclasses.dataclass(slots=True)
class Tally:
    calls: int = 0
    seconds: float = 0.0


def report_of(tallies: dict[Outcome, Tally]) -> Report:
    counted = [pair for pair in tallies.copy().items() if pair[1].calls]
    counted.sort(key=lambda pair: -pair[1].seconds)
    tables = []
    for is_served, title, detail in (
        (True, "Served by xlinalg", "on"),
        (False, "Passed on", "why"),
    ):
        chosen = [(outcome, tally) for outcome, tally in counted if outcome.is_served == is_served]
        rows = [(o.function, f"{t.calls:,}", f"{t.seconds:.3f}", o.detail) for o, t in chosen]
        calls = sum(tally.calls for _, tally in chosen)
        head = ("function", "calls", "seconds", detail) if rows else ("none",)
        tables.append(Table(f"{title}: {calls:,} call{'s' * (calls != 1)}", [head, *rows]))
    return Report(*tables)
