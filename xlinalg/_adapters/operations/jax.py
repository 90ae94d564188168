"""The operations for JAX."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp

from xlinalg._adapters.operations.eager import Operations
from xlinalg._core.arrays import Array


class JaxOperations(Operations):
    raises_by_default = False

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        # The steps mix ranks, and real with complex, whatever the caller forbids in its own code.
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            yield

    def is_on_gpu(self) -> bool:
        # A tracer has no device, and the default one is the best guess.
        places = jax.local_devices() if self.is_tracked(self.model) else self.model.devices()
        return any(place.platform == "gpu" for place in places)

    def has_values(self) -> bool:
        return not self.is_tracked(self.detach(self.model))

    def is_tracked(self, x: Array) -> bool:
        return isinstance(x, jax.core.Tracer)

    def detach(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x)

    def matmul(self, x: Array, y: Array) -> Array:
        return jnp.matmul(x, y, precision=jax.lax.Precision.HIGHEST)

    def contiguous(self, x: Array) -> Array:
        return x

    def padded(self, stacks: Sequence[Array], order: int) -> Array:
        return jnp.concat(
            [jnp.pad(x, [(0, 0), *[(0, order - x.shape[-1])] * 2]) for x in stacks], axis=0
        )
