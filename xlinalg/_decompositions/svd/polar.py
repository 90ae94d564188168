"""`polar`: its signature and docstring, what it asks for, and the shapes that it gives."""

from __future__ import annotations

from typing import Any, NamedTuple

from xlinalg._adapters import solve
from xlinalg._core.arguments import make_call
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, Errors, OutputSpec, Task
from xlinalg._decompositions.svd.products import factor_outputs


class Options(NamedTuple):
    left: bool = False
    factors: bool = False
    """Whether the SVD follows the results."""


def polar(
    a: Array,
    side: str = "right",
    *,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> tuple[Array, Array]:
    """The polar decomposition of matrices of any shape.

    Finds ``a = u @ p``, or ``a = p @ u``. Of all matrices with orthonormal columns, or rows if `a`
    is wide, `u` is the nearest to `a`. In torch and JAX the first derivative is exact at repeated
    singular values.

    Parameters
    ----------
    a : (..., m, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    side : {"right", "left"}
        The side on which `p` stands.
    errors, route, device, progress : optional
        As for `svd`.

    Returns
    -------
    u : (..., m, n) array
    p : (..., n, n) or (..., m, m) array
        Hermitian and positive semidefinite.

    Raises
    ------
    LinAlgError
        If a matrix is not finite, does not converge, or has a norm that overflows. It names the
        batch indices.

    Examples
    --------
    >>> import xlinalg
    >>> u, p = xlinalg.polar([[3.0, -8.0], [4.0, 6.0]])
    >>> u
    array([[ 0.6, -0.8],
           [ 0.8,  0.6]])
    """
    unitary, positive = solve(_call(side, errors, route, device, progress), a)
    return unitary, positive


def _call(side: object, *common: Any) -> Call:
    if side not in ("right", "left"):
        raise ValueError(f'side must be "right" or "left", got {side!r}')
    return make_call("polar", Options(side == "left"), True, *common)


def parse(given: dict[str, Any]) -> tuple[Call, tuple[Array, ...]]:
    names = ("side", "errors", "route", "device", "progress")
    return _call(*(given[name] for name in names)), (given["a"],)


def outputs(task: Task) -> tuple[OutputSpec | None, ...]:
    order = task.m if task.options.left else task.n
    shapes = (task.m, task.n), (order, order)
    return *(OutputSpec(shape, task.dtype) for shape in shapes), *factor_outputs(task)
