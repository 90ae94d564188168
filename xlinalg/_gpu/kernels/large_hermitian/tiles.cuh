// What a warp does to one 32 x 32 tile of a column-major Hermitian matrix.
//
// Only tiles on and above the diagonal are stored, those on it in full. A lane holds four
// rows (dealt among eight lanes) of eight adjacent columns.
#pragma once
#include "core/scalar.cuh"
#include "large_hermitian/pack.cuh"

constexpr int kTile = 32;

// Tiles are numbered column by column, so those of a leading block come first.
struct TilePosition {
  int row, column;  // of the tile's first entry

  XL_INLINE explicit TilePosition(int number) {
    int j = int((square_root(8.0f * number + 1.0f) - 1.0f) / 2);
    if (tiles_in(j) > number) --j;
    if (tiles_in(j + 1) <= number) ++j;
    row = (number - tiles_in(j)) * kTile;
    column = j * kTile;
  }

  static XL_INLINE int tiles_in(int tile_columns) { return tile_columns * (tile_columns + 1) / 2; }
};

// Sums N values over N lanes that lie `kSpacing` apart, in N - 1 shuffles. The i-th of those
// lanes gets the sum of the i-th values.
template <int N, int kSpacing, class T>
XL_INLINE T scatter_sum(const T* values) {
  if constexpr (N == 1) {
    return values[0];
  } else {
    constexpr int kBit = N / 2 * kSpacing;
    const bool upper = threadIdx.x & kBit;
    T kept[N / 2];
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const T low = values[i], high = values[i + N / 2];
      kept[i] = (upper ? high : low) + swap_across(upper ? low : high, kBit);
    }
    return scatter_sum<N / 2, kSpacing>(kept);
  }
}

// The tile's share of A x, for itself and for its mirror image. What tile column c adds to
// row r goes to partial[c * ld + r]. Returns this lane's share of x^H A x.
template <class T>
XL_INLINE RealOf<T> multiply_tile(const T* a, int ld, TilePosition tile, const T* x, T* partial) {
  const int lane = Warp32().rank, row_lane = lane % 8, first_column = tile.column + lane / 8 * 8;
  const T* const entries = a + 1LL * first_column * ld + tile.row;
  T x_rows[4], x_columns[8], row_sums[4] = {}, column_sums[8] = {};
  load_dealt(x + tile.row, row_lane, x_rows);
  load_adjacent(x + first_column, x_columns);
  const T x_mine = x[tile.column + lane];
#pragma unroll
  for (int c = 0; c < 8; ++c) {
    T column[4];
    load_dealt(entries + c * ld, row_lane, column);
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      row_sums[r] = multiply_add(column[r], x_columns[c], row_sums[r]);
      column_sums[c] = multiply_add(conj(column[r]), x_rows[r], column_sums[c]);
    }
  }
  const T column_sum = scatter_sum<8, 1>(column_sums), row_sum = scatter_sum<4, 8>(row_sums);
  const bool mirrored = tile.row != tile.column;
  partial[tile.row / kTile * ld + tile.column + lane] = column_sum;
  if (mirrored)
    partial[tile.column / kTile * ld + tile.row + dealt_index<T>(row_lane, lane / 8)] = row_sum;
  return real(conj(x_mine) * column_sum) * (mirrored ? 2 : 1);
}

// A -= V W^H + W V^H on the tile's columns below `order`. V and W have `width` columns.
template <class T>
XL_INLINE void update_tile(T* a, int ld, TilePosition tile, int order, const T* v, const T* w,
                           int width) {
  constexpr int kColumns = sizeof(T) == 16 ? 4 : 8;  // as many as the registers hold
  const int lane = Warp32().rank, row_lane = lane % 8;
#pragma unroll 1
  for (int part = 0; part < 8; part += kColumns) {
    const int first_column = tile.column + lane / 8 * 8 + part;
    if (first_column >= order) break;
    T* const entries = a + 1LL * first_column * ld + tile.row;
    T block[kColumns][4];
#pragma unroll
    for (int c = 0; c < kColumns; ++c) load_dealt(entries + c * ld, row_lane, block[c]);
    constexpr int kUnroll = sizeof(T) == 4 ? 4 : sizeof(T) == 8 ? 2 : 1;
#pragma unroll kUnroll
    for (int term = 0; term < 2 * width; ++term) {
      T left[4], right[kColumns];
      load_dealt((term % 2 ? w : v) + term / 2 * ld + tile.row, row_lane, left);
      load_adjacent((term % 2 ? v : w) + term / 2 * ld + first_column, right);
#pragma unroll
      for (int c = 0; c < kColumns; ++c)
#pragma unroll
        for (int r = 0; r < 4; ++r) block[c][r] = multiply_add(-left[r], conj(right[c]), block[c][r]);
    }
#pragma unroll
    for (int c = 0; c < kColumns; ++c)
      if (first_column + c < order) store_dealt(entries + c * ld, row_lane, block[c]);
  }
}
