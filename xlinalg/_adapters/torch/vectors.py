"""Inverts the eigenvectors for `funm`, and fails the matrices whose vectors are too dependent."""

from __future__ import annotations

import math
from typing import Any

import torch

from xlinalg._adapters.torch.algebra import ALGEBRA
from xlinalg._adapters.torch.operator import WAITS
from xlinalg._core.arrays import Array
from xlinalg._derivatives import conditioning


def invert(v: Any, raises: bool) -> Array:
    inverse = ALGEBRA.inverse(v)
    dependent = conditioning.are_dependent(ALGEBRA.xp, v.detach(), inverse.detach())
    if raises:
        # An operator, so that it also raises in a mapped, compiled or exported program.
        dependent = torch.ops.xlinalg.require_independent(dependent)
    return torch.where(dependent[..., None, None], math.nan, inverse)


def _run(dependent: Any) -> Array:
    conditioning.require_independent(dependent.cpu().numpy())
    return dependent.clone()


def _run_mapped(info: Any, in_dims: Any, dependent: Any) -> tuple[Array, int]:
    return torch.ops.xlinalg.require_independent(dependent.movedim(in_dims[0], 0)), 0


_LIBRARY = torch.library.Library("xlinalg", "FRAGMENT")
_LIBRARY.define(
    "require_independent(Tensor dependent) -> Tensor", tags=(torch.Tag.pt2_compliant_tag, *WAITS)
)
_LIBRARY.impl("require_independent", _run, "CompositeExplicitAutograd")
torch.library.register_fake("xlinalg::require_independent", torch.empty_like, lib=_LIBRARY)
torch.library.register_vmap("xlinalg::require_independent", _run_mapped, lib=_LIBRARY)
