import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from xlinalg._engine.operands import copy_matrices


@given(st.lists(st.integers(1, 4), max_size=4), st.data())
def test_copies_any_run_of_any_strided_batch(batch_shape, data):
    batch = math.prod(batch_shape)
    source = np.arange(batch * 4).reshape(2, 2, *batch_shape[::-1]).T
    start = data.draw(st.integers(0, batch - 1))
    target = np.empty((data.draw(st.integers(1, batch - start)), 2, 2))
    copy_matrices(target, source, start)
    np.testing.assert_array_equal(target, source.reshape(-1, 2, 2)[start : start + len(target)])
