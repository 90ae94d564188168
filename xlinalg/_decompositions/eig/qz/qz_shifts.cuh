// The shifts of the QZ iteration, and the vector that starts a bulge. One thread calls each.
//
// In: an unreduced block of a core with norms near one, whose t has no diagonal entry under eps.
// So no quotient here passes about 1 / eps^2. Quotients only steer: t is never inverted.
#pragma once
#include "_decompositions/eig/qz/qz_pencil.cuh"

// The shifts that a bulge carries. Two, real or conjugate, keep a real pencil real.
constexpr int kDegree = kIsComplex<Scalar> ? 1 : 2;

struct BulgeShifts {
  Value of[kDegree];

  static XL_INLINE BulgeShifts from(Value shift) {
    BulgeShifts shifts;
    shifts.of[kDegree - 1] = conj(shift), shifts.of[0] = shift;
    return shifts;
  }
};

// 1 / x, with `floor` for a smaller x: an earlier bulge of the chain may have left one.
template <class T>
XL_INLINE T inverse_of_diagonal(T x, Real floor) {
  if (abs1(x) < floor) x = T(floor);
  if constexpr (kIsComplex<T>) return conj(x) * reciprocal(abs2(x));
  else return reciprocal(x);
}

// The eigenvalue of the 2 x 2 block that ends at `last` which is nearer to its last quotient.
XL_INLINE Value corner_shift(const Pencil& p, int last, Real floor) {
  const Matrix<Scalar> h = p.h.from(last - 1, last - 1), t = p.t.from(last - 1, last - 1);
  const Scalar upper = inverse_of_diagonal(t(0, 0), floor);
  const Scalar lower = inverse_of_diagonal(t(1, 1), floor);
  const Scalar first = h(0, 0) * upper, second = h(1, 1) * lower;
  // Measured from the smaller quotient, the eigenvalues solve x^2 - 2 half x = above * below.
  const Scalar origin = abs1(first) <= abs1(second) ? first : second;
  const Scalar above = (h(0, 1) - origin * t(0, 1)) * lower, below = h(1, 0) * upper;
  const Scalar corner = second - origin - below * (t(0, 1) * lower);
  const Scalar half = Real(0.5) * (first - origin + corner);
  const int exponent =
      smaller(scaling_exponent(max_part(half)),
              (scaling_exponent(max_part(above)) + scaling_exponent(max_part(below))) / 2);
  const Real scale = power_of_two<Real>(exponent), unscale = power_of_two<Real>(-exponent);
  const Scalar middle = half * scale, product = (above * scale) * (below * scale);
  const Scalar discriminant = multiply_add(middle, middle, product);
  if (!kIsComplex<Scalar> && real(discriminant) < 0)
    return {real(origin + half), quick_root(-real(discriminant)) * unscale};
  const Scalar root = quick_root(discriminant);
  const Scalar far = real(conj(middle) * root) < 0 ? middle - root : middle + root;
  if (max_part(far) < Limits<Real>::eps) return origin;
  const Scalar large = far * unscale, small = divide(-product, far) * unscale;
  return origin + (abs1(large - corner) < abs1(small - corner) ? large : small);
}

// An eigenvalue of the block's last few rows, by Newton's method on their determinant from `start`.
// If that goes astray, `start` itself.
XL_INLINE Value nearby_eigenvalue(const Pencil& p, Span block, Value start) {
  constexpr int kMostRows = 8, kMostSteps = 64;
  constexpr Real eps = Limits<Real>::eps;
  const int top = larger(block.first, block.last + 1 - kMostRows), size = block.last + 1 - top;
  const Matrix<Scalar> h = p.h.from(top, top), t = p.t.from(top, top);
  Value z = start;
#pragma unroll 1
  for (int steps = 0; steps < kMostSteps; ++steps) {
    // Elimination without division leaves the determinant in the last entry of `row`.
    Value row[kMostRows], slope[kMostRows];
#pragma unroll 1
    for (int j = 0; j < size; ++j) row[j] = h(0, j) - z * t(0, j), slope[j] = -t(0, j);
    Real scale = 1;
#pragma unroll 1
    for (int i = 1; i < size; ++i) {
      const Value pivot = row[i - 1] * scale, pivot_slope = slope[i - 1] * scale;
      const Scalar below = h(i, i - 1) * scale;
      Real peak = 0;
#pragma unroll 1
      for (int j = i; j < size; ++j) {
        const Value entry = h(i, j) - z * t(i, j);
        row[j] = pivot * entry - below * row[j];
        slope[j] = pivot_slope * entry - pivot * t(i, j) - below * slope[j];
        peak = larger(peak, larger(max_part(row[j]), max_part(slope[j])));
      }
      scale = scale_for(peak);
    }
    const Value step = divide(row[size - 1], slope[size - 1]);
    z -= step;
    if (!(abs1(z) < 1 / (eps * eps))) return start;
    if (abs1(step) <= eps * abs1(z)) break;
  }
  return z;
}

// The shift for the `attempt`th try, from one, to break a cycle. It moves the usual shift, in
// another direction every time. No distance suits all cycles: the eigenvalues among which one is
// caught can be far closer together than any entry shows. So every other try goes on to find one.
XL_INLINE Value shift_out_of_cycle(const Pencil& p, Span block, Value shift, int attempt,
                                   Real floor) {
  const auto coupling = [&](int k) {
    return abs1(p.h(k, k - 1) * inverse_of_diagonal(p.t(k - 1, k - 1), floor));
  };
  Real distance = coupling(larger(block.first + 1, block.last - 1));
  if (attempt % 4 != 1) distance += coupling(block.last);
  const Real slope = Real(attempt * 37 % 64 - 31) / 16;
  const Real length = Real(attempt & 2 ? -0.75 : 0.75) * distance * reciprocal(1 + slope * slope);
  shift += Value{1 - slope * slope, 2 * slope} * length;
  return attempt % 2 ? nearby_eigenvalue(p, block, shift) : shift;
}

// A multiple of the first column of the product of all h t^-1 - shift, for the block from `first`.
XL_INLINE void start_bulge(const Pencil& p, int first, const BulgeShifts& shifts, Real floor,
                           Complex<Real> (&x)[2]) {
  x[0] = p.h(first, first) - shifts.of[0] * p.t(first, first);
  x[1] = p.h(first + 1, first);
}
XL_INLINE void start_bulge(const Pencil& p, int first, const BulgeShifts& shifts, Real floor,
                           Real (&x)[3]) {
  const Matrix<Scalar> h = p.h.from(first, first), t = p.t.from(first, first);
  const Real upper = inverse_of_diagonal(real(t(0, 0)), floor);
  const Real lower = inverse_of_diagonal(real(t(1, 1)), floor);
  const Real m00 = real(h(0, 0)) * upper, m10 = real(h(1, 0)) * upper;
  const Real m01 = real(h(0, 1) - m00 * t(0, 1)) * lower;
  const Real m11 = real(h(1, 1) - m10 * t(0, 1)) * lower;
  const Value one = m00 - shifts.of[0], other = m00 - shifts.of[kDegree - 1];
  const Real scale = scale_for(abs1(other) + abs1(m10)), coupling = m10 * scale;
  x[0] = real(one * (other * scale)) + m01 * coupling;
  x[1] = coupling * (one.re + (m11 - shifts.of[kDegree - 1].re));
  x[2] = coupling * (real(h(2, 1)) * lower);
}
