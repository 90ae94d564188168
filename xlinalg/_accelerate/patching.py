"""Gets between a program and its libraries, whenever it imports them and by whatever name."""

from __future__ import annotations

import importlib.abc
import importlib.util
import inspect
import sys
import types
from collections.abc import Callable, Collection
from importlib.machinery import ModuleSpec
from typing import Any

from xlinalg._accelerate.served import Front, Function, Undo

# A function's new code must have as many free variables as its closure has cells.
_DETOUR = """
def enclose({cells}):
    def {name}(*args, _xlinalg_front, **kwargs):
        {declaration}
        return _xlinalg_front(args, kwargs)
    return {name}
"""


def divert(function: Any, make_front: Callable[[Function], Front]) -> Undo:
    """Make a Python function call ``make_front(original)``.

    Its code is replaced and the object stays. So names that were imported earlier are reached, and
    whatever knows the function by identity (`__array_function__`, pickle, compilers) still does.
    """
    code, keywords = function.__code__, function.__kwdefaults__
    original = types.FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = keywords
    cells = ", ".join(code.co_freevars)
    source = _DETOUR.format(
        name=function.__name__, cells=cells, declaration=cells and f"nonlocal {cells}"
    )
    scope: dict[str, Any] = {}
    exec(compile(source, "<xlinalg.accelerate>", "exec"), scope)
    attributes = function.__dict__

    # In this order, so that another thread may call it at any moment.
    function.__dict__ = {**attributes, "__signature__": inspect.signature(function)}
    function.__kwdefaults__ = {**(keywords or {}), "_xlinalg_front": make_front(original)}
    function.__code__ = scope["enclose"](*code.co_freevars).__code__

    def undo() -> None:
        function.__code__, function.__kwdefaults__, function.__dict__ = code, keywords, attributes

    return undo


def when_imported(names: Collection[str], act: Callable[[str], None]) -> Undo:
    """Call `act` with each module's name once it is imported, which may be now."""
    watcher = _Watcher({name for name in names if sys.modules.get(name) is None}, act)
    for name in [name for name in names if name not in watcher.awaited]:
        act(name)
    sys.meta_path.insert(0, watcher)
    return watcher.stop


class _Watcher(importlib.abc.MetaPathFinder):
    def __init__(self, awaited: set[str], act: Callable[[str], None]) -> None:
        self.awaited, self._act, self._is_searching = awaited, act, False

    def stop(self) -> None:
        self.awaited.clear()
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self.awaited or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self._imported)  # type: ignore[assignment]
        return spec

    def _imported(self, name: str) -> None:
        if name in self.awaited:
            self.awaited.remove(name)
            self._act(name)


class _Loader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, loader: Any, then: Callable[[str], None]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then(module.__name__)
