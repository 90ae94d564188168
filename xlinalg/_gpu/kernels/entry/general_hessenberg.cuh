// The launches of the blocked Hessenberg reduction, H <- Q^H H Q and Z <- Z Q, for one panel.
//
// blockIdx.x is the matrix. H is row-major; Z is column-major, or null.
#include "large_general/panel.cuh"
#include "large_general/product.cuh"
#include "large_general/record.cuh"

#define PANEL_PARAMETERS                                                                    \
  const Record *records, Scalar *hs, Scalar *scratch, long long scratch_stride, int n, \
      int panel_columns, int first, int width
#define OWN_PANEL Panel(own(hs, 1LL * n * n), own(scratch, scratch_stride), n, panel_columns, first)

// Takes the whole panel if `step` is negative. Otherwise it finishes column step - 1 and reflects
// column `step`, and `multiply_panel_column` must follow.
XL_KERNEL(THREADS) reduce_panel(PANEL_PARAMETERS, int step) {
  if (!records[blockIdx.x].is_wanted) return;
  const Panel panel = OWN_PANEL;
  Scalar* const dots = shared_memory<Scalar>();
  const Block<THREADS> team{dots + kMostPanelColumns};
  const bool whole = step < 0;
  for (int j = whole ? 0 : step; j <= (whole ? width : step); ++j) {
    if (j > 0) finish_column(team, panel, j - 1, dots);
    if (j == width) break;
    reflect_column(team, panel, j, dots);
    team.sync();
    if (whole) multiply_trailing(panel, j, team.rank, THREADS);
  }
}

// Spreads one column's product with the trailing matrix over gridDim.y blocks.
XL_KERNEL(kProductThreads) multiply_panel_column(PANEL_PARAMETERS, int step) {
  if (!records[blockIdx.x].is_wanted) return;
  multiply_trailing(OWN_PANEL, step, blockIdx.y * kProductThreads + threadIdx.x,
                    gridDim.y * kProductThreads);
}

// lines -= weights V^H, or V^T, in the columns from `first_column` on.
XL_INLINE void subtract_reflected(ProductStage& stage, const Panel& panel, Matrix<Scalar> lines,
                                  int count, Matrix<Scalar> weights, int width, int first_column,
                                  Factor factor) {
  for (int c = first_column; c < panel.n; c += kTileColumns)
    multiply_tile(stage, lines.from(0, c), Outcome::subtract, read_only(weights),
                  read_only(panel.v.from(c, 0).transposed()), factor, {count, panel.n - c, width});
}

// lines <- lines Q, or lines conj(Q) for `Factor::conjugated`, which for columns is Q^H lines.
XL_INLINE void reflect_lines(ProductStage& stage, const Panel& panel, Matrix<Scalar> lines,
                             int count, Matrix<Scalar> weights, int width, Factor factor) {
  const int top = panel.first + 1;
  multiply_tile(stage, weights, Outcome::assign, read_only(lines.from(0, top)),
                read_only(panel.u.from(top, 0)), factor, {count, width, panel.n - top});
  subtract_reflected(stage, panel, lines, count, weights, width, top,
                     factor == Factor::plain ? Factor::conjugated : Factor::plain);
}

// blockIdx.y counts the tiles of H's rows below the panel's top, then those above, then Z's.
XL_KERNEL(kProductThreads) update_rows(PANEL_PARAMETERS, Scalar* zs) {
  if (!records[blockIdx.x].is_wanted) return;
  const Panel panel = OWN_PANEL;
  ProductStage& stage = *shared_memory<ProductStage>();
  const auto round_up = [](int rows) { return (rows + kTileRows - 1) / kTileRows * kTileRows; };
  const int top = first + 1;
  int row = blockIdx.y * kTileRows;
  if (top + row < n) {
    row += top;
    subtract_reflected(stage, panel, panel.h.from(row, 0), n - row, panel.y.from(row, 0), width,
                       first + width, Factor::conjugated);
    return;
  }
  row -= round_up(n - top);
  const bool in_h = row < top;
  if (!in_h) row -= round_up(top);
  const Matrix<Scalar> lines = in_h ? panel.h : Matrix<Scalar>{own(zs, 1LL * n * n), 1, n};
  reflect_lines(stage, panel, lines.from(row, 0), (in_h ? top : n) - row,
                (in_h ? panel.y : panel.spare).from(row, 0), width, Factor::plain);
}

// blockIdx.y counts the tiles of H's columns right of the panel.
XL_KERNEL(kProductThreads) update_columns(PANEL_PARAMETERS) {
  if (!records[blockIdx.x].is_wanted) return;
  const Panel panel = OWN_PANEL;
  const int column = first + width + blockIdx.y * kTileRows;
  reflect_lines(*shared_memory<ProductStage>(), panel, panel.h.transposed().from(column, 0),
                n - column, panel.spare.from(column, 0), width, Factor::conjugated);
}
