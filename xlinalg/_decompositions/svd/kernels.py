"""Launches the SVD's kernel, and after it the products for `polar` and `pinv`."""

from __future__ import annotations

import enum
from typing import NamedTuple

import numpy as np

from xlinalg._backends.gpu.device import DeviceFacts, Gpu, blocks_for
from xlinalg._backends.gpu.method import kernel_method, places_of
from xlinalg._backends.gpu.schedule import NULL, Address, Module, Planner, Schedule
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import Method
from xlinalg._decompositions.svd import products

_LARGEST_ORDER = 256
_MOST_ENTRIES = 2**20
_LEAST_THREADS = 64
_PRODUCT_THREADS = 256
# With more, too few threads would share a multiprocessor.
_SHARED_BYTES_PER_THREAD = 1024


class Team(NamedTuple):
    order: int
    """The most columns that it takes."""
    threads: int
    group: int
    """The lanes that share a column, or a pair."""


# A group for each pair of columns, and four to eight rows for a lane. Reasoned, and not yet timed.
TEAMS = (
    Team(order=4, threads=1, group=1),
    Team(order=8, threads=8, group=2),
    Team(order=16, threads=32, group=4),
    Team(order=32, threads=128, group=8),
    Team(order=64, threads=256, group=8),
)
# For what the others cannot hold in shared memory.
LARGEST_TEAM = Team(order=_LARGEST_ORDER, threads=512, group=16)


class _Memory(NamedTuple):
    """A team's, as small_svd.cuh describes it. Sizes count scalars."""

    team: Team
    near: int
    square_stride: int
    tall_stride: int
    near_size: int
    far_size: int
    shared_bytes: int


def _long_vectors(task: Task) -> int:
    return (max if task.options.full else min)(task.m, task.n) if task.options.vectors else 0


def _step_scalars(task: Task) -> int:
    return 2 if task.dtype.kind == "c" else 3


def _memory(facts: DeviceFacts, task: Task, team: Team, near: int) -> _Memory:
    k, rows = sorted((task.m, task.n))
    # An odd multiple of the group puts adjacent groups' columns into different banks.
    square_stride, tall_stride = (
        (blocks_for(length, team.group) | 1) * team.group
        for length in (k * (1 + task.options.vectors), rows)
    )
    spares = min(team.threads // team.group, _long_vectors(task))
    parts = 2 * k * _step_scalars(task), k * square_stride, (k + spares) * tall_stride
    near_size, far_size = sum(parts[: 1 + near]) | 1, sum(parts[1 + near :])
    shared_bytes = max(1, _LEAST_THREADS // team.threads) * near_size * task.dtype.itemsize
    shared_bytes += 16 * (team.threads // facts.lanes)
    return _Memory(team, near, square_stride, tall_stride, near_size, far_size, shared_bytes)


def _fitting_memory(facts: DeviceFacts, task: Task) -> _Memory:
    for team in TEAMS:
        memory, threads = _memory(facts, task, team, near=2), max(team.threads, _LEAST_THREADS)
        room = min(facts.shared_bytes, threads * _SHARED_BYTES_PER_THREAD)
        if min(task.m, task.n) <= team.order and memory.shared_bytes <= room:
            return memory
    memory = _memory(facts, task, LARGEST_TEAM, near=1)
    fits = memory.shared_bytes <= facts.shared_bytes
    return memory if fits else _memory(facts, task, LARGEST_TEAM, near=0)


def _decompose(schedule: Schedule[Task], task: Task, places: Stack) -> None:
    memory = _fitting_memory(schedule.facts, task)
    team, threads = memory.team, max(memory.team.threads, _LEAST_THREADS)
    defines = {
        "THREADS": threads,
        "TEAM": team.threads,
        "GROUP": team.group,
        "NEAR": memory.near,
        "STEP_SCALARS": _step_scalars(task),
    }
    far = schedule.reserve(task.batch * memory.far_size * task.dtype.itemsize)
    schedule.launch(
        Module("small_svd", task.dtype, defines),
        blocks_for(task.batch, threads // team.threads),
        threads,
        *(places.operands[0], task.batch, task.m, task.n, _long_vectors(task)),
        *(memory.square_stride, memory.tall_stride, memory.near_size, far, memory.far_size),
        *(*places.outputs, places.status),
        shared_bytes=memory.shared_bytes,
    )


class Product(enum.IntEnum):
    """As in svd_product.cuh."""

    UNITARY = 0
    RIGHT_POSITIVE = 1
    LEFT_POSITIVE = 2
    INVERSE = 3


def _plan_products(schedule: Schedule[Task]) -> None:
    task, places = schedule.job, places_of(schedule.job)
    (first, second, *factors), m, n = places.outputs, task.m, task.n
    if not task.options.factors:
        factors = [schedule.reserve(spec.size) for spec in products.factor_specs(task)]
    _decompose(schedule, products.svd_task(task), places._replace(outputs=tuple(factors)))

    def multiply(product: Product, rows: int, columns: int, *rest: Address | int) -> None:
        schedule.launch(
            Module("svd_product", task.dtype, {"THREADS": _PRODUCT_THREADS}),
            blocks_for(task.batch * rows * columns, _PRODUCT_THREADS),
            _PRODUCT_THREADS,
            *(*factors, task.batch, m, n, int(product), rows, columns, *rest, places.status),
        )

    if task.call.name == "pinv":
        bits = np.array(products.cutoff(task)).view(np.int64).tolist()
        multiply(Product.INVERSE, n, m, *bits, first, second)
        return
    multiply(Product.UNITARY, m, n, 0, 0, first, NULL)
    product, order = (
        (Product.LEFT_POSITIVE, m) if task.options.left else (Product.RIGHT_POSITIVE, n)
    )
    multiply(product, order, order, 0, 0, second, NULL)


def _plan(schedule: Schedule[Task]) -> None:
    _decompose(schedule, schedule.job, places_of(schedule.job))


def _refusal(device: Gpu, task: Task) -> str | None:
    k, rows = sorted((task.m, task.n))
    if k > _LARGEST_ORDER or rows * k > _MOST_ENTRIES:
        return f"needs min(m, n) <= {_LARGEST_ORDER} and at most {_MOST_ENTRIES:,} entries"
    if task.call.name == "svd" and rows * _long_vectors(task) > _MOST_ENTRIES:
        return f"needs max(m, n) <= {int(_MOST_ENTRIES**0.5):,}, or full_matrices=False"
    return None


def _method(planner: Planner[Task]) -> Method:
    summary = f"min(m, n) <= {_LARGEST_ORDER}: pivoted QR and one-sided Jacobi in one launch"
    return kernel_method("one_sided_jacobi", "small_svd", summary, planner, _refusal)


METHOD, WITH_PRODUCTS = _method(_plan), _method(_plan_products)
