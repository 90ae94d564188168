"""Pickles of version 1 name these classes by this module."""

from xlinalg._core.errors import FallbackWarning, LinAlgError
from xlinalg._decompositions.eig.api import EigResult
from xlinalg._decompositions.eigh.api import EighResult

__all__ = ["EigResult", "EighResult", "FallbackWarning", "LinAlgError"]
