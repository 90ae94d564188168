// The reflectors of a multishift sweep, and their replay on one row or column.
//
// At time t, bulge b reflects the three lines from lo + t - 3 b. The log holds kBulges reflectors
// for each time, with the identity for a bulge that has not entered or has left. The chase takes
// kWindowTimes at a go, on a window of the diagonal that fits shared memory.
//
// Defines: BULGES, the most in a chain; WINDOW_TIMES; REPLAY_BULGES, those replayed in one pass.
#pragma once
#include "large_general/record.cuh"

constexpr int kBulges = BULGES;
constexpr int kWindowTimes = WINDOW_TIMES;
constexpr int kWindowOrder = kWindowTimes + 3 * kBulges + 1;
constexpr int kReplayBulges = REPLAY_BULGES;
// A replay loads this far ahead. Its times start and end at multiples of it.
constexpr int kReplayTimes = 4;
static_assert(kWindowTimes % kReplayTimes == 0 && kBulges % kReplayBulges == 0);

// Q = I - tau v v^H with v = (1, v1, v2).
struct alignas(16) ChainReflector {
  Scalar tau, v1, v2;

  // (x, y, z) <- (x, y, z) Q
  XL_INLINE void apply_to_row(Scalar& x, Scalar& y, Scalar& z) const {
    const Scalar sum = multiply_add(z, v2, multiply_add(y, v1, x)) * -tau;
    x = x + sum;
    y = multiply_add(sum, conj(v1), y);
    z = multiply_add(sum, conj(v2), z);
  }
  // (x, y, z)^T <- Q^H (x, y, z)^T
  XL_INLINE void apply_to_column(Scalar& x, Scalar& y, Scalar& z) const {
    ChainReflector{conj(tau), conj(v1), conj(v2)}.apply_to_row(x, y, z);
  }
};

XL_INLINE int round_up(int count, int unit) { return (count + unit - 1) / unit * unit; }

// The length of a sweep's log.
XL_INLINE int logged_times(Sweep sweep) {
  return round_up(sweep.hi - sweep.lo + 3 * (sweep.bulges - 1), kReplayTimes);
}
// The first line of the window that starts at `time`, and the last line touched before `time`.
XL_INLINE int window_top(Sweep sweep, int time) {
  return sweep.lo + larger(0, time - 3 * (sweep.bulges - 1) - 1);
}
XL_INLINE int window_bottom(Sweep sweep, int time) { return smaller(sweep.hi, sweep.lo + time + 2); }

// When the first window that lies below this row starts.
XL_INLINE int time_of_leaving(Sweep sweep, int row) {
  return row < sweep.lo ? 0 : round_up(row - sweep.lo + 3 * sweep.bulges - 1, kWindowTimes);
}

// A row or a column in global memory. A column is seen conjugated, which makes it act like a row.
struct Line {
  Scalar* data;
  int stride;
  bool is_column;

  XL_INLINE Scalar& operator[](int i) const { return data[i * stride]; }
  XL_INLINE Scalar as_row(Scalar entry) const { return is_column ? conj(entry) : entry; }
};

// Applies the reflectors of the times start <= t < end to a line, in the calling thread alone.
// `log` starts at time `start`. The entries under the bulges stay in registers, so that a time
// costs one load and one store however many bulges there are.
XL_INLINE void replay(Line line, Sweep sweep, const ChainReflector* log, int start, int end) {
  constexpr int kHeld = 3 * kReplayBulges;
  const int top = window_top(sweep, start);
  const unsigned span = window_bottom(sweep, end) - top;
  const auto load = [&](int i) { return unsigned(i - top) <= span ? line[i] : Scalar(0); };
  const auto store = [&](int i, Scalar entry) {
    if (unsigned(i - top) <= span) line[i] = line.as_row(entry);
  };

  for (int leader = 0; leader < sweep.bulges; leader += kReplayBulges) {
    const int lag = 3 * (leader + kReplayBulges - 1);
    const int entering = larger(start, 3 * leader / kReplayTimes * kReplayTimes);
    const int leaving = smaller(end, sweep.hi - sweep.lo + lag);
    if (entering >= leaving) continue;
    int first = sweep.lo + entering - lag;  // the index of held[0]
    Scalar held[kHeld], ahead[kReplayTimes];
#pragma unroll
    for (int i = 0; i < kHeld - 1; ++i) held[i] = line.as_row(load(first + i));
#pragma unroll
    for (int i = 0; i < kReplayTimes; ++i) ahead[i] = load(first + kHeld - 1 + i);

    const ChainReflector* reflectors = log + (entering - start) * kBulges + leader;
    for (int time = entering; time < leaving; time += kReplayTimes) {
#pragma unroll
      for (int t = 0; t < kReplayTimes; ++t, ++first, reflectors += kBulges) {
        held[kHeld - 1] = line.as_row(ahead[t]);
        ahead[t] = load(first + kHeld - 1 + kReplayTimes);
#pragma unroll
        for (int b = 0; b < kReplayBulges; ++b) {
          const ChainReflector reflector = reflectors[b];
          const int i = kHeld - 3 - 3 * b;
          reflector.apply_to_row(held[i], held[i + 1], held[i + 2]);
        }
        store(first, held[0]);
#pragma unroll
        for (int i = 0; i < kHeld - 1; ++i) held[i] = held[i + 1];
      }
    }
#pragma unroll
    for (int i = 0; i < kHeld - 1; ++i) store(first + i, held[i]);
  }
}
