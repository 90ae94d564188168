// Sorts a few eigenvalues by counting, which needs no exchange between threads.
#pragma once
#include "_backends/gpu/core/matrix.cuh"

// Where values(0, j) comes among the row's first n entries, in ascending order.
template <class R>
XL_INLINE int ascending_place(Matrix<R> values, int n, int j) {
  const R value = values(0, j);
  int place = 0;
#pragma unroll 4
  for (int i = 0; i < n; ++i) place += i < j ? values(0, i) <= value : values(0, i) < value;
  return place;
}
