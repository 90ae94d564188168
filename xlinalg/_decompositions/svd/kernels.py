"""The SVD's methods on our own kernels, and the products that make `polar` and `pinv` of them."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable

import numpy as np

from xlinalg._backends.gpu.device import Gpu, blocks_for
from xlinalg._backends.gpu.method import kernel_method, places_of
from xlinalg._backends.gpu.product import product_shape
from xlinalg._backends.gpu.schedule import NULL, Address, Module, Planner, Schedule
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import Method
from xlinalg._decompositions.svd import bidiagonal, jacobi, products, tiny
from xlinalg._decompositions.svd.job import Singular

_PRODUCT_THREADS = 256
_LEAST_TILED_ORDER = 16


def _long_vectors(task: Task) -> int:
    options = (task if task.call.name == "svd" else products.svd_task(task)).options
    return (max if options.full else min)(task.m, task.n) if options.vectors else 0


def _job(task: Task, places: Stack) -> Singular:
    shape, (u, values, vh) = (task.batch, task.m, task.n, _long_vectors(task)), places.outputs
    return Singular(task.dtype, *shape, places.operands[0], u, values, vh, places.status)


class Product(enum.IntEnum):
    """As in factor_product.cuh."""

    UNITARY = 0
    RIGHT_POSITIVE = 1
    LEFT_POSITIVE = 2
    INVERSE = 3


def _plan_products(decompose: Planner[Singular], schedule: Schedule[Task]) -> None:
    task, places = schedule.job, places_of(schedule.job)
    (first, second, *factors), m, n = places.outputs, task.m, task.n
    if not task.options.factors:
        factors = [schedule.reserve(spec.size) for spec in products.factor_specs(task)]
    with schedule.stage():
        decompose(schedule.about(_job(task, places._replace(outputs=tuple(factors)))))

    def multiply(product: Product, rows: int, columns: int, *rest: Address | int) -> None:
        arguments = (*factors, task.batch, m, n, rows, columns, *rest, places.status)
        if min(m, n) < _LEAST_TILED_ORDER:
            module = Module("svd_product", task.dtype, {"THREADS": _PRODUCT_THREADS})
            blocks = blocks_for(task.batch * rows * columns, _PRODUCT_THREADS)
            schedule.launch(module, blocks, _PRODUCT_THREADS, *arguments, int(product))
            return
        shape = product_shape(schedule.facts, task.dtype, task.batch, rows, columns)
        schedule.launch(
            Module("svd_tiled_product", task.dtype, {"PRODUCT": product, **shape.defines()}),
            task.batch * shape.tiles(rows, columns),
            shape.threads,
            *arguments,
            shared_bytes=shape.shared_bytes(task.dtype),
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


def _plan(decompose: Planner[Singular], schedule: Schedule[Task]) -> None:
    decompose(schedule.about(_job(schedule.job, places_of(schedule.job))))


def _refuses_jacobi(device: Gpu, task: Task) -> str | None:
    return jacobi.refusal(task.m, task.n, _long_vectors(task))


def _refuses_tiny(device: Gpu, task: Task) -> str | None:
    return tiny.refusal(task.dtype, task.m, task.n, _long_vectors(task))


def _methods(plan: Callable[[Planner[Singular], Schedule[Task]], None]) -> tuple[Method, ...]:
    return (
        kernel_method(
            "thread_jacobi",
            "small_svd",
            "up to 8 x 8, or less in wider dtypes: one-sided Jacobi in one thread's registers",
            functools.partial(plan, tiny.decompose),
            _refuses_tiny,
        ),
        kernel_method(
            "bidiagonal",
            "large_svd",
            "any shape: bidiagonal reduction, then divide and conquer",
            functools.partial(plan, bidiagonal.decompose),
            lambda device, task: None,
        ),
        kernel_method(
            "one_sided_jacobi",
            "small_svd",
            f"min(m, n) <= {jacobi.LARGEST_ORDER}: pivoted QR and one-sided Jacobi in one launch",
            functools.partial(plan, jacobi.decompose),
            _refuses_jacobi,
        ),
    )


METHODS, WITH_PRODUCTS = _methods(_plan), _methods(_plan_products)
