"""What `pip install` gives: the wheel, built from the sdist and used outside the checkout."""

import email
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytest.importorskip("build")

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def requirements(lines):
    parsed = map(Requirement, lines or [])
    return [r for r in parsed if r.marker is None or r.marker.evaluate({"extra": ""})]


def link_from_here(requirement, site):
    """Stands in for a download, so that the environment holds just what the wheel asks for."""
    distribution = metadata.distribution(requirement.name)
    assert requirement.specifier.contains(distribution.version, prereleases=True)
    for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        if not (site / top).exists():
            (site / top).symlink_to(distribution.locate_file(top))
    for needed in requirements(distribution.requires):
        link_from_here(needed, site)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("wheel")


@pytest.fixture(scope="module")
def site(home):
    """The site-packages of a new environment in `home`, with the wheel installed."""
    # A copy, since setuptools would add whatever an earlier build left in the checkout.
    source = home / "source"
    shutil.copytree(ROOT / "xlinalg", source / "xlinalg")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", home, source, cwd=home)
    (wheel,) = home.glob("xlinalg-*-py3-none-any.whl")

    venv.create(home / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(home / "venv")}))
    shutil.unpack_archive(wheel, site, "zip")
    (description,) = site.glob("xlinalg-*.dist-info/METADATA")
    declared = email.message_from_bytes(description.read_bytes()).get_all("Requires-Dist")
    for requirement in requirements(declared):
        link_from_here(requirement, site)
    return site


@pytest.fixture
def python(home, site):
    return lambda *arguments: run(home / "venv" / "bin" / "python", *arguments, cwd=home)


def test_ships_every_source_and_kernel_and_nothing_else(site):
    def files(root):
        paths = (root / "xlinalg").rglob("*")
        return {p.relative_to(root) for p in paths if p.suffix in (".py", ".cuh", ".typed")}

    assert files(site) == files(ROOT)
    assert {path.name.partition("-")[0] for path in site.iterdir() if not path.is_symlink()} == {
        "xlinalg"
    }


def test_runs_on_its_declared_dependencies_alone(python):
    shown = " ".join(python("-m", "xlinalg").split())
    for package in ("cupy", "torch", "jax", "dask"):
        assert f"{package} not installed" in shown
    assert "cpu eigh" in shown


def test_the_drop_in_the_bar_and_the_kernel_sources_work_there(python, site):
    script = """
import numpy as np, xlinalg
from xlinalg.scipy import linalg
from xlinalg._backends.gpu.source import ModuleSpec

assert np.allclose(linalg.eigvalsh([[2, 1], [1, 2]]), [1, 3])
assert np.allclose(xlinalg.eigvals([[2]], progress=True), 2)
assert "__global__" in ModuleSpec("small_general", np.dtype(float), 32, ()).source()
print(xlinalg.__file__)
"""
    assert Path(python("-c", script).strip()).is_relative_to(site)
