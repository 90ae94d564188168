// Makes the working copy of each Hermitian matrix, from the one triangle that may be read.
//
// In:  row-major n x n matrices.
// Out: each times 2^exponent, which brings its largest entry to [1, 2), column-major in `columns`
//      columns of `ld`, padded with zeros. Only the 32 x 32 tiles on and above the diagonal are
//      written. A matrix that is not finite gets that status, and is replaced by zeros.
// Who: a crew per matrix.
// Scratch: 16 bytes of shared memory for each warp; a real in `peaks` for each block.
#include "core/status.cuh"
#include "large_hermitian/crew.cuh"
#include "large_hermitian/pack.cuh"

XL_KERNEL(THREADS, 4) load_hermitian(const Scalar* input, int n, int lower, Scalar* matrices, int ld,
                                  int columns, int* exponents, Status* status, Real* peaks,
                                  int crew_size, unsigned* barriers) {
  Crew crew(crew_size, barriers);
  const Block<THREADS> block{shared_memory<Real>()};
  const Warp32 warp;
  const Scalar* const source = input + 1LL * crew.problem * n * n;
  Scalar* const a = matrices + 1LL * crew.problem * ld * columns;
  const Real infinity = Real(__int_as_float(0x7f800000));

  Real peak = 0;
  for (int i = crew.thread() / 32; i < n; i += crew.threads() / 32) {
#pragma unroll 4
    XL_SHARE_OUT(j, warp, lower ? 0 : i, lower ? i + 1 : n) {
      Scalar entry = source[1LL * i * n + j];
      if (i == j) entry = real(entry);
      peak = larger(peak, is_finite(entry) ? max_part(entry) : infinity);
    }
  }
  peak = block.max(peak);
  if (crew.size > 1) {
    if (threadIdx.x == 0) peaks[blockIdx.x] = peak;
    crew.sync();
    XL_SHARE_OUT(i, block, 0, crew.size) peak = larger(peak, peaks[blockIdx.x - crew.rank + i]);
    peak = block.max(peak);
  }
  const bool finite = is_finite(peak);
  const int exponent = finite ? scaling_exponent(peak) : 0;
  if (crew.thread() == 0) {
    exponents[crew.problem] = exponent;
    status[crew.problem] = finite ? kSolved : kNotFinite;
  }

  const Real scale = power_of_two<Real>(exponent);
  for (int j = crew.thread() / 32; j < columns; j += crew.threads() / 32) {
#pragma unroll 4
    XL_SHARE_OUT(i, warp, 0, smaller(ld, round_up(j + 1, 32))) {
      Scalar entry = Real(0);
      if (finite && i < n && j < n) {
        const bool as_stored = lower ? i >= j : i <= j;
        entry = source[as_stored ? 1LL * i * n + j : 1LL * j * n + i];
        entry = i == j ? Scalar(real(entry)) : as_stored ? entry : conj(entry);
      }
      a[1LL * j * ld + i] = entry * scale;
    }
  }
}
