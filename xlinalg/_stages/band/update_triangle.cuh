// A leading block of `order` loses Y W^H + W Y^H (band.cuh).
//
// Out: the lower triangle, with whole blocks of `diagonal` rows on the diagonal.
// Who: a block for each tile. The last come first, as the cache may still hold them.
#include "_backends/gpu/core/unit_product.cuh"
#include "_stages/band/band.cuh"

XL_KERNEL(kUnitThreads, RESIDENT_BLOCKS)
update_triangle(Scalar* triangles, int n, int ld, int order, const Scalar* panels, int diagonal) {
  const unsigned down = ceil_div(order, kUnitRows), across = ceil_div(order, kUnitColumns);
  const unsigned tile = gridDim.x - 1 - blockIdx.x;
  const int column = tile % across * kUnitColumns, row = tile / across % down * kUnitRows;
  const long long matrix = tile / across / down;
  if (column >= round_up(row + kUnitRows, diagonal)) return;
  const int rows = order - row, columns = order - column;
  const Target target{triangles + (matrix * n + row) * ld + column, ld, rows, columns};
  UnitSums<> sums(rows, columns);
  sums.load_negated(target);
  sums.add(Factor<false>{panel_part(panels, matrix, ld, kY) + row, ld, 2 * kBand, rows},
           Factor<false, true>{panel_part(panels, matrix, ld, kW) + column, ld, 2 * kBand, columns},
           2 * kBand);
  sums.store<true>(target);
}
