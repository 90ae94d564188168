// What a product of the thin SVD's factors is made of.
//
// In:  row-major U and Vh and descending values, which for a failed matrix may be anything. For
//      the inverse, the bits of two doubles: values up to atol + rtol * the largest are dropped.
// Out: the row-major product, of `rows` x `columns`; the number of values kept, unless `rank` is
//      null; and kOverflowed for a solved matrix whose values or weights are out of range.
#pragma once
#include "_backends/gpu/core/scalar.cuh"
#include "_backends/gpu/core/status.cuh"

#define PRODUCT_PARAMETERS                                                                        \
  const Scalar *u, const Real *values, const Scalar *vh, long long batch, int m, int n, int rows, \
      int columns, long long atol, long long rtol, Scalar *result, Real *rank, Status *status

// U V^H, V S V^H, U S U^H and V S^+ U^H, as `Product` in kernels.py.
enum Product { kUnitary, kRightPositive, kLeftPositive, kInverse };
XL_CONSTEXPR bool starts_with_u(int product) { return product % 2 == 0; }
XL_CONSTEXPR bool ends_with_vh(int product) { return product <= kRightPositive; }
XL_CONSTEXPR bool is_positive(int product) {
  return product == kRightPositive || product == kLeftPositive;
}

// The diagonal matrix in the middle.
struct Weights {
  const Real* values;
  int product, k, kept;
  Real cutoff;

  XL_INLINE Weights(int product, const Real* values, int k, long long atol, long long rtol)
      : values(values),
        product(product),
        k(k),
        kept(product == kInverse ? 0 : k),
        cutoff(multiply_add(Real(__longlong_as_double(rtol)), values[0],
                            Real(__longlong_as_double(atol)))) {
    for (int end = k; kept < end;) {
      const int middle = (kept + end) / 2;
      if (values[middle] > cutoff) kept = middle + 1;
      else end = middle;
    }
  }

  XL_INLINE Real operator[](int j) const {
    return product == kUnitary ? 1 : product == kInverse ? 1 / values[j] : values[j];
  }

  XL_INLINE void report(long long matrix, Real* rank, Status* status) const {
    if (rank) rank[matrix] = kept;
    // In single precision, a value above so low a cutoff may have been flushed to zero.
    const Real tiny = Limits<Real>::tiny;
    const bool may_have_lost = sizeof(Real) == 4 && kept < k && cutoff < tiny && values[0] > 0 &&
                               values[0] < tiny / Limits<Real>::eps;
    const bool is_in_range = is_finite(values[0]) && (kept == 0 || is_finite((*this)[kept - 1]));
    if (status[matrix] == kSolved && (may_have_lost || !is_in_range)) status[matrix] = kOverflowed;
  }
};
