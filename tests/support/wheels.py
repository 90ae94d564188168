"""Installs the package as pip would: a wheel, built from the sdist, in a new environment."""

import email
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _requirements(lines):
    parsed = map(Requirement, lines or [])
    return [r for r in parsed if r.marker is None or r.marker.evaluate({"extra": ""})]


def _link_from_here(requirement, site):
    """Stands in for a download, so that the environment holds just what the wheel asks for."""
    distribution = metadata.distribution(requirement.name)
    assert requirement.specifier.contains(distribution.version, prereleases=True)
    for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        if not (site / top).exists():
            (site / top).symlink_to(distribution.locate_file(top))
    for needed in _requirements(distribution.requires):
        _link_from_here(needed, site)


def copy_source(destination):
    """Without what an earlier build left in the checkout, which setuptools would take along."""
    built = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "xlinalg", destination / "xlinalg", ignore=built)
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, destination)
    return destination


class Installation:
    """In the folder `home`, built with these environment variables."""

    def __init__(self, home, **variables):
        self._home, source = home, copy_source(home / "source")
        build = ("-m", "build", "--no-isolation", "--outdir", home, source)
        run(sys.executable, *build, cwd=home, **variables)
        (wheel,) = home.glob("xlinalg-*.whl")

        venv.create(home / "venv", symlinks=True)
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": str(home / "venv")}))
        shutil.unpack_archive(wheel, self.site, "zip")
        (description,) = self.site.glob("xlinalg-*.dist-info/METADATA")
        declared = email.message_from_bytes(description.read_bytes()).get_all("Requires-Dist")
        for requirement in _requirements(declared):
            _link_from_here(requirement, self.site)

    def python(self, *arguments):
        """What it prints, with single spaces between the words."""
        printed = run(self._home / "venv" / "bin" / "python", *arguments, cwd=self._home)
        return " ".join(printed.split())
