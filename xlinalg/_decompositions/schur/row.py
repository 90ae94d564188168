"""The rows of `schur`, and of the reordering that follows it where `sort` is a function."""

from __future__ import annotations

import numpy as np

from xlinalg._core.arrays import COMPLEX_DTYPES
from xlinalg._core.call import OutputSpec, Task
from xlinalg._core.decomposition import Decomposition, NoDerivatives
from xlinalg._decompositions.schur import api, host, kernels, options

_DERIVATIVES = NoDerivatives(
    "schur has no derivative, since its form is not unique: differentiate eig or eigh, or detach "
    "its input"
)


def _outputs(task: Task) -> tuple[OutputSpec | None, ...]:
    matrix, sorts = (
        OutputSpec((task.n, task.n), task.dtype),
        task.options.region or task.operands[1:],
    )
    return matrix, matrix, OutputSpec((), np.dtype(np.int32)) if sorts else None


SCHUR = Decomposition(
    name="schur",
    options=options.Options,
    functions={api.schur: options.parse},
    outputs=_outputs,
    methods=(*kernels.METHODS, host.METHOD),
    derivatives=_DERIVATIVES,
    dtype=lambda options, common: COMPLEX_DTYPES[common.char] if options.is_complex else common,
)
# Its operands are a form, its basis, and a row that is not zero for the chosen eigenvalues.
REORDER = Decomposition(
    name="reorder_schur",
    options=options.Options,
    functions={},
    outputs=_outputs,
    methods=(kernels.REORDERING, host.REORDERING),
    derivatives=_DERIVATIVES,
)
