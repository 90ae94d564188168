// Forms the projector of every block of reflectors (xLARFT), in three launches.
//
// In:  the reflectors that the reduction left in `matrices` and `tau`.
// Out: the transposes of the projectors.
// Scratch: `squares` and `factors`, of WIDTH x WIDTH for each block.
#include "_stages/back_transform/reflector_blocks.cuh"
#include "_stages/back_transform/triangular_factor.cuh"

static_assert(WIDTH % kTileRows == 0 && WIDTH % kTileColumns == 0, "tiles must not leave a block");

// Row l of a block's square gets v_j^H v_l at j, where j > l. Matrices with many equal entries
// give reflectors that are nearly parallel, and in plain sums all their errors would add up.
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
overlaps(const Scalar* matrices, int ld, int n, Scalar* squares) {
  const ProductTile tile(WIDTH, WIDTH);
  if (tile.column + kTileColumns <= tile.row) return;
  const int block = tile.problem % blocks_of(n), matrix = tile.problem / blocks_of(n);
  Scalar* const corner = squares + (1LL * tile.problem * WIDTH + tile.row) * WIDTH + tile.column;
  multiply_operands<Scalar, true>(
      Reflectors<true, false>(matrices, matrix, ld, n, block, tile.row, 0),
      Reflectors<true, true>(matrices, matrix, ld, n, block, tile.column, 0),
      rows_of_block(n, block),
      Result<Scalar>{corner, WIDTH, WIDTH - tile.row, WIDTH - tile.column});
}

// Row c of a block's `factors` gets column c of T, from one warp.
XL_KERNEL(256)
triangles(const Scalar* __restrict__ squares, const Scalar* __restrict__ tau, int n,
          Scalar* factors) {
  const long long task = blockIdx.x * 8LL + threadIdx.x / 32, problem = task / WIDTH;
  const int blocks = blocks_of(n), first = first_of_block(n, problem % blocks);
  squares += problem * WIDTH * WIDTH, tau += problem / blocks * n;
  find_factor_column<WIDTH>(
      task % WIDTH, WIDTH, [&](int l, int j) { return squares[l * WIDTH + j]; },
      [&](int j) { return first + j > 0 ? tau[first + j] : Scalar(0); },
      [&](int j, Scalar entry) { factors[task * WIDTH + j] = entry; });
}

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
projectors(const Scalar* matrices, int ld, int n, const Scalar* factors, Scalar* transposes) {
  const ProductTile tile(n - 1, WIDTH);
  const int block = tile.problem % blocks_of(n), matrix = tile.problem / blocks_of(n);
  const int rows = rows_of_block(n, block) - tile.row, columns = WIDTH - tile.column;
  if (rows <= 0) return;
  const Scalar* const factor = factors + 1LL * tile.problem * WIDTH * WIDTH + tile.column;
  Scalar* const corner =
      transposes + projector_start(matrix, n, block) + tile.row * WIDTH + tile.column;
  multiply_operands<Scalar>(Reflectors<false, true>(matrices, matrix, ld, n, block, 0, tile.row),
                            Stored<Scalar>{factor, WIDTH, WIDTH, columns},
                            smaller(WIDTH, tile.column + kTileColumns),
                            Result<Scalar>{corner, WIDTH, rows, columns});
}
