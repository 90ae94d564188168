"""Forward plus backward on CUDA tensors, beside the same loss through torch's own solver."""

import importlib.util
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import xlinalg
from benchmarks.harness import Row, Selection, measure
from xlinalg._backends.gpu.cupy_device import find_gpus

DTYPE = "float32"
CHECKED_MATRICES = 32


def logarithm(linalg: Any, a: Any, weights: Any) -> Any:
    if linalg is xlinalg:
        return (xlinalg.funmh(a, lambda w: w.log()) * weights).sum()
    w, v = linalg.eigh(a)
    return ((v * w.log()[..., None, :]) @ v.mT * weights).sum()


def _eigenpairs(linalg: Any, a: Any, weights: Any) -> Any:
    """Depends on values and vectors, but not on their order or phases."""
    w, v = linalg.eig(a)
    return (v.abs().square() * w.real[..., None, :] * weights[:, :1]).sum()


class Case(NamedTuple):
    call: str
    loss: Callable[[Any, Any, Any], Any]
    batch: int
    n: int
    target: float
    peer_batch: int
    """torch solves general matrices one by one, so it is timed on a slice and scaled up."""


CASES = (
    Case("funmh, log and backward", logarithm, 8192, 32, 3, 8192),
    Case("eig, and backward", _eigenpairs, 2048, 64, 100, 64),
)


def run(selection: Selection) -> Iterator[Row]:
    if find_gpus()[0] and importlib.util.find_spec("torch"):
        for case in CASES:
            if selection.wants(case.call, case.batch, case.n, DTYPE):
                yield beside_torch(case, "cuda")


def beside_torch(case: Case, device: str) -> Row:
    import torch

    torch.manual_seed(0)
    a = torch.randn(case.batch, case.n, case.n, device=device)
    weights = torch.randn(case.n, case.n, device=device)
    if case.loss is not _eigenpairs:
        a = a @ a.mT / case.n + torch.eye(case.n, device=device) / 2

    def gradient(linalg: Any, stack: Any) -> Any:
        leaf = stack.detach().requires_grad_()
        return torch.autograd.grad(case.loss(linalg, leaf, weights), leaf)[0]

    wait = torch.get_device_module(device).synchronize
    ours, found = measure(lambda: gradient(xlinalg, a), wait)
    own, theirs = measure(lambda: gradient(torch.linalg, a[: case.peer_batch]), wait)

    expected = gradient(torch.linalg, a[:CHECKED_MATRICES].double())

    def error(result: Any) -> float:
        misses = torch.linalg.matrix_norm(result[:CHECKED_MATRICES] - expected)
        return float((misses / torch.linalg.matrix_norm(expected)).max())

    notes = {"gradient error": error(found), "torch's gradient error": error(theirs)}
    if not (found.isfinite().all() and error(found) <= max(1e-4, 10 * error(theirs))):
        raise AssertionError(f"{case.call}: wrong gradient, {notes}")
    peers = {"torch": own * case.batch / case.peer_batch}
    return Row(case.call, case.batch, case.n, DTYPE, ours, peers, case.target, notes)
