"""The rows of `sqrtm`, `logm` and `expm` in the table of decompositions."""

from __future__ import annotations

import functools
from collections.abc import Callable

from xlinalg._core.arrays import Array
from xlinalg._core.call import OutputSpec
from xlinalg._core.decomposition import Decomposition, Method
from xlinalg._decompositions.matrix_functions import (
    api,
    derivatives,
    host_exponential,
    host_regular_root,
    host_roots,
    kernels,
    simd,
)
from xlinalg._decompositions.matrix_functions.options import Options


def _row(function: Callable[..., Array], *methods: Method) -> Decomposition:
    return Decomposition(
        name=function.__name__,
        options=Options,
        functions={function: functools.partial(api.parse, function.__name__)},
        outputs=lambda task: (OutputSpec((task.n, task.n), task.dtype),),
        methods=methods,
        derivatives=derivatives,
    )


_FROM_SCHUR_FORM = (*kernels.FROM_SCHUR_FORM, *simd.FROM_SCHUR_FORM)
SQRTM = _row(api.sqrtm, *_FROM_SCHUR_FORM, host_regular_root.METHOD, host_roots.METHOD)
LOGM = _row(api.logm, *_FROM_SCHUR_FORM, host_roots.METHOD)
EXPM = _row(api.expm, kernels.EXPONENTIAL, *simd.EXPONENTIAL, host_exponential.METHOD)
