"""What the formulas ask of an array library, and the small steps that they share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import Point

Step: TypeAlias = Callable[[Array], Array]


class Algebra(NamedTuple):
    """An Array API namespace, and what the standard does not provide."""

    xp: Any
    matmul: Callable[[Array, Array], Array]
    """In full precision, whatever the library's settings."""
    inverse: Callable[[Array], Array]
    """Never raises: a singular matrix gets entries that are not finite."""
    is_tracked: Callable[[Array], bool]
    """Whether what is computed from an array may be differentiated in its turn."""
    detach: Callable[[Array], Array]
    solve: Callable[[Call, Array], tuple[Array, ...]]
    if_any: Callable[[Call, Array, Callable[[], Any], Any], Any]
    """The function's result, or perhaps the last argument in its place if no flag is set."""
    linear: Callable[[Array, Step, Step], Array] = lambda x, forward, backward: forward(x)
    """`forward` of a tangent. A library that transposes the rule puts `backward` in its place."""
    substitute: Any = None
    """For (T, F, R), the Z whose row j is (R[j] + T[j, j+1:] Z[j+1:]) * F[j]. Linear in R."""
    eigh_vjp: Callable[[Point, Array, Array], Array | None] = lambda point, for_w, for_v: None
    """The rule of the standard Hermitian problem in one kernel, or None where that cannot serve."""

    def is_complex(self, x: Array) -> bool:
        return bool(self.xp.isdtype(x.dtype, "complex floating"))

    def conj(self, x: Array) -> Array:
        # Methods, here and in `diagonal`: torch cannot vmap what the standard's names stand for.
        return x.conj()

    def real(self, x: Array) -> Array:
        return self.xp.real(x) if self.is_complex(x) else x

    def adjoint(self, x: Array) -> Array:
        return self.conj(x).mT

    def hermitian_part(self, x: Array) -> Array:
        return (x + self.adjoint(x)) * 0.5

    def into_basis(self, v: Array, x: Array) -> Array:
        """V^H X V."""
        return self.matmul(self.adjoint(v), self.matmul(x, v))

    def out_of_basis(self, v: Array, x: Array) -> Array:
        """V X V^H."""
        return self.matmul(self.matmul(v, x), self.adjoint(v))

    def diagonal(self, x: Array) -> Array:
        return x.diagonal(0, -2, -1)

    def indices(self, like: Array) -> Array:
        """The numbers of the columns. JAX's tracers have no device, and need none."""
        return self.xp.arange(like.shape[-1], device=getattr(like, "device", None))

    def on_diagonal(self, like: Array) -> Array:
        index = self.indices(like)
        return rows(index) == columns(index)

    def with_diagonal(self, diagonal: Array, elsewhere: Array | float) -> Array:
        if not isinstance(elsewhere, int | float) and self.is_complex(elsewhere):
            # torch's `where` promotes a real operand, but cannot then differentiate it.
            diagonal = self.xp.astype(diagonal, elsewhere.dtype, copy=False)
        return self.xp.where(self.on_diagonal(diagonal), columns(diagonal), elsewhere)

    def peak(self, x: Array) -> Array:
        """The largest magnitude along the last axis, which is kept."""
        return self.xp.max(self.xp.abs(x), axis=-1, keepdims=True)

    def eps(self, x: Array) -> float:
        return float(self.xp.finfo(x.dtype).eps)


def rows(x: Array) -> Array:
    """Spreads x so that entry (i, j) is x[i]."""
    return x[..., :, None]


def columns(x: Array) -> Array:
    """Spreads x so that entry (i, j) is x[j]."""
    return x[..., None, :]


def total(*terms: Array | None) -> Array | None:
    """The sum, where None stands for zero."""
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None
