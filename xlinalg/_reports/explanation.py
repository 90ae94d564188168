"""`explain`: how a call would be solved."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xlinalg._adapters import adapter_for
from xlinalg._backends.gpu.device import blocks_for
from xlinalg._core.arrays import Array
from xlinalg._core.call import DECOMPOSITIONS, Call, Layout, Task
from xlinalg._core.decomposition import Parser
from xlinalg._decompositions.eig.api import eig
from xlinalg._decompositions.eigh.api import eigh
from xlinalg._engine import plans, routing
from xlinalg._engine.operands import is_ready
from xlinalg._engine.routing import Device
from xlinalg._functions.foreach.api import foreach
from xlinalg._functions.foreach.plan import Share, as_items, plan_calls
from xlinalg._functions.funm import funm
from xlinalg._functions.funmh import funmh
from xlinalg._reports.tables import Report, Table, format_bytes

_STEPS = {
    "b_rtol": "b is diagonalised first, and the pencil is solved in the basis that this gives",
    "fix_phase": "the vectors' phases are fixed afterwards",
    "order": "the results are sorted afterwards",
}


class Explanation(Report):
    """What `explain` returns."""

    def __init__(self, route: str, method: str, *tables: Table) -> None:
        super().__init__(*tables)
        self.route, self.method = route, method


def explain(function: Callable[..., Any], a: Array, *args: Any, **kwargs: Any) -> Explanation:
    """Say how ``function(a, *args, **kwargs)`` would be solved, without solving it.

    Parameters
    ----------
    function : callable
        The function of xlinalg that would be called. ``explain(foreach, function, matrices)`` lists
        the calls that `foreach` would make, and its attributes are those of the first.
    a : (..., n, n) array
        Only its shape, dtype, strides and device matter. For a Dask array the report is about
        its largest chunk, as this machine would solve it.
    *args, **kwargs
        The call's other arguments. They are checked as the call would check them.

    Returns
    -------
    report
        The method, the chunks, the workspace, and why each other method lost. It prints as a table,
        in text or in HTML. Its attributes ``method`` and ``route`` name the method and its group.

    Examples
    --------
    >>> import numpy as np, xlinalg
    >>> xlinalg.explain(xlinalg.eigh, np.zeros((1000, 3, 3))).route
    'simd'
    """
    if function is foreach:
        return _explain_list(a, *args, **kwargs)
    call, operands = parse_call(function, a, *args, **kwargs)
    home, layout = adapter_for(*operands[:2]).locate(call, *operands)
    task = layout.task
    device, link = plans.destination(home, task.call)
    if link is None:
        must_copy = device is home and any(_needs_copy(operand, task) for operand in operands)
        plan = plans.resident_plan(device, task, must_copy)
        verdicts = list(routing.verdicts(device, task))
    else:
        must_copy = False
        with link.selected():
            plan = plans.streamed_plan(link.device, layout, link.device.free_bytes())
            verdicts = list(routing.verdicts(device, task))
    if device is not None and not plan.method.on_gpu:
        device, link, plan = None, None, plans.resident_plan(None, task, must_copy)

    rows = [
        ("route", plan.method.route),
        ("method", plan.method.name),
        ("arrays on", _name(home)),
        ("solved on", _name(device) + _journey(home, device, task.call)),
        ("results", _results(layout)),
    ]
    if plan.chunk:
        part = task._replace(batch=plan.chunk)
        needed = plan.slots * plans.workspace(device, plan.method, part, must_copy)
        rows += [("chunks", _chunks(task, plan)), ("workspace", format_bytes(needed))]
    if plan.chunk and link is not None:
        size = format_bytes(plan.slots * plan.chunk * plans.staged_bytes(layout))
        rows.append(("buffers", f"{size} of pinned memory, and as much on the GPU"))
    rows += [
        (name, f"{step}, in temporary arrays as large as the stack")
        for name, step in _STEPS.items()
        if kwargs.get(name) is not None and kwargs[name] is not False
    ]
    title = f"{function.__name__} of {_matrices(task.batch)} of {task.m} x {task.n} in {task.dtype}"
    methods = [(m.name, reason or f"CHOSEN. {m.summary}") for m, reason in verdicts]
    return Explanation(
        plan.method.route, plan.method.name, Table(title, rows), Table("Methods", methods)
    )


def _explain_list(function: Callable[..., Any], matrices: Any, **options: Any) -> Explanation:
    items = as_items(function, matrices)
    if not items:
        raise ValueError("foreach makes no call for an empty list, so there is nothing to explain")
    rows, reports = [], []
    for share in plan_calls(function, items, options):
        stack = _stand_in(share)
        reports.append(explain(function, stack, **options))
        shape = f"{'padded to ' * (len(share.groups) > 1)}{stack.dtype} {tuple(stack.shape)}"
        positions = ", ".join(map(str, sorted(share.positions)))
        rows.append((shape, reports[-1].method, f"matrices[{positions}]"))
    title = f"The calls of {function.__name__} for a list of {len(items):,}"
    return Explanation(reports[0].route, reports[0].method, Table(title, rows))


def _stand_in(share: Share) -> Array:
    """An array of the shape that the call gets, with the memory of one matrix."""
    ops, groups, _ = share
    items = [item for group in groups for item in group.items]
    if len(items) == 1:
        return items[0]
    largest = max(items, key=lambda item: (item.shape[-1], 0 not in item.shape))
    if len(groups) == 1 and groups[0].is_uniform:
        return ops.xp.broadcast_to(largest, (len(items), *largest.shape))
    count, shape = sum(math.prod(item.shape[:-2]) for item in items), largest.shape[-2:]
    first = ops.xp.reshape(largest, (math.prod(largest.shape[:-2]), *shape))[: min(count, 1), ...]
    return ops.xp.broadcast_to(first, (count, *shape))


def parse_call(
    function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> tuple[Call, tuple[Array, ...]]:
    """The call and the operands that ``function(*args, **kwargs)`` would hand to its adapter."""
    if function is funm or function is funmh:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        del given["func"]
        return parse_call(eig if function is funm else eigh, **given)
    parsers: dict[Callable[..., Any], Parser] = {
        f: parser for row in DECOMPOSITIONS.values() for f, parser in row.functions.items()
    }
    if function not in parsers:
        names = ", ".join(sorted(f.__name__ for f in parsers))
        raise TypeError(f"expected xlinalg's {names}, funm or funmh, got {function!r}")
    arguments = inspect.signature(function).bind(*args, **kwargs)
    arguments.apply_defaults()
    return parsers[function](arguments.arguments)


def _needs_copy(operand: Any, task: Task) -> bool:
    return hasattr(operand, "flags") and not is_ready(operand, task)


def _name(device: Device) -> str:
    return "cpu" if device is None else f"{device.label} ({device.facts.name})"


def _journey(home: Device, device: Device, call: Call) -> str:
    if device is not None:
        return "" if device is home else ", streamed from the host and back"
    asked_for_host = call.device == "cpu" or call.route is not None
    if asked_for_host or (home is None and call.device is None):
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
