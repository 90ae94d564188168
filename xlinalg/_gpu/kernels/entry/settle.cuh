// Fills the results of failed matrices with NaN, and raises a flag if a failure must be reported.
//
// Results are seen as rows of reals, one row a matrix. Absent results are null; so is `flag` when
// `raising_statuses`, a bit for each status, is zero.
#include "core/scalar.cuh"
#include "core/status.cuh"

XL_INLINE void fill_row(Real* results, long long matrix, long long length) {
  if (!results) return;
  for (long long i = threadIdx.x; i < length; i += THREADS)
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

  for (long long matrix = first; matrix < end; ++matrix) {
    if (status[matrix] == kSolved) continue;
    fill_row(values, matrix, values_length);
    fill_row(left, matrix, vectors_length);
    fill_row(right, matrix, vectors_length);
  }
}
