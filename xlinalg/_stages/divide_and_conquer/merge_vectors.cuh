// The eigenvectors of one upper level of divide and conquer.
//
// In:  the vectors of level + 1, and the `factors` that merge_values.cuh left, in rows of `width`.
// Out: each piece's vectors times its rows of the factors, in rows of `width`.
// Who: a block per tile of each piece's product.
#include "_backends/gpu/core/product.cuh"
#include "_stages/divide_and_conquer/merge.cuh"
#include "_stages/hermitian/wanted.cuh"

struct MergedVectors {
  RealOrComplexRows corner;
  int rows, columns;

  XL_INLINE bool contains(int m, int n) const { return m < rows && n < columns; }
  XL_INLINE Real load(int, int) const { return 0; }
  XL_INLINE void store(int m, int n, Real, Real sum) const { corner.store(m, n, sum); }
};

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
merge_vectors(const Real* vectors, int n, int level, const Real* factors, int width, Real* merged,
              int parts) {
  const int stride = piece_size(n, level + 1);
  const ProductTile tile(stride, width);
  const long long matrix = tile.problem >> (level + 1);
  const int half = tile.problem - (matrix << (level + 1)), start = piece_start(n, level + 1, half);
  const int size = piece_start(n, level + 1, half + 1) - start;
  const int merge_size = piece_start(n, level, half / 2 + 1) - piece_start(n, level, half / 2);
  const int rows = size - tile.row, columns = smaller(width, merge_size) - tile.column;
  if (rows <= 0 || columns <= 0) return;

  const long long first = matrix * n + start;
  multiply_operands<Real>(
      Stored<Real, true>{vectors + (first + tile.row) * stride, stride, size, rows},
      Stored<Real>{factors + first * width + tile.column, width, size, columns}, size,
      MergedVectors{RealOrComplexRows{merged, width, parts}.from(first + tile.row, tile.column),
                    rows, columns});
}
