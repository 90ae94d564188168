"""Fast eigenvalues and eigenvectors for stacks of dense matrices, on CPUs and GPUs."""

from xlinalg._api import eig, eigh, eigvals, eigvalsh
from xlinalg._funmh import funmh
from xlinalg._reports import explain, show_config
from xlinalg._results import EighResult, EigResult, FallbackWarning, LinAlgError

__version__ = "0.1.0"
__all__ = [
    "EigResult",
    "EighResult",
    "FallbackWarning",
    "LinAlgError",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "explain",
    "funmh",
    "show_config",
]
