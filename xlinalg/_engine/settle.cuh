// Fills the results of failed matrices with NaN, and raises a flag if a failure must be reported.
//
// In:  a status for each matrix, and `raising_statuses`, a bit for each that must be reported.
// Out: `flag`, which is null if none must, and NaN, or -1, in up to three outputs. Each comes with
//      one number, since a small call notices every argument: a matrix's bytes plus their `Kind`.
// Who: a block for THREADS * PER_THREAD matrices.
#include "_backends/gpu/core/scalar.cuh"
#include "_backends/gpu/core/status.cuh"

enum Kind { kSingle, kDouble, kInteger };

// For the matrices first..end - 1. Short rows are filled side by side, and long ones in turn.
XL_INLINE void fill_failed(unsigned* results, long long row, const Status* status, long long first,
                           long long end) {
  const long long length = row / 4;
  if (!results || length == 0) return;
  const long long fill = row % 4 == kSingle   ? 0x7fc000007fc00000
                         : row % 4 == kDouble ? 0x7ff8000000000000
                                              : -1;
  const int width = int(smaller<long long>(length, THREADS)), rows = THREADS / width;
  if (int(threadIdx.x) >= rows * width) return;
  for (long long matrix = first + threadIdx.x / width; matrix < end; matrix += rows)
    if (status[matrix] != kSolved)
      for (long long i = threadIdx.x % width; i < length; i += width)
        results[matrix * length + i] = unsigned(fill >> i % 2 * 32);
}

XL_KERNEL(THREADS)
settle(const Status* status, long long batch, int raising_statuses, int* flag, unsigned* x,
       long long x_row, unsigned* y, long long y_row, unsigned* z, long long z_row) {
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

  fill_failed(x, x_row, status, first, end);
  fill_failed(y, y_row, status, first, end);
  fill_failed(z, z_row, status, first, end);
}
