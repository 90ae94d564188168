// The caller's matrices, and the factors of large pencils. Offsets are 64-bit, for any order.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

// One row-major Hermitian matrix of a stack, of which only one triangle may be read.
struct GivenMatrix {
  const Scalar* data;
  int n;
  bool lower;

  XL_INLINE GivenMatrix(const Scalar* stack, long long matrix, int order, bool is_lower)
      : data(stack + matrix * order * order), n(order), lower(is_lower) {}

  // Zero outside the matrix.
  XL_INLINE Scalar operator()(int i, int j) const {
    if (i >= n || j >= n) return Real(0);
    const bool stored = (i >= j) == lower;
    const Scalar entry = data[stored ? 1LL * i * n + j : 1LL * j * n + i];
    return i == j ? Scalar(real(entry)) : stored ? entry : conj(entry);
  }
};

// L and U = inv(L)^H share n columns of n + 1 entries: U's part of a column, and then L's.
template <class T>
struct FactorPair {
  T *upper, *lower;
  long long ld;

  XL_INLINE FactorPair(T* stack, long long matrix, int n)
      : upper(stack + matrix * n * (n + 1)), lower(upper + 1), ld(n + 1) {}
};
