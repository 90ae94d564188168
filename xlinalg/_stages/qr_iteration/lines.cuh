// Applies what a window on the diagonal went through to the rows above it, to the columns right of
// it and to the rows of Z. This is most of the QR algorithm's arithmetic.
//
// In:  a window's log of reflectors or its basis, and the ranges of lines to update.
// Out: those lines of H and Z, in place.
//
// The lines are independent, so any number of warps may share them. A few lanes take each.
//
// Defines: BULGES, the most in a chain; LANE_BULGES, those that one lane replays; WINDOW_STEPS, the
// steps of the chain in one window; DEFLATION_ORDER, the most rows of a deflation window.
#pragma once
#include "_backends/gpu/core/pack.cuh"
#include "_stages/balance/balance.cuh"
#include "_stages/qr_iteration/double_shift.cuh"

constexpr int kBulges = BULGES, kLaneBulges = LANE_BULGES, kLineLanes = kBulges / kLaneBulges;
constexpr int kWindowSteps = WINDOW_STEPS;
constexpr int kDeflationOrder = DEFLATION_ORDER;
static_assert(kLaneBulges % 4 == 0 && kWindowSteps % 4 == 0);
static_assert(kBulges % kLaneBulges == 0 && kDeflationOrder % 4 == 0);
static_assert(kDeflationOrder % (Pack<Scalar>::kSize * kLineLanes) == 0);

// first <= index < end
struct Range {
  int first, end;

  XL_INLINE int size() const { return larger(0, end - first); }
  XL_INLINE bool contains(int index) const { return (index >= first) & (index < end); }
};

// Which lines of H owe which work.
struct alignas(16) Update {
  Range rows, columns;
  Range entries;  // Those of a line that may change.
  // Empty for a change of basis. Otherwise the steps of a chain: in step `front`, bulge b reflects
  // the three entries that end before front - 3 b. Both ranges then end at multiples of four.
  Range fronts;
};

union Transformation {
  ChainReflector log[kWindowSteps * kBulges];  // See `log_slot`. An absent bulge has tau = 0.
  Pack<Scalar> basis[kDeflationOrder * kDeflationOrder / Pack<Scalar>::kSize];  // row-major
};

// The place of a bulge among one step's reflectors. Adjacent lanes then read adjacent ones.
XL_INLINE int log_slot(int in_lane, int lane) { return in_lane * kLineLanes + lane; }
XL_INLINE int log_slot(int bulge) { return log_slot(bulge % kLaneBulges, bulge / kLaneBulges); }

// A row or a column in global memory. A column is seen conjugated, which makes it act like a row.
struct Line {
  Scalar* data;
  int stride;
  bool is_column;

  XL_INLINE Scalar as_row(Scalar entry) const { return is_column ? conj(entry) : entry; }

  // start[i * stride], in a form for which a constant i costs one instruction.
  XL_INLINE Scalar& at(Scalar* start, int i) const {
    return *reinterpret_cast<Scalar*>(reinterpret_cast<char*>(start) +
                                      1LL * stride * int(i * sizeof(Scalar)));
  }

  // Reads the run of entries that starts at `first`, as zeros where they are not `wanted`.
  // The range's bounds are multiples of four, and so is `first` if N is.
  template <int N>
  XL_INLINE void load(Scalar (&run)[N], int first, Range wanted) const {
#pragma unroll
    for (int i = 0; i < N; ++i) run[i] = 0;
    visit<N>(
        first, wanted, [&](int i, const Scalar& entry) { run[i] = entry; },
        [&](int i, const Pack<Scalar> pack) {
#pragma unroll
          for (int e = 0; e < kPack; ++e) run[i + e] = pack.at[e];
        });
  }
  template <int N>
  XL_INLINE void store(const Scalar (&run)[N], int first, Range wanted) const {
    visit<N>(
        first, wanted, [&](int i, Scalar& entry) { entry = as_row(run[i]); },
        [&](int i, Pack<Scalar>& place) {
          Pack<Scalar> pack;
#pragma unroll
          for (int e = 0; e < kPack; ++e) pack.at[e] = run[i + e];
          place = pack;
        });
  }

 private:
  static constexpr int kPack = Pack<Scalar>::kSize;

  // The lanes' rows of H lie far apart, so each access there has to be as wide as it can.
  template <int N, class OnEntry, class OnPack>
  XL_INLINE void visit(int first, Range wanted, OnEntry on_entry, OnPack on_pack) const {
    Scalar* const start = data + first * stride;
    constexpr int kGroup = N % 4 == 0 ? 4 : 1;
    if (kPack > 1 && kGroup == 4 && stride == 1) {
#pragma unroll
      for (int i = 0; i + kPack <= N; i += kPack)
        if (wanted.contains(first + i / kGroup * kGroup)) on_pack(i, pack_at(start + i));
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i)
        if (wanted.contains(first + i / kGroup * kGroup)) on_entry(i, at(start, i));
    }
  }
};

// Runs the chain along a line. The entries under the bulges stay in registers, and pass from lane
// to lane, so that a step costs one load and one store however many bulges there are.
// A lane takes Own bulges: kLaneBulges for throughput, or one where a few lines are waited for.
template <int Own>
XL_INLINE void replay(Line line, Range entries, Range fronts, const ChainReflector* log) {
  constexpr int kHeld = 3 * Own;
  // Far enough to hide most of a load's latency, and no further for the registers' sake.
  constexpr int kStepsAhead = (sizeof(Scalar) == 16 ? 4 : 8) * (Own == 1 ? 2 : 1);
  const Lanes<kBulges / Own, true> team;
  const int lag = kHeld * (team.rank + 1);
  const bool is_first = team.rank == 0, is_last = team.rank == team.size - 1;
  const Range incoming{entries.first, is_first ? entries.end : 0};
  const Range outgoing{entries.first, is_last ? smaller(entries.end, fronts.end - lag) : 0};

  Scalar held[kHeld], ahead[kStepsAhead];
  line.load(held, fronts.first - lag, entries);
  line.load(ahead, fronts.first, incoming);
#pragma unroll
  for (Scalar& entry : held) entry = line.as_row(entry);
  log += log_slot(team.rank * Own);
#pragma unroll 1
  for (int front = fronts.first; front < fronts.end; front += kStepsAhead) {
    Scalar run[kStepsAhead];
#pragma unroll
    for (int t = 0; t < kStepsAhead; ++t) run[t] = line.as_row(ahead[t]);
    line.load(ahead, front + kStepsAhead, incoming);
#pragma unroll
    for (int t = 0; t < kStepsAhead; ++t, log += kBulges) {
      if (t > 0 && t % 4 == 0 && front + t >= fronts.end) break;
#pragma unroll
      for (int b = Own - 1; b >= 0; --b) {
        const ChainReflector reflector = log[log_slot(b, 0)];
        const int i = kHeld - 3 - 3 * b;
        reflector.apply(held[i], held[i + 1], held[i + 2]);
      }
      const Scalar finished = held[0], handed_on = team.broadcast(finished, team.rank - 1);
#pragma unroll
      for (int i = 0; i < kHeld - 1; ++i) held[i] = held[i + 1];
      held[kHeld - 1] = is_first ? run[t] : handed_on;
      run[t] = finished;
    }
    line.store(run, front - lag, outgoing);
  }
  line.store(held, fronts.end - lag, entries);
}

// Multiplies a line's `entries` by the basis, which is padded with zeros.
XL_INLINE void change_basis(Line line, Range entries, const Pack<Scalar>* basis) {
  constexpr int kPack = Pack<Scalar>::kSize, kShare = kDeflationOrder / kLineLanes;
  constexpr int kAtOnce = kDeflationOrder % 8 == 0 ? 8 : 4;
  const Lanes<kLineLanes, true> team;
  const int size = entries.size();
  Scalar* const start = in_global_memory(line.data + entries.first * line.stride);
  Scalar sums[kShare] = {};
  basis += team.rank;
#pragma unroll 1
  for (int first = 0; first < size; first += kAtOnce) {
    Scalar factors[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k)
      factors[k] = first + k < size ? start[(first + k) * line.stride] : Scalar(0);
#pragma unroll
    for (const Scalar factor : factors)
#pragma unroll
      for (int j = 0; j < kShare; j += kPack, basis += kLineLanes) {
        const Pack<Scalar> pack = *basis;
#pragma unroll
        for (int e = 0; e < kPack; ++e)
          sums[j + e] = multiply_add(line.as_row(factor), pack.at[e], sums[j + e]);
      }
  }
  team.sync();
#pragma unroll
  for (int j = 0; j < kShare; ++j) {
    const int k = (j / kPack * kLineLanes + team.rank) * kPack + j % kPack;
    if (k < size) start[k * line.stride] = line.as_row(sums[j]);
  }
}

struct SchurMatrices {
  Matrix<Scalar> h;
  Scalar* z;  // Null where only eigenvalues are wanted.
  int n;
};

// What the rest of H owes to early deflation of these rows of a block.
XL_INLINE Update update_for_deflation(SchurMatrices matrices, Span block, Range rows) {
  const Range lines = matrices.z ? Range{0, matrices.n} : Range{block.first, rows.end};
  return {{lines.first, rows.first}, {rows.end, lines.end}, rows, {}};
}

// Calls work(line, entries) for the update's lines and Z's rows. This block is number `rank` of
// the `blocks` that share them. Width lanes take a line; those left over get no entries.
template <int Width, class Work>
XL_INLINE void share_lines(SchurMatrices matrices, const Update& update, int rank, int blocks,
                           Work work) {
  constexpr int kWarpLines = kLanes / Width;
  const Matrix<Scalar> h = matrices.h;
  const int rows = update.rows.size(), in_h = rows + update.columns.size();
  const int total = in_h + (matrices.z ? matrices.n : 0);
#pragma unroll 1
  for (int first = (threadIdx.x / kLanes * blocks + rank) * kWarpLines; first < total;
       first += THREADS / Width * blocks) {
    const int i = first + threadIdx.x % kLanes / Width;
    Scalar* const data = i < rows   ? &h(update.rows.first + i, 0)
                         : i < in_h ? &h(0, update.columns.first + i - rows)
                                    : matrices.z + (i - in_h);
    work(Line{data, i < rows ? 1 : h.row_stride, i >= rows && i < in_h},
         Range{update.entries.first, i < total ? update.entries.end : 0});
  }
}

template <int Own = kLaneBulges>
XL_INLINE void apply_update(SchurMatrices matrices, const Update& update,
                            const Transformation& transformation, bool is_chain, int rank = 0,
                            int blocks = 1) {
  if (is_chain)
    share_lines<kBulges / Own>(matrices, update, rank, blocks, [&](Line line, Range entries) {
      replay<Own>(line, entries, update.fronts, transformation.log);
    });
  else
    share_lines<kLineLanes>(matrices, update, rank, blocks, [&](Line line, Range entries) {
      change_basis(line, entries, transformation.basis);
    });
}
