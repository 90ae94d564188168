// The reduction's reflectors in compact WY blocks.
//
// A block holds WIDTH adjacent reflectors as the columns of V. Their product is I - V T V^H with T
// lower triangular, and U = T V^H is the block's projector. The last block ends with reflector
// n - 1, so it is the first, whose rows are few, that is filled up with empty ones.
#pragma once
#include "_backends/gpu/core/product.cuh"

XL_INLINE int blocks_of(int n) { return ceil_div(n - 1, WIDTH); }
// The number of a block's first reflector; those below one are empty.
XL_INLINE int first_of_block(int n, int block) { return n - (blocks_of(n) - block) * WIDTH; }
XL_INLINE int rows_of_block(int n, int block) { return first_of_block(n, block) + WIDTH - 1; }

// Where the transpose of a block's U starts. It has a row of WIDTH for each row of the block.
XL_INLINE long long projector_start(long long matrix, int n, int block) {
  const auto rows_before = [n](long long b) {
    return b * rows_of_block(n, 0) + b * (b - 1) / 2 * WIDTH;
  };
  return (matrix * rows_before(blocks_of(n)) + rows_before(block)) * WIDTH;
}

// A block's V, seen from its column `first` and row `first_row`. k runs along its rows or its
// columns.
template <bool AlongRows, bool Conjugated>
struct Reflectors {
  static constexpr bool kAlongDepth = AlongRows;
  const Scalar* corner;
  int ld;
  int first_length;  // of the reflector in the corner, from there on

  XL_INLINE Reflectors(const Scalar* matrices, long long matrix, int ld, int n, int block,
                       int first, int first_row)
      : corner(matrices + (matrix * n + first_of_block(n, block) + first) * ld + first_row),
        ld(ld),
        first_length(first_of_block(n, block) + first - first_row) {}

  XL_INLINE Scalar operator()(int k, int index) const {
    const int j = AlongRows ? index : k, i = AlongRows ? k : index;
    const Scalar entry = i - j < first_length ? corner[j * ld + i] : Real(0);
    return Conjugated ? conj(entry) : entry;
  }
};
