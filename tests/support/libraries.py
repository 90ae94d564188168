"""The array libraries, each on the CPU or the GPU, behind one interface for the tests."""

import contextlib

import array_api_compat
import numpy as np
import pytest


class NumPy:
    """`put` makes one of the library's arrays from NumPy's, and `get` does the reverse."""

    put = get = staticmethod(np.asarray)
    raises_by_default = True
    on_gpu = False

    @property
    def xp(self):
        return array_api_compat.array_namespace(self.put(np.zeros(1)))

    def in_double(self):
        """A context in which the library keeps double precision."""
        return contextlib.nullcontext()


class CuPy(NumPy):
    def __init__(self):
        import cupy

        self.put, self.get = cupy.asarray, cupy.asnumpy


class Strict(NumPy):
    """Stands for every other Array API library. Its device is not the default one."""

    def __init__(self):
        self.module = pytest.importorskip("array_api_strict")

    def put(self, array):
        return self.module.asarray(array, device=self.module.Device("device1"))

    def get(self, array):
        return np.from_dlpack(array.to_device(self.module.Device("CPU_DEVICE")))


class Torch(NumPy):
    """`gradient` and `slope` take and give NumPy arrays. A gradient g means Re <g, dx>."""

    def __init__(self, device):
        self.torch, self.device = pytest.importorskip("torch"), device
        if device == "cuda" and not self.torch.cuda.is_available():
            pytest.skip("needs a build of torch for the GPU")

    def put(self, array):
        return self.torch.tensor(np.array(array, order="C"), device=self.device)

    def get(self, tensor):
        return tensor.numpy(force=True)

    def gradient(self, loss, *operands):
        leaves = [self.put(x).requires_grad_() for x in operands]
        return tuple(map(self.get, self.torch.autograd.grad(loss(*leaves), leaves)))

    def slope(self, function, operands, directions):
        """The derivative along the directions, in forward mode."""
        arguments = (tuple(map(self.put, arrays)) for arrays in (operands, directions))
        return self.get(self.torch.func.jvp(function, *arguments)[1])

    def hessian(self, loss, x):
        return self.get(self.torch.func.hessian(loss)(self.put(x)))


class Jax(NumPy):
    """As `Torch`."""

    raises_by_default = False

    def __init__(self, platform):
        self.jax = pytest.importorskip("jax")
        if platform not in ("cpu", self.jax.default_backend()):
            pytest.skip("needs a build of JAX for the GPU")
        self.device = self.jax.devices(platform)[0]

    def put(self, array):
        return self.jax.device_put(np.asarray(array), self.device)

    def in_double(self, enabled=True):
        # Before JAX 0.8 it was experimental.
        home = self.jax if hasattr(self.jax, "enable_x64") else self.jax.experimental
        return home.enable_x64(enabled)

    def jit(self, function):
        """Optimising for the CPU would take most of the tests' time."""
        quick = {"xla_backend_optimization_level": 0}
        return self.jax.jit(function, compiler_options=None if self.on_gpu else quick)

    def gradient(self, loss, *operands):
        function = self.jit(self.jax.grad(loss, range(len(operands))))
        return tuple(self.get(x).conj() for x in function(*map(self.put, operands)))

    def slope(self, function, operands, directions):
        arguments = (tuple(map(self.put, arrays)) for arrays in (operands, directions))
        return self.get(self.jit(lambda *x: self.jax.jvp(function, *x)[1])(*arguments))

    def hessian(self, loss, x):
        return self.get(self.jit(self.jax.hessian(loss))(self.put(x)))


_MAKERS = {
    "numpy": NumPy,
    "strict": Strict,
    "cupy-gpu": CuPy,
    "torch-cpu": lambda: Torch("cpu"),
    "torch-gpu": lambda: Torch("cuda"),
    "jax-cpu": lambda: Jax("cpu"),
    "jax-gpu": lambda: Jax("gpu"),
}


def _cases(*prefixes):
    return [
        pytest.param(name, marks=[pytest.mark.gpu] if name.endswith("gpu") else [])
        for name in _MAKERS
        if name.startswith(prefixes or "")
    ]


def library_fixture(*prefixes):
    """A fixture over the libraries whose names start with one of the prefixes, or over all."""

    @pytest.fixture(params=_cases(*prefixes))
    def fixture(request):
        library = _MAKERS[request.param]()
        library.on_gpu = request.param.endswith("gpu")
        with library.in_double():
            yield library

    return fixture


def slow_in_jax(test):
    """For a test of the shared formulas that torch covers on the CPU in a tenth of JAX's time."""
    return pytest.mark.parametrize("framework", _cases("torch", "jax-gpu"), indirect=True)(test)
