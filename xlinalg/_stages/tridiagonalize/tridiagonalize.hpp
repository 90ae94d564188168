// Householder reduction of Hermitian matrices in lanes, as in LAPACK's xHETD2.
//
// In:  the lower triangle of a, scaled to a norm near one.
// Out: the real tridiagonal Q^H a Q, where e[k] joins rows k and k + 1. Q is the product of the
// reflectors I - tau[k] v v^H, each v in row k of a, beyond the diagonal.
#pragma once
#include <algorithm>

#include "_backends/cpu/simd/transforms.hpp"

// The last reflector has no tail, and only makes its entry real.
template <class T>
XL_INLINE int reflector_count(int n) {
  return n - (kIsComplex<T> ? 1 : 2);
}

template <class T>
XL_INLINE void tridiagonalize(Matrix<T> a, int n, Real* d, Real* e, T* tau) {
  for (int k = 0; k < reflector_count<T>(n); ++k) {
    T* const v = a.row(k);
    for (int i = k + 1; i < n; ++i) v[i] = a(i, k);
    const auto reflector = Reflector<T>::in_place(v, k + 1, n);
    tau[k] = reflector.tau;
    a(k + 1, k) = reflector.beta;

    T w[kLargestOrder];
    for (int i = k + 1; i < n; ++i) {
      const T factor = v[i];
      T sum = real(a(i, i)) * factor;
      for (int j = k + 1; j < i; ++j) {
        sum = multiply_add(a(i, j), v[j], sum);
        w[j] = multiply_add(conj(a(i, j)), factor, w[j]);
      }
      w[i] = sum;
    }
    for (int i = k + 1; i < n; ++i) w[i] = reflector.tau * w[i];
    add_multiple(w, splat(-0.5) * reflector.tau * inner_product(w, v, k + 1, n), v, k + 1, n);
    for (int i = k + 1; i < n; ++i) {
      const T of_w = -v[i], of_v = -w[i];
      for (int j = k + 1; j <= i; ++j)
        a(i, j) = multiply_add(of_w, conj(w[j]), multiply_add(of_v, conj(v[j]), a(i, j)));
    }
  }
  for (int k = 0; k < n; ++k) d[k] = real(a(k, k));
  for (int k = 0; k + 1 < n; ++k) e[k] = real(a(k + 1, k));
}

// Multiplies each of the n rows of `vectors`, as a column, by Q.
template <class T>
XL_INLINE void back_transform(Matrix<T> a, int n, const T* tau, Matrix<T> vectors) {
  // A few vectors stay in the cache while all reflectors pass.
  for (int top = 0; top < n; top += 16)
    for (int k = reflector_count<T>(n) - 1; k >= 0; --k)
      for_inner_products(a.row(k), vectors, top, std::min(top + 16, n), k + 1, n,
                         [&](int i, T product) {
                           add_multiple(vectors.row(i), -tau[k] * product, a.row(k), k + 1, n);
                         });
}
