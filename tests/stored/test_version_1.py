"""What users stored with the first release, and the names that they wrote, still work."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import xlinalg
from tests.support import hipsolver, targets

HERE = Path(__file__).parent


def test_pickled_results_and_errors():
    stored = pickle.loads((HERE / "version_1.pickle").read_bytes())
    for general, hermitian, warning, error in (stored, pickle.loads(pickle.dumps(stored))):
        assert (type(general), type(hermitian)) == (xlinalg.EigResult, xlinalg.EighResult)
        np.testing.assert_array_equal(general.eigenvectors, np.eye(2))
        np.testing.assert_array_equal(hermitian.eigenvalues, [1, 1])
        assert (type(warning), type(error)) == (xlinalg.FallbackWarning, xlinalg.LinAlgError)
        assert error.indices == ((1,), (2,))
        assert "b is not positive definite at batch index 2" in str(error)


def test_an_exported_program():
    torch = pytest.importorskip("torch", minversion="2.13", reason="torch 2.13 wrote the file")
    from tests.stored.make_version_1 import Model, operands

    expected = Model()(*operands())
    loaded = torch.export.load(HERE / "version_1.pt2").module()
    for ours, theirs in zip(loaded(*operands()), expected, strict=True):
        torch.testing.assert_close(ours, theirs)
    a, b = operands()
    gradients = (
        torch.autograd.grad(f(a.requires_grad_(), b)[0].sum(), a) for f in (loaded, Model())
    )
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("route", "n"),
    [
        ("lapack", 3),
        *(
            (f"{size}_{kind}", n)
            for size, n in (("small", 3), ("large", 33), ("vendor", 3))
            for kind in ("hermitian", "general")
        ),
    ],
)
def test_route_names(route, n):
    target = targets.Host() if route == "lapack" else hipsolver.vendor_target()
    function = xlinalg.eigvals if "general" in route else xlinalg.eigvalsh
    a = np.diag(np.arange(n, dtype="float32"))
    assert xlinalg.explain(function, target.put(a), route=route).route == route
    np.testing.assert_allclose(np.sort(target.call(function, a, route=route)), range(n), atol=1e-4)
