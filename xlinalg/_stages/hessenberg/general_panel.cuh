// The launch that reduces one panel of H's columns, and makes its U, V and Y: see panel.cuh.
//
// In:  H, reduced up to column `first`.
// Out: the panel's own columns of H from row `first` on. The rest of H is only read.
// A column takes four steps with a barrier after each. Its vector is scaled only in the next
// column's first step, so that its norm can be summed along with its products.
// Helper blocks share the product with the trailing matrix, which decides the reduction's time.
//
// Defines: ROW_LANES, the lanes that share a row's product with a vector.
#include "_backends/gpu/core/householder.cuh"
#include "_backends/gpu/core/pack.cuh"
#include "_stages/hessenberg/panel.cuh"

using Team = Block<THREADS>;
constexpr int kMostColumns = 32, kManyHelpers = 12;
// Loads that a thread has under way. Their latency, not their number, is what a step costs.
constexpr int kAtOnce = sizeof(Scalar) == 16 ? 4 : 8;

// With a for the column that is being reflected, and c for the row of its first entry.
struct PanelStage {
  alignas(16) unsigned char team_scratch[16 * Team::warps];
  Scalar u_dots[kMostColumns];  // U^H a
  Scalar v_dots[kMostColumns];  // V^H a below row c, and last its own squares there
  Scalar v_row[kMostColumns];   // conj(V(c, :))
  Scalar head;                  // a(c)
  unsigned helpers_slot;
};
static_assert(sizeof(PanelStage) <= SHARED_BYTES);

// products[i] = rows(i, :) x, or its conjugate times x, over the columns first .. end - 1.
// This block is number `rank` of the `blocks` that share the rows.
template <bool kConjugated, int Rows>
XL_INLINE void multiply_rows(Scalar* products, Matrix<Scalar> rows, int count, const Scalar* x,
                             int first, int end, int rank = 0, int blocks = 1,
                             bool backwards = false) {
  constexpr int kPack = Pack<Scalar>::kSize, kStep = ROW_LANES * kPack, kSteps = 4;
  constexpr int kWarpRows = kLanes / ROW_LANES * Rows;
  const Lanes<ROW_LANES, true> lanes;
#pragma unroll 1
  for (int top = (threadIdx.x / kLanes * blocks + rank) * kWarpRows; top < count;
       top += Team::warps * blocks * kWarpRows) {
    const int own_top = top + threadIdx.x % kLanes / ROW_LANES * Rows;
    const auto row = [&](int r) { return backwards ? count - 1 - own_top - r : own_top + r; };
    Scalar sums[Rows] = {};
#pragma unroll 1
    for (int c = first + lanes.rank * kPack; c < (own_top < count ? end : 0); c += kSteps * kStep) {
      Pack<Scalar> weights[kSteps] = {}, entries[kSteps][Rows] = {};
#pragma unroll
      for (int s = 0; s < kSteps; ++s) {
        const bool inside = c + s * kStep < end;
        if (inside) weights[s] = pack_at(x + c + s * kStep);
#pragma unroll
        for (int r = 0; r < Rows; ++r)
          if (inside & (own_top + r < count)) entries[s][r] = pack_at(&rows(row(r), c) + s * kStep);
      }
#pragma unroll
      for (int s = 0; s < kSteps; ++s)
#pragma unroll
        for (int r = 0; r < Rows; ++r)
#pragma unroll
          for (int e = 0; e < kPack; ++e) {
            const Scalar entry = entries[s][r].at[e];
            sums[r] = multiply_add(kConjugated ? conj(entry) : entry, weights[s].at[e], sums[r]);
          }
    }
#pragma unroll
    for (int r = 0; r < Rows; ++r) sums[r] = lanes.sum(sums[r]);
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      if ((lanes.rank == 0) & (own_top + r < count)) products[row(r)] = sums[r];
  }
}

// Y(:, j) = H V(:, j). Every other column goes upwards, and so begins with what is still cached.
XL_INLINE void multiply_trailing(const Panel& panel, int j, int rank, int blocks) {
  multiply_rows<false, 2>(&panel.y(panel.first, j), panel.h.from(panel.first, 0),
                          panel.padded - panel.first, &panel.v(0, j),
                          round_down(panel.first + j + 2, 4), panel.padded, rank, blocks, j % 2);
}

// Completes column j - 1 of U, V and Y, and puts H's column j, times Q, into V.
// The column before had been scaled by 2^exponent.
XL_INLINE void advance(const Team& team, const Panel& panel, const PanelStage& stage, int j,
                       int exponent) {
  const int c = panel.first + j, done = j - 1;
  const Reflector<Scalar> reflector = make_reflector(stage.head, real(stage.v_dots[done]));
  XL_SHARE_OUT(r, team, panel.first, panel.padded) {
    const Scalar v = r == c ? Scalar(1) : panel.v(r, done) * reflector.tail_scale;
    Scalar entry = panel.h(r, c), tail_product = panel.y(r, done), u = v;
#pragma unroll 1
    for (int first = 0; first < done; first += kAtOnce) {
      Scalar us[kAtOnce] = {}, ys[kAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        if (first + i < done) us[i] = panel.u(r, first + i), ys[i] = panel.y(r, first + i);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const Scalar at_head = stage.v_row[first + i], on_tail = stage.v_dots[first + i];
        entry = multiply_add(-ys[i], at_head, entry);
        tail_product = multiply_add(-ys[i], on_tail, tail_product);
        u = multiply_add(-us[i], multiply_add(on_tail, reflector.tail_scale, at_head), u);
      }
    }
    const Scalar y = reflector.tau * multiply_add(tail_product, reflector.tail_scale, entry);
    panel.u(r, done) = reflector.tau * u;
    panel.v(r, done) = v;
    panel.y(r, done) = y;
    if (j < panel.width) panel.v(r, j) = entry - y;
    if (r == c) panel.h(c, c - 1) = reflector.beta * power_of_two<Real>(-exponent);
  }
}

// Multiplies column j by Q^H. Its top goes back to H, its head to the stage, and V keeps its tail.
// Returns the exponent by which the last two were scaled to keep their squares in range.
XL_INLINE int split_column(const Team& team, const Panel& panel, PanelStage& stage, int j) {
  const int c = panel.first + j;
  if (team.rank < j) stage.v_row[team.rank] = conj(panel.v(c + 1, team.rank));
  Real peak = 0;
  XL_SHARE_OUT(r, team, panel.first, panel.padded) {
    Scalar entry = panel.v(r, j);
#pragma unroll 1
    for (int first = 0; first < j; first += 8) {
      Scalar vs[8] = {};
#pragma unroll
      for (int i = 0; i < 8; ++i)
        if (first + i < j) vs[i] = panel.v(r, first + i);
#pragma unroll
      for (int i = 0; i < 8; ++i) entry = multiply_add(-vs[i], stage.u_dots[first + i], entry);
    }
    panel.h(r, c) = r <= c ? entry : Scalar(0);
    panel.v(r, j) = r > c + 1 ? entry : Scalar(0);
    if (r == c + 1) stage.head = entry;
    if (r > c) peak = larger(peak, max_part(entry));
  }
  if (team.any(peak > Limits<Real>::eps)) return 0;

  const int exponent = scaling_exponent(team.max(peak));
  XL_SHARE_OUT(r, team, panel.first, panel.padded) panel.v(r, j) *= power_of_two<Real>(exponent);
  if (team.rank == 0) stage.head *= power_of_two<Real>(exponent);
  team.sync();
  return exponent;
}

XL_INLINE void lead(const Panel& panel, PanelStage& stage, Helpers& helpers) {
  const Team team{stage.team_scratch};
  if (team.rank < kMostColumns)
    stage.u_dots[team.rank] = stage.v_dots[team.rank] = stage.v_row[team.rank] = 0;
  XL_SHARE_OUT(r, team, panel.first, panel.padded) panel.v(r, 0) = panel.h(r, panel.first);
  helpers.wait();
#pragma unroll 1
  for (int j = 0; j < panel.width; ++j) {
    const Scalar* const column = &panel.v(0, j);
    multiply_rows<true, 1>(stage.u_dots, panel.u.transposed(), j, column, panel.first,
                           panel.padded);
    team.sync();
    const int exponent = split_column(team, panel, stage, j);
    if (helpers.count > 0) helpers.post(j);
    multiply_rows<true, 1>(stage.v_dots, panel.v.transposed(), j + 1, column, panel.first,
                           panel.padded);
    // Among many helpers, the leader's sums above are share enough.
    if (helpers.count < kManyHelpers) multiply_trailing(panel, j, helpers.count, helpers.count + 1);
    helpers.wait();
    advance(team, panel, stage, j + 1, exponent);
    team.sync();
  }
}

XL_KERNEL(THREADS, RESIDENT_BLOCKS)
reduce_panel(Record* records, Scalar* hs, int n, int padded, Scalar* scratch, int scratch_stride,
             int columns, int first) {
  Record& record = records[blockIdx.x];
  if (!record.is_wanted) return;
  const Panel panel(own(hs, padded * padded), n, padded, own(scratch, scratch_stride), columns,
                    first);
  PanelStage& stage = *shared_memory<PanelStage>();
  Helpers helpers(record.roster, stage.helpers_slot, gridDim.y == 1);
  if (helpers.rank == 0) {
    lead(panel, stage, helpers);
  } else {
    while (helpers.take_job()) {
      multiply_trailing(panel, helpers.job(), helpers.rank - 1,
                        helpers.count + (helpers.count < kManyHelpers));
      helpers.report();
    }
  }
  helpers.leave();
}
