"""Fast eigenvalues and eigenvectors for stacks of dense matrices, on CPUs and GPUs."""

import importlib as _importlib
import typing as _typing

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

if _typing.TYPE_CHECKING:
    from xlinalg import scipy as scipy
else:

    def __getattr__(name: str) -> object:
        # On demand, since importing SciPy takes longer than all the rest.
        if name == "scipy":
            return _importlib.import_module("xlinalg.scipy")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
