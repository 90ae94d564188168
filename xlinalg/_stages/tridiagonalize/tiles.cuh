// What a warp does to one 32 x 32 tile of a Hermitian matrix.
//
// Only tiles on and above the diagonal are stored, those on it in full. A tile is contiguous, in
// the order in which the lanes read it. Lane 4 g + t has the entries (r, u, c) of lane_sums.cuh:
// those in column dealt_index(g, r) and row dealt_index(2 t + u, c).
#pragma once
#include "_backends/gpu/core/lane_sums.cuh"

constexpr int kTile = 32;

// The tiles of a leading block of this order.
XL_INLINE int tiles_in(int order) {
  return ceil_div(order, kTile) * (ceil_div(order, kTile) + 1) / 2;
}

// Sums N values over N lanes that lie `Spacing` apart, in N - 1 shuffles. The i-th of those
// lanes gets the sum of the i-th values.
template <int N, int Spacing, class T>
XL_INLINE T scatter_sum(const T* values) {
  if constexpr (N == 1) {
    return values[0];
  } else {
    constexpr int kBit = N / 2 * Spacing;
    const bool upper = threadIdx.x & kBit;
    T kept[N / 2];
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const T low = values[i], high = values[i + N / 2];
      kept[i] = (upper ? high : low) + swap_across(upper ? low : high, kBit);
    }
    return scatter_sum<N / 2, Spacing>(kept);
  }
}

template <class T>
class Tile {
 public:
  int row, column;  // of the first entry

  // Tiles are numbered column by column, so those of a leading block come first.
  XL_INLINE Tile(int number, T* entries) : entries_(entries) {
    const float discriminant = 8.0f * number + 1.0f;
    int j = int((discriminant * rough_inverse_sqrt(discriminant) - 1.0f) / 2);
    if (j * (j + 1) / 2 > number) --j;
    if ((j + 1) * (j + 2) / 2 <= number) ++j;
    row = (number - j * (j + 1) / 2) * kTile;
    column = j * kTile;
  }

  // Calls visit(entry, row, column) for this lane's entries.
  template <class Visit>
  XL_INLINE void for_each(Visit visit) const {
#pragma unroll 1
    for (int r = 0; r < 4; ++r)
#pragma unroll
      for (int i = 0; i < 8; ++i)
        visit(entries_[place(lane_, r, i / 4, i % 4)], row + dealt_index<T>(2 * t_ + i / 4, i % 4),
              column + dealt_index<T>(g_, r));
  }

  // Any lane's entry, counted from the tile's corner.
  XL_INLINE T at(int i, int j) const {
    const Dealt<T> down(i), across(j);
    return entries_[place(4 * across.lane + down.lane / 2, across.item, down.lane % 2, down.item)];
  }

  // The tile's share of A x, for itself and for its mirror image. What tile column c adds to
  // row r goes to partial[c * ld + r]. Adds this lane's share to x^H A x and to x^H x.
  XL_INLINE void multiply(const T* x, T* partial, int ld, RealOf<T>& energy,
                          RealOf<T>& norm2) const {
    T x_columns[4], column_sums[4] = {}, halves[2];
    load_dealt(x + column, g_, x_columns);
    const int my_column = column + dealt_index<T>(g_, t_);
    const T x_mine = x[my_column];
#pragma unroll
    for (int u = 0; u < 2; ++u) {
      T x_rows[4], row_sums[4] = {};
      load_dealt(x + row, 2 * t_ + u, x_rows);
#pragma unroll
      for (int r = 0; r < 4; ++r)
#pragma unroll
        for (int first = 0; first < 4; first += kPack) {
          const Pack<T> pack = pack_at(entries_ + place(lane_, r, u, first));
#pragma unroll
          for (int c = first; c < first + kPack; ++c) {
            row_sums[c] = multiply_add(pack.at[c - first], x_columns[r], row_sums[c]);
            column_sums[r] = multiply_add(conj(pack.at[c - first]), x_rows[c], column_sums[r]);
          }
        }
      halves[u] = scatter_sum<4, 4>(row_sums);
    }
    const T column_sum = scatter_sum<4, 1>(column_sums), row_sum = scatter_sum<2, 16>(halves);
    const bool mirrored = row != column;
    partial[row / kTile * ld + my_column] = column_sum;
    if (mirrored)
      partial[column / kTile * ld + row + dealt_index<T>(2 * t_ + g_ / 4, g_ % 4)] = row_sum;
    else norm2 += abs2(x_mine);
    energy += real(conj(x_mine) * column_sum) * (mirrored ? 2 : 1);
  }

  // A -= V W^H + W V^H, where the column-major V and W have `width` columns, a multiple of four.
  XL_INLINE void update(const T* v, const T* w, int ld, int width) const {
    constexpr int kAtOnce = sizeof(T) == 16 ? 2 : 4;  // as many as the registers hold
#pragma unroll 1
    for (int first_r = 0; first_r < 4; first_r += kAtOnce) {
      LaneSums<T, kAtOnce> lane;
      const int first_column = column + 8 * first_r;
#pragma unroll 1
      for (int j = 0; j < width * ld; j += 4 * ld) {
        lane.template add<4, true>(w + j + first_column, ld, v + j + row, ld);
        lane.template add<4, true>(v + j + first_column, ld, w + j + row, ld);
      }
#pragma unroll
      for (int i = 0; i < 8 * kAtOnce; i += kPack) {
        Pack<T>& stored = pack_at(entries_ + place(lane_, first_r + i / 8, i / 4 % 2, i % 4));
        Pack<T> pack = stored;
#pragma unroll
        for (int c = 0; c < kPack; ++c) pack.at[c] -= lane.sums[i / 8][i / 4 % 2][i % 4 + c];
        stored = pack;
      }
    }
  }

 private:
  static constexpr int kPack = Pack<T>::kSize;
  T* const entries_;
  const int lane_ = threadIdx.x % 32, g_ = lane_ / 4, t_ = lane_ % 4;

  static XL_INLINE int place(int lane, int r, int u, int c) {
    return ((r * 2 + u) * (4 / kPack) + c / kPack) * 32 * kPack + lane * kPack + c % kPack;
  }
};
