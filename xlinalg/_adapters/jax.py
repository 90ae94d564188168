"""JAX arrays. A solve is a callback that works in XLA's own buffers and on its stream."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from xlinalg import _derivatives, _routes, _solve
from xlinalg._adapters import borrowed, eager, standard
from xlinalg._derivatives import Point, matrix_function
from xlinalg._gpu.cupy_device import gpu
from xlinalg._problem import Array, Layout, Problem, solving_dtype
from xlinalg._routes import Device
from xlinalg._solve import failures, plans


def _is_traced(*arrays: Any) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in arrays)


def _inverse(x: Any) -> Array:
    # jnp.linalg.inv refuses a stack with an explicit sharding, which its identity lacks.
    return jnp.linalg.solve(x, jnp.zeros_like(x) + jnp.eye(x.shape[-1], dtype=x.dtype))


xp = jnp
_ALGEBRA = _derivatives.Algebra(
    xp=jnp,
    matmul=functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST),
    inverse=_inverse,
    is_tracked=_is_traced,
    detach=jax.lax.stop_gradient,
    solve=lambda problem, a: _compiled_solve(problem, a, None),
    if_any=lambda _, flags, compute, otherwise: jax.lax.cond(
        flags.any(), compute, lambda: otherwise
    ),
)


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    a, b = _as_operands(a, b)
    # What a callback raises surfaces late and in disguise, so mistakes are looked for first.
    if problem.route or problem.device or not _is_traced(a, b):
        problem = _with_checked_route(problem, a, b)
    # The interval is only a hint, and each new one would be compiled anew.
    results = tuple(_compiled_solve(problem._replace(errors="nan", interval=None), a, b))
    if problem.errors == "raise":
        _raise_failures(problem, a, b, results[0])
    return results


def locate(problem: Problem, a: Any, b: Any) -> tuple[Device, Layout]:
    a, b = _as_operands(a, b)
    layout = eager.layout_of(problem._replace(errors=problem.errors or "nan"), a, b)
    # A tracer has no device. The default one is the best guess, until the callback runs.
    places = jax.local_devices() if _is_traced(a) else a.devices()
    place = min(places, key=lambda device: device.id)
    return gpu(place.local_hardware_id) if place.platform == "gpu" else None, layout


def recompose(a: Any, w: Any, v: Any, mapped: Any, func: Callable[[Any], Any]) -> Array:
    """V diag(mapped) V^H, differentiable as func(A)."""
    if not _is_traced(w):
        return _compose(v, mapped)
    _, pull_back = jax.vjp(func, w)
    ones = jnp.ones_like(mapped)
    slopes = pull_back(ones)[0]
    if jnp.iscomplexobj(mapped):
        slopes = jax.lax.complex(slopes, pull_back(-1j * ones)[0])
    return _compiled_recompose(a.astype(v.dtype), w, v, mapped, slopes)


def _as_operands(a: Any, b: Any) -> tuple[Array, Array | None]:
    """In the solving dtype, which is at most single precision unless JAX has x64 enabled."""
    a, b = eager.for_transfer(a), eager.for_transfer(b)
    if any(hasattr(x, "todense") for x in (a, b)):
        raise TypeError("sparse matrices are not supported: pass `.todense()`")
    operands = [x if isinstance(x, jax.Array) else jnp.asarray(x) for x in (a, b) if x is not None]
    dtypes = [jax.dtypes.canonicalize_dtype(solving_dtype(x.dtype.name)) for x in operands]
    dtype = np.result_type(*dtypes)
    operands = [x if x.dtype == dtype else x.astype(dtype) for x in operands]
    return operands[0], None if b is None else operands[1]


def _with_checked_route(problem: Problem, a: Any, b: Any) -> Problem:
    """Announces a fallback here, and names its route so that the callback keeps quiet."""
    home, layout = locate(problem, a, b)
    device, _ = plans.destination(home, problem)
    route = _routes.choose(device, layout.task)
    if device is None or route.on_gpu or 0 in layout.outputs[0].shape:
        return problem
    failures.announce_fallback(device, layout.task)
    return problem._replace(route=route.name, device=None)


def _raise_failures(problem: Problem, a: Any, b: Any, values: Any) -> None:
    """NaN shows that a matrix failed. Solving again outside XLA says which and why."""
    a, b, values = jax.lax.stop_gradient((a, b, values))
    if _is_traced(values):
        raise ValueError(
            'errors="raise" cannot work under jax.jit or jax.vmap, where results have no values '
            "yet: leave it out, and look for NaN in the results"
        )
    if jnp.isnan(values).any():
        place = min(values.devices(), key=lambda device: device.id)
        standard.solve(problem, *jax.device_put((a, b), place))


def _solve_in_xla(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    outputs = eager.layout_of(problem, a, b).outputs
    if 0 in outputs[0].shape:
        return tuple(jnp.zeros(shape, dtype) for shape, dtype in outputs)
    if b is not None:
        # vmap adds its axis in front of each operand, and those axes must line up.
        rank = max(a.ndim, b.ndim)
        a, b = (x.reshape((1,) * (rank - x.ndim) + x.shape) for x in (a, b))
    types = tuple(jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in outputs)
    results = buffer_callback(_callback(problem), types, vmap_method="expand_dims")(a, b)
    # A callback's results count as equal on all devices. This choice, which XLA folds away, gives
    # them the operands' sharding, and under shard_map makes them vary as the operands do.
    keep = jnp.ones_like(a, bool)[..., 0, 0] & jnp.ones_like(a if b is None else b, bool)[..., 0, 0]
    return tuple(
        jnp.where(jnp.expand_dims(keep, tuple(range(keep.ndim, result.ndim))), result, 0)
        for result in results
    )


@functools.cache
def _callback(problem: Problem) -> Callable[..., None]:
    """One object for each problem, because JAX compiles anew for a callback it has not seen."""
    return functools.partial(_fill_buffers, problem)


def _fill_buffers(problem: Problem, context: Any, outputs: Sequence[Any], a: Any, b: Any) -> None:
    def solve_with(device: Device, view: Callable[[Any], Array]) -> None:
        operands = view(a), None if b is None else view(b)
        layout = eager.layout_of(problem, *operands)
        _solve.solve(device, layout, *operands, [view(output) for output in outputs])

    device = borrowed.device_of(a)
    if device is None:
        solve_with(None, np.asarray)
        return
    cupy = device.xp
    with cupy.cuda.Device(device.index), borrowed.stream(device, context.stream):
        # XLA's buffers have the CUDA array interface only on CUDA.
        solve_with(device, cupy.asarray if device.facts.platform == "cuda" else cupy.from_dlpack)


@contextlib.contextmanager
def _usual_promotion() -> Iterator[None]:
    """The formulas mix ranks, and real with complex, whatever the caller forbids in its own."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def _solve_jvp(problem: Problem, primals: Any, tangents: Any) -> tuple[Any, Any]:
    results = _compiled_solve(_derivatives.widen(problem), *primals)
    a, b = primals
    changes = _derivatives.jvp(_ALGEBRA, Point(problem, a, b, results), *map(_given, tangents))
    return _derivatives.narrow(problem, results), _derivatives.narrow(problem, changes)


@jax.jit  # type: ignore[untyped-decorator]
@_usual_promotion()
def _compose(v: Any, mapped: Any) -> Array:
    return matrix_function.compose(_ALGEBRA, v, mapped)


def _recompose(a: Any, w: Any, v: Any, mapped: Any, slopes: Any) -> Array:
    return _compose(v, mapped)


def _recompose_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    da, _, _, dmapped, _ = map(_given, tangents)
    spectrum = matrix_function.Spectrum(*primals[1:])
    return _compiled_recompose(*primals), matrix_function.jvp(_ALGEBRA, spectrum, da, dmapped)


def _given(tangent: Any) -> Array | None:
    return None if isinstance(tangent, jax.custom_derivatives.SymbolicZero) else tangent


def _compile_with_rule(
    function: Callable[..., Any], rule: Callable[..., Any], static: tuple[int, ...] = ()
) -> Any:
    differentiable = jax.custom_jvp(function, nondiff_argnums=static)
    differentiable.defjvp(_usual_promotion()(rule), symbolic_zeros=True)
    return jax.jit(differentiable, static_argnums=static)


_compiled_solve: Any = _compile_with_rule(_solve_in_xla, _solve_jvp, static=(0,))
_compiled_recompose = _compile_with_rule(_recompose, _recompose_jvp)
