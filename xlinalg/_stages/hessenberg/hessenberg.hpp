// Householder reduction to Hessenberg form in lanes, as in LAPACK's xGEHD2.
//
// In:  h, scaled to a norm near one.
// Out: Z^H h Z in its place, with exact zeros under the subdiagonal, and the columns of Z as the
// rows of `basis`, if that is wanted. Rows that balancing has isolated stay as they are.
#pragma once
#include "_backends/cpu/simd/transforms.hpp"

template <class T>
XL_INLINE void reduce_to_hessenberg(Matrix<T> h, int n, bool wants_basis, Matrix<T> basis) {
  T tau[kLargestOrder], own[kLargestOrder], line[kLargestOrder];
  for (int k = 0; k + 2 < n; ++k) {
    T* const v = wants_basis ? basis.row(k) : own;
    for (int i = k + 1; i < n; ++i) v[i] = h(i, k), h(i, k) = T{};
    const auto reflector = Reflector<T>::in_place(v, k + 1, n);
    tau[k] = reflector.tau;
    h(k + 1, k) = reflector.beta;

    for (int j = k + 1; j < n; ++j) line[j] = h(k + 1, j);
    for (int i = k + 2; i < n; ++i) add_multiple(line, conj(v[i]), h.row(i), k + 1, n);
    for (int i = k + 1; i < n; ++i) add_multiple(h.row(i), -conj(tau[k]) * v[i], line, k + 1, n);
    for (int j = k + 1; j < n; ++j) line[j] = conj(v[j]);
    reflect_each(h, 0, n, tau[k], line, k + 1, n);
  }
  if (!wants_basis) return;
  // Backwards, so that each reflector meets only the columns that are not yet those of I.
  for (int k = n - 1; k >= 0; --k) {
    for (int i = 0; i < n; ++i) basis(k, i) = splat(i == k);
    if (k > 0 && k + 1 < n) reflect_each(basis, k, n, tau[k - 1], basis.row(k - 1), k, n);
  }
}
