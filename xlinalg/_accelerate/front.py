"""What runs in place of a library's function: it serves the call or passes it on, and counts it.

Most calls of a program may be small ones that are passed on, so that path is kept to a look-up.
"""

from __future__ import annotations

import collections
import sys
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from xlinalg._accelerate import gains
from xlinalg._accelerate.report import Outcome, Tally
from xlinalg._accelerate.served import Front, Function, Library, PassOn, Served, bound, call_of
from xlinalg._adapters import adapter_for
from xlinalg._core.arrays import Array
from xlinalg._core.errors import LinAlgError
from xlinalg._decompositions.eigh.api import eigh
from xlinalg._engine import plans

_MOST_VERDICTS = 4096
_GO_BETWEENS = ("numpy", "scipy", "torch", "cupy", "cupyx", "array_api_compat")


class _Callers(dict[str | None, bool | None]):
    """Whether a module is xlinalg's. None for a library that calls on its own caller's behalf."""

    def __missing__(self, module: str | None) -> bool | None:
        package = str(module).partition(".")[0]
        return self.setdefault(module, None if package in _GO_BETWEENS else package == "xlinalg")


_IS_OURS = _Callers()


class Verdict(NamedTuple):
    tally: Tally
    is_served: bool = False
    device: str | None = None
    """The `device` of xlinalg's call."""


class Session:
    """The settings and the counts of one `accelerate`."""

    def __init__(self, device: str | None, serves_all: bool) -> None:
        # Any function's call checks a device, and finds its GPU.
        _, self._link = plans.destination(None, call_of(eigh, device=device))
        self._device, self._serves_all = device, serves_all
        self.tallies: dict[Outcome, Tally] = collections.defaultdict(Tally)
        self.verdicts: dict[tuple[Any, ...], Verdict] = {}
        """By the function, and by the type, shape and dtype of its first argument."""
        self.passed: dict[tuple[Any, ...], Tally] = {}
        """The tallies of those verdicts that pass a call on."""

    def verdict_on(self, library: Library, row: Served, a: Any) -> Verdict:
        try:
            key = (row, type(a), a.shape, a.dtype)
            verdict = self.verdicts.get(key)
        except (AttributeError, TypeError):
            return self.passed_on(row, "the input is no array")
        if verdict is None:
            if len(self.verdicts) >= _MOST_VERDICTS:
                self.verdicts.clear()
                self.passed.clear()
            try:
                verdict = self._served(library, row, a)
            except PassOn as reason:
                verdict = self.passed_on(row, str(reason))
                self.passed[key] = verdict.tally
            self.verdicts[key] = verdict
        return verdict

    def passed_on(self, row: Served, reason: str) -> Verdict:
        return Verdict(self.tallies[Outcome(row.name, False, reason)])

    def _served(self, library: Library, row: Served, a: Array) -> Verdict:
        library.check(a)
        try:
            home, layout = adapter_for(a).locate(call_of(row.ours), a)
        except ValueError:
            raise PassOn("the shape is not valid") from None
        task = layout.task
        if library.solves_in_double:
            task = task._replace(dtype=np.promote_types(task.dtype, np.float64))
        device = gains.where_to_solve(home, self._link, task, row.peer, self._serves_all)
        tally = self.tallies[Outcome(row.name, True, "CPU" if device is None else "GPU")]
        return Verdict(tally, True, None if device is home else self._device)


SESSIONS: list[Session] = []
"""Those in force. The last one decides and counts."""


def make_front(library: Library, row: Served, original: Function) -> Front:
    def front(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            # Whether xlinalg made the call. A flag would not follow a solver into its threads.
            caller: Any = sys._getframe(2)
            while (is_ours := _IS_OURS[caller.f_globals.get("__name__")]) is None:
                caller = caller.f_back
        except (ValueError, AttributeError):  # No Python code made it.
            is_ours = False
        if is_ours:
            return original(*args, **kwargs)
        try:
            a = args[0]
            tally = SESSIONS[-1].passed.get((row, type(a), a.shape, a.dtype))
        except (LookupError, AttributeError, TypeError):
            tally = None
        if tally is None:
            return _decide(library, row, original, args, kwargs)
        start = perf_counter()
        try:
            return original(*args, **kwargs) if kwargs else original(*args)
        finally:
            tally.calls += 1
            tally.seconds += perf_counter() - start

    return front


def _decide(
    library: Library, row: Served, original: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    start = perf_counter()
    if not args and (name := next((x for x in ("a", "A") if x in kwargs), None)):
        args = (kwargs.pop(name),)
    latest = SESSIONS[-1:]
    if not (args and latest):
        return original(*args, **kwargs)
    if library.takes_lists and type(args[0]) in (list, tuple):
        args = (np.asarray(args[0]), *args[1:])
    tally, is_served, device = latest[0].verdict_on(library, row, args[0])
    try:
        if is_served:
            try:
                if kwargs or len(args) > 1:
                    bound(row.signature, device, *args, **kwargs)
                return row.solve(device, *args, **kwargs)
            except (PassOn, ValueError, TypeError, MemoryError) as error:
                tally = latest[0].passed_on(row, _reason(error)).tally
        return original(*args, **kwargs)
    finally:
        tally.calls += 1
        tally.seconds += perf_counter() - start


def _reason(error: Exception) -> str:
    """What a failure does is part of a library's conventions, so the library gets to meet it."""
    if isinstance(error, LinAlgError):
        return "a matrix is not finite, or has no solution"
    if isinstance(error, MemoryError):
        return "xlinalg ran out of memory"
    return str(error) if isinstance(error, PassOn) else "xlinalg refuses the arguments"
