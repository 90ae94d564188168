// The Cholesky factor L of large matrices together with U = inv(L)^H, PANEL columns at a time.
//
// In:  each b, of which the `lower` or the upper triangle is read.
// Out: `factors`, a `FactorPair` for each b, and `verdicts`, its status.
// Who: a block for each tile in `load`, and a thread for each row in `eliminate`.
//
// The steps that turn the rows of B into those of L turn the rows of the identity into those of U.
// At any panel only the rows of B below it and the rows of U down to it take part, n in all, so one
// column-major n x n matrix, `rest`, holds what is left of both: B's on and below the diagonal, and
// the identity's above it. `eliminate` finishes a panel, and `update` in pencil_products.cuh
// subtracts it from the columns to its right. Both factors come from substitution, as in xPOTRF.
#include "_backends/gpu/core/status.cuh"
#include "_stages/cholesky/cholesky.cuh"
#include "_stages/cholesky/pencil_operands.cuh"

// Puts B in `rest`, and marks the matrices that are not finite. A block copies a square tile,
// so that the cache serves whichever of its reads and writes go across the rows.
XL_KERNEL(THREADS)
load(const Scalar* __restrict__ b, int n, int lower, Scalar* rest, Status* verdicts) {
  const unsigned tiles = (n + PANEL - 1) / PANEL;
  const long long matrix = blockIdx.x / tiles / tiles;
  const int row = blockIdx.x % tiles * PANEL + threadIdx.x % PANEL;
  const int first = blockIdx.x / tiles % tiles * PANEL + threadIdx.x / PANEL;
  if (row / PANEL < first / PANEL) return;
  const GivenMatrix given(b, matrix, n, lower);
  bool finite = true;
#pragma unroll
  for (int step = 0; step < PANEL; step += THREADS / PANEL) {
    const int column = first + step;
    const Scalar entry = row >= column ? given(row, column) : Real(0);
    finite &= is_finite(entry);
    if (row < n && column < n) rest[(matrix * n + column) * n + row] = entry;
  }
  if (!finite) verdicts[matrix] = kNotFinite;
}

// Gives both factors the columns from `first`. A thread has a row. Each block factors the diagonal
// tile for itself, which is quicker than another launch. Shared memory: a `Factor`.
XL_KERNEL(THREADS)
eliminate(const Scalar* __restrict__ rest, int n, int first, Scalar* factors, Status* verdicts) {
  const unsigned blocks = (n + THREADS - 1) / THREADS;
  const long long matrix = blockIdx.x / blocks;
  const int row = blockIdx.x % blocks * THREADS + threadIdx.x, width = smaller(PANEL, n - first);
  const Scalar* const panel = rest + (matrix * n + first) * n;
  const Factor<Scalar, PANEL> tile{shared_memory<Scalar>(), width};
  Scalar x[PANEL];
  if (threadIdx.x < PANEL) {
    const int i = threadIdx.x;
#pragma unroll
    for (int k = 0; k < PANEL; ++k) x[k] = i < width && k <= i ? panel[k * n + first + i] : Real(0);
    const bool definite = tile.compute(Lanes<PANEL>(), x);
    if (!definite && row == 0 && verdicts[matrix] == kSolved)
      verdicts[matrix] = kNotPositiveDefinite;
  }
  const int place = row - first;
  const bool in_tile = place >= 0 && place < PANEL;
#pragma unroll
  for (int k = 0; k < PANEL; ++k)
    x[k] = row < n && k < width && !in_tile ? panel[k * n + row] : Real(place == k);
  __syncthreads();
  if (row >= n) return;

  tile.solve_row(x);
  const FactorPair<Scalar> pair(factors, matrix, n);
#pragma unroll
  for (int k = 0; k < PANEL; ++k) {
    const long long at = (first + k) * pair.ld + row;
    if (k < width && place <= k) pair.upper[at] = x[k];
    if (k < width && place >= k) pair.lower[at] = in_tile ? tile(place, k) : x[k];
  }
}

// Comes first, since any of a matrix's blocks may then write its verdict.
XL_KERNEL(THREADS)
clear(Status* verdicts, int count) {
  const int matrix = blockIdx.x * THREADS + threadIdx.x;
  if (matrix < count) verdicts[matrix] = kSolved;
}
