"""The drop-in's `schur` and `hessenberg` beside SciPy's."""

import inspect

import numpy as np
import pytest
import scipy.linalg

from xlinalg.scipy import linalg

CALLS = [
    ("schur", {}),
    ("schur", {"output": "c", "sort": "rhp"}),
    ("schur", {"sort": lambda x: x.real > 1}),
    ("hessenberg", {}),
    ("hessenberg", {"calc_q": True}),
]


def described(result):
    if isinstance(result, tuple | list):
        return type(result), [described(part) for part in result]
    return type(result), np.shape(result), np.result_type(result)


@pytest.mark.parametrize("name", ["schur", "hessenberg"])
def test_signatures(name):
    ours, scipys = (
        [(p.name, p.default) for p in inspect.signature(getattr(m, name)).parameters.values()]
        for m in (linalg, scipy.linalg)
    )
    assert ours == [*scipys, ("device", None)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("name", "options"), CALLS)
@pytest.mark.parametrize("shape", [(0, 0), (2, 2), (4, 4), (2, 4, 4)])
@pytest.mark.parametrize("dtype", "?bilefdFD")
def test_types_and_shapes(rng, name, options, shape, dtype):
    a = rng.integers(0, 9, shape).astype(dtype)
    ours, scipys = (getattr(module, name)(a, **options) for module in (linalg, scipy.linalg))
    assert described(ours) == described(scipys)


@pytest.mark.parametrize("function", [linalg.schur, lambda a: linalg.hessenberg(a, True)])
def test_what_scipy_converts_comes_back_as_numpy(rng, function, monkeypatch):
    torch = pytest.importorskip("torch")
    a = torch.tensor(rng.standard_normal((3, 3)))
    assert type(function(a)[0]) is np.ndarray
    assert type(function(a.clone().requires_grad_())[0]) is torch.Tensor
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    assert type(function(a)[0]) is torch.Tensor
