// Eigenvalues of real symmetric tridiagonal matrices by Sturm counts (xSTEBZ).
//
// In:  d and e of matrices that were scaled by 2^exponent.
// Out: `count` eigenvalues of each from index `first`, unscaled. They ascend whatever rounding does
//      to the counts, as all searches of a matrix cut the same intervals at the same points.
// Who: a team of TEAM lanes per eigenvalue. Each lane counts at one point, so that a round narrows
//      the interval by TEAM + 1.
// Scratch: 16 bytes of shared memory for each warp.
#include "large_hermitian/pack.cuh"

XL_INLINE int count_below(const Real* __restrict__ d, const Real* __restrict__ e, int n, Real x) {
  // Moving a pivot this far changes no eigenvalue noticeably, and keeps the next one finite.
  constexpr Real kSmallestPivot = Limits<Real>::eps * Limits<Real>::eps;
  Real pivot = d[0] - x;
  int count = 0;
#pragma unroll 8
  for (int i = 1; i < n; ++i) {
    if (abs1(pivot) < kSmallestPivot) pivot = kSmallestPivot;
    count += pivot < 0;
    pivot = multiply_add(-abs2(e[i - 1]), reciprocal(pivot), d[i] - x);
  }
  return count + (pivot < 0);
}

XL_KERNEL(THREADS) bisect(const Real* __restrict__ d, const Real* __restrict__ e, int n,
                          const int* exponents, Real* values, int first, int count) {
  const Block<THREADS> block{shared_memory<Real>()};
  const Lanes<TEAM, true> team;
  const int blocks = ceil_div(count, THREADS / TEAM);
  const long long matrix = blockIdx.x / blocks;
  const int j = (blockIdx.x % blocks * THREADS + threadIdx.x) / TEAM;
  d += matrix * n, e += matrix * n;

  // Gershgorin's discs. Rounding may leave a value just outside; it then gets the nearest end.
  Real low = Limits<Real>::huge, high = -low;
  XL_SHARE_OUT(i, block, 0, n) {
    const Real radius = (i > 0 ? abs1(e[i - 1]) : 0) + (i < n - 1 ? abs1(e[i]) : 0);
    low = smaller(low, d[i] - radius);
    high = larger(high, d[i] + radius);
  }
  low = -block.max(-low);
  high = block.max(high);
  if ((j - threadIdx.x % kLanes / TEAM) >= count) return;

  const Real tolerance = Limits<Real>::eps / 4 * larger(abs1(low), abs1(high));
  Real width = high - low;
  while (width > tolerance) {
    width /= TEAM + 1;
    const Real point = multiply_add(Real(team.rank + 1), width, low);
    const int passed = team.sum<int>(count_below(d, e, n, point) <= first + j);
    low = multiply_add(Real(passed), width, low);
  }
  if (team.rank == 0 && j < count)
    values[matrix * count + j] = (low + width / 2) * power_of_two<Real>(-exponents[matrix]);
}
