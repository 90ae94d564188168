// What the launches that solve one matrix share.
//
// blockIdx.x is always the matrix. Its H (row-major) and Z (column-major) are padded with zeros to
// the order `padded`, a multiple of four, so that every line starts on a 16-byte boundary.
#pragma once
#include "_backends/gpu/core/invariants.cuh"
#include "_stages/general/helpers.cuh"

using Value = Complex<Real>;

struct alignas(32) Record {
  int is_wanted;  // Whether H is to be reduced. Launches skip the other matrices.
  int is_solved;  // Whether it then reached Schur form.
  int is_harmed;  // Whether balancing has left too large a residual.
  int exponent;   // H is the input times 2^exponent.
  // The input's norms by columns and by rows, if balancing scaled it unevenly. Otherwise zero.
  double norms[2];
  Roster roster;
  GeneralSums<Real> sums;  // H's, before it is reduced.
};

// This block's part of a stack with `stride` entries from one matrix to the next. Null stays null.
template <class T>
XL_INLINE T* own(T* stack, int stride) {
  return stack ? stack + 1LL * blockIdx.x * stride : nullptr;
}

XL_INLINE int round_down(int index, int unit) { return index / unit * unit; }

// A value that is known to be real where the input is.
template <class T = Scalar>
XL_INLINE T as_scalar(Value value) {
  if constexpr (kIsComplex<T>) return value;
  else return value.re;
}
