"""The bars of `progress=True` and of `precompile`."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from xlinalg._core.call import Task
from xlinalg._core.decomposition import decomposition_of

Advance: TypeAlias = Callable[[int], object]
"""Is told how many more matrices are solved."""


@contextlib.contextmanager
def progress_bar(task: Task) -> Iterator[Advance]:
    if not task.call.progress:
        yield lambda count: None
        return
    with counting_matrices(decomposition_of(task.call).label(task.call), task.batch) as advance:
        yield advance


@contextlib.contextmanager
def counting_matrices(name: str, total: int) -> Iterator[Advance]:
    with bar_of(name, total, " matrices") as bar:
        yield bar.update


def bar_of(name: str, total: int, unit: str) -> Any:
    import tqdm

    with warnings.catch_warnings():
        # In a notebook without ipywidgets tqdm warns, and then draws a good text bar.
        warnings.simplefilter("ignore", tqdm.TqdmWarning)
        import tqdm.auto

    return tqdm.auto.tqdm(total=total, desc=name, unit=unit)
