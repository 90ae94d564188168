// The reduction's reflectors in compact WY blocks.
//
// A block holds WIDTH adjacent reflectors as the columns of V. Their product is I - V T V^H with T
// lower triangular, and U = T V^H is the block's projector. The last block ends with reflector
// n - 1, so it is the first, whose rows are few, that is filled up with empty ones.
#pragma once
#include "_backends/gpu/core/pack.cuh"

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

// Adds up a product that was cut into parts, in blocks of 256 threads.
XL_INLINE void add_parts(Scalar* shadows, int size, int parts) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  if (i >= size) return;
  Scalar sum = Real(0);
#pragma unroll 4
  for (int part = 0; part < parts; ++part) sum += shadows[part * size + i];
  shadows[i] = sum;
}
