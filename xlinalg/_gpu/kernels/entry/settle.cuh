// Fills the results of failed matrices with NaN, and raises a flag if a failure must be reported.
//
// Results are seen as rows of reals, one row a matrix. Absent results are null; so is `flag` when
// `raising_statuses`, a bit for each status, is zero.
#include "core/scalar.cuh"
#include "core/status.cuh"

// For the matrices first..end - 1. Short rows are filled side by side, and long ones in turn.
XL_INLINE void fill_failed(Real* results, long long length, const Status* status, long long first,
                           long long end) {
  if (!results || length == 0) return;
  const int width = int(smaller<long long>(length, THREADS)), rows = THREADS / width;
  if (int(threadIdx.x) >= rows * width) return;
  for (long long matrix = first + threadIdx.x / width; matrix < end; matrix += rows)
    if (status[matrix] != kSolved)
      for (long long i = threadIdx.x % width; i < length; i += width)
        results[matrix * length + i] = not_a_number<Real>();
}

XL_KERNEL(THREADS) settle(const Status* status, long long batch, Real* values,
                          long long values_length, Real* left, Real* right,
                          long long vectors_length, int raising_statuses, int* flag) {
  const long long first = (long long)blockIdx.x * THREADS * PER_THREAD;
  const long long end = smaller(first + THREADS * PER_THREAD, batch);
  int seen = 0;
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    const long long matrix = first + k * THREADS + threadIdx.x;
    if (matrix < end) seen |= 1 << status[matrix];
  }
  if (seen & raising_statuses) *flag = 1;
  if (!__syncthreads_or(seen & ~(1 << kSolved))) return;

  fill_failed(values, values_length, status, first, end);
  fill_failed(left, vectors_length, status, first, end);
  fill_failed(right, vectors_length, status, first, end);
}
