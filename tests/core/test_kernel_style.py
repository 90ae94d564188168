"""The kernels are formatted, which `clang-format -i $(git ls-files "*.cuh" "*.?pp")` does."""

import shutil
import subprocess
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "xlinalg"
FILES = sorted(path for path in PACKAGE.rglob("*") if path.suffix in (".cuh", ".hpp", ".cpp"))


def test_every_line_is_within_the_limit():
    assert FILES
    assert not [path.name for path in FILES if max(map(len, path.read_text().splitlines())) > 100]


@pytest.mark.skipif(not shutil.which("clang-format"), reason="the lint group installs it")
def test_the_formatter_would_change_nothing():
    done = subprocess.run(
        ["clang-format", "--dry-run", "--Werror", *FILES], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[:2000]
