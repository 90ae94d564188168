"""Turns rows into lines of text, JSON and a plot."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path

from benchmarks.harness import DTYPES, Row
from xlinalg._reports.configuration import configuration


def line(suite: str, row: Row) -> str:
    text = (
        f"{suite:10}{row.call:26}{row.batch:>9} x {row.n:<5}{row.dtype:11}{row.ours:9.3f} ms"
        f"{row.ratio:8.2f}x {row.fastest_peer} ({row.peers[row.fastest_peer]:.4g} ms)"
    )
    if row.target is None:
        return text
    return f"{text}, target {row.target:.3g}x {'met' if row.ratio >= row.target else 'MISSED'}"


class Results:
    """The rows so far. The file is rewritten for each, so an interrupted run loses nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows: list[tuple[str, Row]] = []
        self.configuration = str(configuration()).splitlines()

    def add(self, suite: str, row: Row) -> None:
        self.rows.append((suite, row))
        rows = [{"suite": s, **dataclasses.asdict(r), "ratio": r.ratio} for s, r in self.rows]
        self.folder.mkdir(parents=True, exist_ok=True)
        text = json.dumps({"configuration": self.configuration, "rows": rows}, indent=1)
        (self.folder / "results.json").write_text(text)

    def plot(self) -> None:
        plot([row for _, row in self.rows], self.folder / "results.svg")


def plot(rows: list[Row], path: Path) -> None:
    """A line for each call and shape, with a mark at each dtype's ratio."""
    from matplotlib.figure import Figure

    def label(row: Row) -> str:
        return f"{row.call}  {row.batch:,} x {row.n}"

    places = {text: place for place, text in enumerate(dict.fromkeys(map(label, rows)))}
    figure = Figure(figsize=(7.5, 1.2 + 0.24 * len(places)), layout="constrained")
    axes = figure.subplots()
    for dtype, marker in zip(DTYPES, "osD^", strict=True):
        if points := [(r.ratio, places[label(r)]) for r in rows if r.dtype == dtype]:
            axes.scatter(*zip(*points, strict=True), s=22, marker=marker, label=dtype, zorder=3)
    axes.axvline(1, color="gray", linewidth=1)
    axes.set(xscale="log", xlabel="the fastest peer's time over xlinalg's")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(list(places.values()), list(places))
    axes.set_ylim(len(places) - 0.5, -0.5)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, frameon=False, columnspacing=1)
    figure.savefig(path, metadata={"Date": None})
