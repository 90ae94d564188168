// A block of reflectors (block_layout.cuh) as an operand of product.cuh.
#pragma once
#include "_backends/gpu/core/product.cuh"
#include "_stages/back_transform/block_layout.cuh"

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
