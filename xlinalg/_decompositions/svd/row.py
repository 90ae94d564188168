"""The rows of `svd`, `polar` and `pinv` in the table of decompositions."""

from __future__ import annotations

from xlinalg._core.decomposition import Decomposition
from xlinalg._decompositions.svd import api, host, kernels, options, pinv, polar, products, simd
from xlinalg._decompositions.svd.derivatives import Rules
from xlinalg._decompositions.svd.product_derivatives import PinvRules, PolarRules

_ON_HOST = (*simd.METHODS, *host.METHODS)

SVD = Decomposition(
    name="svd",
    options=options.Options,
    functions={api.svd: options.parse, api.svdvals: options.parse},
    outputs=options.outputs,
    methods=(*kernels.METHODS, *_ON_HOST),
    derivatives=Rules(),
    check_shapes=options.require_matrices,
    label=lambda call: "svd" if call.options.vectors else "svdvals",
)
POLAR = Decomposition(
    name="polar",
    options=polar.Options,
    functions={polar.polar: polar.parse},
    outputs=polar.outputs,
    methods=(*kernels.WITH_PRODUCTS, *products.host_methods(_ON_HOST)),
    derivatives=PolarRules(),
    check_shapes=options.require_matrices,
)
PINV = Decomposition(
    name="pinv",
    options=pinv.Options,
    functions={pinv.pinv: pinv.parse},
    outputs=pinv.outputs,
    methods=POLAR.methods,
    derivatives=PinvRules(),
    check_shapes=options.require_matrices,
)
