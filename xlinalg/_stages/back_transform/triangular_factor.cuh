// One column of the triangular factor T of a block of reflectors (xLARFT), by substitution:
// T(j, c) = tau(j) (delta_jc - the sum over l < j of overlap(l, j) T(l, c)).
//
// In:  overlap(l, j) = v_j^H v_l and tau(j), for l < j < size <= Most.
// Out: put(j, T(j, c)).
// Who: a Warp32.
#pragma once
#include "_backends/gpu/core/pack.cuh"

template <int Most, class Overlap, class Tau, class Put>
XL_INLINE void find_factor_column(int c, int size, Overlap overlap, Tau tau, Put put) {
  constexpr int kParts = Most / 32;
  const Warp32 warp;
  Scalar sums[kParts], taus[kParts];
#pragma unroll
  for (int p = 0; p < kParts; ++p) {
    const int j = p * 32 + warp.rank;
    sums[p] = Real(j == c);
    taus[p] = j < size ? tau(j) : Scalar(0);
  }
#pragma unroll
  for (int p = 0; p < kParts; ++p) {
#pragma unroll 4
    for (int l = larger(c, p * 32); l < smaller(size, p * 32 + 32); ++l) {
      const Scalar entry = -warp.broadcast(taus[p] * sums[p], l % 32);
#pragma unroll
      for (int q = p; q < kParts; ++q) {
        const int j = q * 32 + warp.rank;
        if (j > l && j < size) sums[q] = multiply_add(overlap(l, j), entry, sums[q]);
      }
    }
    if (const int j = p * 32 + warp.rank; j < size) put(j, taus[p] * sums[p]);
  }
}
