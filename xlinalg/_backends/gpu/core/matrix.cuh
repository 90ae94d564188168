// A view of a matrix in shared or global memory. Strides known when compiling cost nothing.
#pragma once
#include "_backends/gpu/core/platform.cuh"

template <class T>
struct Matrix {
  T* data;
  int row_stride;
  int column_stride = 1;

  XL_INLINE T& operator()(int i, int j) const { return data[i * row_stride + j * column_stride]; }
  // The view whose (0, 0) is this one's (i, j).
  XL_INLINE Matrix from(int i, int j) const { return {&(*this)(i, j), row_stride, column_stride}; }
  XL_INLINE Matrix transposed() const { return {data, column_stride, row_stride}; }
  XL_INLINE Matrix with_columns_reversed(int n) const {
    return {&(*this)(0, n - 1), row_stride, -column_stride};
  }
  // Mirrored in the antidiagonal, which keeps an upper triangular matrix upper triangular.
  XL_INLINE Matrix antitransposed(int n) const {
    return {&(*this)(n - 1, n - 1), -column_stride, -row_stride};
  }
};
