"""The public functions: signatures and docstrings. They describe the call and pass it on."""

from __future__ import annotations

from typing import Any

from xlinalg._adapters import adapter_for
from xlinalg._problem import Array, Problem
from xlinalg._results import EighResult, EigResult


def eig(a: Array, **options: Any) -> Any:
    problem = Problem(hermitian=False, right=True, **options)
    results = adapter_for(a).solve(problem, a, None)
    return results if problem.left else EigResult(*results)


def eigvals(a: Array, **options: Any) -> Array:
    return adapter_for(a).solve(Problem(hermitian=False, right=False, **options), a, None)[0]


def eigh(a: Array, **options: Any) -> Any:
    return EighResult(
        *adapter_for(a).solve(Problem(hermitian=True, right=True, **options), a, None)
    )


def eigvalsh(a: Array, **options: Any) -> Array:
    return adapter_for(a).solve(Problem(hermitian=True, right=False, **options), a, None)[0]
