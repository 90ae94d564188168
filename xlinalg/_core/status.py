"""What became of each matrix."""

from __future__ import annotations

import enum


class Status(enum.IntEnum):
    """What became of one matrix. status.cuh holds the same values."""

    SOLVED = 0
    NOT_FINITE = 1
    NOT_CONVERGED = 2
    NOT_POSITIVE_DEFINITE = 3
    OVERFLOWED = 4
    """A finite pencil whose standard form is out of range, or a matrix whose function is."""
    INCONSISTENT = 5
    """The solver finished, and its results failed a check."""
    NOT_SEPARATED = 6
    """Two eigenvalues of a Schur form are too close to change places."""
    NOT_REAL = 8
    """A real matrix with a negative eigenvalue, whose principal root and logarithm are complex."""
    SINGULAR = 9
    """A singular matrix has no logarithm, and no principal root if its zero is defective."""
