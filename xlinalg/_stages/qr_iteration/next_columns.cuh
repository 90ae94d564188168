// Runs a window's reflectors down the columns that the next window needs.
//
// In:  the window's log, in shared memory, and at most kWindowSteps columns of H.
// Out: those columns, in place.
// Who: the leading block, without a barrier.
//
// The chase waits for this. So unlike replay.cuh it gives a lane a single line, and fetches far
// ahead.
#pragma once
#include "_stages/qr_iteration/replay.cuh"

static_assert(kWindowSteps * kLineLanes <= THREADS);

__device__ __noinline__ void reflect_next_columns(Scalar* h, int stride, Range columns,
                                                  Range entries, Range fronts) {
  // A run of kHeld steps brings the held entries back to their registers.
  constexpr int kRun = sizeof(Scalar) == 16 ? 4 : kHeld;
  const ChainLane lane;
  const int warps_first = columns.first + threadIdx.x / 32 * kWarpPacks;
  if (warps_first >= columns.end) return;
  const int column = warps_first + lane.pack;
  Scalar* const line = in_global_memory(h) + column;
  const Range own{entries.first, column < columns.end ? entries.end : 0};
  const Range passing{entries.first, lane.is_last() ? own.end : 0};
  const auto load = [&](int row, Range wanted) {
    return wanted.contains(row) ? line[row * stride] : Scalar(0);
  };
  const auto store = [&](int row, Range wanted, Scalar entry) {
    if (wanted.contains(row)) line[row * stride] = conj(entry);
  };

  Scalar held[kHeld][1], ahead[kRun];
#pragma unroll
  for (int e = 0; e < kHeld; ++e) held[e][0] = conj(load(fronts.first - lane.lag() + e, own));
#pragma unroll
  for (int t = 0; t < kRun; ++t) ahead[t] = load(fronts.first + t, passing);
  const ChainReflector* step = shared_memory<Transformation>()->log;
#pragma unroll 1
  for (int front = fronts.first; front < fronts.end; front += kRun) {
#pragma unroll
    for (int t = 0; t < kRun; ++t, step += kBulges) {
      if (t % 4 == 0 && front + t >= fronts.end) break;
      Scalar entry[1] = {conj(ahead[t])};
      ahead[t] = load(front + t + kRun, passing);
      lane.advance(held, entry, step);
      store(front + t - kChainRows, passing, entry[0]);
    }
  }
#pragma unroll
  for (int e = 0; e < kHeld; ++e) store(fronts.end - lane.lag() + e, own, held[e][0]);
}
