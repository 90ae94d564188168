// Turns one eigenvector of the tridiagonal into the matrix's own, as in LAPACK's xUNMTR.
//
// In:  a vector of the tridiagonal matrix, and the reduction's reflectors.
// Out: the matrix's vector, in its place.
// Who: one thread.
//
// The vector is in one thread's registers. `reflectors` holds a row of Capacity entries for each:
// zeros up to entry k, a one, then the tail. `taus` holds their factors.
#pragma once
#include "_stages/tridiagonalize/tridiagonalize.cuh"

template <class T, int Capacity>
XL_INLINE void back_transform(T (&vector)[Capacity], int n, const T* reflectors, const T* taus) {
  for (int k = n - 2; k >= 0; --k) {
    const Four<T>* const v = reinterpret_cast<const Four<T>*>(reflectors + k * Capacity);
    T product = 0;
#pragma unroll
    for (int j = Capacity - 4; j >= 0; j -= 4) {
      if (j + 3 <= k) break;
      const Four<T> four = v[j / 4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        product = multiply_add(conj(four.entries[i]), vector[j + i], product);
    }
    product *= -taus[k];
#pragma unroll
    for (int j = Capacity - 4; j >= 0; j -= 4) {
      if (j + 3 <= k) break;
      const Four<T> four = v[j / 4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        vector[j + i] = multiply_add(four.entries[i], product, vector[j + i]);
    }
  }
}
