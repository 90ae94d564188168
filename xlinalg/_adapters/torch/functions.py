"""What our subclasses of `torch.autograd.Function` share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.autograd import forward_ad

from xlinalg._adapters.torch import private

Function: Any = torch.autograd.Function


def save(ctx: Any, *tensors: Any) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


@contextlib.contextmanager
def nested_forward_mode(ctx: Any) -> Iterator[list[Any]]:
    """The saved tensors, in a context where outer levels of forward mode see the work.

    torch turns forward mode off inside `jvp`, which would make `jacfwd(jacfwd(f))` drop terms.
    """
    with private.set_forward_mode(True):
        yield [x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]
