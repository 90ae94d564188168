"""The row of `svd` in the table of decompositions."""

from __future__ import annotations

from xlinalg._core.decomposition import Decomposition, NoDerivatives
from xlinalg._decompositions.svd import api, host, options

SVD = Decomposition(
    name="svd",
    options=options.Options,
    functions={api.svd: options.parse, api.svdvals: options.parse},
    outputs=options.outputs,
    methods=host.METHODS,
    derivatives=NoDerivatives("svd has no derivative: detach its input"),
    check_shapes=options.require_matrices,
    label=lambda call: "svd" if call.options.vectors else "svdvals",
    has_kernels=lambda options: False,
)
