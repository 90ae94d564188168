// The smallest pieces of divide and conquer, by the QL algorithm.
//
// In:  d and e of tridiagonal matrices, to be cut into 2^level pieces of order at most LEAF. Tearing
//      at e takes |e| from the diagonal entries on both sides.
// Out: each piece's eigenvalues, in no order, and its eigenvectors (merge_records.cuh).
// Who: LEAF / 2 threads per piece, each with two rows of the vectors.
// Scratch: 2 * LEAF reals of shared memory for each thread.
#include "core/status.cuh"
#include "hermitian/tridiagonal_ql.cuh"
#include "large_hermitian/merge_records.cuh"

XL_KERNEL(THREADS) solve_leaves(const Real* d, const Real* e, int n, int level, long long batch,
                                Real* values, Real* vectors, Status* status) {
  constexpr int kRows = 2, kTeam = LEAF / kRows;
  const long long leaf = (1LL * blockIdx.x * THREADS + threadIdx.x) / kTeam, matrix = leaf >> level;
  if (matrix >= batch) return;
  const int piece = leaf - (matrix << level), start = piece_start(n, level, piece);
  const int size = piece_start(n, level, piece + 1) - start, first_row = threadIdx.x % kTeam * kRows;
  const long long offset = matrix * n + start;

  const Tridiagonal<Real> t{{shared_memory<Real>() + threadIdx.x, LEAF * THREADS, THREADS}, size};
  Real peak = 0;
#pragma unroll
  for (int i = 0; i < LEAF; ++i) {
    if (i >= size) continue;
    t.d(i) = d[offset + i];
    t.e(i) = start + i < n - 1 ? e[offset + i] : 0;
  }
  if (start > 0) t.d(0) -= abs1(e[offset - 1]);
  t.d(size - 1) -= abs1(t.e(size - 1));
  t.e(size - 1) = 0;
  for (int i = 0; i < size; ++i) peak = larger(peak, larger(abs1(t.d(i)), abs1(t.e(i))));
  const int exponent = scaling_exponent(peak);
  for (int i = 0; i < size; ++i) {
    t.d(i) *= power_of_two<Real>(exponent);
    t.e(i) *= power_of_two<Real>(exponent);
  }

  Real z[kRows][LEAF];
#pragma unroll
  for (int r = 0; r < kRows; ++r)
#pragma unroll
    for (int j = 0; j < LEAF; ++j) z[r][j] = j == first_row + r;
  const bool converged = tridiagonal_ql<LEAF>(t, [&](int i, Rotation<Real> rotation) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) rotation.apply(z[r][i + 1], z[r][i]);
  });
  if (!converged) status[matrix] = kNotConverged;

#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int row = first_row + r;
    if (row >= size) return;
    values[offset + row] = t.d(row) * power_of_two<Real>(-exponent);
#pragma unroll
    for (int j = 0; j < LEAF; ++j)
      if (j < size) vectors[(offset + row) * piece_size(n, level) + j] = z[r][j];
  }
}
