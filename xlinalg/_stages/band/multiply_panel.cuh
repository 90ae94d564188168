// X = A V, for a leading block A of `order` and a panel's V (band.cuh).
//
// Out: for each matrix, the parts of X that come from `span` columns of A each, as kBand vectors.
// Who: a block for each tile of rows, and each part.
#include "_backends/gpu/core/unit_product.cuh"
#include "_stages/band/band.cuh"

static_assert(kUnitColumns == kBand);

XL_KERNEL(kUnitThreads, RESIDENT_BLOCKS)
multiply_panel(const Scalar* triangles, int n, int ld, int order, const Scalar* panels,
               Scalar* products, int span) {
  const UnitPlace tile(order, kBand);
  const int parts = ceil_div(order, span), rows = order - tile.row;
  const long long matrix = tile.problem / parts;
  const int first = tile.problem % parts * span, end = smaller(first + span, order);
  // Beyond the diagonal's block, the rows are the adjoints of columns.
  const int turn = larger(first, smaller(tile.row + kUnitRows, end));
  const Scalar* const a = triangles + matrix * n * ld;
  const Scalar* const v = panel_part(panels, matrix, ld, kV);
  UnitSums<true> sums(rows, kBand);
  sums.add(Factor<true>{a + 1LL * tile.row * ld + first, ld, turn - first, rows},
           Factor<true>{v + first, ld, turn - first, kBand}, turn - first);
  __syncthreads();
  sums.add(Factor<false, true>{a + 1LL * turn * ld + tile.row, ld, end - turn, rows},
           Factor<true>{v + turn, ld, end - turn, kBand}, end - turn);
  Scalar* const x = products + tile.problem * kBand * ld + tile.row;
  sums.hand_to([&](int i, int j, Scalar sum) {
    if (i < rows) x[j * ld + i] = sum;
  });
}
