"""torch's OpInfo samples, and its compiler, with every call served."""

import pytest

from tests.support.accelerated import details, served

torch = pytest.importorskip("torch", minversion="2.9")
pytest.importorskip("expecttest")
from torch.testing._internal.opinfo.definitions.linalg import op_db  # noqa: E402


def pairs(w, v):
    return v * w[..., None, :] @ torch.linalg.inv(v)


def spectrum(w):
    return torch.stack([w.real.sort().values, w.imag.sort().values])


def singular(result):
    u, s, vh = result
    k = s.shape[-1]
    return s, u[..., :k] * s[..., None, :] @ vh[..., :k, :], u.mH @ u, vh @ vh.mH


# What is left of a result without its order and phases.
INVARIANTS = {
    "linalg.eigh": lambda result: (result[0], pairs(*result), result[1].mH @ result[1]),
    "linalg.eigvalsh": lambda result: result,
    "linalg.eig": lambda result: (spectrum(result[0]), pairs(*result), result[1].norm(dim=-2)),
    "linalg.eigvals": spectrum,
    "linalg.svd": singular,
    "linalg.svdvals": lambda result: result,
    "linalg.pinv": lambda result: result,
}
OPS = [op for op in op_db if op.name in INVARIANTS and op.variant_test_name != "singular"]
each_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.formatted_name)


def layout(result):
    tensors = result if isinstance(result, tuple) else [result]
    return type(result), [(x.dtype, x.shape, x.stride()) for x in tensors]


@each_op
def test_samples(forced, op, dtype):
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", getattr(torch, dtype.name)))
    expected = [op(s.input, *s.args, **s.kwargs) for s in samples]
    invariant, tolerance = INVARIANTS[op.name], 2e-4 if dtype.char in "fF" else 1e-11
    with forced() as report:
        found = [op(s.input, *s.args, **s.kwargs) for s in samples]
    for ours, theirs in zip(found, expected, strict=True):
        assert layout(ours) == layout(theirs)
        torch.testing.assert_close(
            invariant(ours), invariant(theirs), atol=tolerance, rtol=tolerance
        )
    assert sum(served(report).values()) == sum(s.input.numel() > 0 for s in samples) > 0
    assert set(details(report)) <= {"CPU", "the input is empty"}


@each_op
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_gradients_of_samples(forced, op, dtype):
    torch.manual_seed(0)
    with forced() as report:
        for sample in op.sample_inputs("cpu", dtype, requires_grad=True):

            def function(x, sample=sample):
                result = op.gradcheck_wrapper(op.op, x, *sample.args, **sample.kwargs)
                return sample.output_process_fn_grad(result)

            assert torch.autograd.gradcheck(
                function, sample.input, fast_mode=True, check_forward_ad=op.supports_forward_ad
            )
    assert served(report)


def test_the_compiler_reaches_us_and_does_not_compile_us(forced):
    def whole(x):
        return torch.linalg.eigh(x)[1].abs() + torch.linalg.eig(x)[1].abs().sum()

    def broken(x):
        for _ in range(2):
            torch._dynamo.graph_break()
            w = torch.linalg.eigvalsh(x)
        return w

    a = torch.randn(5, 3, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    frames = torch._dynamo.utils.counters["frames"]
    for function in (whole, broken):
        expected, before = function(a), frames["total"]
        with forced() as report:
            torch.testing.assert_close(torch.compile(function, backend="aot_eager")(a), expected)
        assert sum(served(report).values()) == 2
        assert frames["total"] == before + 1
