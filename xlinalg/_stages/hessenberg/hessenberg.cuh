// Unblocked reduction to upper Hessenberg form, as in LAPACK's xGEHD2.
//
// In: the n x n matrix h, scaled to a norm near one and upper triangular outside the span.
// Out: Q^H h Q, with zeros below the subdiagonal; and z Q, where kVectors.
// The whole team calls. Both matrices must be synced on entry, and are synced on exit.
#pragma once
#include "_backends/gpu/core/householder.cuh"
#include "_backends/gpu/core/scaling.cuh"
#include "_stages/balance/balance.cuh"

// Multiplies one row of `length` entries by I - tau v v^H, or one column by its adjoint.
// v is a column whose leading one is implied.
template <bool kColumn, class T>
XL_INLINE void reflect_line(T* line, int stride, Matrix<T> v, int length, T tau) {
  T product = line[0];
#pragma unroll 4
  for (int i = 1; i < length; ++i)
    product = multiply_add(line[i * stride], kColumn ? conj(v(i, 0)) : v(i, 0), product);
  product *= kColumn ? -conj(tau) : -tau;
  line[0] += product;
  const auto updated = [&](int i) {
    return multiply_add(product, kColumn ? v(i, 0) : conj(v(i, 0)), line[i * stride]);
  };
  // Two at a time, since the compiler moves no load above a store that might alias it.
  int i = 1;
#pragma unroll 1
  for (; i + 1 < length; i += 2) {
    const T first = updated(i), second = updated(i + 1);
    line[i * stride] = first;
    line[(i + 1) * stride] = second;
  }
  if (i < length) line[i * stride] = updated(i);
}

// Makes the reflector for the column v(0..length, 0), and leaves its vector below v(0, 0).
template <class Team, class T>
XL_INLINE Reflector<T> reflector_in_place(const Team& team, Matrix<T> v, int length) {
  using R = RealOf<T>;
  const auto tail_squares = [&](R factor) {
    R squares = 0;
    XL_SHARE_OUT(i, team, 1, length) squares += abs2(v(i, 0) * factor);
    return team.sum(squares);
  };
  R squares = tail_squares(1), lift = 1;
  if (squares + abs2(v(0, 0)) < kSafeSquare<R>) squares = tail_squares(lift = kLift<R>);
  Reflector<T> reflector = make_reflector(v(0, 0) * lift, squares);
  if (lift != 1) reflector.beta *= 1 / kLift<R>;
  XL_SHARE_OUT(i, team, 1, length) v(i, 0) = v(i, 0) * lift * reflector.tail_scale;
  team.sync();
  return reflector;
}

template <bool kVectors, class Team, class T>
XL_INLINE void reduce_to_hessenberg(const Team& team, Matrix<T> h, int n, Span span, Matrix<T> z) {
  for (int k = span.first; k < span.last - 1; ++k) {
    const Matrix<T> v = h.from(k + 1, k);
    const int length = span.last - k;
    const Reflector<T> reflector = reflector_in_place(team, v, length);
    if (!is_zero(reflector.tau)) {
      XL_SHARE_OUT(j, team, k + 1, n)
        reflect_line<true>(&h(k + 1, j), h.row_stride, v, length, reflector.tau);
      team.sync();
      XL_SHARE_OUT(i, team, 0, span.last + 1)
        reflect_line<false>(&h(i, k + 1), h.column_stride, v, length, reflector.tau);
      if constexpr (kVectors)
        XL_SHARE_OUT(i, team, 0, n)
          reflect_line<false>(&z(i, k + 1), z.column_stride, v, length, reflector.tau);
      team.sync();
    }
    XL_SHARE_OUT(i, team, 0, length) v(i, 0) = i == 0 ? T(reflector.beta) : T(0);
  }
  team.sync();
}
