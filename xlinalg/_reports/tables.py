"""Reports that read well both in a terminal and in a notebook."""

from __future__ import annotations

import html
import itertools
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_PAGE_WIDTH = 100
_LEAST_WIDTH = 40
_GAP = "  "


class Table(NamedTuple):
    title: str
    rows: Sequence[tuple[str, ...]]
    """Of one length. Only the last cell may be long, and is then wrapped."""

    def text_lines(self) -> Iterator[str]:
        yield self.title
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        for *cells, last in self.rows:
            lead = _GAP + "".join(
                cell.ljust(width) + _GAP for cell, width in zip(cells, widths, strict=False)
            )
            room = max(_LEAST_WIDTH, _PAGE_WIDTH - len(lead))
            lines = textwrap.wrap(last, room, break_long_words=False, break_on_hyphens=False)
            leads = itertools.chain([lead], itertools.repeat(" " * len(lead)))
            for start, line in zip(leads, lines or [""], strict=False):
                yield (start + line).rstrip()

    def as_html(self) -> str:
        def cell(tag: str, text: str, span: int = 1) -> str:
            return f'<{tag} colspan="{span}" style="text-align: left">{html.escape(text)}</{tag}>'

        head = cell("th", self.title, len(self.rows[0]))
        body = "".join(
            "<tr>" + "".join(cell("td", text) for text in row) + "</tr>" for row in self.rows
        )
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


class Report:
    """Tables, shown as text by `print` and the prompt, and as HTML by a notebook."""

    def __init__(self, *tables: Table) -> None:
        self._tables = [table for table in tables if table.rows]

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(table.text_lines()) for table in self._tables)

    def _repr_html_(self) -> str:
        return "\n".join(table.as_html() for table in self._tables)


def format_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
