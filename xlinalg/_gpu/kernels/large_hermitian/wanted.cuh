// The caller's results: `count` eigenvalues of each matrix from index `first`, and their vectors.
#pragma once
#include "core/scalar.cuh"

// The eigenvalue of the matrix as it was before the reduction scaled it.
XL_INLINE Real unscaled(Real value, int exponent) { return value * power_of_two<Real>(-exponent); }

// Rows of `stride` entries, each of which is a real, or with parts = 2 a complex number.
struct RealOrComplexRows {
  Real* entries;
  int stride, parts;

  XL_INLINE RealOrComplexRows from(long long row, int column) const {
    return {entries + (row * stride + column) * parts, stride, parts};
  }
  XL_INLINE void store(int row, int column, Real value) const {
    if (parts == 1) entries[row * stride + column] = value;
    else reinterpret_cast<Complex<Real>*>(entries)[row * stride + column] = value;
  }
};
