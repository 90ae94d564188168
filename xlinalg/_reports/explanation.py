"""`explain`: how a call would be solved."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from xlinalg import _routes
from xlinalg._adapters import adapter_for
from xlinalg._api import eigh, parse_call
from xlinalg._funmh import funmh
from xlinalg._gpu.device import blocks_for
from xlinalg._problem import Array, Layout, Problem, Task
from xlinalg._reports.tables import Report, Table, format_bytes
from xlinalg._routes import Device
from xlinalg._solve import plans
from xlinalg._solve.operands import is_ready


class Explanation(Report):
    """What `explain` returns."""

    def __init__(self, route: str, *tables: Table) -> None:
        super().__init__(*tables)
        self.route = route


def explain(function: Callable[..., Any], a: Array, *args: Any, **kwargs: Any) -> Explanation:
    """Say how ``function(a, *args, **kwargs)`` would be solved, without solving it.

    Parameters
    ----------
    function : {eig, eigvals, eigh, eigvalsh, funmh}
        The function that would be called.
    a : (..., n, n) array
        Only its shape, dtype, strides and device matter. For a Dask array the report is about
        its largest chunk, as this machine would solve it.
    *args, **kwargs
        The call's other arguments. They are checked as the call would check them.

    Returns
    -------
    report
        The route, the chunks, the workspace, and why each other route lost. It prints as a table,
        in text or in HTML, and its attribute ``route`` is the name of the chosen route.

    Examples
    --------
    >>> import numpy as np, xlinalg
    >>> xlinalg.explain(xlinalg.eigh, np.zeros((1000, 3, 3))).route
    'lapack'
    """
    problem, a, b = _parse(function, a, *args, **kwargs)
    home, layout = adapter_for(a, b).locate(problem, a, b)
    task = layout.task
    device, link = plans.destination(home, task.problem)
    if link is None:
        must_copy = device is home and any(_needs_copy(operand, task) for operand in (a, b))
        plan = plans.resident_plan(device, task, must_copy)
        verdicts = list(_routes.verdicts(device, task))
    else:
        must_copy = False
        with link.selected():
            plan = plans.streamed_plan(link.device, layout, link.device.free_bytes())
            verdicts = list(_routes.verdicts(device, task))
    if device is not None and not plan.route.on_gpu:
        device, link, plan = None, None, plans.resident_plan(None, task, must_copy)

    rows = [
        ("route", plan.route.name),
        ("arrays on", _name(home)),
        ("solved on", _name(device) + _journey(home, device, task.problem)),
        ("results", _results(layout)),
    ]
    if plan.chunk:
        part = task._replace(batch=plan.chunk)
        needed = plan.slots * plans.workspace(device, plan.route, part, must_copy)
        rows += [("chunks", _chunks(task, plan)), ("workspace", format_bytes(needed))]
    if plan.chunk and link is not None:
        size = format_bytes(plan.slots * plan.chunk * plans.staged_bytes(layout))
        rows.append(("buffers", f"{size} of pinned memory, and as much on the GPU"))
    title = f"{function.__name__} of {_matrices(task.batch)} of {task.n} x {task.n} in {task.dtype}"
    routes = [(route.name, reason or f"CHOSEN. {route.summary}") for route, reason in verdicts]
    return Explanation(plan.route.name, Table(title, rows), Table("Routes", routes))


def _parse(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Problem, Any, Any]:
    if function is not funmh:
        return parse_call(function, *args, **kwargs)
    given = inspect.signature(funmh).bind(*args, **kwargs).arguments
    del given["func"]
    return parse_call(eigh, **given)


def _needs_copy(operand: Any, task: Task) -> bool:
    return hasattr(operand, "flags") and not is_ready(operand, task)


def _name(device: Device) -> str:
    return "cpu" if device is None else f"{device.label} ({device.facts.name})"


def _journey(home: Device, device: Device, problem: Problem) -> str:
    if device is not None:
        return "" if device is home else ", streamed from the host and back"
    asked_for_host = problem.device == "cpu" or problem.route is not None
    if asked_for_host or (home is None and problem.device is None):
        return "" if home is None else ", copied there and back"
    return ", with a FallbackWarning, since no GPU route serves this call"


def _matrices(count: int) -> str:
    return "1 matrix" if count == 1 else f"{count:,} matrices"


def _results(layout: Layout) -> str:
    size = sum(np.prod(shape, dtype=float) * dtype.itemsize for shape, dtype in layout.outputs)
    shapes = ", ".join(f"{dtype} {shape}" for shape, dtype in layout.outputs)
    return f"{shapes}: {format_bytes(size)}"


def _chunks(task: Task, plan: plans.Plan) -> str:
    count = blocks_for(task.batch, plan.chunk)
    if count == 1:
        return "1"
    overlap = f", {plan.slots} under way at once" if plan.slots > 1 else ""
    return f"{count:,} of up to {_matrices(plan.chunk)}{overlap}"
