"""The calls of `eigh` that have work to do before or after the solve."""

from __future__ import annotations

import functools

from xlinalg._adapters import solve
from xlinalg._adapters.operations import Operations, solve_in_steps
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._decompositions.eigh.options import checked_rtol, counted_from_start
from xlinalg._decompositions.eigh.selection import within
from xlinalg._decompositions.eigh.semidefinite import solve_semidefinite
from xlinalg._stages.phase import with_fixed_phases


def solve_with_steps(
    call: Call, a: Array, b: Array | None, fix_phase: bool, b_rtol: float | None
) -> tuple[Array, ...]:
    call, b_rtol = counted_from_start(call, a), checked_rtol(b, b_rtol)
    fix_phase = bool(fix_phase and call.options.vectors)
    if fix_phase or b_rtol is not None:
        steps = functools.partial(_steps, fix_phase=fix_phase, b_rtol=b_rtol)
        results = solve_in_steps(steps, call, *((a,) if b is None else (a, b)))
    else:
        results = solve(call, a, b)
    return results if call.options.interval is None else within(results, *call.options.interval)


def _steps(
    ops: Operations, call: Call, *operands: Array, fix_phase: bool, b_rtol: float | None
) -> tuple[Array, ...]:
    if b_rtol is None:
        results = ops.solve(call, *operands)
    else:
        results = solve_semidefinite(ops, call, operands[0], operands[1], b_rtol)
    if fix_phase:
        results = (results[0], with_fixed_phases(results[1]))
    return tuple([ops.contiguous(result) for result in results])
