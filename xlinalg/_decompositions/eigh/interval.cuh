// Finds the indices of the eigenvalues in (low, high], if they are the same in every matrix.
//
// In:  `values` and the bounds.
// Out: `answer`: how many lie below and above, and whether that differs between matrices.
// Who: a thread for each value.
//
// `values` has a row of n ascending values for each matrix, and `total` in all. The bounds are the
// bits of doubles. `answer` is zeroed, and in the host's memory, so few threads may write to it.
#include "_backends/gpu/core/scalar.cuh"

struct Answer {
  int differs, below, above;
};

XL_KERNEL(THREADS)
find_interval(const Real* values, long long total, int n, long long low, long long high,
              Answer* answer) {
  enum { kBelow, kInside, kAbove };
  const auto side = [&](long long k) {
    return int(values[k] > Real(__longlong_as_double(low))) +
           int(values[k] > Real(__longlong_as_double(high)));
  };
  const long long k = (long long)blockIdx.x * THREADS + threadIdx.x;
  const bool differs = k < total && (values[k] != values[k] || side(k) != side(k % n));
  if (__syncthreads_or(differs) && threadIdx.x == 0) answer->differs = 1;
  if (k >= n) return;
  if (side(k) == kBelow && (k == n - 1 || side(k + 1) != kBelow)) answer->below = k + 1;
  if (side(k) == kAbove && (k == 0 || side(k - 1) != kAbove)) answer->above = n - k;
}
