// How general matrices enter a tile product. One warp of 32 lanes takes a square tile.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/product.cuh"
#include "_stages/general/record.cuh"

constexpr int kTile = 32;
static_assert(kTileRows == kTile && kTileColumns == kTile && kProductThreads == kTile);

// A factor whose entry (k, index) is that of `entries`, or its conjugate.
template <bool AlongDepth>
struct Factor {
  static constexpr bool kAlongDepth = AlongDepth;
  Matrix<const Scalar> entries;
  int depth, width;
  bool is_conjugated = false;

  XL_INLINE Scalar operator()(int k, int index) const {
    const Scalar entry = (k < depth) & (index < width) ? entries(k, index) : Scalar(0);
    return is_conjugated ? conj(entry) : entry;
  }
};

XL_INLINE Matrix<const Scalar> read_only(Matrix<Scalar> m) {
  return {m.data, m.row_stride, m.column_stride};
}

// The product's own scratch comes first in shared memory. A tile of results may follow it.
struct TileStage {
  static constexpr int kStride = kTile + 1;
  Scalar scratch[2 * DEPTH * (2 * kTile + 4 * Pack<Scalar>::kSize)];
  Scalar entries[kTile * kStride];

  XL_INLINE Matrix<Scalar> tile() { return {entries, kStride}; }

  // tile(m, n) = sum over k of a(k, m) b(k, n)
  template <class A, class B>
  XL_INLINE void multiply(const A& a, const B& b) {
    __syncthreads();
    multiply_operands<Scalar>(a, b, a.depth, Result<Scalar>{entries, kStride, kTile, kTile});
    __syncthreads();
  }
};
static_assert(sizeof(TileStage) <= SHARED_BYTES);

// result(m, n) -= sum over k of a(k, m) b(k, n), in one tile of the row-major `result`.
XL_INLINE void subtract_product(Matrix<Scalar> result, const Factor<false>& a,
                                const Factor<false>& b) {
  __syncthreads();
  multiply_operands<Scalar>(a, b, a.depth,
                            Result<Scalar, true>{result.data, result.row_stride, a.width, b.width});
}
