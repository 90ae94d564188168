"""The derivatives of the solvers, written once in Array API operations.

`jvp` is linear in its tangents, so JAX can transpose it. `vjp` is that transpose written out for
torch, in its convention: a cotangent g stands for the change Re <g, dx>. Both are themselves
differentiable. None stands for a tangent or cotangent that is zero.
"""

from __future__ import annotations

from collections.abc import Sequence

from xlinalg._derivatives import general, hermitian
from xlinalg._derivatives.algebra import Algebra, Point
from xlinalg._problem import Array, Problem

__all__ = ["Algebra", "Point", "jvp", "narrow", "reads_operands", "vjp", "widen"]


def widen(problem: Problem) -> Problem:
    """The problem whose results the derivatives of `problem` need: every value and vector."""
    return problem._replace(right=True, subset=None, interval=None)


def narrow(problem: Problem, results: Sequence[Array]) -> tuple[Array, ...]:
    """The results of `problem` among those of `widen(problem)`, or likewise their tangents."""
    wanted = results if problem.right else results[:-1]
    if problem.subset is None:
        return tuple(wanted)
    first, last = problem.subset
    return tuple(result[..., first : last + 1] for result in wanted)


def reads_operands(problem: Problem) -> bool:
    """Whether the derivatives need the matrices as well as the results."""
    return problem.generalized or not problem.hermitian


def jvp(algebra: Algebra, point: Point, da: Array | None, db: Array | None) -> tuple[Array, ...]:
    """The tangents of `point.results`."""
    _require_formula(point.problem)
    if (da is None and db is None) or point.results[0].shape[-1] == 0:
        return tuple(algebra.xp.zeros_like(result) for result in point.results)
    if point.problem.hermitian:
        return hermitian.jvp(algebra, point, da, db)
    return general.jvp(algebra, point, da)


def vjp(
    algebra: Algebra, point: Point, cotangents: Sequence[Array | None]
) -> tuple[Array | None, Array | None]:
    """The cotangents of `a` and `b`, each with the batch shape of the results."""
    _require_formula(point.problem)
    if all(cotangent is None for cotangent in cotangents):
        return None, None
    if point.results[0].shape[-1] == 0:
        empty = algebra.xp.zeros_like(point.results[-1] if point.a is None else point.a)
        return empty, None if point.b is None else algebra.xp.zeros_like(point.b)
    if point.problem.hermitian:
        return hermitian.vjp(algebra, point, cotangents)
    return general.vjp(algebra, point, cotangents), None


def _require_formula(problem: Problem) -> None:
    if problem.homogeneous or (problem.generalized and not problem.hermitian):
        raise NotImplementedError(
            "eig and eigvals have no derivative with b: differentiate eigh(a, b) for a Hermitian "
            "definite pencil, or eig(solve(b, a)) for an invertible b"
        )
