"""What `pip install` gives where there is no compiler. `tests/compiled` has the other case."""

from pathlib import Path

import pytest

from tests.support.wheels import ROOT, Installation

pytest.importorskip("build")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    home = tmp_path_factory.mktemp("wheel")
    return Installation(home, CC=str(home / "absent"), CXX=str(home / "absent"))


def test_ships_every_source_and_kernel_and_nothing_else(installed):
    site = installed.site

    def files(root):
        paths = (root / "xlinalg").rglob("*")
        return {p.relative_to(root) for p in paths if p.suffix in (".py", ".cuh", ".typed")}

    assert files(site) == files(ROOT)
    assert {path.name.partition("-")[0] for path in site.iterdir() if not path.is_symlink()} == {
        "xlinalg"
    }


def test_runs_on_its_declared_dependencies_alone(installed):
    shown = installed.python("-m", "xlinalg")
    for package in ("cupy", "torch", "jax", "dask"):
        assert f"{package} not installed" in shown
    assert "cpu eigh" in shown
    assert "baseline CPU kernels was not compiled: install xlinalg again with a C++17" in shown
    assert "simd unavailable" in shown


def test_the_drop_in_the_bar_and_the_kernel_sources_work_there(installed):
    script = """
import numpy as np, xlinalg
from xlinalg.scipy import linalg
from xlinalg._backends.gpu.source import ModuleSpec

assert np.allclose(linalg.eigvalsh([[2, 1], [1, 2]]), [1, 3])
assert np.allclose(xlinalg.eigvals([[2]], progress=True), 2)
assert "__global__" in ModuleSpec("small_general", np.dtype(float), 32, ()).source()
print(xlinalg.__file__)
"""
    assert Path(installed.python("-c", script)).is_relative_to(installed.site)
