// What the reduction to bidiagonal form hands to divide and conquer.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

// The bidiagonal matrix is that of 2^input A. Another 2^bidiagonal takes its largest entry to
// [2^kPeakExponent, 2^(kPeakExponent + 1)), where the secular equation of the squares stays in
// range.
constexpr int kPeakExponent = 18;
struct Exponents {
  int input, bidiagonal;
};

XL_INLINE int bidiagonal_exponent(Real peak) {
  return peak > 0 ? scaling_exponent(peak, kPeakExponent) : 0;
}
