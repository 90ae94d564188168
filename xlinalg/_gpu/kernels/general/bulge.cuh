// The scalar parts of an implicit QR sweep: shifts, the deflation test and a bulge's reflector.
//
// A real bulge carries two shifts and spans three rows; a complex one carries one and spans two.
// Any thread may call these on its own. The matrix must be scaled to a norm near one.
#pragma once
#include "core/givens.cuh"
#include "core/householder.cuh"
#include "core/scaling.cuh"

// Subdiagonal entries under this are dropped whatever their neighbours are.
template <class R>
constexpr R kNegligible = 16 * kSafeSquare<R>;

// Whether h(k, k - 1) may be set to zero, by the test of Ahues and Tisseur (LAPACK Working Note
// 122), which keeps the small eigenvalues of graded matrices. Only rows first..last are read.
template <class T>
XL_INLINE bool is_negligible(Matrix<T> h, int k, int first, int last) {
  using R = RealOf<T>;
  const R below = abs1(h(k, k - 1));
  if (below <= kNegligible<R>) return true;
  R nearby = abs1(h(k - 1, k - 1)) + abs1(h(k, k));
  if (nearby == 0) {
    if (k - 2 >= first) nearby += abs1(h(k - 1, k - 2));
    if (k + 1 <= last) nearby += abs1(h(k + 1, k));
  }
  if (below > Limits<R>::eps * nearby) return false;
  const R above = abs1(h(k - 1, k)), corner = abs1(h(k, k)), gap = abs1(h(k - 1, k - 1) - h(k, k));
  const R scale = reciprocal(larger(below, above) + larger(corner, gap));
  const R coupling = smaller(below, above) * (larger(below, above) * scale);
  const R separation = smaller(corner, gap) * (larger(corner, gap) * scale);
  return coupling <= larger(kNegligible<R>, Limits<R>::eps * separation);
}

// The eigenvalues of a 2 x 2 block. For a real block they are either a conjugate pair, positive
// imaginary part first, or real. Unless they are such a pair, `second` is the nearer to block(1, 1)
// and (offset, block(1, 0)) is an eigenvector for `first`.
template <class T>
struct BlockEigenvalues {
  Complex<RealOf<T>> first, second;
  T offset;
};

template <class T>
XL_INLINE BlockEigenvalues<T> block_eigenvalues(T a, T b, T c, T d) {
  using R = RealOf<T>;
  T half_gap = R(0.5) * (a - d);
  const int exponent = scaling_exponent(max_part(half_gap) + max_part(b) + max_part(c));
  const R up = power_of_two<R>(exponent), down = power_of_two<R>(-exponent);
  half_gap *= up;
  const T product = (b * up) * (c * up);
  const T discriminant = multiply_add(half_gap, half_gap, product);
  if constexpr (!kIsComplex<T>) {
    if (discriminant < 0) {
      const Complex<R> pair(R(0.5) * (a + d), square_root(-discriminant) * down);
      return {pair, conj(pair), T(0)};
    }
  }
  const T root = square_root(discriminant);
  const T offset = real(conj(half_gap) * root) < 0 ? half_gap - root : half_gap + root;
  const T second = is_zero(offset) ? d : d - divide(product, offset) * down;
  return {d + offset * down, second, offset * down};
}

// A bulge's shifts. A complex bulge uses only the first.
template <class R>
struct Shifts {
  Complex<R> first, second;
};

// Wilkinson's shift, or Francis's pair, from the block that ends at row `last`.
template <class T>
XL_INLINE Shifts<RealOf<T>> trailing_shifts(Matrix<T> h, int last) {
  const Matrix<T> block = h.from(last - 1, last - 1);
  const auto values = block_eigenvalues(block(0, 0), block(0, 1), block(1, 0), block(1, 1));
  if (!kIsComplex<T> && values.first.im != 0) return {values.first, values.second};
  return {values.second, values.second};
}

// Shifts off to one side of a diagonal entry, which break the cycles that the usual ones fall into.
template <class T>
XL_INLINE Shifts<RealOf<T>> exceptional_shifts(T diagonal, RealOf<T> distance) {
  using R = RealOf<T>;
  const Complex<R> shift = Complex<R>(R(0.75), R(0.66)) * distance + diagonal;
  return {shift, conj(shift)};
}

// A column of a bulge. `z` is zero in a complex bulge, and where a real one leaves the matrix.
template <class T>
struct BulgeColumn {
  T x, y, z;
};

// A multiple of the first column of the shifts' polynomial in the Hessenberg block at h(0, 0).
template <class T>
XL_INLINE BulgeColumn<T> first_bulge_column(Matrix<T> h, Shifts<RealOf<T>> shifts) {
  if constexpr (kIsComplex<T>) {
    return {h(0, 0) - shifts.first, h(1, 0), T(0)};
  } else {
    const T first_gap = h(0, 0) - shifts.first.re, second_gap = h(0, 0) - shifts.second.re;
    const T scale =
        power_of_two<T>(scaling_exponent(abs1(second_gap) + abs1(shifts.second.im) + abs1(h(1, 0))));
    const T below = h(1, 0) * scale;
    return {below * h(0, 1) + first_gap * (second_gap * scale) -
                shifts.first.im * (shifts.second.im * scale),
            below * (first_gap + (h(1, 1) - shifts.second.re)), below * h(2, 1)};
  }
}

// The reflector with vector (1, v1, v2) that takes a bulge column to (beta, 0, 0).
template <class T>
struct BulgeReflector {
  T tau, v1, v2;
  RealOf<T> beta;

  BulgeReflector() = default;
  XL_INLINE explicit BulgeReflector(BulgeColumn<T> column) {
    using R = RealOf<T>;
    const auto tail_squares = [&] {
      return kIsComplex<T> ? abs2(column.y) : abs2(column.y) + abs2(column.z);
    };
    const bool lifted = abs2(column.x) + tail_squares() < kSafeSquare<R>;
    if (lifted) column = {column.x * kLift<R>, column.y * kLift<R>, column.z * kLift<R>};
    // A tail whose squares vanish must still be chased, since it carries the shifts.
    const Reflector<T> reflector = make_reflector(column.x, larger(tail_squares(), Limits<R>::tiny));
    tau = reflector.tau;
    v1 = column.y * reflector.tail_scale;
    v2 = column.z * reflector.tail_scale;
    beta = lifted ? reflector.beta * (1 / kLift<R>) : reflector.beta;
  }

  // Multiplies the entries line[0], line[stride] and, if `three`, line[2 * stride]: as part of a
  // column by the reflector's adjoint, or as part of a row by the reflector.
  template <bool kColumn>
  XL_INLINE void apply(T* line, int stride, bool three) const {
    const T x = line[0], y = line[stride], z = three ? line[2 * stride] : T(0);
    T product = multiply_add(y, kColumn ? conj(v1) : v1, x);
    if constexpr (!kIsComplex<T>) product = multiply_add(z, v2, product);
    product *= kColumn ? -conj(tau) : -tau;
    line[0] = x + product;
    line[stride] = multiply_add(product, kColumn ? v1 : conj(v1), y);
    if (three) line[2 * stride] = multiply_add(product, v2, z);
  }
};
