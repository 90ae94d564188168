// Prepares a reduction by crews (reduction.cuh): finds each matrix's largest entry.
//
// In:  row-major n x n matrices, of which one triangle is read.
// Out: `shares` peaks for each, and cleared `words`.
// Who: `shares` blocks per matrix.
// Scratch: 16 bytes of shared memory for each warp.
#include "_backends/gpu/core/crew.cuh"
#include "_stages/tridiagonalize/reduction.cuh"

XL_KERNEL(THREADS)
survey_hermitian(const Scalar* input, int lower, int n, Real* peaks, int shares, unsigned* words,
                 int word_count) {
  const Crew crew(shares, nullptr);
  const Block<THREADS> block{shared_memory<Real>()};
  const Warp32 warp;
  clear_words(words, word_count);
  Real peak = 0;
  for (int i = crew.thread() / 32; i < n; i += crew.threads() / 32) {
    const Scalar* const row = input + (1LL * crew.problem * n + i) * n;
    XL_SHARE_OUT_UNROLLED(4, j, warp, lower ? 0 : i, lower ? i + 1 : n)
      peak = larger(peak, peak_of(i == j ? Scalar(real(row[j])) : row[j]));
  }
  peak = block.max(peak);
  if (threadIdx.x == 0) peaks[blockIdx.x] = peak;
}
