// Turns a bidiagonal matrix's vectors on one side into the input's, by matrix products (xUNMQR).
//
// A block of `width` <= WIDEST reflectors V is I - V T V^H, and T V^H is its projector.
//
// In and out: as in short_vectors.cuh.
// Who: `start_vectors` a thread for each entry, `block_triangles` a warp for each column, and the
//      others a block of threads for each tile. The last two are launched for each block, from the
//      last.
// Scratch: `squares` and `triangles` of width x width for each block, `projectors` of the
//      reflectors' size, and `shadows` of width x count.
#include "_backends/gpu/core/product.cuh"
#include "_decompositions/svd/bidiagonal/starting_vectors.cuh"
#include "_stages/back_transform/triangular_factor.cuh"

#define SIDE_PARAMETERS const Scalar *reflectors, int ld, int k, int rows, int width

template <bool AlongDepth>
struct Conjugated : Stored<Scalar, AlongDepth> {
  XL_INLINE Scalar operator()(int k, int index) const {
    return conj(Stored<Scalar, AlongDepth>::operator()(k, index));
  }
};

// Where a block of reflectors starts to be nonzero, and its extent from there.
struct ReflectorBlock {
  int first, size, length;
  long long corner;

  XL_INLINE ReflectorBlock(long long matrix, int block, int ld, int k, int rows, int width)
      : first(block * width),
        size(smaller(width, k - first)),
        length(rows - first),
        corner((matrix * k + first) * ld + first) {}
};

XL_KERNEL(256)
start_vectors(const Real* vectors, int are_real, long long batch, int k, int rows, int count,
              int is_transposed, Scalar* result) {
  const int inner = is_transposed ? rows : count, outer = is_transposed ? count : rows;
  const long long place = blockIdx.x * 256LL + threadIdx.x, line = place / inner;
  const long long matrix = line / outer;
  if (matrix >= batch) return;
  const int i = line - matrix * outer, j = place - line * inner;
  const int row = is_transposed ? j : i, column = is_transposed ? i : j;
  result[place] = starting_entry(vectors, are_real, matrix, k, row, column);
}

// The lower triangle of V^H V. Nearly parallel reflectors would let plain sums' errors add up.
XL_KERNEL(kProductThreads, 2)
block_overlaps(SIDE_PARAMETERS, Scalar* squares) {
  const ProductTile tile(width, width);
  const int blocks = ceil_div(k, width);
  const ReflectorBlock block(tile.problem / blocks, tile.problem % blocks, ld, k, rows, width);
  if (tile.row + kTileRows <= tile.column || larger(tile.row, tile.column) >= block.size) return;
  const auto from = [&](int j) {
    return Stored<Scalar, true>{reflectors + block.corner + 1LL * j * ld, ld, block.length,
                                block.size - j};
  };
  multiply_operands<Scalar, true>(
      Conjugated<true>{from(tile.row)}, from(tile.column), block.length,
      Result<Scalar>{squares + (1LL * tile.problem * width + tile.row) * width + tile.column, width,
                     block.size - tile.row, block.size - tile.column});
}

// T is upper triangular here, so its rows and columns are counted from the last.
XL_KERNEL(256)
block_triangles(const Scalar* __restrict__ squares, const Scalar* __restrict__ taus, int k,
                int width, Scalar* triangles) {
  const int blocks = ceil_div(k, width), first = blockIdx.x % blocks * width;
  const int last = smaller(width, k - first) - 1, c = blockIdx.y * 8 + threadIdx.x / 32;
  if (c > last) return;
  const long long corner = 1LL * blockIdx.x * width * width + last * (width + 1);
  taus += 1LL * (blockIdx.x / blocks) * k + first + last;
  find_factor_column<WIDEST>(
      c, last + 1, [&](int l, int j) { return conj(squares[corner - l * width - j]); },
      [&](int j) { return taus[-j]; },
      [&](int j, Scalar entry) { triangles[corner - j * width - c] = entry; });
}

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
block_projectors(SIDE_PARAMETERS, const Scalar* triangles, Scalar* projectors) {
  const ProductTile tile(width, rows);
  const int blocks = ceil_div(k, width);
  const ReflectorBlock block(tile.problem / blocks, tile.problem % blocks, ld, k, rows, width);
  const int depth = block.size - tile.row, columns = block.length - tile.column;
  if (depth <= 0 || columns <= 0) return;
  const long long corner = block.corner + 1LL * tile.row * ld + tile.column;
  multiply_operands<Scalar>(
      Stored<Scalar, true>{triangles + (1LL * tile.problem * width + tile.row) * width + tile.row,
                           width, depth, depth},
      Conjugated<false>{{reflectors + corner, ld, depth, columns}}, depth,
      Result<Scalar>{projectors + corner, ld, depth, columns});
}

template <bool IsTransposed>
XL_INLINE void cast_shadows(const Scalar* projectors, int ld, int k, int rows, int width,
                            int number, const Scalar* result, int count, Scalar* shadows) {
  const ProductTile tile(width, count);
  const ReflectorBlock block(tile.problem, number, ld, k, rows, width);
  const int size = block.size - tile.row, columns = count - tile.column;
  if (size <= 0) return;
  result += 1LL * tile.problem * rows * count;
  result += IsTransposed ? 1LL * tile.column * rows + block.first
                         : 1LL * block.first * count + tile.column;
  multiply_operands<Scalar>(
      Stored<Scalar, true>{projectors + block.corner + 1LL * tile.row * ld, ld, block.length, size},
      Stored<Scalar, IsTransposed>{result, IsTransposed ? rows : count, block.length, columns},
      block.length,
      Result<Scalar>{shadows + (1LL * tile.problem * width + tile.row) * count + tile.column, count,
                     size, columns});
}

// `reflectors` stands for their projectors here.
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
project_vectors(SIDE_PARAMETERS, int number, const Scalar* result, int count, int is_transposed,
                Scalar* shadows) {
  if (is_transposed)
    cast_shadows<true>(reflectors, ld, k, rows, width, number, result, count, shadows);
  else cast_shadows<false>(reflectors, ld, k, rows, width, number, result, count, shadows);
}

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
subtract_shadows(SIDE_PARAMETERS, int number, Scalar* result, int count, int is_transposed,
                 const Scalar* shadows) {
  const int length = rows - number * width;
  const int down = is_transposed ? count : length, across = is_transposed ? length : count;
  const ProductTile tile(down, across);
  const ReflectorBlock block(tile.problem, number, ld, k, rows, width);
  Stored<Scalar> a{reflectors + block.corner, ld, block.size, length};
  Stored<Scalar> b{shadows + 1LL * tile.problem * width * count, count, block.size, count};
  if (is_transposed) exchange(a, b);
  a.corner += tile.row, a.width -= tile.row, b.corner += tile.column, b.width -= tile.column;
  const int stride = is_transposed ? rows : count;
  result += 1LL * tile.problem * rows * count + block.first * (is_transposed ? 1LL : count);
  multiply_operands<Scalar>(a, b, block.size,
                            Result<Scalar, true>{result + 1LL * tile.row * stride + tile.column,
                                                 stride, a.width, b.width});
}
