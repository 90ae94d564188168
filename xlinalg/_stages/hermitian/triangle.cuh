// Reads a Hermitian matrix of which only one triangle is given.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/scalar.cuh"

// Entry (i, j). As in LAPACK, the diagonal's imaginary parts are ignored.
template <class T>
XL_INLINE T hermitian_entry(Matrix<const T> a, bool lower, int i, int j) {
  const bool given = (i >= j) == lower;
  const T entry = a(given ? i : j, given ? j : i);
  return i == j ? T(real(entry)) : given ? entry : conj(entry);
}
