// The eigenvectors of one level of divide and conquer: each piece's, times its rows of the merge's.
//
// In:  the vectors of level + 1, and the records that merge_values left.
// Out: the vectors of `level`, in rows of `width`. At level 0 those are the wanted ones, in
//      ascending order, and with `parts` = 2 they are written as complex numbers.
// Who: a block per tile of each piece's product.
#include "large_hermitian/merge_records.cuh"
#include "large_hermitian/product.cuh"

// A thread only ever asks for one column.
struct MergeEntries {
  static constexpr bool kAlongDepth = false;
  const RowRecord* rows;
  int depth;
  ColumnRecord column;

  XL_INLINE Real operator()(int k, int) const {
    const RowRecord row = rows[smaller(k, depth - 1)];
    return column.entry(row);  // Beyond the depth it meets zeros.
  }
};

struct RealOrComplexResult : Result<Real> {
  int parts;

  XL_INLINE void store(int m, int n, Real, Real sum) const {
    if (parts == 1) corner[m * stride + n] = sum;
    else reinterpret_cast<Complex<Real>*>(corner)[m * stride + n] = sum;
  }
};

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
merge_vectors(const Real* vectors, int n, int level, const RowRecord* rows,
              const ColumnRecord* columns, const int* order, Real* merged, int width, int parts) {
  const int stride = piece_size(n, level + 1);
  const ProductTile tile(stride, width);
  const long long matrix = tile.problem >> (level + 1);
  const int half = tile.problem - (matrix << (level + 1)), start = piece_start(n, level + 1, half);
  const int size = piece_start(n, level + 1, half + 1) - start;
  const int merge_start = piece_start(n, level, half / 2);
  const int count = level == 0 ? width : piece_start(n, level, half / 2 + 1) - merge_start;
  if (tile.row >= size || tile.column >= count) return;

  const int j = smaller<int>(tile.column + threadIdx.x % kTileColumns, count - 1);
  const int column = level == 0 ? order[matrix * n + j] : merge_start + j;
  const long long first_row = matrix * n + start + tile.row;
  const Stored<Real, true> left{vectors + first_row * stride, stride, size, size - tile.row};
  const MergeEntries right{rows + matrix * n + start, size, columns[matrix * n + column]};
  Real* const corner = merged + (first_row * width + tile.column) * parts;
  const RealOrComplexResult out{{corner, width, size - tile.row, count - tile.column}, parts};
  multiply_operands<Real>(left, right, size, out);
}
