"""The headline grid: `eigh` and `eig` of Gaussian CuPy stacks beside every peer."""

from collections.abc import Iterator

from benchmarks import grids
from benchmarks.cells import run_cells
from benchmarks.harness import Row, Selection


def run(selection: Selection) -> Iterator[Row]:
    return run_cells(grids.SMALL + grids.HERMITIAN + grids.GENERAL, selection)
