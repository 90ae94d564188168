import warnings

import pytest

import xlinalg
from tests.support.accelerated import details, passed_on, served

torch = pytest.importorskip("torch", minversion="2.9")
imported_earlier = torch.linalg.eigh

NAMES = ("eigh", "eigvalsh", "eig", "eigvals", "svd", "svdvals", "matrix_exp")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def a(request, rng):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs torch for the GPU")
    return torch.tensor(rng.standard_normal((2, 3, 4, 4)), device=request.param)


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple) else (result,)


def assert_alike(ours, theirs):
    """Up to order and phase."""
    assert type(ours) is type(theirs)
    for x, y in zip(as_tuple(ours), as_tuple(theirs), strict=True):
        assert (x.dtype, x.shape, x.stride()) == (y.dtype, y.shape, y.stride())
        tolerance = 1e-3 if x.abs().dtype == torch.float32 else 1e-10
        sizes = [z.abs().sort().values for z in (x, y)]
        torch.testing.assert_close(*sizes, atol=tolerance, rtol=0, equal_nan=True)


@pytest.mark.parametrize("name", NAMES)
def test_types_dtypes_strides_and_values_are_torchs(forced, a, name):
    function, z = getattr(torch.linalg, name), a + 1j * a.flip(0)
    inputs = [a, a.float(), z, z.cfloat(), z.mH, a[0, 0], a.clone().requires_grad_()]
    expected = list(map(function, inputs))
    with forced() as report:
        for x, theirs in zip(inputs, expected, strict=True):
            assert_alike(function(x), theirs)
    assert sum(served(report).values()) == len(inputs)


def test_a_wrong_triangle_or_stride_is_noticed(a):
    w, v = theirs = torch.linalg.eigh(a)
    for wrong in (torch.linalg.eigh(a, "U"), type(theirs)((w, v.contiguous()))):
        with pytest.raises(AssertionError):
            assert_alike(wrong, theirs)


@pytest.mark.parametrize("name", NAMES[:-1])  # `matrix_exp` has no `out`.
def test_out(forced, a, name):
    function = getattr(torch.linalg, name)
    models = as_tuple(function(a))

    def fill(make):
        outs = tuple(map(make, models))
        results = function(a, out=outs if len(outs) > 1 else outs[0])
        assert all(x is y for x, y in zip(as_tuple(results), outs, strict=True))
        return results

    makers = [
        lambda x: x.new_empty(0),
        lambda x: x.new_empty(x.shape),
        lambda x: x.new_empty((*x.shape, 2))[..., 0],
    ]
    expected = list(map(fill, makers))
    with forced() as report:
        for make, theirs in zip(makers, expected, strict=True):
            assert_alike(fill(make), theirs)
        assert sum(served(report).values()) == len(makers)
        with pytest.warns(UserWarning, match="resized"):
            fill(lambda x: x.new_empty(1))
        with pytest.raises(RuntimeError):
            fill(lambda x: x.new_empty(0, dtype=torch.int32))


@pytest.mark.parametrize("name", NAMES)
def test_errors_are_torchs(forced, a, name):
    def outcome(x, *args):
        try:
            return getattr(torch.linalg, name)(x, *args)
        except (RuntimeError, TypeError) as error:
            return type(error), str(error)

    calls = [(a.long(),), (a.bfloat16(),), (a[0, 0, 0],), (a, "X")]
    if name != "eigvals":  # torch's own hands NaN to MKL, which crashes.
        calls.append((a * torch.nan,))
    if not name.startswith("svd"):
        calls.append((a[..., :3],))
    expected = [outcome(*call) for call in calls]
    with forced() as report:
        for call, theirs in zip(calls, expected, strict=True):
            if type(theirs) is tuple:
                assert outcome(*call) == theirs
            else:
                assert_alike(outcome(*call), theirs)
    assert served(report) == {}


def test_the_svds_arguments_and_its_kin(forced, a):
    calls = [
        lambda: torch.linalg.svd(a[..., :3]),
        lambda: torch.linalg.svd(a[..., :3, :], full_matrices=False),
        lambda: torch.linalg.pinv(a[..., :3], rtol=0.5),
    ]
    expected = [call() for call in calls]
    with forced() as report:
        for call, theirs in zip(calls, expected, strict=True):
            assert_alike(call(), theirs)
        with pytest.raises(RuntimeError, match="driver"):
            torch.linalg.svd(a, driver="nonesuch")
    assert served(report) == {"torch.linalg.svd, svdvals": len(calls)}


def test_torchscript_and_earlier_names_are_reached_until_undone(forced, a):
    def values(x):
        return torch.linalg.eigvalsh(x, "U")

    with warnings.catch_warnings(action="ignore"):
        scripted = torch.jit.script(values)
    expected = scripted(a)
    kernels = torch._C._dispatch_dump("aten::_linalg_eigh")
    with warnings.catch_warnings(action="error"), forced() as report:
        assert_alike(scripted(a), expected)
        imported_earlier(a)
    assert served(report) == {"torch.linalg.eigh, eigvalsh": 2}
    assert torch._C._dispatch_dump("aten::_linalg_eigh") == kernels


@pytest.mark.parametrize("name", NAMES)
def test_torchs_derivatives_and_transforms_go_on_working(forced, a, name):
    def loss(x):
        return sum((y.abs() ** 3).sum() for y in as_tuple(getattr(torch.linalg, name)(x)))

    def derivatives():
        x = a.clone().requires_grad_()
        forward = torch.func.jvp(loss, (a,), (a.flip(0) + a.flip(0).mT,))[1]
        return torch.autograd.grad(loss(x), x)[0], torch.vmap(torch.func.grad(loss))(a), forward

    expected = derivatives()
    with forced() as report:
        torch.testing.assert_close(derivatives(), expected)
    # The exponential's derivative is another exponential.
    assert sum(served(report).values()) == (6 if name == "matrix_exp" else 3)


def test_small_calls_and_our_own_are_left_to_torch(rng):
    a = torch.tensor(rng.standard_normal((3, 3)), requires_grad=True)
    expected = torch.linalg.eig(a)
    with xlinalg.accelerate() as report:
        assert torch.equal(torch.linalg.eig(a).eigenvectors, expected.eigenvectors)
        xlinalg.eig(a).eigenvectors.abs().sum().backward()
    assert (served(report), passed_on(report)) == ({}, {"torch.linalg.eig": 1})
    assert details(report) == ["one matrix is no faster through xlinalg on this CPU"]
