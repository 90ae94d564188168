// Turns a tridiagonal matrix's eigenvectors into the original's, a block of reflectors at a time
// (xUNMQL).
//
// In:  the reflectors, what prepare_blocks.cuh made of them, and row-major n x count vectors Z.
// Out: Z - V (U Z) in their place, from `project` and then `subtract`. The lowest block goes first.
// Who: a block of threads per tile of each product.
#include "_stages/back_transform/reflector_blocks.cuh"
#include "_stages/hermitian/wanted.cuh"

// The WIDTH x count `shadows` get U Z. Where that gives too few tiles to fill the device, the sum
// is cut into parts of `span` terms, each with shadows of its own, for `add_shadows`.
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
project(const Scalar* transposes, int n, int block, const Scalar* vectors, int count,
        Scalar* shadows, int batch, int span, INTERVAL_PARAMETERS) {
  const ProductTile tile(WIDTH, count);
  const long long matrix = tile.problem % batch, first = tile.problem / batch * span;
  const int depth = smaller<int>(span, rows_of_block(n, block) - first),
            columns = count - tile.column;
  const int rows = WIDTH - tile.row;
  if (are_unwanted(matrix, count, tile.column, kTileColumns, INTERVAL_ARGUMENTS)) return;
  multiply_operands<Scalar>(
      Stored<Scalar>{transposes + projector_start(matrix, n, block) + first * WIDTH + tile.row,
                     WIDTH, depth, rows},
      Stored<Scalar>{vectors + (matrix * n + first) * count + tile.column, count, depth, columns},
      depth,
      Result<Scalar>{shadows + (1LL * tile.problem * WIDTH + tile.row) * count + tile.column, count,
                     rows, columns});
}

XL_KERNEL(256)
add_shadows(Scalar* shadows, int size, int parts) { add_parts(shadows, size, parts); }

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
subtract(const Scalar* matrices, int ld, int n, int block, const Scalar* shadows, Scalar* vectors,
         int count, INTERVAL_PARAMETERS) {
  const ProductTile tile(rows_of_block(n, block), count);
  const long long matrix = tile.problem;
  if (are_unwanted(matrix, count, tile.column, kTileColumns, INTERVAL_ARGUMENTS)) return;
  const int columns = count - tile.column;
  multiply_operands<Scalar>(
      Reflectors<false, false>(matrices, matrix, ld, n, block, 0, tile.row),
      Stored<Scalar>{shadows + matrix * WIDTH * count + tile.column, count, WIDTH, columns}, WIDTH,
      Result<Scalar, true>{vectors + (matrix * n + tile.row) * count + tile.column, count,
                           rows_of_block(n, block) - tile.row, columns});
}
