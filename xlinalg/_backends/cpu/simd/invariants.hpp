// The last check on a solver: the sums of the eigenvalues and of their squares are the traces of A
// and of its square. A backward stable solver keeps both, however ill-conditioned the values are.
#pragma once
#include "_backends/cpu/simd/matrix.hpp"

template <class T>
struct Traces {
  T first{}, second{};
  Real squares{};  // of all entries' sizes

  XL_INLINE void add_diagonal(T x) {
    first = first + x, second = multiply_add(x, x, second), squares += abs2(x);
  }
  // Two entries that are each other's mirror image.
  XL_INLINE void add_pair(T x, T y) {
    second = multiply_add(x + x, y, second), squares += abs2(x) + abs2(y);
  }

  // NaN and infinity never pass.
  template <class Value>
  XL_INLINE Mask agree_with(const Value* eigenvalues, int n, double eps) const {
    Traces<Value> spectrum;
    for (int k = 0; k < n; ++k) spectrum.add_diagonal(eigenvalues[k]);
    const double tolerance = 16 * n * eps;
    return at_most(abs2(spectrum.first - first), tolerance * tolerance * squares) &
           at_most(abs1(spectrum.second - second), tolerance * squares);
  }
};
