"""The launches of the SVD, whose matrices need not be square."""

import xlinalg
from tests import emulator
from tests.support.calls import task_of
from xlinalg._backends.gpu.schedule import schedule_for
from xlinalg._engine import routing


def schedule_of(facts, dtype, shape, **options):
    batch, m, n = shape
    task = task_of(xlinalg.svd, dtype, n, batch, **options)._replace(m=m)
    planner = routing.choose(emulator.EmulatedGpu(facts), task).solve.planner
    return schedule_for(facts, planner, task)


def further_instantiations(facts, dtype):
    """The modules that the default route does not launch for square matrices."""
    tall = schedule_of(facts, dtype, (1, 5000, 8), full_matrices=False, route="large_svd")
    jacobi = schedule_of(facts, dtype, (9, 16, 16), route="one_sided_jacobi")
    of_slabs = [s for s in tall.modules if s.file == "slabs" or ("TWO_SIDED", False) in s.defines]
    return of_slabs + jacobi.modules
