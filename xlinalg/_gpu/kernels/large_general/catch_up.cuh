// Applies an iteration's transformations to the rows and columns that it put off: first the
// deflation window's Schur vectors, then the sweep's reflectors.
//
// The lines are independent, so any number of blocks may share them. Line i < n is row i of H, or
// column i once that lies right of the active block; line n + i is row i of Z.
//
// Defines: DEFLATION_ORDER, the largest deflation window; STAGED_TIMES of the log held at once.
#pragma once
#include "core/matrix.cuh"
#include "core/team.cuh"
#include "large_general/bulge_log.cuh"

constexpr int kDeflationOrder = DEFLATION_ORDER;
constexpr int kStagedTimes = STAGED_TIMES;
static_assert(kStagedTimes % kReplayTimes == 0);

// What an iteration leaves in global memory for `catch_up`.
struct Transformations {
  Scalar basis[kDeflationOrder * kDeflationOrder];  // row-major, padded with zeros
  ChainReflector log[1];                            // as long as the sweep needs
};

union CatchUpStage {
  Scalar basis[kDeflationOrder * kDeflationOrder];
  ChainReflector log[kStagedTimes * kBulges];
};

struct Lines {
  Scalar *h, *z;
  int n, first_column;

  XL_INLINE Line operator[](int i) const {
    if (i >= n) return {z + (i - n), n, false};
    return i < first_column ? Line{h + i * n, 1, false} : Line{h + i, n, true};
  }
};

// Multiplies the `size` entries from `offset` by `basis`, in those of the lines begin .. end - 1
// that are `wanted`. A few threads share a line, since its results cannot overwrite it early.
template <int Threads, class Wanted>
XL_INLINE void change_basis(Lines lines, int begin, int end, Wanted wanted, Matrix<Scalar> basis,
                            int offset, int size) {
  constexpr int kShare = kDeflationOrder % 8 == 0 ? 8 : 4;
  constexpr int kAtOnce = Threads / (kDeflationOrder / kShare);
  static_assert(kDeflationOrder % kShare == 0);
  const int column = threadIdx.x / kAtOnce * kShare;
  for (int first = begin; first < end; first += kAtOnce) {
    const int i = first + threadIdx.x % kAtOnce;
    const bool works = i < end && column < size && wanted(i);
    const Line line = lines[works ? i : 0];
    Scalar sums[kShare] = {};
    if (works) {
#pragma unroll 4
      for (int k = 0; k < size; ++k) {
        const Scalar entry = line.as_row(line[offset + k]);
#pragma unroll
        for (int j = 0; j < kShare; ++j) sums[j] = multiply_add(entry, basis(k, column + j), sums[j]);
      }
    }
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kShare; ++j)
      if (works && column + j < size) line[offset + column + j] = line.as_row(sums[j]);
  }
}

// Does the lines begin .. end - 1. Without Z only the active block's rows matter.
template <int Threads>
XL_INLINE void catch_up(CatchUpStage& stage, Scalar* h, Scalar* z, int n, const Record& record,
                        const Transformations& transformations, int begin, int end) {
  const Block<Threads> team{nullptr};
  const Sweep sweep = record.sweep;
  const int offset = record.window_first, size = record.window_size;
  if (z && size > 0) {
    XL_SHARE_OUT(k, team, 0, size * kDeflationOrder) stage.basis[k] = transformations.basis[k];
    team.sync();
    change_basis<Threads>(
        {h, z, n, offset + size}, begin, end,
        [=](int i) { return i < sweep.lo || i >= offset + size; }, {stage.basis, kDeflationOrder},
        offset, size);
    team.sync();
  }

  if (!z) begin = larger(begin, sweep.lo), end = smaller(end, sweep.hi + 1);
  if (sweep.bulges == 0 || begin >= end) return;
  const Lines lines{h, z, n, sweep.hi + 1};
  const int total = logged_times(sweep);
  for (int start = 0; start < total; start += kStagedTimes) {
    const int stop = smaller(start + kStagedTimes, total);
    XL_SHARE_OUT(k, team, 0, (stop - start) * kBulges)
      stage.log[k] = transformations.log[start * kBulges + k];
    team.sync();
    XL_SHARE_OUT(i, team, begin, end) {
      const int due = i <= sweep.hi ? larger(start, time_of_leaving(sweep, i)) : start;
      if (due < stop) replay(lines[i], sweep, stage.log + (due - start) * kBulges, due, stop);
    }
    team.sync();
  }
}
