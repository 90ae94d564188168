"""The ways in which `funmh` finds the slopes of a torch function must agree."""

import numpy as np
import pytest

import xlinalg
from tests.support.libraries import library_fixture
from tests.support.losses import with_spectrum

torch = pytest.importorskip("torch")

from xlinalg._adapters.torch import elementwise  # noqa: E402

library = library_fixture("torch")


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, w):
        ctx.save_for_backward(w)
        return w**3

    @staticmethod
    def backward(ctx, cotangent):
        return 3 * ctx.saved_tensors[0] ** 2 * cotangent


ONE_OPERATION = {
    "log": torch.log,
    "exp": torch.exp,
    "power": lambda w: w**-0.5,
    "clamp": lambda w: w.clamp(min=1.5),
    "multiple": lambda w: 3 * w,
    "softplus": torch.nn.functional.softplus,
}
OTHERS = {
    "chain": lambda w: w.clamp(min=0.1).log(),
    "two edges": lambda w: w * w,
    "two results": lambda w: torch._foreach_exp([w, w.detach()])[0],
    "in place": lambda w: w.exp().clone().mul_(2),
    "complex": lambda w: 1j * w,
    "identity": lambda w: w,
    "custom": Cube.apply,
}


@pytest.mark.parametrize("name", [*ONE_OPERATION, *OTHERS])
def test_first_and_second_derivatives(library, rng, name):
    func = (ONE_OPERATION | OTHERS)[name]
    a = library.put(with_spectrum(rng, [0.7, 1.2, 2.3], float)).requires_grad_()
    w = xlinalg.eigvalsh(a)
    assert (elementwise.slopes_of_one_operation(w, func(w)) is not None) == (name in ONE_OPERATION)

    def function(a):
        return xlinalg.funmh((a + a.mT) / 2, func)

    assert torch.autograd.gradcheck(function, a, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, a, fast_mode=True)


def test_the_parameter_of_one_operation_gets_its_gradient(library):
    a, power = (library.put(x).requires_grad_() for x in (np.diag([1.0, 2.0]), 2.0))
    xlinalg.funmh(a, lambda w: w**power).trace().backward()
    assert power.grad.item() == pytest.approx(4 * np.log(2))


def test_a_hook_inside_the_function_shapes_the_slopes(library):
    def root(w):
        w.register_hook(lambda slope: slope.clamp(max=5))
        return w.sqrt()

    a = library.put(np.diag([0.0, 4.0])).requires_grad_()
    calls = iter([root, torch.sqrt])
    xlinalg.funmh(a, lambda w: next(calls)(w)).trace().backward()
    np.testing.assert_allclose(library.get(a.grad), np.diag([5, 0.25]))


@pytest.mark.parametrize("reentrant", [False, True])
def test_one_operation_in_a_checkpoint(library, rng, reentrant):
    a = library.put(with_spectrum(rng, [1, 1, 2], float)).requires_grad_()

    def log_determinant(a):
        return xlinalg.funmh(a, torch.log).trace()

    loss = torch.utils.checkpoint.checkpoint(log_determinant, a, use_reentrant=reentrant)
    loss.backward(inputs=None if reentrant else a)
    torch.testing.assert_close(a.grad, a.inverse())
