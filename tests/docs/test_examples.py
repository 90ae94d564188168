"""Runs every example of the manual, of the README and of the public docstrings.

A `pycon` fence is a doctest and a `python` fence is executed. The line `<!-- needs: gpu -->` above
a fence keeps it for a machine with a GPU, and `<!-- not run: why -->` marks a fragment.
"""

import doctest
import re
import textwrap
from pathlib import Path

import pytest

import xlinalg
from tests.support import targets

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(
    r"(?:^ *<!-- (?P<mark>[^\n]*) -->\n+)?^ *```(?P<language>pycon|python)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


def run_doctest(text, namespace, name, line=0):
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, line)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    report = []
    runner.run(test, out=report.append, clear_globs=False)
    assert not report, "".join(report)
    namespace.update(test.globs)


def run_page(text, name, has_gpu):
    namespace = {"__name__": "__example__"}
    for fence in FENCE.finditer(text):
        mark, code = fence["mark"] or "", textwrap.dedent(fence["code"])
        assert mark in ("", "needs: gpu") or mark.startswith("not run: "), f"unknown mark {mark!r}"
        if mark.startswith("not run") or (mark and not has_gpu):
            continue
        line = text.count("\n", 0, fence.start("code"))
        if fence["language"] == "pycon":
            run_doctest(code, namespace, name, line)
        else:
            exec(compile("\n" * line + code, name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)
    run_page(page.read_text(encoding="utf-8"), str(page), targets.real_gpu() is not None)


@pytest.mark.parametrize("name", xlinalg.__all__)
def test_docstring(name):
    text = getattr(xlinalg, name).__doc__
    assert text
    run_doctest(text, {}, name)


@pytest.mark.parametrize(
    "page",
    [
        "```pycon\n>>> 1 + 1\n3\n```\n",
        "```python\nx = 1\n```\n\n- item\n\n  ```pycon\n  >>> x\n  2\n  ```\n",
        "<!-- needs: gpu -->\n```python\nassert False\n```\n",
        "<!-- need gpu -->\n```python\npass\n```\n",
    ],
)
def test_a_wrong_example_is_caught(page):
    with pytest.raises(AssertionError):
        run_page(page, "page", has_gpu=True)
