// Runs a window's reflectors down the columns that the next window needs.
//
// In:  the window's log, in shared memory, and at most kWindowSteps columns of H.
// Out: those columns, in place.
// Who: the leading block, without a barrier.
// Scratch: `waiting`, for the entries that enter the chain and then for those that leave it.
//
// The chase waits for this. So unlike replay.cuh it gives a lane a single line, and loads all
// before the first step: a warp that waits for one load waits for the later ones too.
#pragma once
#include "_stages/qr_iteration/replay.cuh"

static_assert(kWindowSteps * kLineLanes <= THREADS && kWindowSteps % kLineLanes == 0);

// Calls visit(i, entry) for those of Count entries of a column, from row `first`, that are
// `wanted`.
template <int Count, class Visit>
XL_INLINE void visit_column(Scalar* column, int stride, int first, Range wanted, Visit visit) {
  column += 1LL * first * stride;
  const unsigned skipped = first - wanted.first, size = wanted.size();
#pragma unroll
  for (int i = 0; i < Count; ++i, column += stride)
    if (skipped + i < size) visit(i, *column);
}

XL_INLINE void reflect_next_columns(Scalar* h, int stride, Range columns, Range entries,
                                    Range fronts, Scalar (*waiting)[kWindowSteps + 1]) {
  constexpr int kShare = kWindowSteps / kLineLanes;
  const ChainLane lane;
  const int place = threadIdx.x / 32 * kWarpPacks + lane.pack, first = lane.group * kShare;
  if (place - lane.pack >= columns.size()) return;
  Scalar* const column = h + columns.first + place;
  if (place >= columns.size()) entries.end = 0;

  Scalar held[kHeld][1] = {}, entering[kShare] = {};
  visit_column<kHeld>(column, stride, fronts.first - lane.lag(), entries,
                      [&](int i, Scalar& entry) { held[i][0] = entry; });
  visit_column<kShare>(column, stride, fronts.first + first, entries,
                       [&](int i, Scalar& entry) { entering[i] = entry; });
#pragma unroll
  for (int i = 0; i < kHeld; ++i) held[i][0] = conj(held[i][0]);
#pragma unroll
  for (int i = 0; i < kShare; ++i) waiting[first + i][place] = conj(entering[i]);
  Warp32().sync();

  const ChainReflector* step = shared_memory<Transformation>()->log;
#pragma unroll 1
  for (int k = 0; k < fronts.size(); k += 4) {
    Scalar passing[4][1];
#pragma unroll
    for (int t = 0; t < 4; ++t) passing[t][0] = lane.is_last() ? waiting[k + t][place] : Scalar(0);
#pragma unroll
    for (int t = 0; t < 4; ++t, step += kBulges) lane.advance(held, passing[t], lane.logged(step));
#pragma unroll
    for (int t = 0; t < 4; ++t)
      if (lane.is_last()) waiting[k + t][place] = passing[t][0];
  }
  Warp32().sync();

  const Range finished{entries.first, smaller(entries.end, fronts.end - kChainRows)};
  visit_column<kShare>(column, stride, fronts.first - kChainRows + first, finished,
                       [&](int i, Scalar& entry) { entry = conj(waiting[first + i][place]); });
  visit_column<kHeld>(column, stride, fronts.end - lane.lag(), entries,
                      [&](int i, Scalar& entry) { entry = conj(held[i][0]); });
}
