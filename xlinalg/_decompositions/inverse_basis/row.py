"""The row of the inverse of a basis, which is complex and has columns of length one."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._core.call import OutputSpec
from xlinalg._core.decomposition import Decomposition
from xlinalg._decompositions.inverse_basis import derivatives, host, kernels


class Options(NamedTuple):
    pass


INVERSE_BASIS = Decomposition(
    name="inverse_basis",
    options=Options,
    functions={},
    outputs=lambda task: (OutputSpec((task.n, task.n), task.dtype),),
    methods=(*kernels.METHODS, host.METHOD),
    derivatives=derivatives,
)
