// The exponential, by Taylor's series in Paterson and Stockmeyer's scheme and then squarings. The
// powers' norms decide how many, as in Al-Mohy and Higham (2009).
//
// In:  row-major matrices.
// Out: their exponentials and statuses.
// Who: `Workers` for each matrix.
// Scratch: five matrices for each.
#include "_decompositions/matrix_functions/elementary.cuh"
#include "_decompositions/matrix_functions/workers.cuh"

constexpr bool kIsSingle = sizeof(Real) == 4;
// Below two to this power, a norm's eighth power is a double, and its fourth a `Real`.
constexpr int kSafeExponent = kIsSingle ? 30 : 120;
constexpr int kMostGroups = kIsSingle ? 3 : 5;

// The norm up to which so many groups of four terms leave a backward error of one rounding
// (Al-Mohy and Higham, 2011).
XL_INLINE double reach_of(int groups) {
  if (kIsSingle) return groups == 2 ? 0.58 : 1.46;
  return groups == 2 ? 0.049 : groups == 3 ? 0.29 : groups == 4 ? 0.78 : 1.43;
}

// The terms of degrees 4 g + 1 to 4 g + 4, without their common factor B^(4 g).
struct Group {
  const Scalar* powers;
  int n;
  Real weights[4];

  // The first three powers are yet to be halved so often.
  XL_INLINE Group(const Scalar* first_power, int order, int g, int halvings)
      : powers(first_power), n(order) {
    double factorial = 1;
#pragma unroll 1
    for (int k = 2; k <= 4 * g; ++k) factorial *= k;
#pragma unroll
    for (int k = 0; k < 4; ++k)
      weights[k] = Real(1 / (factorial *= 4 * g + k + 1)) *
                   power_of_two<Real>(k < 3 ? -(k + 1) * halvings : 0);
  }
  XL_INLINE Scalar operator()(int i, int j) const {
    Scalar sum = Scalar(0);
#pragma unroll
    for (int k = 3; k >= 0; --k)
      sum = multiply_add(weights[k], powers[1LL * k * n * n + i * n + j], sum);
    return sum;
  }
};

// Sets each entry k to entry(k). Several are found at once, since no load can pass a store.
template <class Entry>
XL_INLINE void fill(Workers& workers, Scalar* to, Entry entry) {
  constexpr int kAtOnce = 4;
  const int count = workers.n * workers.n;
#pragma unroll 1
  for (int first = workers.rank; first < count; first += kAtOnce * workers.size) {
    Scalar found[kAtOnce];
#pragma unroll
    for (int d = 0, k = first; d < kAtOnce; ++d, k += workers.size)
      found[d] = entry(k < count ? k : first);
#pragma unroll
    for (int d = 0, k = first; d < kAtOnce; ++d, k += workers.size)
      if (k < count) to[k] = found[d];
  }
}

template <class T>
XL_INLINE T mean_of_diagonal(Workers& workers, const T* a) {
  T share = T(0);
  XL_SHARE_OUT(i, workers, 0, workers.n) share += a[i * (workers.n + 1)] * (Real(1) / workers.n);
  if constexpr (kIsComplex<T>) return {workers.sum(share.re), workers.sum(share.im)};
  else return workers.sum(share);
}

XL_INLINE bool is_triangular(Workers& workers, const Scalar* a) {
  const int n = workers.n;
  bool has_lower = false, has_upper = false;
  XL_SHARE_OUT_UNROLLED(4, k, workers, 0, n * n) {
    const bool is_filled = !is_zero(a[k]);
    has_lower |= is_filled & (k / n > k % n), has_upper |= is_filled & (k / n < k % n);
  }
  return !workers.any(has_lower) || !workers.any(has_upper);
}

XL_INLINE bool has_grown(Workers& workers, const Scalar* x) {
  bool is_large = false;
  XL_SHARE_OUT(i, workers, 0, workers.n) is_large |= abs1(x[i * (workers.n + 1)]) > Real(0.5);
  workers.sync();
  return workers.any(is_large);
}

XL_INLINE double frobenius_norm(Workers& workers, const Scalar* a) {
  double squares = 0;
  XL_SHARE_OUT_UNROLLED(4, k, workers, 0, workers.n * workers.n)
    squares += abs2(Complex<double>(real(a[k]), imag(a[k])));
  return square_root(workers.sum(squares));
}

XL_KERNEL(kWorkersThreads, kWorkersBlocks)
exponential(long long batch, int n, int crew, unsigned* barriers, double* shares, const Scalar* a,
            Scalar* result, Status* status, Scalar* scratch) {
  Workers workers(n, crew, barriers, shares);
  if (workers.matrix >= batch) return;
  const long long entries = n * n;
  a += workers.matrix * entries, result += workers.matrix * entries, status += workers.matrix;
  Scalar* const powers = scratch + workers.matrix * 5 * entries;
  const Real peak = peak_of(workers, a);
  if (!is_finite(peak)) {
    if (workers.rank == 0) *status = kNotFinite;
    return;
  }

  // B = (A - mean I) / 2^squarings. The shift makes it smaller, and its series cancel less.
  const bool knows_diagonal = is_triangular(workers, a);
  const Scalar mean = mean_of_diagonal(workers, a);
  int squarings = larger(0, exponent_of(peak) + exponent_of(Real(n)) + 4 - kSafeExponent);
  const Real shrink = power_of_two<Real>(-squarings);
  fill(workers, powers,
       [&](int k) { return a[k] * shrink - (k % (n + 1) ? Scalar(0) : mean * shrink); });
  workers.sync();
#pragma unroll 1
  for (int k = 1; k < 4; ++k)
    workers.multiply(powers + k / 2 * entries, powers + (k - 1) / 2 * entries,
                     powers + k * entries);
  const double third = frobenius_norm(workers, powers + 2 * entries);
  const double fourth = frobenius_norm(workers, powers + 3 * entries);
  const double size = larger(exp_of(log(third) / 3), square_root(square_root(fourth)));
  const int halvings =
      smaller(kSafeExponent, larger(0, exponent_of(size / reach_of(kMostGroups)) + 1));
  int groups = 2;
  while (groups < kMostGroups && size > reach_of(groups)) ++groups;
  squarings += halvings;

  // Each product moves X to the other buffer, and the last one must reach the result.
  Scalar *x = result, *spare = powers + 4 * entries;
  if ((groups - 1 + squarings) % 2) exchange(x, spare);
  Scalar* const top = powers + 3 * entries;
  if (halvings)
    fill(workers, top, [&](int k) { return top[k] * power_of_two<Real>(-4 * halvings); });
  const Group last(powers, n, groups - 1, halvings);
  fill(workers, x, [&](int k) { return last(0, k); });
  workers.sync();
#pragma unroll 1
  for (int g = groups - 2; g >= 0; --g) {
    workers.multiply(top, x, spare, Group(powers, n, g, halvings));
    exchange(x, spare);
  }

  // X lacks the identity and the mean's factor until its diagonal has grown. Squarings that the
  // norms demand and the eigenvalues do not then cost no accuracy.
  bool is_offset = true;
#pragma unroll 1
  for (int left = squarings; left >= 0; --left) {
    if (is_offset && (left == 0 || knows_diagonal || has_grown(workers, x))) {
      const Scalar factor = exp_of(times_power_of_two(mean, -left));
      fill(workers, x, [&](int k) { return (x[k] + Real(k % (n + 1) == 0)) * factor; });
      workers.sync();
      is_offset = false;
    }
    // A triangular matrix's diagonal need not bear the squarings' errors.
    if (knows_diagonal) {
      XL_SHARE_OUT(i, workers, 0, n)
        x[i * (n + 1)] = exp_of(times_power_of_two(a[i * (n + 1)], -left));
      workers.sync();
    }
    if (left == 0) break;
    workers.multiply(x, x, spare,
                     [=](int i, int j) { return is_offset ? x[i * n + j] * Real(2) : Scalar(0); });
    exchange(x, spare);
  }
  // Far from normal matrices, the squarings cost digits that no method could keep.
  const Status outcome = checked(workers, a, result, Real(1) / 256, powers);
  if (workers.rank == 0) *status = outcome;
}
