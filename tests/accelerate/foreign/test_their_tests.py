"""Other packages' own tests, unedited and where they are installed, with every call served."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import xlinalg
from tests.support.accelerated import served

EIGEN = "eigh eigvalsh eig eigvals"
# Of SciPy's: three on huge matrices, and the slowest of those for functions that we do not have.
COSTLY = ("nofegfault", "orth_memory", "crash_2609", "OrdQZWorkspace", "expm_cond", "test_are")
# The modules, pytest's -k, and what must have been served.
SUITES = {
    "numpy": (["linalg.tests.test_linalg"], "eig or svd or pinv", "numpy", f"{EIGEN} svd"),
    "scipy": (
        [
            f"linalg.tests.test_{x}"
            for x in ("decomp", "decomp_polar", "matfuncs", "basic", "batch")
        ],
        f"(not test_basic or pinv) and not ({' or '.join(COSTLY)})",
        "scipy",
        f"{EIGEN} schur hessenberg svd svdvals polar pinv sqrtm logm expm",
    ),
    # The sparse ones and `solver_auto` take most of the time, and the Array API's skip themselves.
    "sklearn": (
        ["decomposition.tests.test_pca"],
        "not (sparse or array_api or solver_auto)",
        "numpy",
        "eigh",
    ),
}


@pytest.mark.parametrize("package", SUITES)
def test_suite_passes(tmp_path, package):
    pytest.importorskip(package)
    modules, chosen, library, names = SUITES[package]
    paths = [
        str(Path(xlinalg.__file__).parents[1]),
        *os.environ.get("PYTHONPATH", "").split(os.pathsep),
    ]
    run = subprocess.run(
        [
            *(sys.executable, "-m", "xlinalg", "run", "--report"),
            *("-m", "pytest", "-q", "-p", "no:cacheprovider", "--assert=plain", "-k", chosen),
            *("--pyargs", *(f"{package}.{module}" for module in modules)),
        ],
        cwd=tmp_path,
        env=os.environ | {"XLINALG_ACCELERATE_ALL": "1", "PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert set(served(run.stderr)) >= {f"{library}.linalg.{name}" for name in names.split()}
