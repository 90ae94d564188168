// One block's tile of a matrix product, C(m, n) = sum over k of A(m, k) B(k, n).
//
// In:  operands as objects whose call (k, index) gives an entry, or zero outside the operand.
//      `index` is m or n counted from the tile's corner. kAlongDepth says that adjacent k are
//      adjacent in memory. An operand may as well compute its entries.
// Out: through an object with `contains`, `load` and `store`, called with (m, n) in the tile.
// Who: a block of WARPS_DOWN x WARPS_ACROSS warps. A lane sums LANE_ROWS rows of 8 columns.
// Scratch: two slabs of each operand in shared memory; the next is fetched while one is used.
#pragma once
#include "_backends/gpu/core/lane_sums.cuh"

constexpr int kProductThreads = 32 * WARPS_DOWN * WARPS_ACROSS;
constexpr int kTileRows = 8 * LANE_ROWS * WARPS_DOWN, kTileColumns = 32 * WARPS_ACROSS;

// DEPTH values of k for all of the tile's Width indices, on their way to shared memory.
template <class T, int Width, class Operand>
struct Slab {
  // With this padding, four values of k lie in different banks.
  static constexpr int kStride = Width + 2 * Pack<T>::kSize;
  static constexpr int kItems = DEPTH * Width / kProductThreads;
  T items[kItems];

  static XL_INLINE int depth_of(int item) {
    if (Operand::kAlongDepth) return item % (DEPTH / 4) * 4 + threadIdx.x % 4;
    return item * (kProductThreads / Width) + threadIdx.x / Width;
  }
  static XL_INLINE int index_of(int item) {
    if (Operand::kAlongDepth) return item / (DEPTH / 4) * (kProductThreads / 4) + threadIdx.x / 4;
    return threadIdx.x % Width;
  }
  XL_INLINE void fetch(const Operand& operand, int first_k) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) items[i] = operand(first_k + depth_of(i), index_of(i));
  }
  XL_INLINE void put(T* slab) const {
#pragma unroll
    for (int i = 0; i < kItems; ++i) slab[depth_of(i) * kStride + index_of(i)] = items[i];
  }
};

// Goes through shared memory, so that the lanes write along rows.
template <class T, class Output>
XL_INLINE void write_sums(const LaneSums<T, LANE_ROWS>& lane, const Output& out, int first_row,
                          int first_column) {
  constexpr int kStride = 32 + Pack<T>::kSize;
  const Warp32 warp;
  T* const lines = shared_memory<T>() + threadIdx.x / 32 * 8 * kStride;
  const int column = first_column + warp.rank;
#pragma unroll
  for (int r = 0; r < LANE_ROWS; ++r) {
    T old[8];
#pragma unroll
    for (int line = 0; line < 8; ++line) {
      const int row = first_row + dealt_index<T>(line, r);
      old[line] = out.contains(row, column) ? out.load(row, column) : T(0);
    }
    store_dealt(lines + lane.g * kStride, 2 * lane.t, lane.sums[r][0]);
    store_dealt(lines + lane.g * kStride, 2 * lane.t + 1, lane.sums[r][1]);
    warp.sync();
#pragma unroll
    for (int line = 0; line < 8; ++line) {
      const int row = first_row + dealt_index<T>(line, r);
      if (out.contains(row, column))
        out.store(row, column, old[line], lines[line * kStride + warp.rank]);
    }
    warp.sync();
  }
}

// With `Compensated` the error does not grow with the depth, for twice the registers.
template <class T, bool Compensated = false, class A, class B, class Output>
XL_INLINE void multiply_operands(const A& a, const B& b, int depth, const Output& out) {
  Slab<T, kTileRows, A> next_a;
  Slab<T, kTileColumns, B> next_b;
  constexpr int kStrideA = decltype(next_a)::kStride, kStrideB = decltype(next_b)::kStride;
  const int first_row = threadIdx.x / 32 / WARPS_ACROSS * 8 * LANE_ROWS;
  const int first_column = threadIdx.x / 32 % WARPS_ACROSS * 32;
  const bool has_output = out.contains(first_row, first_column);
  LaneSums<T, LANE_ROWS> lane, totals;
  next_a.fetch(a, 0);
  next_b.fetch(b, 0);
#pragma unroll 1
  for (int k = 0; k < depth; k += DEPTH) {
    T* const a_slab = shared_memory<T>() + k / DEPTH % 2 * DEPTH * (kStrideA + kStrideB);
    T* const b_slab = a_slab + DEPTH * kStrideA;
    next_a.put(a_slab);
    next_b.put(b_slab);
    __syncthreads();
    if (k + DEPTH < depth) {
      next_a.fetch(a, k + DEPTH);
      next_b.fetch(b, k + DEPTH);
    }
    if (has_output)
      lane.template add<DEPTH>(a_slab + first_row, kStrideA, b_slab + first_column, kStrideB);
    if constexpr (Compensated) lane.carry_to(totals);
  }
  __syncthreads();
  if (has_output) write_sums(Compensated ? totals : lane, out, first_row, first_column);
}

// Which tile of which product this block has, where each has at most `rows` x `columns` entries.
struct ProductTile {
  int problem, row, column;

  XL_INLINE ProductTile(int rows, int columns) {
    const unsigned down = ceil_div(rows, kTileRows), across = ceil_div(columns, kTileColumns);
    row = blockIdx.x % down * kTileRows;
    column = blockIdx.x / down % across * kTileColumns;
    problem = blockIdx.x / down / across;
  }
};

// An operand in memory, `depth` x `width` as seen from the tile's corner.
template <class T, bool AlongDepth = false>
struct Stored {
  static constexpr bool kAlongDepth = AlongDepth;
  const T* corner;
  int stride, depth, width;

  XL_INLINE T operator()(int k, int index) const {
    if (k >= depth || index >= width) return T(0);
    return AlongDepth ? corner[index * stride + k] : (corner + index)[1LL * k * stride];
  }
};

// A row-major result, `rows` x `columns` as seen from the tile's corner.
template <class T, bool Subtracts = false>
struct Result {
  T* corner;
  int stride, rows, columns;

  XL_INLINE bool contains(int m, int n) const { return m < rows && n < columns; }
  XL_INLINE T load(int m, int n) const { return Subtracts ? corner[m * stride + n] : T(0); }
  XL_INLINE void store(int m, int n, T old, T sum) const {
    corner[m * stride + n] = Subtracts ? old - sum : sum;
  }
};
