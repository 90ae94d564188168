// Z = X Y for stacks of n x n matrices, n <= CAPACITY, at about the speed of memory.
//
// X and Y have any strides, in entries, and either may be conjugated. Z is contiguous. A block
// stages MATRICES pairs in shared memory, and each thread sums a TILE x TILE part of one product.
// Shared memory: 2 * MATRICES * CAPACITY * (CAPACITY + 1) scalars.
#include "core/matrix.cuh"
#include "core/scalar.cuh"

constexpr int kSide = CAPACITY / TILE;
constexpr int kThreads = MATRICES * kSide * kSide;
constexpr int kPitch = CAPACITY + 1;
constexpr int kStaged = CAPACITY * kPitch;

struct Factor {
  const Scalar* data;
  long long matrix_stride, row_stride, column_stride;
  int conjugated;
};

// Pads with zeros. Neighbouring threads follow the shorter stride, so that their reads coalesce.
XL_INLINE void stage(Factor factor, long long first, long long batch, int n, Scalar* staged) {
  const bool by_columns = factor.row_stride < factor.column_stride;
#pragma unroll
  for (int step = 0; step < TILE * TILE; ++step) {
    const unsigned entry = step * kThreads + threadIdx.x;
    const int slot = entry / (CAPACITY * CAPACITY);
    int i = entry / CAPACITY % CAPACITY, j = entry % CAPACITY;
    if (by_columns) exchange(i, j);
    Scalar value = Real(0);
    if (first + slot < batch && i < n && j < n)
      value = factor.data[(first + slot) * factor.matrix_stride + i * factor.row_stride +
                          j * factor.column_stride];
    staged[slot * kStaged + i * kPitch + j] = factor.conjugated ? conj(value) : value;
  }
}

XL_KERNEL(kThreads) product(const Scalar* x, long long x_matrix, long long x_row, long long x_column,
                            int x_conjugated, const Scalar* y, long long y_matrix, long long y_row,
                            long long y_column, int y_conjugated, long long batch, int n, Scalar* z) {
  const long long first = (long long)blockIdx.x * MATRICES;
  Scalar* const staged = shared_memory<Scalar>();
  stage({x, x_matrix, x_row, x_column, x_conjugated}, first, batch, n, staged);
  stage({y, y_matrix, y_row, y_column, y_conjugated}, first, batch, n, staged + MATRICES * kStaged);
  __syncthreads();

  const int slot = threadIdx.x / (kSide * kSide);
  const int row = threadIdx.x / kSide % kSide, column = threadIdx.x % kSide;
  if (first + slot >= batch) return;
  const Matrix<Scalar> left{staged + slot * kStaged, kPitch};
  const Matrix<Scalar> right{staged + (MATRICES + slot) * kStaged, kPitch};
  Scalar sums[TILE][TILE] = {};
#pragma unroll 4
  for (int k = 0; k < n; ++k) {
#pragma unroll
    for (int r = 0; r < TILE; ++r) {
#pragma unroll
      for (int c = 0; c < TILE; ++c)
        sums[r][c] = multiply_add(left(row + r * kSide, k), right(k, column + c * kSide), sums[r][c]);
    }
  }

  const Matrix<Scalar> result{z + (first + slot) * n * n, n};
#pragma unroll
  for (int r = 0; r < TILE; ++r) {
#pragma unroll
    for (int c = 0; c < TILE; ++c) {
      const int i = row + r * kSide, j = column + c * kSide;
      if (i < n && j < n) result(i, j) = sums[r][c];
    }
  }
}
