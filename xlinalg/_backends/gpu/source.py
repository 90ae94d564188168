"""Turns a kernel file into one self-contained translation unit."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from xlinalg._core.arrays import DType

_INCLUDE = re.compile(r'#include "([^"]+)"')
_PACKAGE = Path(__file__).parents[2]


class ModuleSpec(NamedTuple):
    """One instantiation of a kernel file, which is named without folder or suffix."""

    file: str
    dtype: DType
    lanes: int
    defines: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, file: str, dtype: DType, defines: Mapping[str, int], lanes: int) -> ModuleSpec:
        return cls(file, dtype, lanes, tuple(sorted(defines.items())))

    def source(self) -> str:
        """The text to compile.

        Headers are inlined because CuPy's disk cache does not notice changes in included files.
        """
        defines = {
            "XL_LANES": self.lanes,
            "XL_REAL": "float" if self.dtype.char in "fF" else "double",
            "XL_COMPLEX": int(self.dtype.kind == "c"),
            **{name: int(value) for name, value in self.defines},
        }
        lines = [f"#define {name} {value}" for name, value in defines.items()]
        return "\n".join([*lines, _inlined(kernel_paths()[self.file])])


@functools.cache
def kernel_paths() -> dict[str, str]:
    """From the package's root, as includes spell them. No two kernel files have one name."""
    return {path.stem: path.relative_to(_PACKAGE).as_posix() for path in _PACKAGE.rglob("*.cuh")}


@functools.cache
def _inlined(path: str) -> str:
    lines: list[str] = []
    _append_file(path, lines, set())
    return "\n".join(lines) + "\n"


def _append_file(path: str, lines: list[str], seen: set[str]) -> None:
    if path in seen:
        return
    seen.add(path)
    text = (_PACKAGE / path).read_text(encoding="utf-8")
    lines.append(f'#line 1 "{path}"')
    for number, line in enumerate(text.splitlines(), start=1):
        if include := _INCLUDE.match(line):
            _append_file(include[1], lines, seen)
            lines.append(f'#line {number + 1} "{path}"')
        else:
            lines.append("" if line == "#pragma once" else line)
