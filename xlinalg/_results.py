"""What a call returns, raises and warns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xlinalg._problem import Array, Status


class EigResult(NamedTuple):
    """The result of `eig`: complex eigenvalues, and eigenvectors as columns."""

    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    """The result of `eigh`: real ascending eigenvalues, and eigenvectors as columns."""

    eigenvalues: Array
    eigenvectors: Array


class FallbackWarning(UserWarning):
    """A GPU array was solved on the host, because no GPU route serves the problem."""


class LinAlgError(np.linalg.LinAlgError):
    """Some matrices are not finite, did not converge, or have a `b` that is not definite.

    Attributes
    ----------
    indices : tuple of tuple of int
        The batch index of every failed matrix, in order.
    """

    indices: tuple[tuple[int, ...], ...] = ()
    _failures: Mapping[Status, Sequence[tuple[int, ...]]] = {}


_REASONS = {
    Status.NOT_FINITE: "the input contains NaN or infinity",
    Status.NOT_CONVERGED: "the eigenvalue iteration did not converge",
    Status.NOT_POSITIVE_DEFINITE: "b is not positive definite",
    Status.OVERFLOWED: "the result overflows (scale a or b)",
    Status.INCONSISTENT: "the results failed their check against the input",
}
_INDICES_SHOWN = 8


def failure_error(failures: Mapping[Status, Sequence[tuple[int, ...]]]) -> LinAlgError:
    """The error for these batch indices of failed matrices, by reason."""
    clauses = [_REASONS[status] + _where(indices) for status, indices in failures.items()]
    error = LinAlgError(
        "; ".join(clauses) + '. Pass errors="nan" to get NaN for the failed matrices only.'
    )
    error.indices = tuple(sorted(index for indices in failures.values() for index in indices))
    error._failures = failures
    return error


def _where(indices: Sequence[tuple[int, ...]]) -> str:
    if not indices[0]:
        return ""
    shown = [str(index[0] if len(index) == 1 else index) for index in indices[:_INDICES_SHOWN]]
    more = f" and {len(indices) - len(shown)} more" if len(indices) > len(shown) else ""
    return f" at batch {'index' if len(indices) == 1 else 'indices'} {', '.join(shown)}{more}"
