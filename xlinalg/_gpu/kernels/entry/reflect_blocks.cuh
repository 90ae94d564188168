// Turns a tridiagonal matrix's eigenvectors into the original's, in compact WY blocks (xUNMQL).
//
// Block b holds the reflectors k = b * WIDTH + j, as the columns of V; reflector 0 is empty. Their
// product is I - V T V^H with T lower triangular. Three launches prepare U = T V^H for all blocks:
// `overlaps`, `triangles` and `projectors`. Then two per block, lowest first, take the row-major
// n x count vectors Z to Z - V (U Z): `project` and `subtract`.
#include "large_hermitian/product.cuh"
#include "large_hermitian/wanted.cuh"

// V, seen from reflector `first` and row `first_row`. k runs along its rows or its reflectors.
template <bool AlongRows, bool Conjugated>
struct Reflectors {
  static constexpr bool kAlongDepth = AlongRows;
  const Scalar* const corner;
  const int ld;
  const int reflectors, first_length;  // what there is of V, counted from the corner

  XL_INLINE Reflectors(const Scalar* a, int ld, int n, int first, int first_row)
      : corner(a + 1LL * first * ld + first_row), ld(ld), reflectors(n - first), first_length(first - first_row) {}

  XL_INLINE Scalar operator()(int k, int index) const {
    const int j = AlongRows ? index : k, i = AlongRows ? k : index;
    const Scalar entry = i - j < first_length && j < reflectors ? corner[j * ld + i] : Real(0);
    return Conjugated ? conj(entry) : entry;
  }
};

XL_INLINE int rows_of_block(int n, int block) { return smaller(n, (block + 1) * WIDTH) - 1; }

// Where the transpose of a block's U starts. It has a row of WIDTH for each row of the block.
XL_INLINE long long projector_start(long long matrix, int n, int block) {
  const long long last = ceil_div(n, WIDTH) - 1;
  const long long matrix_rows = last * (last + 1) / 2 * WIDTH + n;
  return (matrix * matrix_rows + block * (block + 1LL) / 2 * WIDTH) * WIDTH;
}

// Row l of a block's square gets v_j^H v_l at j, where j > l.
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
overlaps(const Scalar* matrices, int ld, int n, Scalar* squares) {
  const ProductTile tile(WIDTH, WIDTH);
  if (tile.column + kTileColumns <= tile.row) return;
  const int blocks = ceil_div(n, WIDTH), block = tile.problem % blocks;
  const Scalar* const a = matrices + 1LL * (tile.problem / blocks) * n * ld;
  Scalar* const corner = squares + (1LL * tile.problem * WIDTH + tile.row) * WIDTH + tile.column;
  multiply_operands<Scalar>(Reflectors<true, false>{a, ld, n, block * WIDTH + tile.row, 0},
                            Reflectors<true, true>{a, ld, n, block * WIDTH + tile.column, 0},
                            rows_of_block(n, block),
                            Result<Scalar>{corner, WIDTH, WIDTH - tile.row, WIDTH - tile.column});
}

// Row c of a block's `factors` gets column c of T, by forward substitution in one warp:
// T(j, c) = tau_j (delta_jc - sum over l < j of v_j^H v_l T(l, c)).
XL_KERNEL(256) triangles(const Scalar* __restrict__ squares, const Scalar* __restrict__ tau, int n,
                         Scalar* factors) {
  constexpr int kParts = WIDTH / 32;
  const Warp32 warp;
  const long long task = blockIdx.x * 8LL + threadIdx.x / 32, problem = task / WIDTH;
  const int c = task % WIDTH, blocks = ceil_div(n, WIDTH), first = problem % blocks * WIDTH;
  squares += problem * WIDTH * WIDTH;
  Scalar sums[kParts], taus[kParts];
#pragma unroll
  for (int p = 0; p < kParts; ++p) {
    const int j = p * 32 + warp.rank, k = first + j;
    sums[p] = Real(j == c);
    taus[p] = k > 0 && k < n ? tau[problem / blocks * n + k] : Real(0);
  }
#pragma unroll
  for (int p = 0; p < kParts; ++p) {
#pragma unroll 4
    for (int l = larger(c, p * 32); l < p * 32 + 32; ++l) {
      const Scalar entry = -warp.broadcast(taus[p] * sums[p], l % 32);
#pragma unroll
      for (int q = p; q < kParts; ++q) {
        const int j = q * 32 + warp.rank;
        if (j > l) sums[q] = multiply_add(squares[l * WIDTH + j], entry, sums[q]);
      }
    }
    factors[task * WIDTH + p * 32 + warp.rank] = taus[p] * sums[p];
  }
}

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
projectors(const Scalar* matrices, int ld, int n, const Scalar* factors,
           Scalar* transposes) {
  const ProductTile tile(n - 1, WIDTH);
  const int blocks = ceil_div(n, WIDTH), block = tile.problem % blocks, matrix = tile.problem / blocks;
  const int rows = rows_of_block(n, block) - tile.row, columns = WIDTH - tile.column;
  if (rows <= 0) return;
  const Scalar* const factor = factors + 1LL * tile.problem * WIDTH * WIDTH + tile.column;
  Scalar* const corner = transposes + projector_start(matrix, n, block) + tile.row * WIDTH + tile.column;
  multiply_operands<Scalar>(
      Reflectors<false, true>{matrices + 1LL * matrix * n * ld, ld, n, block * WIDTH, tile.row},
      Stored<Scalar>{factor, WIDTH, WIDTH, columns}, smaller(WIDTH, tile.column + kTileColumns),
      Result<Scalar>{corner, WIDTH, rows, columns});
}

// The WIDTH x count `shadows` get U Z. Where that gives too few tiles to fill the device, the sum
// is cut into parts of `span` terms, each with shadows of its own, for `add_shadows`.
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
project(const Scalar* transposes, int n, int block, const Scalar* vectors, int count, Scalar* shadows,
        int batch, int span, INTERVAL_PARAMETERS) {
  const ProductTile tile(WIDTH, count);
  const long long matrix = tile.problem % batch, first = tile.problem / batch * span;
  const int depth = smaller<int>(span, rows_of_block(n, block) - first), columns = count - tile.column;
  const int rows = smaller(WIDTH, n - block * WIDTH) - tile.row;
  if (rows <= 0 || are_unwanted(matrix, count, tile.column, kTileColumns, INTERVAL_ARGUMENTS)) return;
  multiply_operands<Scalar>(
      Stored<Scalar>{transposes + projector_start(matrix, n, block) + first * WIDTH + tile.row, WIDTH, depth, rows},
      Stored<Scalar>{vectors + (matrix * n + first) * count + tile.column, count, depth, columns}, depth,
      Result<Scalar>{shadows + (1LL * tile.problem * WIDTH + tile.row) * count + tile.column, count, rows, columns});
}

// Adds up the first `used` of each matrix's `size` entries.
XL_KERNEL(256) add_shadows(Scalar* shadows, int batch, int size, int used, int splits) {
  const int thread = blockIdx.x * 256 + threadIdx.x;
  if (thread >= batch * used) return;
  shadows += thread / used * size + thread % used;
  Scalar sum = Real(0);
#pragma unroll 4
  for (int split = 0; split < splits; ++split) sum += shadows[1LL * split * batch * size];
  *shadows = sum;
}

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
subtract(const Scalar* matrices, int ld, int n, int block,
         const Scalar* shadows, Scalar* vectors, int count, INTERVAL_PARAMETERS) {
  const ProductTile tile(rows_of_block(n, block), count);
  const long long matrix = tile.problem;
  if (are_unwanted(matrix, count, tile.column, kTileColumns, INTERVAL_ARGUMENTS)) return;
  const int depth = smaller(WIDTH, n - block * WIDTH), columns = count - tile.column;
  multiply_operands<Scalar>(
      Reflectors<false, false>{matrices + 1LL * matrix * n * ld, ld, n, block * WIDTH, tile.row},
      Stored<Scalar>{shadows + matrix * WIDTH * count + tile.column, count, depth, columns}, depth,
      Result<Scalar, true>{vectors + (matrix * n + tile.row) * count + tile.column, count,
                           rows_of_block(n, block) - tile.row, columns});
}
