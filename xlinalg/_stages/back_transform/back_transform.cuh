// Turns a few eigenvectors of the tridiagonal into the matrix's own, as in LAPACK's xUNMTR.
//
// In:  vectors of the tridiagonal matrix, and the reduction's reflectors.
// Out: the matrix's vectors, in their place.
// Who: one thread.
//
// The vectors are in one thread's registers. `reflectors` holds a row of Capacity entries for each:
// zeros up to entry k, a one, then the tail. `taus` holds their factors.
#pragma once
#include "_stages/tridiagonalize/tridiagonalize.cuh"

template <class T, int Count, int Capacity>
XL_INLINE void back_transform(T (&vectors)[Count][Capacity], int n, const T* reflectors,
                              const T* taus) {
  for (int k = n - 2; k >= 0; --k) {
    const auto for_each_entry = [&](auto visit) {
#pragma unroll
      for (int j = Capacity - 4; j >= 0; j -= 4) {
        if (j + 3 <= k) break;
        const Four<T> four = reinterpret_cast<const Four<T>*>(reflectors + k * Capacity)[j / 4];
#pragma unroll
        for (int i = 0; i < 4 * Count; ++i)
          visit(i % Count, four.entries[i / Count], vectors[i % Count][j + i / Count]);
      }
    };
    T products[Count] = {};
    for_each_entry([&](int c, T v, T& x) { products[c] = multiply_add(conj(v), x, products[c]); });
#pragma unroll
    for (int c = 0; c < Count; ++c) products[c] *= -taus[k];
    for_each_entry([&](int c, T v, T& x) { x = multiply_add(v, products[c], x); });
  }
}
