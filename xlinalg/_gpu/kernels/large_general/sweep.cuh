// One multishift QR sweep: a chain of 3 x 3 bulges, chased through windows in shared memory.
// After Braman, Byers and Mathias (2002), part I; LAPACK's xLAQR5.
//
// In: the row-major Hessenberg matrix h, an unreduced block of at least three rows, and two shifts
// for each bulge, which for a real matrix are both real or conjugate.
// Out: the windows and the block's columns right of them are swept. The rows above each window, and
// the lines outside the block, are left for `catch_up` to bring up to date from `log`.
// A block takes part, with a team of lanes for each bulge.
#pragma once
#include "general/bulge.cuh"
#include "large_general/bulge_log.cuh"

struct SweepStage {
  ChainReflector log[kWindowTimes * kBulges];
  Scalar window[kWindowOrder * (kWindowOrder | 1)];
};

// A multiple of the first column of (H - first shift) (H - second shift). LAPACK's xLAQR1.
// Unlike the small solver's, a complex bulge carries two shifts too, which saves half the steps.
XL_INLINE void start_bulge(Matrix<Scalar> h, Shifts<Real> shifts, Scalar (&x)[3]) {
  const Complex<Real> near = h(0, 0) - shifts.first, far = h(0, 0) - shifts.second;
  const Real scale = power_of_two<Real>(scaling_exponent(abs1(far) + abs1(h(1, 0))));
  const Scalar below = h(1, 0) * scale;
  const Complex<Real> head = near * (far * scale) + h(0, 1) * below;
  const Complex<Real> next = below * (near + (h(1, 1) - shifts.second));
#if XL_COMPLEX
  x[0] = head, x[1] = next;
#else
  x[0] = head.re, x[1] = next.re;
#endif
  x[2] = below * h(2, 1);
}

// The reflector that maps x to (beta, 0, 0); x[0] becomes beta.
XL_INLINE ChainReflector reflect_bulge(Scalar (&x)[3]) {
  Real unscale = 1, tail_squares = abs2(x[1]) + abs2(x[2]);
  if (tail_squares < kSafeSquare<Real>) {
    // However small a bulge has become, it still carries its shifts.
    const int exponent = scaling_exponent(abs1(x[0]) + abs1(x[1]) + abs1(x[2]));
    for (Scalar& entry : x) entry = entry * power_of_two<Real>(exponent);
    unscale = power_of_two<Real>(-exponent);
    tail_squares = larger(abs2(x[1]) + abs2(x[2]), Limits<Real>::tiny);
  }
  const Reflector<Scalar> reflector = make_reflector(x[0], tail_squares);
  x[0] = reflector.beta * unscale;
  return {reflector.tau, x[1] * reflector.tail_scale, x[2] * reflector.tail_scale};
}

// Moves every bulge down by `times` rows. The first is at row `leader` of the window, and the
// block's rows are lo .. hi in the window's numbering.
template <int Threads>
XL_INLINE void chase_in_window(Matrix<Scalar> w, int order, Sweep sweep, int leader, int times,
                               const Shifts<Real>* shifts, ChainReflector* log) {
  constexpr int kWidth = smaller(Threads / kBulges, kLanes);
  const Lanes<kWidth, true> lanes;
  const int bulge = threadIdx.x / kWidth;
  for (int time = 0; time < times; ++time) {
    const int p = leader + time - 3 * bulge;
    const bool moves = bulge < sweep.bulges && p >= sweep.lo && p < sweep.hi;
    const bool is_full = p + 2 <= sweep.hi;
    ChainReflector reflector{0, 0, 0};
    Scalar x[3] = {};
    if (moves) {
      if (p == sweep.lo) {
        start_bulge(w.from(p, p), shifts[bulge], x);
      } else {
        x[0] = w(p, p - 1), x[1] = w(p + 1, p - 1);
        if (is_full) x[2] = w(p + 2, p - 1);
      }
      reflector = reflect_bulge(x);
    }
    lanes.sync();
    if (moves) {
      if (p > sweep.lo && lanes.rank < 2 + is_full)
        w(p + lanes.rank, p - 1) = lanes.rank == 0 ? x[0] : Scalar(0);
#pragma unroll 1
      XL_SHARE_OUT(j, lanes, p, order) {
        Scalar a = w(p, j), b = w(p + 1, j), c = is_full ? w(p + 2, j) : Scalar(0);
        reflector.apply_to_column(a, b, c);
        w(p, j) = a, w(p + 1, j) = b;
        if (is_full) w(p + 2, j) = c;
      }
    }
    if (lanes.rank == 0 && bulge < kBulges) log[time * kBulges + bulge] = reflector;
    __syncthreads();
    if (moves) {
#pragma unroll 1
      XL_SHARE_OUT(i, lanes, 0, smaller(p + 4, order)) {
        Scalar a = w(i, p), b = w(i, p + 1), c = is_full ? w(i, p + 2) : Scalar(0);
        reflector.apply_to_row(a, b, c);
        w(i, p) = a, w(i, p + 1) = b;
        if (is_full) w(i, p + 2) = c;
      }
    }
    __syncthreads();
  }
}

// Copies a square of at most Order rows, with several loads under way at once.
template <int Threads, int Order>
XL_INLINE void copy_square(Matrix<Scalar> to, Matrix<Scalar> from, int order) {
  constexpr int kAtOnce = 4;
  for (int first = threadIdx.x; first < order * Order; first += kAtOnce * Threads) {
    Scalar entries[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int i = (first + k * Threads) / Order, j = (first + k * Threads) % Order;
      entries[k] = i < order && j < order ? from(i, j) : Scalar(0);
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int i = (first + k * Threads) / Order, j = (first + k * Threads) % Order;
      if (i < order && j < order) to(i, j) = entries[k];
    }
  }
}

template <int Threads>
XL_INLINE void run_sweep(const Block<Threads>& team, SweepStage& stage, Matrix<Scalar> h,
                         Sweep sweep, const Shifts<Real>* shifts, ChainReflector* log) {
  const Matrix<Scalar> window{stage.window, kWindowOrder | 1};
  const int total = logged_times(sweep);
  for (int start = 0; start < total; start += kWindowTimes) {
    const int end = smaller(start + kWindowTimes, total);
    const int top = window_top(sweep, start), order = window_bottom(sweep, end) + 1 - top;
    copy_square<Threads, kWindowOrder>(window, h.from(top, top), order);
    team.sync();
    chase_in_window<Threads>(window, order, {sweep.lo - top, sweep.hi - top, sweep.bulges},
                             sweep.lo + start - top, end - start, shifts, stage.log);
    copy_square<Threads, kWindowOrder>(h.from(top, top), window, order);
    XL_SHARE_OUT(k, team, 0, (end - start) * kBulges) log[start * kBulges + k] = stage.log[k];
    XL_SHARE_OUT(j, team, top + order, sweep.hi + 1)
      replay({&h(0, j), h.row_stride, true}, sweep, stage.log, start, end);
    team.sync();
  }
}
