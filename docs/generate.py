"""Writes the reference from the docstrings, and the table of methods from the decompositions.

Both are committed, so that they can be read without building the manual.
"""

import inspect
import re
import textwrap
from pathlib import Path

from numpydoc.docscrape import NumpyDocString

import xlinalg
from xlinalg._core.call import DECOMPOSITIONS

HERE = Path(__file__).parent
_GENERATED = re.compile(r"(?<=-->\n).*?(?=<!-- end -->)", re.DOTALL)
_LISTS = ("Parameters", "Attributes", "Returns", "Raises")


def _signature(function: object) -> str:
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    text = function.__name__ + str(
        signature.replace(parameters=bare, return_annotation=signature.empty)
    )
    return textwrap.fill(text, 96, subsequent_indent="    ")


def _entry(name: str) -> str:
    item = getattr(xlinalg, name)
    doc = NumpyDocString(inspect.getdoc(item))
    parts = [f"## {name}"]
    if inspect.isfunction(item):
        parts.append(f"```text\n{_signature(item)}\n```")
    parts += ["\n".join(doc[section]) for section in ("Summary", "Extended Summary")]
    for section in _LISTS:
        rows = [
            f"| {f'`{row.name}`' if row.name else ''} | {row.type} | {' '.join(row.desc)} |"
            for row in doc[section]
        ]
        if rows:
            parts.append(
                "\n".join([f"| {section.lower()} | type | meaning |", "|---|---|---|", *rows])
            )
    parts.append("\n".join(doc["Notes"]))
    return (
        "\n\n".join(filter(None, parts))
        .replace("```", "\0")
        .replace("``", "`")
        .replace("\0", "```")
        + "\n"
    )


def reference() -> str:
    return (
        "\n"
        + "\n".join(map(_entry, sorted(xlinalg.__all__, key=lambda name: name[0].isupper())))
        + "\n"
    )


def methods() -> str:
    rows = [("call", "route", "method", "runs on", "in a CUDA graph", "what it does"), ("---",) * 6]
    for decomposition in DECOMPOSITIONS.values():
        for m in decomposition.methods if decomposition.functions else ():
            names = (f"`{name}`" for name in (decomposition.name, m.route, m.name))
            rows.append(
                (*names, "GPU" if m.on_gpu else "host", "no" if m.waits else "yes", m.summary)
            )
    return "\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows) + "\n"


def pages() -> dict[Path, str]:
    """What each page should hold."""
    parts = {HERE / "reference.md": reference(), HERE / "routes.md": methods()}
    return {
        path: _GENERATED.sub(lambda _, part=part: part, path.read_text(encoding="utf-8"), count=1)
        for path, part in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
