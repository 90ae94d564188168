// The launch that applies a panel's reflectors to the rest: H <- Q^H H Q, and Z <- Z Q.
//
// In:  H, Z, and the panel's U, V and Y in `scratch`.
// Out: H and Z, in place.
//
// A block takes a strip of kTile lines. blockIdx.y counts those of H's columns right of the panel,
// then those of H's rows above it, then those of Z's rows. A strip is multiplied by U, and then
// loses V times these weights. For a short stack gridDim.z cuts the strips into slices: one launch
// then leaves each slice's share of the weights behind the panel's factors, and another `finishes`.
#include "_stages/general/tile_operands.cuh"
#include "_stages/hessenberg/panel.cuh"

XL_INLINE void save_share(Scalar* share, Matrix<Scalar> weights) {
#pragma unroll 4
  for (int k = 0; k < kTile; ++k) share[k * kTile + threadIdx.x] = weights(k, threadIdx.x);
}

XL_INLINE void add_shares(Matrix<Scalar> weights, const Scalar* shares, int slices) {
  Scalar sums[kTile] = {};
#pragma unroll 1
  for (int slice = 0; slice < slices; ++slice, shares += kTile * kTile)
#pragma unroll
    for (int k = 0; k < kTile; ++k) sums[k] += (shares + threadIdx.x)[k * kTile];
#pragma unroll
  for (int k = 0; k < kTile; ++k) weights(k, threadIdx.x) = sums[k];
}

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
reflect_strips(const Record* records, Scalar* hs, int n, int padded, Scalar* scratch,
               int scratch_stride, int columns, int first, Scalar* zs, int finishes) {
  if (!records[blockIdx.x].is_wanted) return;
  const Panel panel(own(hs, padded * padded), n, padded, own(scratch, scratch_stride), columns,
                    first);
  TileStage& stage = *shared_memory<TileStage>();
  const int width = panel.width, right = first + width;
  const int columns_end = round_up(n - right, kTile);
  const int rows_end = columns_end + round_up(first, kTile);
  const int place = blockIdx.y * kTile;
  const bool is_columns = place < columns_end, is_rows = !is_columns && place < rows_end;
  const int line = is_columns ? right + place : place - (is_rows ? columns_end : rows_end);
  const int lines = (is_rows ? first : n) - line;
  const int tiles = ceil_div(n - first, kTile), slice = blockIdx.z, slices = gridDim.z;
  const int begin = first + tiles * slice / slices * kTile;
  const int end = smaller(n, first + tiles * (slice + 1) / slices * kTile);
  Scalar* const shares = &panel.y(0, columns) + place * slices * kTile;

  // Z is column-major, so its rows lie as H's columns do.
  const Matrix<Scalar> matrix{is_columns || is_rows ? panel.h.data : own(zs, padded * padded),
                              padded};
  const Matrix<Scalar> strip = is_rows ? matrix.from(line, 0) : matrix.from(0, line);
  const auto part = [&](Matrix<Scalar> factor, int row, bool conjugated = false) {
    return Factor<false>{read_only(factor.from(row, 0).transposed()), width, n - row, conjugated};
  };

  // In pass 0, H's columns lose Y V^H. A loop, since each copy of a product is slow to compile.
  const bool starts = slices == 1 || !finishes;
#pragma unroll 1
  for (int pass = is_columns && starts ? 0 : 1; pass < 2; ++pass) {
    if (!starts) {
      add_shares(stage.tile(), shares, slices);
    } else if (pass == 1) {
      const Factor<true> u{read_only(panel.u.from(begin, 0)), end - begin, width, is_columns};
      const Matrix<const Scalar> entries =
          read_only(is_rows ? strip.transposed() : strip).from(begin, 0);
      if (is_rows) stage.multiply(u, Factor<true>{entries, end - begin, lines});
      else stage.multiply(u, Factor<false>{entries, end - begin, lines});
      if (!finishes) return save_share(shares + slice * kTile * kTile, stage.tile());
    }
#pragma unroll 1
    for (int i = begin; i < end; i += kTile) {
      Factor<false> down = part(panel.v, i, !is_columns);
      Factor<false> across{read_only(stage.tile()), width, lines};
      if (pass == 0) down = part(panel.y, i), across = part(panel.v, line, true);
      if (is_rows) exchange(down, across);
      subtract_product(is_rows ? strip.from(0, i) : strip.from(i, 0), down, across);
    }
  }
}
