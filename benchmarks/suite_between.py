"""Orders between the headline ones, short stacks and values alone, beside the GPU peers."""

import itertools
from collections.abc import Iterator

from benchmarks.cells import Cell, run_cells
from benchmarks.grids import FLOOR
from benchmarks.harness import Row, Selection

SHAPES = (
    *((batch, n) for n in (5, 12, 33, 100, 129, 257, 600) for batch in (1, 8, 64)),
    (100_000, 5),
    (32_768, 12),
    (4096, 33),
)
VALUES_SHAPES = ((100_000, 8), (8192, 32), (1, 32), (512, 128), (8, 257), (1, 600))
# Where the vendor's library has its best chance.
LARGE_SHAPES = {
    "eigh": ((512, 512), (256, 1024), (8, 4096)),
    "eigvalsh": ((64, 2048),),
    "eig": (*itertools.product((8, 64), (1024, 2048, 4096)), (1, 8192), (8, 8192), (1, 16_384)),
    "eigvals": ((16, 1024), (1, 2048), (1, 4096), (8, 4096), (64, 4096), (1, 8192)),
}


def run(selection: Selection) -> Iterator[Row]:
    cells = [Cell(call, *shape, FLOOR) for call in ("eigh", "eig") for shape in SHAPES]
    cells += [Cell(c, *shape, FLOOR) for c in ("eigvalsh", "eigvals") for shape in VALUES_SHAPES]
    cells += [Cell(c, *shape, FLOOR) for c, shapes in LARGE_SHAPES.items() for shape in shapes]
    return run_cells(cells, selection, every_peer=False)
