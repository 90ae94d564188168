// What general_reflect.cuh does, in three launches of wide tiles that pass over H only twice.
//
// In:  H, Z, and the U, V and Y of a panel of kColumns or, if it is the last, fewer.
// Out: H and Z, in place.
// Scratch: behind Y, the `Weights`, with kColumns rows for each slice and at least twice as many.
//
// Q^H (H - Y V^H) = H - V W - Y V^H, with W = U^H H - (U^H Y) V^H. So the trailing matrix is read
// for its weights W, and then updated once. The rows above it and Z lose their weights times V^H.
#include "_backends/gpu/core/product.cuh"
#include "_stages/hessenberg/panel.cuh"

constexpr int kColumns = 32;
static_assert(kTileRows == kColumns && kTileColumns == kProductThreads);

#define PANEL_PARAMETERS                                                                     \
  const Record *records, Scalar *hs, int n, int padded, Scalar *scratch, int scratch_stride, \
      int columns, int first, Scalar *zs
#define PANEL_ARGUMENTS \
  own(hs, padded* padded), n, padded, own(scratch, scratch_stride), columns, first

// A column for each line that has weights: Y's columns, H's columns from `first` on, its rows above
// that, and Z's rows. Each kind starts a tile.
struct Weights {
  int of_columns, of_rows, of_basis;
  Matrix<Scalar> entries;

  XL_INLINE Weights(const Panel& panel)
      : of_columns(kTileColumns),
        of_rows(of_columns + round_up(panel.n - panel.first, kTileColumns)),
        of_basis(of_rows + round_up(panel.first, kTileColumns)),
        entries{&panel.y(0, kColumns), of_basis + round_up(panel.n, kTileColumns)} {}
};

struct PanelFactor : Stored<Scalar, true> {
  bool is_conjugated;

  XL_INLINE Scalar operator()(int k, int index) const {
    const Scalar entry = Stored::operator()(k, index);
    return is_conjugated ? conj(entry) : entry;
  }
};

// blockIdx.y counts the tiles of `Weights`, and blockIdx.z the slices into which lines are cut.
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
weigh_lines(PANEL_PARAMETERS) {
  if (!records[blockIdx.x].is_wanted) return;
  const Panel panel(PANEL_ARGUMENTS);
  const Weights weights(panel);
  const int tiles = ceil_div(n - first, kColumns), slice = blockIdx.z, slices = gridDim.z;
  const int begin = first + tiles * slice / slices * kColumns;
  const int depth = smaller(n, first + tiles * (slice + 1) / slices * kColumns) - begin;
  const int place = blockIdx.y * kTileColumns;
  const bool is_y = place < weights.of_columns, is_left = place < weights.of_rows;
  const PanelFactor u{{&panel.u(begin, 0), padded, depth, panel.width}, is_left};
  const Result<Scalar> result{&weights.entries(slice * kColumns, place), weights.entries.row_stride,
                              kColumns, kTileColumns};
  if (is_y || (!is_left && place < weights.of_basis)) {
    const int row = place - weights.of_rows;
    const Stored<Scalar, true> lines{is_y ? &panel.y(begin, 0) : &panel.h(row, begin), padded,
                                     depth, is_y ? panel.width : first - row};
    multiply_operands<Scalar>(u, lines, depth, result);
  } else {
    // Z is column-major, so its rows lie as H's columns do.
    const int line = is_left ? first + place - weights.of_columns : place - weights.of_basis;
    const Scalar* const matrix = is_left ? panel.h.data : own(zs, padded * padded);
    multiply_operands<Scalar>(
        u, Stored<Scalar>{matrix + begin * padded + line, padded, depth, n - line}, depth, result);
  }
}

// Adds up the slices. H's columns then have W in their first kColumns rows, and V^H in the next.
XL_KERNEL(kProductThreads)
finish_weights(PANEL_PARAMETERS, int slices) {
  if (!records[blockIdx.x].is_wanted) return;
  const Panel panel(PANEL_ARGUMENTS);
  const Weights weights(panel);
  const int place = (1 + blockIdx.y) * kTileColumns + threadIdx.x;
  Scalar sums[kColumns] = {};
#pragma unroll 1
  for (int slice = 0; slice < slices; ++slice)
#pragma unroll
    for (int k = 0; k < kColumns; ++k) sums[k] += weights.entries(slice * kColumns + k, place);
  if (place < weights.of_rows) {
    constexpr int kShare = kColumns * kColumns / kProductThreads;
    const Matrix<Scalar> overlaps{shared_memory<Scalar>(), 1, kColumns};  // U^H Y
    const int top = threadIdx.x / kColumns * kShare, lane = threadIdx.x % kColumns;
    Scalar share[kShare] = {};
#pragma unroll 1
    for (int slice = 0; slice < slices; ++slice)
#pragma unroll
      for (int s = 0; s < kShare; ++s)
        share[s] += weights.entries(slice * kColumns + top + s, lane);
#pragma unroll
    for (int s = 0; s < kShare; ++s) overlaps(top + s, lane) = share[s];
    __syncthreads();
    const int column = first + place - weights.of_columns;
    const auto v_entry = [&](int j) {
      return (column < n) & (j < panel.width) ? conj(panel.v(column, j)) : Scalar(0);
    };
    Scalar ahead = v_entry(0);
#pragma unroll 2
    for (int j = 0; j < kColumns; ++j) {
      const Scalar entry = ahead;
      ahead = v_entry(j + 1);
      weights.entries(kColumns + j, place) = entry;
#pragma unroll
      for (int k = 0; k < kColumns; ++k) sums[k] = multiply_add(-overlaps(k, j), entry, sums[k]);
    }
  }
#pragma unroll
  for (int k = 0; k < kColumns; ++k) weights.entries(k, place) = sums[k];
}

// blockIdx.y counts the tiles down H, and then across Z from `first` on. blockIdx.z goes the other
// way.
XL_KERNEL(kProductThreads, RESIDENT_BLOCKS)
subtract_weighted(PANEL_PARAMETERS) {
  if (!records[blockIdx.x].is_wanted) return;
  const Panel panel(PANEL_ARGUMENTS);
  const Weights weights(panel);
  const int place = blockIdx.y * kColumns, h_end = round_up(n, kColumns);
  const bool is_above = place < first, is_basis = place >= h_end,
             is_trailing = !is_above && !is_basis;
  const int row = is_basis ? first + place - h_end : place;
  const int column = blockIdx.z * kTileColumns + (is_basis   ? 0
                                                  : is_above ? first
                                                             : first + panel.width);
  if (column >= n) return;

  const int stride = weights.entries.row_stride, depth = is_trailing ? 2 * kColumns : kColumns;
  const Scalar* const w = &weights.entries(0, 0);
  const Scalar* const adjoint = &weights.entries(kColumns, weights.of_columns) - first;  // V^H
  // Y lies behind V.
  const Stored<Scalar> down{is_above   ? w + weights.of_rows + row
                            : is_basis ? adjoint + row
                                       : &panel.v(row, 0),
                            is_trailing ? padded : stride, depth, n - row};
  const Stored<Scalar> across{
      (is_above ? adjoint : w + (is_basis ? weights.of_basis : weights.of_columns - first)) +
          column,
      stride, depth, n - column};
  Scalar* const matrix = own(is_basis ? zs : hs, padded * padded);
  multiply_operands<Scalar>(
      down, across, depth,
      Result<Scalar, true>{matrix + row * padded + column, padded, n - row, n - column});
}
