"""Other packages' code that calls the libraries, with every call served."""

import numpy as np
import pytest
import scipy.linalg

from tests.support.accelerated import passed_on, served


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_pyriemanns_mean(forced, rng, dtype):
    mean_riemann = pytest.importorskip("pyriemann.geometry.mean").mean_riemann
    x = rng.standard_normal((200, 6, 48)).view(dtype)
    covariances = x @ x.mT.conj()
    expected = mean_riemann(covariances)
    with forced() as report:
        np.testing.assert_allclose(mean_riemann(covariances), expected, atol=1e-10)
    assert served(report)["numpy.linalg.eigh"] > 2
    assert passed_on(report) == {}


def test_ipythons_extension(tmp_path, monkeypatch):
    shells = pytest.importorskip("IPython.core.interactiveshell")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell, code = shells.InteractiveShell(), scipy.linalg.eigh.__code__
    shell.run_line_magic("load_ext", "xlinalg")
    scipy.linalg.eigh(np.ones((8, 3, 3)))
    report = shell.run_line_magic("xlinalg_report", "")
    shell.run_line_magic("unload_ext", "xlinalg")
    assert served(report) == {"scipy.linalg.eigh": 1}
    assert scipy.linalg.eigh.__code__ is code
