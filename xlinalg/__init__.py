"""Fast eigenvalues and eigenvectors for stacks of dense matrices, on CPUs and GPUs."""

import importlib as _importlib
import typing as _typing

from xlinalg._accelerate import accelerate
from xlinalg._accelerate import load_ipython_extension as load_ipython_extension
from xlinalg._accelerate import unload_ipython_extension as unload_ipython_extension
from xlinalg._core.errors import FallbackWarning, LinAlgError
from xlinalg._decompositions.eig.api import EigResult, eig, eigvals
from xlinalg._decompositions.eigh.api import EighResult, eigh, eigvalsh
from xlinalg._decompositions.hessenberg.api import hessenberg
from xlinalg._decompositions.matrix_functions.api import expm, logm, sqrtm
from xlinalg._decompositions.schur.api import schur
from xlinalg._decompositions.svd.api import SVDResult, svd, svdvals
from xlinalg._decompositions.svd.pinv import pinv
from xlinalg._decompositions.svd.polar import polar
from xlinalg._functions.foreach.api import foreach
from xlinalg._functions.funm import funm
from xlinalg._functions.funmh import funmh
from xlinalg._reports import explain, show_config

__version__ = "0.1.0"
__all__ = [
    "EigResult",
    "EighResult",
    "FallbackWarning",
    "LinAlgError",
    "SVDResult",
    "accelerate",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "explain",
    "expm",
    "foreach",
    "funm",
    "funmh",
    "hessenberg",
    "logm",
    "pinv",
    "polar",
    "schur",
    "show_config",
    "sqrtm",
    "svd",
    "svdvals",
]

if _typing.TYPE_CHECKING:
    from xlinalg import scipy as scipy
else:

    def __getattr__(name: str) -> object:
        # On demand, since importing SciPy takes longer than all the rest.
        if name == "scipy":
            return _importlib.import_module("xlinalg.scipy")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
