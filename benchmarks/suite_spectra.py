"""The Hermitian grid above 32 on clustered and low-rank spectra, and for values alone."""

from collections.abc import Iterator

from benchmarks.cells import Cell, run_cells
from benchmarks.grids import FLOOR, HERMITIAN
from benchmarks.harness import Row, Selection


def run(selection: Selection) -> Iterator[Row]:
    cells = (
        Cell(call, batch, n, max(FLOOR, 0.75 * target))
        for call in ("eigh, clustered", "eigh, low rank", "eigvalsh")
        for own, batch, n, target in HERMITIAN
        if own == "eigh"
    )
    return run_cells(cells, selection, every_peer=False)
