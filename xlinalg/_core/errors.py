"""What a call raises and warns."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from xlinalg._core.arrays import Array
from xlinalg._core.status import Status


class FallbackWarning(UserWarning):
    """A GPU array was solved on the host, because no GPU route serves the problem."""

    __module__ = "xlinalg"


class LinAlgError(np.linalg.LinAlgError):
    """Some matrices are not finite, could not be solved, or have a `b` that is not definite.

    Attributes
    ----------
    indices : tuple of tuple of int
        The batch index of every failed matrix, in order. From `foreach`, each starts with the
        position in the list.
    """

    # Pickles name the class by this module, which will never move.
    __module__ = "xlinalg"
    _failures: Mapping[Status, Array] = {}
    _by_position: Mapping[int, LinAlgError] = {}

    # On demand, since millions of tuples take seconds to build.
    @functools.cached_property
    def indices(self) -> tuple[tuple[int, ...], ...]:
        if parts := self._by_position:
            return tuple((at, *index) for at in sorted(parts) for index in parts[at].indices)
        rows = (row for indices in self._failures.values() for row in indices.tolist())
        return tuple(sorted(map(tuple, rows)))


_REASONS = {
    Status.NOT_FINITE: "the input contains NaN or infinity",
    Status.NOT_CONVERGED: "the eigenvalue iteration did not converge",
    Status.NOT_POSITIVE_DEFINITE: "b is not positive definite",
    Status.OVERFLOWED: "the result overflows (for a pencil, scale a or b)",
    Status.INCONSISTENT: "the results failed their check against the input",
    Status.NOT_SEPARATED: "eigenvalues are too close to be reordered",
    Status.NOT_REAL: "a negative eigenvalue leaves no real principal value (pass a as complex)",
    Status.SINGULAR: "the matrix is singular, and the function has no principal value there",
}
_INDICES_SHOWN = 8
_ADVICE = '. Pass errors="nan" to get NaN for the failed matrices only.'
_ADVICE_ON_B = (
    " If b is semidefinite, pass b_rtol, larger than the ratio of b's noise to its largest"
    " eigenvalue."
)


def failure_error(failures: Mapping[Status, Array]) -> LinAlgError:
    """The error for failed matrices: by reason, a NumPy array with a batch index in each row."""
    clauses = [_REASONS[status] + _where(indices) for status, indices in failures.items()]
    advice = _ADVICE + (_ADVICE_ON_B if Status.NOT_POSITIVE_DEFINITE in failures else "")
    error = LinAlgError("; ".join(clauses) + advice)
    error._failures = failures
    return error


def list_error(by_position: Mapping[int, LinAlgError]) -> LinAlgError:
    """The error of `foreach`, from those of the list's items."""
    parts = {at: str(by_position[at]).partition(_ADVICE) for at in sorted(by_position)}
    clauses = [f"matrices[{at}]: {part[0]}" for at, part in parts.items()][:_INDICES_SHOWN]
    if len(parts) > len(clauses):
        clauses.append(f"and {len(parts) - len(clauses)} more")
    further_advice = "".join(dict.fromkeys(part[2] for part in parts.values()))
    error = LinAlgError("; ".join(clauses) + _ADVICE + further_advice)
    error._by_position = by_position
    return error


def _where(indices: Array) -> str:
    if not indices.size:
        return ""
    rows = indices[:_INDICES_SHOWN].tolist()
    shown = [str(row[0] if len(row) == 1 else tuple(row)) for row in rows]
    more = f" and {len(indices) - len(shown)} more" if len(indices) > len(shown) else ""
    return f" at batch {'index' if len(indices) == 1 else 'indices'} {', '.join(shown)}{more}"
