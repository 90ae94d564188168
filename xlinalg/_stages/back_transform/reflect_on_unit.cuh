// The two products of reflect_blocks.cuh, on the matrix unit.
#include "_backends/gpu/core/unit_product.cuh"
#include "_stages/back_transform/block_layout.cuh"
#include "_stages/hermitian/wanted.cuh"

// A block's V, in which each reflector is one entry longer than the one before.
struct Staircase : Factor<false> {
  XL_INLINE bool has(int k, int index) const { return k < depth && index - k < width; }
};

XL_KERNEL(kUnitThreads, RESIDENT_BLOCKS)
project(const Scalar* transposes, int n, int block, const Scalar* vectors, int count,
        Scalar* shadows, int batch, int span, INTERVAL_PARAMETERS) {
  const UnitPlace tile(WIDTH, count);
  const long long matrix = tile.problem % batch, first = tile.problem / batch * span;
  const int depth = smaller<int>(span, rows_of_block(n, block) - first);
  const int rows = WIDTH - tile.row, columns = count - tile.column;
  if (are_unwanted(matrix, count, tile.column, kUnitColumns, INTERVAL_ARGUMENTS)) return;
  transposes += projector_start(matrix, n, block) + first * WIDTH + tile.row;
  UnitSums<> sums(rows, columns);
  sums.add(
      Factor<false>{transposes, WIDTH, depth, rows},
      Factor<false>{vectors + (matrix * n + first) * count + tile.column, count, depth, columns},
      depth);
  shadows += (tile.problem * WIDTH + tile.row) * count + tile.column;
  sums.store(Target{shadows, count, rows, columns});
}

XL_KERNEL(256)
add_shadows(Scalar* shadows, int size, int parts) { add_parts(shadows, size, parts); }

XL_KERNEL(kUnitThreads, RESIDENT_BLOCKS)
subtract(const Scalar* matrices, int ld, int n, int block, const Scalar* shadows, Scalar* vectors,
         int count, INTERVAL_PARAMETERS) {
  const UnitPlace tile(rows_of_block(n, block), count);
  const long long matrix = tile.problem;
  if (are_unwanted(matrix, count, tile.column, kUnitColumns, INTERVAL_ARGUMENTS)) return;
  const int rows = rows_of_block(n, block) - tile.row, columns = count - tile.column;
  // The reflectors before this one end above the tile.
  const int skipped = larger(0, WIDTH - rows), depth = WIDTH - skipped;
  const int first = first_of_block(n, block) + skipped;
  const Target target{vectors + (matrix * n + tile.row) * count + tile.column, count, rows,
                      columns};
  UnitSums<> sums(rows, columns);
  sums.load_negated(target);
  shadows += (matrix * WIDTH + skipped) * count + tile.column;
  sums.add(
      Staircase{{matrices + (matrix * n + first) * ld + tile.row, ld, depth, first - tile.row}},
      Factor<false>{shadows, count, depth, columns}, depth);
  sums.store<true>(target);
}
