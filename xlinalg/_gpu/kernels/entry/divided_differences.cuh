// The divided differences of a function at every pair of a matrix's n eigenvalues.
//
// This is `divided_differences` of _derivatives/matrix_function.py, which explains the rule, in one
// pass where that takes twenty. All arrays are contiguous. `w`, `mapped`, `slopes` and `noise` have
// n entries a matrix, and `peaks` has one. A thread fills one entry of the n x n `result`.
#include "core/scalar.cuh"

XL_KERNEL(THREADS) divided_differences(const Real* w, const Scalar* mapped, const Scalar* slopes,
                                       const Real* noise, const Real* peaks, long long entries,
                                       int n, Scalar* result) {
  const long long entry = (long long)blockIdx.x * THREADS + threadIdx.x;
  if (entry >= entries) return;
  const long long i = entry / n, matrix = i / n, j = matrix * n + (entry - i * n);
  const Real gap = w[j] - w[i];
  const Scalar rise = mapped[j] - mapped[i];
  const Scalar mean_slope = Real(0.5) * slopes[i] + Real(0.5) * slopes[j];
  const Real miss = magnitude(rise - mean_slope * gap);
  const bool cancels = miss > magnitude((slopes[j] - slopes[i]) * gap) && miss <= peaks[matrix];
  const bool use_slope = miss <= noise[i] + noise[j] || cancels || gap == 0;
  result[entry] = use_slope ? mean_slope : rise * (1 / gap);
}
