// How results reach the caller, and which of them the caller wants.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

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

// The eigenvalues whose vectors the caller will keep. The bounds come as the bits of doubles, and
// `values` is null where all are kept.
#define INTERVAL_PARAMETERS const Real *values, long long low, long long high
#define INTERVAL_ARGUMENTS values, low, high

// Whether none of a matrix's `width` vectors from number `first` on will be kept.
XL_INLINE bool are_unwanted(long long matrix, int count, int first, int width,
                            INTERVAL_PARAMETERS) {
  if (!values) return false;
  values += matrix * count;
  return values[smaller(first + width, count) - 1] < Real(__longlong_as_double(low)) ||
         values[first] > Real(__longlong_as_double(high));
}
