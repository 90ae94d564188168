// The launch that applies a panel's reflectors to the rest: H <- Q^H H Q, and Z <- Z Q.
//
// A block takes a strip of kTile lines. blockIdx.y counts those of H's columns right of the panel,
// then those of H's rows above it, then those of Z's rows.
#include "large_general/operands.cuh"
#include "large_general/panel.cuh"

XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
reflect_strips(const Record* records, Scalar* hs, int n, int padded, Scalar* scratch,
               int scratch_stride, int columns, int first, Scalar* zs) {
  if (!records[blockIdx.x].is_wanted) return;
  const Panel panel(own(hs, padded * padded), n, padded, own(scratch, scratch_stride), columns, first);
  TileStage& stage = *shared_memory<TileStage>();
  const int width = panel.width, length = n - first, right = first + width;
  const int columns_end = round_up(n - right, kTile), rows_end = columns_end + round_up(first, kTile);
  const int place = blockIdx.y * kTile;
  const bool is_columns = place < columns_end, is_rows = !is_columns && place < rows_end;
  const int line = is_columns ? right + place : place - (is_rows ? columns_end : rows_end);
  const int lines = (is_rows ? first : n) - line;
  const auto part = [&](Matrix<Scalar> factor, int row, bool conjugated = false) {
    return Factor<false>{read_only(factor.from(row, 0).transposed()), width, n - row, conjugated};
  };
  const Factor<true> u{read_only(panel.u.from(first, 0)), length, width, is_columns};
  const Factor<false> weights{read_only(stage.tile()), width, lines};

  // Z is column-major, so its rows lie as H's columns do.
  const Matrix<Scalar> matrix{is_columns || is_rows ? panel.h.data : own(zs, padded * padded), padded};
  const Matrix<Scalar> strip = is_rows ? matrix.from(line, 0) : matrix.from(0, line);

  // H's columns first lose Y V^H. A loop, since every copy of a product takes a second to compile.
#pragma unroll 1
  for (int pass = is_columns ? 0 : 1; pass < 2; ++pass) {
    const Matrix<const Scalar> entries = read_only(is_rows ? strip.transposed() : strip).from(first, 0);
    if (is_rows) stage.multiply(u, Factor<true>{entries, length, lines});
    else if (pass == 1) stage.multiply(u, Factor<false>{entries, length, lines});
#pragma unroll 1
    for (int i = first; i < n; i += kTile) {
      Factor<false> down = part(panel.v, i, !is_columns), across = weights;
      if (pass == 0) down = part(panel.y, i), across = part(panel.v, line, true);
      if (is_rows) exchange(down, across);
      subtract_product(is_rows ? strip.from(0, i) : strip.from(i, 0), down, across);
    }
  }
}
