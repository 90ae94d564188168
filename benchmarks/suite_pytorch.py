"""The grid on which PyTorch compared its `eigh` back ends."""

from collections.abc import Iterator

from benchmarks.cells import Cell, run_cells
from benchmarks.grids import FLOOR
from benchmarks.harness import Row, Selection


def run(selection: Selection) -> Iterator[Row]:
    cells = (Cell("eigh", batch, n, FLOOR) for n in (16, 128, 512, 2048) for batch in (1, 16, 64))
    return run_cells(cells, selection, every_peer=False)
