// One tile of a matrix product, for operands with any strides.
//
// In: a (rows x depth) and b (depth x columns), of which the tile takes at most kTileRows rows and
// kTileColumns columns. Out: c = a b, or c -= a b. A block of kProductThreads takes part, and needs
// a `ProductStage` in shared memory. It does not wait for its writes to c.
#pragma once
#include "core/matrix.cuh"
#include "core/scalar.cuh"

constexpr int kProductThreads = 128;
constexpr int kTileRows = 64;
constexpr int kTileColumns = 32;
constexpr int kTileDepth = 16;

struct ProductStage {
  Scalar a[kTileDepth][kTileRows + 1];
  Scalar b[kTileDepth][kTileColumns + 1];
};

struct ProductShape {
  int rows, columns, depth;
};

enum class Factor { plain, conjugated };
enum class Outcome { assign, subtract };

// stage[k][i] = source(i, k), padded with zeros. Adjacent threads read adjacent memory.
template <int Extent>
XL_INLINE void stage_slab(Scalar (*stage)[Extent + 1], Matrix<const Scalar> source, int extent,
                          int depth, Factor factor) {
  constexpr int kShare = Extent * kTileDepth / kProductThreads;
  const bool depth_is_adjacent = source.column_stride == 1;
  const int rank = threadIdx.x;
  const int i = depth_is_adjacent ? rank / kTileDepth : rank % Extent;
  const int k = depth_is_adjacent ? rank % kTileDepth : rank / Extent;
  const int i_step = depth_is_adjacent ? kProductThreads / kTileDepth : 0;
  const int k_step = depth_is_adjacent ? 0 : kProductThreads / Extent;
  Scalar share[kShare];
#pragma unroll
  for (int s = 0; s < kShare; ++s) {
    const bool inside = i + s * i_step < extent && k + s * k_step < depth;
    share[s] = inside ? source(i + s * i_step, k + s * k_step) : Scalar(0);
  }
#pragma unroll
  for (int s = 0; s < kShare; ++s)
    stage[k + s * k_step][i + s * i_step] = factor == Factor::plain ? share[s] : conj(share[s]);
}

XL_INLINE Matrix<const Scalar> read_only(Matrix<Scalar> m) {
  return {m.data, m.row_stride, m.column_stride};
}

XL_INLINE void multiply_tile(ProductStage& stage, Matrix<Scalar> c, Outcome outcome,
                             Matrix<const Scalar> a, Matrix<const Scalar> b, Factor b_factor,
                             ProductShape shape) {
  constexpr int kEdge = 4, kDown = kTileRows / kEdge, kAcross = kTileColumns / kEdge;
  const bool row_major = c.row_stride != 1;
  const int row = row_major ? threadIdx.x / kAcross : threadIdx.x % kDown;
  const int column = row_major ? threadIdx.x % kAcross : threadIdx.x / kDown;

  // Subtracting starts from -c, so that c is on its way while the factors are staged.
  Scalar sums[kEdge][kEdge];
#pragma unroll
  for (int r = 0; r < kEdge; ++r)
#pragma unroll
    for (int s = 0; s < kEdge; ++s) {
      const int i = row + r * kDown, j = column + s * kAcross;
      const bool reads = outcome == Outcome::subtract && i < shape.rows && j < shape.columns;
      sums[r][s] = reads ? -c(i, j) : Scalar(0);
    }

  for (int first = 0; first < shape.depth; first += kTileDepth) {
    const int depth = shape.depth - first;
    __syncthreads();
    stage_slab<kTileRows>(stage.a, a.from(0, first), shape.rows, depth, Factor::plain);
    stage_slab<kTileColumns>(stage.b, b.from(first, 0).transposed(), shape.columns, depth, b_factor);
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < kTileDepth; ++k)
#pragma unroll
      for (int r = 0; r < kEdge; ++r)
#pragma unroll
        for (int s = 0; s < kEdge; ++s)
          sums[r][s] = multiply_add(stage.a[k][row + r * kDown], stage.b[k][column + s * kAcross],
                                    sums[r][s]);
  }

#pragma unroll
  for (int r = 0; r < kEdge; ++r)
#pragma unroll
    for (int s = 0; s < kEdge; ++s) {
      const int i = row + r * kDown, j = column + s * kAcross;
      if (i < shape.rows && j < shape.columns)
        c(i, j) = outcome == Outcome::subtract ? -sums[r][s] : sums[r][s];
    }
}
