// What general_panel.cuh does, for a stack so short that each matrix can have processors to itself.
//
// In:  H, reduced up to column `first`.
// Out: U, V and Y, and the panel's own columns of H from row `first` on.
// Who: gridDim.y blocks for each matrix, which must run at once. Each takes a slice of the rows
//      through every step, so a column costs two barriers and nothing is left to one block.
// Scratch: the first `cached` of the slices of V, U and Y stay in shared memory. The `Bulletin`
//      lies behind Y, or for a block on its own in shared memory too.
#include "_backends/gpu/core/householder.cuh"
#include "_backends/gpu/core/pack.cuh"
#include "_stages/hessenberg/panel.cuh"

using Team = Block<THREADS>;
constexpr int kMostColumns = 32, kColumnLanes = THREADS / kMostColumns;
// So many lanes share a row of the panel, and have all its loads under way at once.
constexpr int kRowLanes = 4, kLaneColumns = kMostColumns / kRowLanes;

// With a for the column that is being reflected, and c for the row of its first entry.
struct alignas(16) CrewStage {
  alignas(16) unsigned char team_scratch[16 * Team::warps];
  Scalar dots[kMostColumns];   // U^H a; later V^H a below row c, and last its own squares there
  Scalar v_row[kMostColumns];  // conj(V(c, :)), and last a(c)
};
static_assert(sizeof(CrewStage) <= HEADER_BYTES);

// What the blocks of a matrix tell each other.
struct Bulletin {
  Scalar *tail, *v_row, *u_shares, *v_shares;

  XL_INLINE Bulletin(Scalar* memory, const Panel& panel)
      : tail(memory - panel.first),
        v_row(tail + panel.padded),
        u_shares(v_row + kMostColumns),
        v_shares(u_shares + kMostColumns * gridDim.y) {}
};

class Slice {
 public:
  XL_INLINE Slice(const Panel& panel, Roster& roster, int columns, int stride, int cached)
      : panel(panel),
        roster(roster),
        top(start_of(panel, blockIdx.y)),
        rows(start_of(panel, blockIdx.y + 1) - top),
        v(cached > 0 ? on_chip(0, columns, stride) : panel.v.from(top, 0)),
        u(cached > 1 ? on_chip(1, columns, stride) : panel.u.from(top, 0)),
        y(cached > 2 ? on_chip(2, columns, stride) : panel.y.from(top, 0)),
        bulletin(gridDim.y > 1 ? &panel.y(0, columns) : on_chip(cached, columns, stride).data,
                 panel) {}

  XL_INLINE void reduce() {
    // A column of H waits in the column of U before it.
    XL_SHARE_OUT_UNROLLED(4, k, team, 0, rows * kMostColumns) {
      const int r = k / kMostColumns, j = k % kMostColumns;
      if (j < panel.width) u(r, j) = panel.h(top + r, panel.first + j + 1);
      if (j == 0) v(r, 0) = panel.h(top + r, panel.first);
    }
    team.sync();
#pragma unroll 1
    for (int j = 0; j < panel.width; ++j) {
      if (j > 0) {
        share_dots(bulletin.u_shares, u, j, j);
        meet();
        gather_dots(bulletin.u_shares, j);
        team.sync();
      }
      split_column(j);
      int exponent = 0;
#pragma unroll 1
      for (bool is_scaled = false;; is_scaled = true) {
        team.sync();
        share_dots(bulletin.v_shares, v, j + 1, j);
        meet();
        const Scalar at_head = bulletin.v_row[smaller(team.rank, j)];
        gather_dots(bulletin.v_shares, j + 1);
        if (team.rank <= j) stage.v_row[team.rank] = at_head;
        multiply_trailing(j);
        team.sync();
        const Real squares = abs2(stage.v_row[j]) + real(stage.dots[j]);
        if (is_scaled || squares > abs2(Limits<Real>::eps) || !scale_column(j, exponent)) break;
      }
      advance(j, exponent);
      team.sync();
    }
    const Warp32 warp;
#pragma unroll 1
    for (int j = threadIdx.x / 32; j < panel.width; j += THREADS / 32)
      XL_SHARE_OUT(r, warp, 0, rows) {
        const Scalar u_entry = u(r, j), v_entry = v(r, j), y_entry = y(r, j);
        panel.u(top + r, j) = u_entry, panel.v(top + r, j) = v_entry, panel.y(top + r, j) = y_entry;
      }
    if (threadIdx.x == 0 && atomicAdd(&roster.departures, 1u) + 1 == gridDim.y) roster = {};
  }

 private:
  const Panel panel;
  Roster& roster;
  const int top, rows;
  const Matrix<Scalar> v, u, y;
  const Bulletin bulletin;
  CrewStage& stage = *shared_memory<CrewStage>();
  const Team team{stage.team_scratch};
  unsigned expected = 0;

  static XL_INLINE int start_of(const Panel& panel, unsigned slice) {
    return panel.first + (panel.padded - panel.first) * slice / gridDim.y;
  }
  static XL_INLINE Matrix<Scalar> on_chip(int place, int columns, int stride) {
    return {shared_memory<Scalar>() + HEADER_BYTES / sizeof(Scalar) + place * columns * stride, 1,
            stride};
  }

  // A barrier for all blocks of the matrix.
  XL_INLINE void meet() {
    team.sync();
    if (gridDim.y == 1) return;
    expected += gridDim.y;
    if (team.rank == 0) {
      add_release(&roster.arrivals, 1);
      while (load_acquire(&roster.arrivals) < expected) pause_spinning();
    }
    team.sync();
  }

  // This slice's share of the products of the factor's first `count` columns with V's column j.
  XL_INLINE void share_dots(Scalar* shares, Matrix<Scalar> factor, int count, int j) const {
    const Lanes<kColumnLanes, true> lanes;
    const int i = threadIdx.x / kColumnLanes;
    Scalar sum = 0;
    XL_SHARE_OUT_UNROLLED(8, r, lanes, 0, i < count ? rows : 0)
      sum = multiply_add(conj(factor(r, i)), v(r, j), sum);
    sum = lanes.sum(sum);
    if ((lanes.rank == 0) & (i < count)) shares[i * gridDim.y + blockIdx.y] = sum;
  }

  // Every block adds the shares in the same order, and so gets the same bits.
  XL_INLINE void gather_dots(const Scalar* shares, int count) const {
    constexpr int kAtOnce = 9;
    const Lanes<kColumnLanes, true> lanes;
    const int i = threadIdx.x / kColumnLanes, blocks = gridDim.y;
    Scalar sum = 0;
#pragma unroll 1
    for (int first = lanes.rank; first < (i < count ? blocks : 0);
         first += kAtOnce * kColumnLanes) {
      Scalar terms[kAtOnce] = {};
#pragma unroll
      for (int s = 0; s < kAtOnce; ++s)
        if (first + s * kColumnLanes < blocks)
          terms[s] = (shares + i * blocks + first)[s * kColumnLanes];
#pragma unroll
      for (const Scalar term : terms) sum += term;
    }
    sum = lanes.sum(sum);
    if (lanes.rank == 0) stage.dots[i] = sum;
  }

  // Calls work(r, part, is_row) for each row, with kRowLanes values of `part` in one warp.
  template <class Work>
  XL_INLINE void share_rows(Work work) const {
    constexpr int kWarpRows = 32 / kRowLanes;
#pragma unroll 1
    for (int first = threadIdx.x / 32 * kWarpRows; first < rows; first += THREADS / kRowLanes) {
      const int r = first + threadIdx.x % kWarpRows;
      work(smaller(r, rows - 1), int(threadIdx.x % 32 / kWarpRows), r < rows);
    }
  }
  static XL_INLINE Scalar sum_of_parts(Scalar part) {
#pragma unroll
    for (int bit = 32 / kRowLanes; bit < 32; bit *= 2) part += swap_across(part, bit);
    return part;
  }

  // Multiplies column j by Q^H. Its top goes back to H, and V keeps its tail.
  XL_INLINE void split_column(int j) const {
    const int c = panel.first + j, head_row = c + 1 - top;
    if ((head_row >= 0) & (head_row < rows) & (team.rank < j))
      bulletin.v_row[team.rank] = conj(v(head_row, team.rank));
    share_rows([&](int r, int part, bool is_row) {
      const bool finishes = is_row & (part == 0);
      Scalar entry = finishes ? v(r, j) : Scalar(0), vs[kLaneColumns] = {};
#pragma unroll
      for (int s = 0; s < kLaneColumns; ++s)
        if (s * kRowLanes + part < j) vs[s] = v(r, s * kRowLanes + part);
#pragma unroll
      for (int s = 0; s < kLaneColumns; ++s)
        if (s * kRowLanes < j)
          entry = multiply_add(-vs[s], stage.dots[s * kRowLanes + part], entry);
      entry = sum_of_parts(entry);
      if (!finishes) return;
      panel.h(top + r, c) = r < head_row ? entry : Scalar(0);
      bulletin.tail[top + r] = v(r, j) = r > head_row ? entry : Scalar(0);
      if (r == head_row) bulletin.v_row[j] = entry;
    });
  }

  // Scales a tiny column by 2^exponent, to keep its squares in range. Returns false for zeros.
  XL_INLINE bool scale_column(int j, int& exponent) {
    const Scalar head = stage.v_row[j];
    Real peak = max_part(head);
    XL_SHARE_OUT(r, team, panel.first, panel.padded)
      peak = larger(peak, max_part(bulletin.tail[r]));
    peak = team.max(peak);
    if (peak == 0) return false;
    meet();
    exponent = scaling_exponent(peak);
    XL_SHARE_OUT(r, team, 0, rows) bulletin.tail[top + r] = v(r, j) *= power_of_two<Real>(exponent);
    if ((blockIdx.y == 0) & (team.rank == 0))
      bulletin.v_row[j] = head * power_of_two<Real>(exponent);
    return true;
  }

  // Y(:, j) = H times the tail. Every other column goes upwards, to begin with what is still
  // cached.
  XL_INLINE void multiply_trailing(int j) const {
    constexpr int kPack = Pack<Scalar>::kSize, kStep = 32 * kPack, kSteps = 8;
    const Warp32 warp;
    const int first = round_down(panel.first + j + 2, 4) + warp.rank * kPack;
#pragma unroll 1
    for (int k = threadIdx.x / 32; k < rows; k += THREADS / 32) {
      const int r = j % 2 ? rows - 1 - k : k;
      const Scalar* const row = &panel.h(top + r, 0);
      Scalar sum = 0;
#pragma unroll 1
      for (int c = first; c < panel.padded; c += kSteps * kStep) {
        Pack<Scalar> weights[kSteps] = {}, entries[kSteps] = {};
#pragma unroll
        for (int s = 0; s < kSteps; ++s)
          if (c + s * kStep < panel.padded)
            entries[s] = pack_at(row + c + s * kStep),
            weights[s] = pack_at(bulletin.tail + c + s * kStep);
#pragma unroll
        for (int s = 0; s < kSteps; ++s)
#pragma unroll
          for (int e = 0; e < kPack; ++e)
            sum = multiply_add(entries[s].at[e], weights[s].at[e], sum);
      }
      sum = warp.sum(sum);
      if (warp.rank == 0) y(r, j) = sum;
    }
  }

  // Completes column j of U, V and Y, and puts H's next column, times Q, into V.
  XL_INLINE void advance(int j, int exponent) const {
    const int c = panel.first + j + 1;
    const Reflector<Scalar> reflector = make_reflector(stage.v_row[j], real(stage.dots[j]));
    share_rows([&](int r, int part, bool is_row) {
      const bool finishes = is_row & (part == 0);
      Scalar entry = 0, tail_product = 0, v_entry = 0, us[kLaneColumns] = {}, ys[kLaneColumns] = {};
      if (finishes) entry = u(r, j), tail_product = y(r, j), v_entry = v(r, j);
#pragma unroll
      for (int s = 0; s < kLaneColumns; ++s)
        if (s * kRowLanes + part < j)
          us[s] = u(r, s * kRowLanes + part), ys[s] = y(r, s * kRowLanes + part);
      Scalar u_entry = 0;
#pragma unroll
      for (int s = 0; s < kLaneColumns; ++s) {
        if (s * kRowLanes >= j) break;
        const int i = smaller(s * kRowLanes + part, j);
        const Scalar at_head = stage.v_row[i], on_tail = stage.dots[i];
        entry = multiply_add(-ys[s], at_head, entry);
        tail_product = multiply_add(-ys[s], on_tail, tail_product);
        u_entry =
            multiply_add(-us[s], multiply_add(on_tail, reflector.tail_scale, at_head), u_entry);
      }
      entry = sum_of_parts(entry), tail_product = sum_of_parts(tail_product),
      u_entry = sum_of_parts(u_entry);
      if (!finishes) return;
      v_entry = top + r == c ? Scalar(1) : v_entry * reflector.tail_scale;
      const Scalar y_entry =
          reflector.tau * multiply_add(tail_product, reflector.tail_scale, entry);
      u(r, j) = reflector.tau * (v_entry + u_entry);
      v(r, j) = v_entry;
      y(r, j) = y_entry;
      if (j + 1 < panel.width) v(r, j + 1) = entry - y_entry;
      if (top + r == c) panel.h(c, c - 1) = reflector.beta * power_of_two<Real>(-exponent);
    });
  }
};

XL_KERNEL(THREADS, 1)
crew_panel(Record* records, Scalar* hs, int n, int padded, Scalar* scratch, int scratch_stride,
           int columns, int first, int stride, int cached) {
  Record& record = records[blockIdx.x];
  if (!record.is_wanted) return;
  const Panel panel(own(hs, padded * padded), n, padded, own(scratch, scratch_stride), columns,
                    first);
  Slice(panel, record.roster, columns, stride, cached).reduce();
}
