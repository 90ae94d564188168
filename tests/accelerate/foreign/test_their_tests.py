"""Other packages' own tests, unedited and where they are installed, with every call served."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import xlinalg
from tests.support.accelerated import served

EIGEN = "eigh eigvalsh eig eigvals"
# The module, pytest's -k, and what must have been served.
SUITES = [
    ("numpy.linalg.tests.test_linalg", "eig or svd or pinv", "numpy", f"{EIGEN} svd"),
    ("scipy.linalg.tests.test_decomp", "", "scipy", f"{EIGEN} schur hessenberg svd svdvals"),
    ("scipy.linalg.tests.test_decomp_polar", "", "scipy", "polar"),
    ("scipy.linalg.tests.test_basic", "pinv", "scipy", "pinv"),
    ("scipy.linalg.tests.test_batch", "", "scipy", "eigh eigvalsh eigvals schur hessenberg"),
    # The sparse ones take twice as long as all the others.
    ("sklearn.decomposition.tests.test_pca", "not sparse", "numpy", "eigh"),
]


@pytest.mark.parametrize(
    ("module", "chosen", "library", "names"), SUITES, ids=[s[0] for s in SUITES]
)
def test_suite_passes(tmp_path, module, chosen, library, names):
    pytest.importorskip(module.partition(".")[0])
    paths = [
        str(Path(xlinalg.__file__).parents[1]),
        *os.environ.get("PYTHONPATH", "").split(os.pathsep),
    ]
    run = subprocess.run(
        [
            *(sys.executable, "-m", "xlinalg", "run", "--report"),
            *("-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, "--pyargs", module),
        ],
        cwd=tmp_path,
        env=os.environ | {"XLINALG_ACCELERATE_ALL": "1", "PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert set(served(run.stderr)) >= {f"{library}.linalg.{name}" for name in names.split()}
