"""JAX arrays. A solve is a custom call, or else a callback, in XLA's buffers and on its stream."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from xlinalg import _engine
from xlinalg._adapters import borrowed, jax_handler, standard
from xlinalg._adapters import numpy as eager
from xlinalg._adapters.symmetric_map import linear_solve
from xlinalg._backends.gpu.cupy_device import gpu
from xlinalg._core.arrays import Array, solving_dtype
from xlinalg._core.call import Call, Layout
from xlinalg._core.decomposition import Point, decomposition_of
from xlinalg._core.encoding import encode
from xlinalg._derivatives import matrix_function
from xlinalg._derivatives.algebra import Algebra, Step
from xlinalg._engine import failures, plans, routing
from xlinalg._engine.routing import Device


def _is_traced(*arrays: Any) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in arrays)


def _matmul(x: Any, y: Any) -> Array:
    # Older versions warn when they transpose a product of real and complex factors.
    dtype = jnp.promote_types(x.dtype, y.dtype)
    return jnp.matmul(x.astype(dtype), y.astype(dtype), precision=jax.lax.Precision.HIGHEST)


def _inverse(x: Any) -> Array:
    # jnp.linalg.inv refuses a stack with an explicit sharding, which its identity lacks.
    return jnp.linalg.solve(x, jnp.zeros_like(x) + jnp.eye(x.shape[-1], dtype=x.dtype))


def _linear(x: Any, forward: Step, backward: Step) -> Array:
    # The one public way to choose a transpose that jvp, vmap and shard_map all see through.
    return linear_solve(lambda y: y, x, lambda _, y: forward(y), lambda _, y: backward(y))


def _substitute(form: Any, factors: Any, sources: Any) -> Array:
    # Older versions cannot transpose a loop inside a cond.
    def transposed(x: Any) -> Array:
        mirrored = form.mT[..., ::-1, ::-1], factors[..., ::-1, :], x[..., ::-1, :]
        return _substitute_backwards(*mirrored)[..., ::-1, :]

    return _linear(sources, functools.partial(_substitute_backwards, form, factors), transposed)


def _substitute_backwards(form: Any, factors: Any, sources: Any) -> Array:
    n = form.shape[-1]

    def solve_row(step: Any, solution: Any) -> Array:
        j = n - 1 - step
        # The rows from j upwards are still zero.
        known = (form[..., j, :, None] * solution).sum(-2)
        row = (sources[..., j, :] + known) * factors[..., j, :]
        return jnp.where(jnp.arange(n)[:, None] == j, row[..., None, :], solution)

    return jax.lax.fori_loop(0, n, solve_row, jnp.zeros_like(sources))


# One answer for all that vmap maps over. With one each, a cond would run both its branches, and
# could not be transposed.
_any: Any = jax.custom_batching.custom_vmap(lambda flags: flags.any())
_any.def_vmap(lambda size, is_mapped, flags: (_any(flags), False))

xp = jnp
_ALGEBRA = Algebra(
    xp=jnp,
    matmul=_matmul,
    inverse=_inverse,
    is_tracked=_is_traced,
    detach=jax.lax.stop_gradient,
    solve=lambda call, a: _compiled_solve(call, a),
    if_any=lambda _, flags, compute, otherwise: jax.lax.cond(
        _any(jax.lax.stop_gradient(flags)), compute, lambda: otherwise
    ),
    linear=_linear,
    substitute=_substitute,
)


def solve(call: Call, *given: Any) -> tuple[Array, ...]:
    operands = _as_operands(given)
    # What a callback raises surfaces late and in disguise, so mistakes are looked for first.
    if call.route or call.device or not _is_traced(*operands):
        call = _with_checked_route(call, operands)
    # Each new hint would be compiled anew.
    plain = call.with_options(**dict.fromkeys(decomposition_of(call).hints))
    results = tuple(_compiled_solve(plain._replace(errors="nan"), *operands))
    if call.errors == "raise":
        _raise_failures(call, operands, results[0])
    return results


def locate(call: Call, *given: Any) -> tuple[Device, Layout]:
    operands = _as_operands(given)
    layout = eager.layout_of(call._replace(errors=call.errors or "nan"), operands)
    # A tracer has no device. The default one is the best guess, until the callback runs.
    places = jax.local_devices() if _is_traced(operands[0]) else operands[0].devices()
    place = min(places, key=lambda device: device.id)
    return gpu(place.local_hardware_id) if place.platform == "gpu" else None, layout


def recompose(a: Any, w: Any, v: Any, mapped: Any, func: Step, inverse: Any = None) -> Array:
    """V diag(mapped) V^-1, differentiable as func(A). Without an inverse, V is unitary."""
    if not _is_traced(w):
        return _compose(v, mapped, inverse)
    _, pull_back = jax.vjp(func, w)
    with _usual_promotion():
        slopes = matrix_function.slopes_from(
            jnp, lambda x: pull_back(x.conj())[0].conj(), w, mapped
        )
    return _compiled_recompose(a.astype(v.dtype), w, v, mapped, *slopes, inverse)


def _as_operands(given: Sequence[Any]) -> list[Array]:
    """In the solving dtype, which is at most single precision unless JAX has x64 enabled."""
    given = [eager.for_transfer(x) for x in given]
    if any(hasattr(x, "todense") for x in given):
        raise TypeError("sparse matrices are not supported: pass `.todense()`")
    operands = [x if isinstance(x, jax.Array) else jnp.asarray(x) for x in given]
    dtypes = [jax.dtypes.canonicalize_dtype(solving_dtype(x.dtype.name)) for x in operands]
    dtype = np.result_type(*dtypes)
    return [x if x.dtype == dtype else x.astype(dtype) for x in operands]


def _with_checked_route(call: Call, operands: Sequence[Any]) -> Call:
    """Announces a fallback here, and names its route so that the callback keeps quiet."""
    home, layout = locate(call, *operands)
    device, _ = plans.destination(home, call)
    method = routing.choose(device, layout.task)
    if device is None or method.on_gpu or layout.task.is_empty:
        return call
    failures.announce_fallback(device, layout.task)
    return call._replace(route=method.route, device=None)


def _raise_failures(call: Call, operands: Sequence[Any], values: Any) -> None:
    """NaN shows that a matrix failed. Solving again outside XLA says which and why."""
    operands, values = jax.lax.stop_gradient((operands, values))
    if _is_traced(values):
        raise ValueError(
            'errors="raise" cannot work under jax.jit or jax.vmap, where results have no values '
            "yet: leave it out, and look for NaN in the results"
        )
    if jnp.isnan(values).any():
        place = min(values.devices(), key=lambda device: device.id)
        standard.solve(call, *jax.device_put(operands, place))


def _solve_in_xla(call: Call, *operands: Any) -> tuple[Array, ...]:
    outputs = eager.layout_of(call, operands).outputs
    if 0 in outputs[0].shape or 0 in operands[0].shape:
        return tuple(jnp.zeros(shape, dtype) for shape, dtype in outputs)
    # vmap adds its axis in front of each operand, and those axes must line up.
    rank = max(x.ndim for x in operands)
    operands = tuple(x.reshape((1,) * (rank - x.ndim) + x.shape) for x in operands)
    types = tuple(jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in outputs)
    by_callback = functools.partial(
        _like_operands, buffer_callback(_callback(call), types, vmap_method="expand_dims")
    )
    if (platform := jax_handler.platform()) is None:
        return by_callback(*operands)
    custom_call = jax.ffi.ffi_call(jax_handler.TARGET, types, vmap_method="expand_dims")
    natively = functools.partial(_like_operands, functools.partial(custom_call, call=encode(call)))
    return tuple(jax.lax.platform_dependent(*operands, default=by_callback, **{platform: natively}))


def _like_operands(solver: Callable[..., Sequence[Array]], *operands: Any) -> tuple[Array, ...]:
    results = solver(*operands)
    # A callback's results count as equal on all devices. This choice, which XLA folds away, gives
    # them the operands' sharding, and under shard_map makes them vary as the operands do.
    keep = functools.reduce(operator.and_, ((x[..., 0, 0] == 0) | True for x in operands))
    return tuple(
        jnp.where(jnp.expand_dims(keep, tuple(range(keep.ndim, result.ndim))), result, 0)
        for result in results
    )


@functools.cache
def _callback(call: Call) -> Callable[..., None]:
    """One object for each call, because JAX compiles anew for a callback it has not seen."""
    return functools.partial(_fill_buffers, call)


def _fill_buffers(call: Call, context: Any, outputs: Sequence[Any], *buffers: Any) -> None:
    def solve_with(device: Device, view: Callable[[Any], Array]) -> None:
        operands = tuple(map(view, buffers))
        layout = eager.layout_of(call, operands)
        _engine.solve(device, layout, operands, [view(output) for output in outputs])

    device = borrowed.device_of(buffers[0])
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


def _solve_jvp(call: Call, primals: Any, tangents: Any) -> tuple[Any, Any]:
    rules = decomposition_of(call).derivatives
    results = _compiled_solve(rules.widen(call), *primals)
    changes = rules.jvp(_ALGEBRA, Point(call, tuple(primals), results), [*map(_given, tangents)])
    return rules.narrow(call, results), rules.narrow(call, changes)


@jax.jit  # type: ignore[untyped-decorator]
@_usual_promotion()
def _compose(v: Any, mapped: Any, inverse: Any) -> Array:
    return matrix_function.compose(_ALGEBRA, v, mapped, inverse)


def _recompose(a: Any, *fields: Any) -> Array:
    spectrum = matrix_function.Spectrum(*fields)
    return _compose(spectrum.v, spectrum.mapped, spectrum.inverse)


def _recompose_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    da, _, _, dmapped, *_ = map(_given, tangents)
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
