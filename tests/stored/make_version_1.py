"""Wrote the files beside it, with the code of commit 65a319b on the path. They never change."""

import pickle
from pathlib import Path

import numpy as np
import torch

import xlinalg

HERE = Path(__file__).parent


class Model(torch.nn.Module):
    def forward(self, a, b):
        return (
            *xlinalg.eigh(a, b, lower=False, type=2, subset_by_index=(1, 2), errors="nan"),
            xlinalg.eigvalsh(a, route="lapack", driver="evr", check_finite=False),
            *xlinalg.eig(a, left=True, balance=False),
            xlinalg.eigvals(a, b, homogeneous_eigvals=True),
            xlinalg.funmh(b, torch.log),
        )


def operands():
    a = torch.arange(18.0, dtype=torch.float64).reshape(2, 3, 3).sin()
    return a, a @ a.mT + torch.eye(3)


if __name__ == "__main__":
    program = torch.export.export(Model(), operands())
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, HERE / "version_1.pt2")
    stack = np.stack([np.eye(2), np.full((2, 2), np.nan), np.eye(2)])
    try:
        xlinalg.eigh(stack, np.array([1, 1, -1])[:, None, None] * np.eye(2))
    except xlinalg.LinAlgError as error:
        stored = (
            xlinalg.eig(np.eye(2)),
            xlinalg.eigh(np.eye(2)),
            xlinalg.FallbackWarning("w"),
            error,
        )
    (HERE / "version_1.pickle").write_bytes(pickle.dumps(stored))
