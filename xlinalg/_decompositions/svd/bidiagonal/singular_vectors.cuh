// The vectors of one upper level of the bidiagonal divide and conquer.
//
// In:  the vectors of level + 1, as singular_pieces.cuh lays them out, and the records that
//      singular_level.cuh left.
// Out: the vectors of this level. At level 0 they are in the order of descending values.
// Who: a block for each tile of each half's product, on each side.
#include "_backends/gpu/core/product.cuh"
#include "_decompositions/svd/bidiagonal/singular_merge.cuh"

// A half's rows of the merged vectors in the halves' bases. A thread stays with one column.
struct MergeFactors {
  static constexpr bool kAlongDepth = false;
  const SingularRow* rows;
  SingularColumn column;
  bool is_left;
  int first, size, tear;

  XL_INLINE Real operator()(int k, int) const {
    const int i = first + smaller(k, size - 1);
    const Real entry = column.entry(is_left, rows[i], i, tear);
    return k < size ? entry : 0;
  }
};

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
singular_vectors(const Real* left_halves, const Real* right_halves, int k, int level, Real* merges,
                 long long entries, const SingularColumns* columns, Real* left, Real* right) {
  const int stride = longest_piece(k, level + 1), width = longest_piece(k, level);
  const ProductTile tile(stride, width);
  const int side = tile.problem % 2, half = tile.problem / 2 & ((2 << level) - 1);
  const long long matrix = tile.problem / 2 >> (level + 1);
  const Piece piece(k, level, half / 2);
  const int top = half % 2 ? piece.tear + 1 : 0,
            size = half % 2 ? piece.size - top : piece.tear + 1;
  if (tile.row >= size || tile.column >= piece.size) return;

  const long long first = matrix * k + piece.start, row = first + top + tile.row;
  const SingularMergeArrays arrays(merges, entries, first);
  const int j = smaller<int>(tile.column + threadIdx.x % kTileColumns, piece.size - 1);
  const SingularColumns& column = columns[first + (level == 0 ? arrays.pole_numbers[j] : j)];
  multiply_operands<Real>(
      Stored<Real, true>{(side == 0 ? left_halves : right_halves) + row * stride, stride, size,
                         size - tile.row},
      MergeFactors{arrays.rows, side == 0 ? column.left : column.right, side == 0, top, size,
                   piece.tear},
      size,
      Result<Real>{(side == 0 ? left : right) + row * width + tile.column, width, size - tile.row,
                   piece.size - tile.column});
}
