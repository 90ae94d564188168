// Exact scaling by a power of two, which keeps a matrix's squares from overflowing or vanishing.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/team.cuh"

// Scales the n x n matrix so that its largest entry lies near 2^target, and returns the exponent
// applied. The whole team calls; thread r touches only columns r, r + size, ... and does not sync.
template <class Team, class T>
XL_INLINE int rescale(const Team& team, Matrix<T> a, int n, int target = 0) {
  RealOf<T> peak = 0;
  XL_SHARE_OUT(j, team, 0, n)
#pragma unroll 2
    for (int i = 0; i < n; ++i) peak = larger(peak, max_part(a(i, j)));
  const int exponent = scaling_exponent(team.max(peak), target);
  const RealOf<T> factor = power_of_two<RealOf<T>>(exponent);
  XL_SHARE_OUT(j, team, 0, n)
#pragma unroll 2
    for (int i = 0; i < n; ++i) a(i, j) *= factor;
  return exponent;
}

// Takes any vector whose squares sum to less than kSafeSquare to one whose squares are safe.
template <class R>
constexpr R kLift = R(sizeof(R) == 4 ? 0x1p80 : 0x1p600);
