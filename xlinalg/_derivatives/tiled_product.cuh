// Z = X Y for stacks of matrices of any size. A block computes one tile of one product.
//
// In:  X and Y, each as an address, three strides and a flag.
// Out: Z.
//
// X and Y have any strides, and either may be conjugated. Z is contiguous.
#include "_backends/gpu/core/product.cuh"

template <bool AlongDepth>
struct Strided {
  static constexpr bool kAlongDepth = AlongDepth;
  const Scalar* corner;
  long long depth_stride, index_stride;
  int depth, width, is_conjugated;

  XL_INLINE Scalar operator()(int k, int index) const {
    if (k >= depth || index >= width) return Scalar(0);
    const Scalar entry = corner[k * depth_stride + index * index_stride];
    return is_conjugated ? conj(entry) : entry;
  }
};

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
tiled_product(const Scalar* x, long long x_matrix, long long x_row, long long x_column,
              int x_conjugated, const Scalar* y, long long y_matrix, long long y_row,
              long long y_column, int y_conjugated, int rows, int depth, int columns, Scalar* z) {
  const ProductTile tile(rows, columns);
  const int rows_left = rows - tile.row, columns_left = columns - tile.column;
  x += tile.problem * x_matrix + tile.row * x_row;
  y += tile.problem * y_matrix + tile.column * y_column;
  z += (1LL * tile.problem * rows + tile.row) * columns + tile.column;
  multiply_operands<Scalar>(Strided<true>{x, x_column, x_row, depth, rows_left, x_conjugated},
                            Strided<false>{y, y_row, y_column, depth, columns_left, y_conjugated},
                            depth, Result<Scalar>{z, columns, rows_left, columns_left});
}
