// The vectors to which one side's reflectors are applied.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

// diag(vectors, I), for row-major k x k vectors that are real or else scalars.
XL_INLINE Scalar starting_entry(const Real* vectors, bool are_real, long long matrix, int k,
                                int row, int column) {
  if (row >= k || column >= k) return Real(row == column);
  const long long place = (matrix * k + row) * k + column;
  return are_real ? Scalar(vectors[place]) : reinterpret_cast<const Scalar*>(vectors)[place];
}
