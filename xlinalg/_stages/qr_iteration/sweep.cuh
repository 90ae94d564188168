// One multishift QR sweep: a chain of bulges, chased through windows in shared memory.
// After Braman, Byers and Mathias (2002), part I; LAPACK's xLAQR5.
//
// In: an unreduced block of H with at least three rows and exact zeros beside both its corners, and
// the chain's shifts. Out: H and Z, once the helpers have finished.
// The leading block takes part, with a team of lanes for each bulge.
//
// Defines: WINDOW_STRIDE; EAGER_LINES, the rows and columns that a lane takes without a branch.
#pragma once
#include "_stages/balance/balance.cuh"
#include "_stages/qr_iteration/delegation.cuh"

// The chain, its steps, and the column left of its last bulge, with the corner kept aligned.
constexpr int kWindowOrder = kWindowSteps + 3 * kBulges + 4;
static_assert(WINDOW_STRIDE >= kWindowOrder);

struct SweepStage {
  Scalar window[kWindowOrder * WINDOW_STRIDE];
};

// Where there are fewer pairs of shifts than bulges, they repeat. A full chain costs hardly more
// than a short one, and the repeats save a sixth of the sweeps.
struct Chain {
  const ShiftPair* shifts;
  int pairs;
};

XL_INLINE void sync_block() {
  if constexpr (THREADS == kLanes) Warp().sync();
  else __syncthreads();
}

// Takes the chain through the steps `fronts`. Rows are counted from the window's corner.
XL_INLINE void chase(Matrix<Scalar> w, int order, Span block, Range fronts, Chain chain,
                     ChainReflector* log) {
  constexpr int kWidth = THREADS / kBulges, kEager = EAGER_LINES;
  const Lanes<kWidth, true> lanes;
  const int bulge = threadIdx.x / kWidth, stride = w.row_stride;
  const Range path{block.first, block.last};
  const ShiftPair& shifts = chain.shifts[bulge % chain.pairs];
  log += log_slot(bulge);
#pragma unroll 1
  for (int front = fronts.first; front < fronts.end; ++front, log += kBulges) {
    // The bulge reflects lines p .. p + 2. Beyond the block it finds zeros, and leaves them.
    const int p = front - 3 - 3 * bulge;
    const bool moves = path.contains(p), starts = p == block.first;
    const int columns = moves ? order - p - lanes.rank : 0, rows = moves ? p + 4 - lanes.rank : 0;
    Scalar *const column = &w(p, p + lanes.rank), *const row = &w(p + 3 - lanes.rank, p);

    Triple head = Triple::load(&w(p, p - 1), stride, true, moves & !starts), lines[kEager];
#pragma unroll
    for (int l = 0; l < kEager; ++l)
      lines[l] = Triple::load(column + l * kWidth, stride, true, l * kWidth < columns);
    if (!moves) head.x = 1;
    Reflection reflection(head);
    if (!reflection.holds)
      reflection = Reflection::of_any(starts ? shifts.first_column(w.from(p, p)) : head);
    ChainReflector& reflector = reflection.reflector;
    if (!moves) reflector.tau = 0;
    lanes.sync();

#pragma unroll
    for (int l = 0; l < kEager; ++l)
      reflector.on_column(lines[l]).store(column + l * kWidth, stride, true, l * kWidth < columns);
    if constexpr (kEager * kWidth < kWindowOrder - 4)
#pragma unroll 1
      for (int j = kEager * kWidth; j < columns; j += kWidth)
        reflector.on_column(Triple::load(column + j, stride, true)).store(column + j, stride, true);
    const Real cleared = settled(lanes.rank == 0 ? reflection.beta : 0);
    if (moves & !starts & (lanes.rank < 3)) w(p + lanes.rank, p - 1) = cleared;
    if (lanes.rank == 0) *log = reflector;
    sync_block();

#pragma unroll
    for (int l = 0; l < kEager; ++l)
      lines[l] = Triple::load(row - l * kWidth * stride, 1, true, l * kWidth < rows);
#pragma unroll
    for (int l = 0; l < kEager; ++l)
      reflector.on_row(lines[l]).store(row - l * kWidth * stride, 1, true, l * kWidth < rows);
    if constexpr (kEager * kWidth < kWindowOrder - 4)
#pragma unroll 1
      for (int i = kEager * kWidth; i < rows; i += kWidth)
        reflector.on_row(Triple::load(row - i * stride, 1, true)).store(row - i * stride, 1, true);
    sync_block();
  }
}

// Calls visit(s, i, j) for the start of each pack that this thread copies, s counting to N.
template <int N, class Visit>
XL_INLINE void for_own_packs(int first, Visit visit) {
  constexpr int kPack = Pack<Scalar>::kSize, kAcross = kWindowOrder / kPack;
#pragma unroll
  for (int s = 0; s < N; ++s) {
    const unsigned k = first + s * THREADS + threadIdx.x;
    visit(s, int(k / kAcross), int(k % kAcross * kPack));
  }
}

// Copies between H and the window. Around the window's `order` rows and columns go zeros.
template <bool kInward>
XL_INLINE void copy_window(Matrix<Scalar> window, Matrix<Scalar> h, int order) {
  constexpr int kPack = Pack<Scalar>::kSize, kAcross = kWindowOrder / kPack;
  constexpr int kAtOnce = smaller(8, ceil_div(kWindowOrder * kAcross, THREADS));
  const auto may_be_nonzero = [=](int i, int j) {
    return (i < order) & (j < order) & (i < j + kPack + 3);
  };
#pragma unroll 1
  for (int first = 0; first < smaller(order + 2, kWindowOrder) * kAcross;
       first += kAtOnce * THREADS) {
    Pack<Scalar> packs[kAtOnce] = {};
    for_own_packs<kAtOnce>(first, [&](int s, int i, int j) {
      if (!may_be_nonzero(i, j)) return;
      if (kInward) packs[s] = pack_at(&h(i, j));
      else
#pragma unroll
        for (int e = 0; e < kPack; ++e) packs[s].at[e] = window(i, j + e);
    });
    for_own_packs<kAtOnce>(first, [&](int s, int i, int j) {
      if (!kInward && may_be_nonzero(i, j)) pack_at(&h(i, j)) = packs[s];
      if (kInward && i < kWindowOrder)
#pragma unroll
        for (int e = 0; e < kPack; ++e) window(i, j + e) = packs[s].at[e];
    });
  }
}

XL_INLINE void run_sweep(SweepStage& stage, Workers& workers, Span block, Chain chain) {
  const SchurMatrices matrices = workers.matrices;
  const Matrix<Scalar> window{stage.window, WINDOW_STRIDE};
  const Range aligned{round_down(block.first, 4), round_up(block.last + 1, 4)};
  const Range lines = matrices.z ? Range{0, matrices.n} : Range{block.first, block.last + 1};
  const int last_front = round_up(block.last + 3 * kBulges, 4);
#pragma unroll 1
  for (int front = round_down(block.first + 3, 4); front < last_front; front += kWindowSteps) {
    const Range fronts{front, smaller(front + kWindowSteps, last_front)};
    const int top = larger(aligned.first, front - 3 * kBulges - 4);
    const int end = smaller(aligned.end, fronts.end);
    copy_window<true>(window, matrices.h.from(top, top), end - top);
    sync_block();
    chase(window, end - top, {block.first - top, block.last - top}, {front - top, fronts.end - top},
          chain, workers.transformation.log);
    copy_window<false>(window, matrices.h.from(top, top), end - top);
    const Range entries{larger(aligned.first, front - 3 * kBulges), end};
    workers.start({{lines.first, top}, {end, lines.end}, entries, fronts}, true, kWindowSteps);
    sync_block();
  }
  workers.wait();
}
