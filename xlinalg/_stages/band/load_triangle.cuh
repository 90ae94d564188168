// Starts the reduction to a band (band.cuh).
//
// In:  the caller's matrices, and what survey_hermitian.cuh found.
// Out: in `triangles`, each scaled as in reduction.cuh, with whole blocks of `diagonal` rows on the
//      diagonal. Also the exponents, the statuses, and zeros for the last kBand - 1 reflectors,
//      which a band does not need.
// Who: a block for each tile of kBand x kBand.
// Scratch: such a tile in shared memory, with one more column.
#include "_stages/band/band.cuh"
#include "_stages/tridiagonalize/reduction.cuh"

XL_KERNEL(256)
load_triangle(REDUCTION_PARAMETERS, const Real* peaks, int shares, Scalar* triangles, int stride,
              int diagonal) {
  const unsigned side = ceil_div(n, kBand);
  const long long matrix = blockIdx.x / side / side;
  const int top = blockIdx.x / side % side * kBand, left = blockIdx.x % side * kBand;
  if (left >= round_up(top + 1, diagonal)) return;
  Reduction reduction(matrix, REDUCTION_ARGUMENTS);
  reduction.adopt_survey(peaks + matrix * shares, shares, top + left + threadIdx.x == 0);

  // The lanes run along the caller's rows, whichever triangle those are in.
  Scalar* const tile = shared_memory<Scalar>();
  const int lane = threadIdx.x % 32;
  const bool is_mirrored = (left <= top) != bool(lower);
#pragma unroll
  for (int line = threadIdx.x / 32; line < kBand; line += 8) {
    const int i = is_mirrored ? lane : line, j = is_mirrored ? line : lane;
    if (top + i < n && left + j < n)
      tile[i * (kBand + 1) + j] = reduction.scaled(reduction.source(top + i, left + j));
  }
  __syncthreads();
  if (left + lane >= n) return;
  for (int i = threadIdx.x / 32; i < kBand; i += 8) {
    if (top + i < n)
      triangles[(matrix * n + top + i) * stride + left + lane] = tile[i * (kBand + 1) + lane];
    if (!tau || top + kBand < n) continue;
    reduction.leave(left + lane, n - 1 - i, 0);
    if (left + lane == 0) tau[matrix * n + n - 1 - i] = 0;
  }
}
