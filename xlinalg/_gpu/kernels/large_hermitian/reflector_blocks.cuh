// The reduction's reflectors in compact WY blocks.
//
// Block b holds the reflectors k = b * WIDTH + j, as the columns of V; reflector 0 is empty. Their
// product is I - V T V^H with T lower triangular. U = T V^H is the block's projector.
#pragma once
#include "core/product.cuh"

// V, seen from reflector `first` and row `first_row`. k runs along its rows or its reflectors.
template <bool AlongRows, bool Conjugated>
struct Reflectors {
  static constexpr bool kAlongDepth = AlongRows;
  const Scalar* const corner;
  const int ld;
  const int reflectors, first_length;  // what there is of V, counted from the corner

  XL_INLINE Reflectors(const Scalar* a, int ld, int n, int first, int first_row)
      : corner(a + 1LL * first * ld + first_row), ld(ld), reflectors(n - first), first_length(first - first_row) {}

  XL_INLINE Scalar operator()(int k, int index) const {
    const int j = AlongRows ? index : k, i = AlongRows ? k : index;
    const Scalar entry = i - j < first_length && j < reflectors ? corner[j * ld + i] : Real(0);
    return Conjugated ? conj(entry) : entry;
  }
};

XL_INLINE int rows_of_block(int n, int block) { return smaller(n, (block + 1) * WIDTH) - 1; }

// Where the transpose of a block's U starts. It has a row of WIDTH for each row of the block.
XL_INLINE long long projector_start(long long matrix, int n, int block) {
  const long long last = ceil_div(n, WIDTH) - 1;
  const long long matrix_rows = last * (last + 1) / 2 * WIDTH + n;
  return (matrix * matrix_rows + block * (block + 1LL) / 2 * WIDTH) * WIDTH;
}
