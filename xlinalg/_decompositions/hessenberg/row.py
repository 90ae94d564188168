"""The row of `hessenberg` in the table of decompositions."""

from __future__ import annotations

from xlinalg._core.call import OutputSpec, Task
from xlinalg._core.decomposition import Decomposition, NoDerivatives
from xlinalg._decompositions.hessenberg import api, methods


def _outputs(task: Task) -> tuple[OutputSpec | None, ...]:
    matrix = OutputSpec((task.n, task.n), task.dtype)
    return matrix, matrix if task.options.basis else None


HESSENBERG = Decomposition(
    name="hessenberg",
    options=api.Options,
    functions={api.hessenberg: api.parse},
    outputs=_outputs,
    methods=methods.METHODS,
    derivatives=NoDerivatives("hessenberg has no derivative: detach its input"),
)
