// A bulge of three rows, which carries two shifts.
//
// Unlike the small solver's, a complex bulge does so too: that halves the steps, and the time of a
// sweep is that of its dependent steps. For the same reason the usual path here has no branch.
// Any thread may call these on its own. The matrix must be scaled to a norm near one.
#pragma once
#include "_stages/qr_iteration/bulge.cuh"
#include "_stages/general/record.cuh"

using Triple = BulgeColumn<Scalar>;

// Two shifts, as the 2 x 2 matrix whose eigenvalues they are. That spares the square root.
struct ShiftPair {
  Scalar top, above, below, bottom;

  static XL_INLINE ShiftPair of_block(Matrix<Scalar> h) {
    return {h(0, 0), h(0, 1), h(1, 0), h(1, 1)};
  }
  static XL_INLINE ShiftPair of_values(Scalar first, Scalar second) {
    return {first, 0, 0, second};
  }

  // `exceptional_shift`, with its conjugate for a real matrix, or else twice.
  static XL_INLINE ShiftPair exceptional(Matrix<Scalar> h, int first, int last, int attempt) {
    const Value shift = exceptional_shift(h, first, last, attempt);
    const Real rotation = kIsComplex<Scalar> ? 0 : shift.im;
    return {as_scalar(shift), rotation, -rotation, as_scalar(shift)};
  }

  // A multiple of the first column of (H - first shift) (H - second shift). LAPACK's xLAQR1.
  XL_INLINE Triple first_column(Matrix<Scalar> h) const {
    const Scalar near = h(0, 0) - top, far = h(0, 0) - bottom;
    const Real scale =
        power_of_two<Real>(scaling_exponent(abs1(far) + abs1(below) + abs1(h(1, 0))));
    const Scalar next = h(1, 0) * scale;
    return {multiply_add(near, far * scale, multiply_add(h(0, 1), next, -above * (below * scale))),
            next * (near + (h(1, 1) - bottom)), next * h(2, 1)};
  }
};

// Q = I - tau v v^H with v = (1, v1, v2).
struct alignas(16) ChainReflector {
  Scalar tau, v1, v2;

  // (x, y, z) <- (x, y, z) Q
  XL_INLINE void apply(Scalar& x, Scalar& y, Scalar& z) const {
    const Scalar dot = multiply_add(z, v2, multiply_add(y, v1, x)), sum = dot * -tau;
    // Spelt out, so that every copy of this code rounds alike, whichever block runs it.
    if constexpr (kIsComplex<Scalar>) x = x + sum;
    else x = multiply_add(dot, -tau, x);
    y = multiply_add(sum, conj(v1), y);
    z = multiply_add(sum, conj(v2), z);
  }
  XL_INLINE Triple on_row(Triple row) const {
    apply(row.x, row.y, row.z);
    return row;
  }
  // (0, 0, z) Q
  XL_INLINE Triple on_last(Scalar z) const {
    const Scalar sum = -(z * v2) * tau;
    return {sum, sum * conj(v1), multiply_add(sum, conj(v2), z)};
  }
  // Q^H column
  XL_INLINE Triple on_column(Triple column) const {
    return ChainReflector{conj(tau), conj(v1), conj(v2)}.on_row(column);
  }
};

// The reflector that takes a column to (beta, 0, 0).
struct Reflection {
  ChainReflector reflector;
  Real beta;
  bool holds;  // False if the column's squares underflow. Asking afterwards costs no time.

  XL_INLINE explicit Reflection(Triple column) {
    const Real squares = abs2(column.x) + abs2(column.y) + abs2(column.z);
    const Reflector<Scalar> found = reflector_for_safe_squares(column.x, squares);
    reflector = {settled(found.tau), settled(column.y * found.tail_scale),
                 settled(column.z * found.tail_scale)};
    beta = found.beta;
    holds = squares >= kSafeSquare<Real>;
  }

  // For a column of any size: however small a bulge has become, it still carries its shifts.
  static XL_INLINE Reflection of_any(Triple column) {
    const int exponent = scaling_exponent(abs1(column.x) + abs1(column.y) + abs1(column.z));
    const Real scale = power_of_two<Real>(exponent);
    Reflection scaled({column.x * scale, column.y * scale, column.z * scale});
    scaled.beta *= power_of_two<Real>(-exponent);
    if (!scaled.holds) scaled.reflector = {0, 0, 0}, scaled.beta = 0;
    return scaled;
  }
};
