// Eigenvalues of real symmetric tridiagonal matrices by Sturm counts (xSTEBZ).
//
// In:  d and e of matrices that were scaled by 2^exponent.
// Out: `count` eigenvalues of each from index `first`, both `scaled` and unscaled. They ascend
//      whatever rounding does to the counts, as all searches of a matrix cut the same intervals at
//      the same points.
// Who: in `bound_spectra` a warp per matrix. In `bisect` a team of TEAM lanes per VALUES
//      eigenvalues, which share the loads. Each lane counts at one point, so that a round narrows
//      an interval by TEAM + 1.
// Scratch: 1 + n `rows` for each matrix.
#include "_backends/gpu/core/pack.cuh"
#include "_stages/hermitian/wanted.cuh"

constexpr int kRun = 8;

// Row i of the matrix, mapped so that its spectrum lies in [-1, 1]. The map is kept before them.
struct alignas(2 * sizeof(Real)) SturmRow {
  Real diagonal;  // or the map's centre
  Real coupling;  // the square of the entry that joins it to the row before; or the map's radius
};

XL_KERNEL(THREADS)
bound_spectra(const Real* d, const Real* e, int n, long long batch, SturmRow* rows) {
  const Warp32 warp;
  const long long matrix = (1LL * blockIdx.x * THREADS + threadIdx.x) / 32;
  if (matrix >= batch) return;
  d += matrix * n, e += matrix * n, rows += matrix * (1 + n);

  // Gershgorin's discs. Rounding may leave a value just outside; it then gets the nearest end.
  Real low = Limits<Real>::huge, high = -low;
  XL_SHARE_OUT_UNROLLED(4, i, warp, 0, n) {
    const Real radius = (i > 0 ? abs1(e[i - 1]) : 0) + (i < n - 1 ? abs1(e[i]) : 0);
    low = smaller(low, d[i] - radius);
    high = larger(high, d[i] + radius);
  }
  low = -warp.max(-low), high = warp.max(high);
  const Real centre = (low + high) / 2, radius = (high - low) / 2;
  const Real scale = radius > Limits<Real>::tiny ? 1 / radius : 0;
  if (warp.rank == 0) rows[0] = {centre, radius};
  // The floor moves no eigenvalue noticeably.
  constexpr Real kLeastCoupling = Limits<Real>::eps * Limits<Real>::eps / 64;
  XL_SHARE_OUT_UNROLLED(4, i, warp, 0, n) {
    const Real coupling = i > 0 ? abs2(e[i - 1] * scale) : 0;
    rows[1 + i] = {(d[i] - centre) * scale, larger(coupling, kLeastCoupling)};
  }
}

// A Sturm sequence, which counts the eigenvalues below x.
template <class R>
struct Sturm;

// Single precision follows the pivots. No coupling is zero, so an infinite one does no harm.
template <>
struct Sturm<float> {
  float x, inverse = 0;
  int count = 0;

  XL_INLINE void take(float diagonal, float coupling) {
    const float pivot = multiply_add(-coupling, inverse, diagonal - x);
    count += unsigned(__float_as_int(pivot)) >> 31;
    inverse = rough_reciprocal(pivot);
  }
  XL_INLINE void end_run(int) {}
};

// Double precision has the range to follow the leading minors, which spares it the slow division.
// A row shrinks the pair by at most 2^-112, so once in a run is often enough to rescale it.
template <>
struct Sturm<double> {
  double x, minor = 1, before = 0;
  unsigned signs = 0;
  int count = 0;

  XL_INLINE void take(double diagonal, double coupling) {
    before = multiply_add(diagonal - x, minor, -coupling * before);
    exchange(minor, before);
    signs = signs << 1 | unsigned(__double_as_longlong(minor) >> 32) >> 31;
  }
  XL_INLINE void end_run(int length) {
    count += __popc((signs ^ signs >> 1) & ((1 << length) - 1));
    const double scale = power_of_two<double>(-larger(exponent_of(minor), exponent_of(before)));
    minor *= scale, before *= scale;
  }
};

XL_KERNEL(THREADS)
bisect(const SturmRow* __restrict__ rows, int n, long long batch, const int* exponents,
       Real* scaled, Real* values, int first, int count) {
  const Lanes<TEAM, true> team;
  const int teams = ceil_div(count, VALUES);
  const long long number = (1LL * blockIdx.x * THREADS + threadIdx.x) / TEAM;
  // Spare teams repeat the last matrix, to stay in step with their warp.
  const long long matrix = smaller(number / teams, batch - 1);
  const int place = (number - matrix * teams) * VALUES;
  rows += matrix * (1 + n);

  Real lows[VALUES], width = 2;
#pragma unroll
  for (Real& low : lows) low = -1;
#pragma unroll 1
  while (width > Limits<Real>::eps / 2) {
    width *= Real(1) / (TEAM + 1);
    Sturm<Real> sequences[VALUES];
#pragma unroll
    for (int v = 0; v < VALUES; ++v)
      sequences[v].x = multiply_add(Real(team.rank + 1), width, lows[v]);
    const auto take_run = [&](int start, int length) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if (i >= length) break;
        const SturmRow row = rows[1 + start + i];
#pragma unroll
        for (Sturm<Real>& sequence : sequences) sequence.take(row.diagonal, row.coupling);
      }
#pragma unroll
      for (Sturm<Real>& sequence : sequences) sequence.end_run(length);
    };
#pragma unroll 2
    for (int start = 0; start + kRun <= n; start += kRun) take_run(start, kRun);
    if (n % kRun) take_run(n - n % kRun, n % kRun);
#pragma unroll
    for (int v = 0; v < VALUES; ++v)
      lows[v] = multiply_add(Real(team.sum<int>(sequences[v].count <= first + place + v)), width,
                             lows[v]);
  }
#pragma unroll
  for (int v = 0; v < VALUES; ++v) {
    const Real value = multiply_add(lows[v] + width / 2, rows[0].coupling, rows[0].diagonal);
    if (team.rank != 0 || place + v >= count) continue;
    scaled[matrix * count + place + v] = value;
    values[matrix * count + place + v] = unscaled(value, exponents[matrix]);
  }
}
