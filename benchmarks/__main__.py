"""Times xlinalg beside its peers, checks each answer, and writes JSON and a plot."""

from __future__ import annotations

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

from benchmarks import report
from benchmarks.harness import DTYPES, Selection

_PREFIX = "suite_"


def main(arguments: list[str] | None = None) -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    suites = [m.name.removeprefix(_PREFIX) for m in modules if m.name.startswith(_PREFIX)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(suites)}")
    parser.add_argument("--call", nargs="+", default=[], help="only these, such as eigh")
    parser.add_argument("--shape", nargs="+", default=[], type=shape, help="only these: 8192x32")
    parser.add_argument("--dtype", nargs="+", default=[], choices=DTYPES, help="only these")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"), help="a folder")
    options = parser.parse_args(arguments)
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no suite is called {unknown.pop()!r}: expected {', '.join(suites)}")

    # JAX would otherwise take most of the GPU's memory from the others.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.3")
    selection = Selection(tuple(options.call), tuple(options.shape), tuple(options.dtype))
    results = report.Results(options.output)
    for suite in options.suites or suites:
        for row in importlib.import_module(f"benchmarks.{_PREFIX}{suite}").run(selection):
            print(report.line(suite, row), flush=True)
            results.add(suite, row)
    if not results.rows:
        parser.error("no cell that can run on this machine matches the selection")
    results.plot()
    print(f"Wrote results.json and results.svg in {options.output}")


def shape(text: str) -> tuple[int, int]:
    batch, n = text.split("x")
    return int(batch), int(n)


if __name__ == "__main__":
    main()
