"""The cells for which xlinalg has a speed target, in every dtype."""

from benchmarks.cells import Cell

SMALL = (
    Cell("eigh", 1_000_000, 3, 60),
    Cell("eigh", 100_000, 8, 10),
    Cell("eigh", 32_768, 16, 6),
    Cell("eigh", 8192, 32, 7),
    Cell("eigh", 1, 16, 1.5),
    Cell("eig", 1_000_000, 3, 300),
    Cell("eig", 100_000, 8, 60),
    Cell("eig", 8192, 32, 40),
    Cell("eig", 1, 32, 2),
)
HERMITIAN = (
    Cell("eigh", 2048, 64, 3),
    Cell("eigh", 512, 128, 2),
    Cell("eigh", 256, 256, 2),
    Cell("eigh", 16, 512, 3),
    Cell("eigh", 64, 512, 2.5),
    Cell("eigh", 16, 1024, 5.5),
    Cell("eigh", 16, 2048, 3.5),
    Cell("eigh", 64, 2048, 3),
    Cell("eigh", 1, 128, 2),
    Cell("eigh", 1, 512, 1.5),
    Cell("eigh", 1, 2048, 1.5),
    Cell("eigh", 1, 8192, 2.4),
    Cell("eigh", 1, 16_384, 2.2),
    Cell("eigvalsh", 16, 2048, 5),
    Cell("eigvalsh", 1, 8192, 3.5),
)
GENERAL = (
    Cell("eig", 2048, 64, 25),
    Cell("eig", 512, 128, 15),
    Cell("eig", 256, 256, 8),
    Cell("eig", 64, 512, 22),
    Cell("eig", 16, 1024, 10),
    Cell("eig", 64, 2048, 4),
    Cell("eig", 1, 512, 5.5),
    Cell("eig", 1, 2048, 4),
    Cell("eig", 1, 4096, 4),
)
# No shape may be slower than this against the fastest GPU peer.
FLOOR = 0.95
