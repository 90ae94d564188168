"""The row of `eig` in the table of decompositions."""

from __future__ import annotations

from xlinalg._core.decomposition import Decomposition
from xlinalg._decompositions.eig import (
    api,
    derivatives,
    host,
    large,
    options,
    qz,
    simd,
    small,
    vendor,
)

EIG = Decomposition(
    name="eig",
    options=options.Options,
    functions={api.eig: options.parse, api.eigvals: options.parse},
    outputs=options.outputs,
    methods=(small.METHOD, large.METHOD, qz.METHOD, vendor.METHOD, *simd.METHODS, *host.METHODS),
    derivatives=derivatives,
    label=lambda call: "eig" if call.options.left or call.options.right else "eigvals",
)
