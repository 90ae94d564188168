// Writes each group of stage two's reflectors (band.cuh) as I - U V^H.
//
// In:  what chase_band.cuh left.
// Out: for each group, conj(V) and then -U^T, each as the 2 kGroupTiles right factors that
//      reflect_groups.cuh gives to the matrix unit, an entry for each lane.
// Who: a thread for each reflector. The grid's second dimension counts the stations.
#include "_stages/band/band.cuh"

XL_KERNEL(THREADS)
group_reflectors(const Scalar* __restrict__ reflectors, int n, Scalar* groups) {
  const unsigned blocks = ceil_div(n - 1, THREADS);
  const int sweep = blockIdx.x % blocks * THREADS + threadIdx.x, j = sweep % kGroup;
  const int sweeps = sweeps_of(n, blockIdx.y);
  if (sweep - j >= sweeps) return;
  const long long group = first_group(blockIdx.x / blocks, n, blockIdx.y) + sweep / kGroup;
  reflectors += group * kGroup * kBand, groups += group * 2 * kGroup * kGroupRows;

  const bool exists = sweep < sweeps;
  Scalar u[kGroupRows];
#pragma unroll
  for (int i = 0; i < kGroupRows; ++i) {
    u[i] = exists && i > j && i < j + kBand ? reflectors[j * kBand + i - j] : Scalar(i == j);
    groups[i / 8 * 64 + i % 2 * 32 + 4 * j + i % 8 / 2] = conj(u[i]);
  }
  // Column j of U is tau_j times the earlier reflectors' image of v_j.
#pragma unroll
  for (int l = kGroup - 2; l >= 0; --l) {
    if (l >= j || !exists) continue;
    const Scalar* const v = reflectors + l * kBand;
    Scalar sums[4] = {u[l]};
#pragma unroll
    for (int i = 1; i < kBand; ++i) sums[i % 4] = multiply_add(conj(v[i]), u[l + i], sums[i % 4]);
    const Scalar weight = -v[0] * ((sums[0] + sums[1]) + (sums[2] + sums[3]));
    u[l] += weight;
#pragma unroll
    for (int i = 1; i < kBand; ++i) u[l + i] = multiply_add(v[i], weight, u[l + i]);
  }
  const Scalar tau = exists ? reflectors[j * kBand] : Scalar(0);
#pragma unroll
  for (int i = 0; i < kGroupRows; ++i)
    groups[kGroup * kGroupRows + i / 8 * 64 + j % 2 * 32 + i % 8 * 4 + j / 2] = -tau * u[i];
}
