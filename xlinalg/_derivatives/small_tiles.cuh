// Products of n x n matrices, n <= CAPACITY, in shared memory.
//
// A block of kThreads threads works on MATRICES places of a stack at once. A buffer, of kBuffer
// scalars, holds a matrix for each place, padded with zeros. A thread owns TILE x TILE entries of
// one place's product. Callers put the barriers between writing a buffer and reading it.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/scalar.cuh"

constexpr int kSide = CAPACITY / TILE;
constexpr int kThreads = MATRICES * kSide * kSide;
constexpr int kPitch = CAPACITY + 1;
constexpr int kPlace = CAPACITY * kPitch;
constexpr int kBuffer = MATRICES * kPlace;

// A stack in global memory. Strides count entries.
struct Factor {
  const Scalar* data;
  long long matrix_stride, row_stride, column_stride;
  int conjugated;
};

XL_INLINE int own_place() { return threadIdx.x / (kSide * kSide); }
XL_INLINE long long stack_index(int place) { return (long long)blockIdx.x * MATRICES + place; }
XL_INLINE Matrix<Scalar> own_matrix(Scalar* buffer) {
  return {buffer + own_place() * kPlace, kPitch};
}

// Neighbouring threads follow the shorter stride, so that their reads coalesce.
XL_INLINE void stage(Factor factor, long long batch, int n, Scalar* buffer) {
  const bool by_columns = factor.row_stride < factor.column_stride;
#pragma unroll
  for (int step = 0; step < TILE * TILE; ++step) {
    const unsigned entry = step * kThreads + threadIdx.x;
    const int place = entry / (CAPACITY * CAPACITY);
    int i = entry / CAPACITY % CAPACITY, j = entry % CAPACITY;
    if (by_columns) exchange(i, j);
    Scalar value = Real(0);
    if (stack_index(place) < batch && i < n && j < n)
      value = factor.data[stack_index(place) * factor.matrix_stride + i * factor.row_stride +
                          j * factor.column_stride];
    buffer[place * kPlace + i * kPitch + j] = factor.conjugated ? conj(value) : value;
  }
}

struct Adjoint {
  Matrix<Scalar> matrix;
  XL_INLINE Scalar operator()(int i, int j) const { return conj(matrix(j, i)); }
};

// Calls use(i, j) for each of this thread's entries with i, j < n.
template <class Use>
XL_INLINE void for_own_entries(int n, Use use) {
#pragma unroll 1
  for (int i = threadIdx.x / kSide % kSide; i < n; i += kSide) {
#pragma unroll 1
    for (int j = threadIdx.x % kSide; j < n; j += kSide) use(i, j);
  }
}

// Calls use(i, j, entry) for each of this thread's entries of left * right with i, j < n.
template <class Left, class Right, class Use>
XL_INLINE void multiply(Left left, Right right, int n, Use use) {
  const int row = threadIdx.x / kSide % kSide, column = threadIdx.x % kSide;
  Scalar sums[TILE][TILE] = {};
#pragma unroll 4
  for (int k = 0; k < n; ++k) {
#pragma unroll
    for (int r = 0; r < TILE; ++r) {
#pragma unroll
      for (int c = 0; c < TILE; ++c)
        sums[r][c] =
            multiply_add(left(row + r * kSide, k), right(k, column + c * kSide), sums[r][c]);
    }
  }
#pragma unroll
  for (int r = 0; r < TILE; ++r) {
#pragma unroll
    for (int c = 0; c < TILE; ++c) {
      const int i = row + r * kSide, j = column + c * kSide;
      if (i < n && j < n) use(i, j, sums[r][c]);
    }
  }
}

template <class Left, class Right>
XL_INLINE void multiply_into(Matrix<Scalar> result, Left left, Right right, int n) {
  multiply(left, right, n, [&](int i, int j, Scalar entry) { result(i, j) = entry; });
}
