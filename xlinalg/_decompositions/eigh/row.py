"""The row of `eigh` in the table of decompositions."""

from __future__ import annotations

from xlinalg._core.decomposition import Decomposition
from xlinalg._decompositions.eigh import api, derivatives, host, large, options, simd, small, vendor

EIGH = Decomposition(
    name="eigh",
    options=options.Options,
    functions={api.eigh: options.parse, api.eigvalsh: options.parse},
    outputs=options.outputs,
    methods=(*small.METHODS, *large.METHODS, vendor.METHOD, *simd.METHODS, *host.METHODS),
    derivatives=derivatives,
    label=lambda call: "eigh" if call.options.vectors else "eigvalsh",
    hints=("interval",),
)
