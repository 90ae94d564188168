// Runs a chain's logged reflectors along many lines of H and Z: most of the QR algorithm's work.
//
// In:  the log, in global memory, and lines whose ranges all end at multiples of four.
// Out: those lines, in place.
// Who: a block. Each of its warps takes kWarpLines lines of one kind, and they share the log.
//
// The entries under the bulges stay in registers and pass from lane to lane, so that a step costs
// one load and one store however many bulges there are. Reading a reflector from shared memory
// takes as long as applying it, so a lane applies it to a pack of lines.
#pragma once
#include "_stages/qr_iteration/lines.cuh"

constexpr int kChainRows = 3 * kBulges, kHeld = 3 * kLaneBulges;
constexpr int kPackLines = Pack<Scalar>::kSize, kWarpPacks = 32 / kLineLanes;
constexpr int kWarpLines = kWarpPacks * kPackLines;

// A lane's place in its Warp32. Neighbours take the same bulges, which halves the cost of reading.
struct ChainLane {
  const int pack = threadIdx.x % kWarpPacks, group = threadIdx.x % 32 / kWarpPacks;

  // How far behind the front its first entry lies.
  XL_INLINE int lag() const { return kHeld * (group + 1); }
  // This one brings in the entry at the front, and takes out the one that is finished.
  XL_INLINE bool is_last() const { return group == kLineLanes - 1; }

  // One step along some lines. `passing` holds what comes in, and then what is finished.
  // `reflector_of` counts this lane's bulges from the hindmost.
  template <int Lines, class ReflectorOf>
  XL_INLINE void advance(Scalar (&held)[kHeld][Lines], Scalar (&passing)[Lines],
                         ReflectorOf reflector_of) const {
#pragma unroll
    for (int i = 0; i < kHeld; i += 3) {
      const ChainReflector reflector = reflector_of(i / 3);
#pragma unroll
      for (int l = 0; l < Lines; ++l) reflector.apply(held[i][l], held[i + 1][l], held[i + 2][l]);
    }
    const Warp32 warp;
#pragma unroll
    for (int l = 0; l < Lines; ++l) {
      const Scalar finished = held[0][l];
#pragma unroll
      for (int i = 0; i < kHeld - 1; ++i) held[i][l] = held[i + 1][l];
      held[kHeld - 1][l] =
          warp.broadcast(is_last() ? passing[l] : finished, (warp.rank + 32 - kWarpPacks) % 32);
      passing[l] = finished;
    }
  }
  XL_INLINE auto logged(const ChainReflector* step) const {
    return
        [own = step + log_slot(0, group)](int b) { return own[log_slot(kLaneBulges - 1 - b, 0)]; };
  }
};

// Adjacent rows or columns in global memory, which are read and written four entries at a time.
class LinePack {
 public:
  using Tile = Pack<Scalar>[4];

  // Rows of H are contiguous. Its columns are seen conjugated, which makes them act like rows.
  XL_INLINE LinePack(Scalar* data, int stride, bool is_contiguous, bool is_conjugated)
      : data(data), stride(stride), is_contiguous(is_contiguous), is_conjugated(is_conjugated) {}

  // Gives zeros unless `wanted` contains the first entry.
  XL_INLINE void load(Tile& tile, int first, Range wanted) const {
#pragma unroll
    for (int q = 0; q < 4; ++q) {
      tile[q] = {};
      if (wanted.contains(first)) tile[q] = place(first, q);
    }
  }
  XL_INLINE void unpack(const Tile& tile, Scalar (*entries)[kPackLines]) const {
#pragma unroll
    for (int t = 0; t < 4; ++t)
#pragma unroll
      for (int l = 0; l < kPackLines; ++l) {
        const int k = 4 * l + t;
        const Scalar along = tile[k / kPackLines].at[k % kPackLines], across = tile[t].at[l];
        entries[t][l] = as_row(is_contiguous ? along : across);
      }
  }
  XL_INLINE void store(const Scalar (*entries)[kPackLines], int first, Range wanted) const {
#pragma unroll
    for (int q = 0; q < 4; ++q) {
      Pack<Scalar> pack;
#pragma unroll
      for (int e = 0; e < kPackLines; ++e) {
        const int k = q * kPackLines + e;
        const Scalar along = entries[k % 4][k / 4], across = entries[q][e];
        pack.at[e] = as_row(is_contiguous ? along : across);
      }
      if (wanted.contains(first)) place(first, q) = pack;
    }
  }

 private:
  static constexpr int kRowPacks = 4 / kPackLines;
  Scalar* const data;
  const int stride;
  const bool is_contiguous, is_conjugated;

  XL_INLINE Scalar as_row(Scalar entry) const { return is_conjugated ? conj(entry) : entry; }
  XL_INLINE Pack<Scalar>& place(int first, int q) const {
    const int near = is_contiguous ? kPackLines : stride,
              far = is_contiguous ? stride : kRowPacks * stride;
    const int offset =
        first * (is_contiguous ? 1 : stride) + q % kRowPacks * near + q / kRowPacks * far;
    return pack_at(in_global_memory(data + offset));
  }
};

// Copies `count` packs, at most Most, by the whole block.
template <int Most>
XL_INLINE void copy_packs(void* to, const void* from, int count = Most) {
  constexpr int kShare = ceil_div(Most, THREADS);
  Pack<Real> share[kShare];
#pragma unroll
  for (int s = 0; s < kShare; ++s)
    share[s] =
        static_cast<const Pack<Real>*>(from)[smaller<int>(s * THREADS + threadIdx.x, count - 1)];
#pragma unroll
  for (int s = 0; s < kShare; ++s)
    if (int(s * THREADS + threadIdx.x) < count)
      static_cast<Pack<Real>*>(to)[s * THREADS + threadIdx.x] = share[s];
}

// Copies the reflectors of at most a window's steps, by the whole block.
XL_INLINE void copy_steps(ChainReflector* to, const ChainReflector* from, int steps) {
  constexpr int kStepPacks = kBulges * sizeof(ChainReflector) / sizeof(Pack<Real>);
  copy_packs<kWindowSteps * kStepPacks>(to, from, steps * kStepPacks);
}

// `log` has a step for each front from zero. It passes through `staged`, a window at a time.
// Lanes without lines have no `entries`, and a warp of such lanes is not `busy`.
XL_INLINE void replay_packs(LinePack lines, Range entries, bool busy, Range fronts,
                            const ChainReflector* log, ChainReflector* staged) {
  const ChainLane lane;
  const Range passing{entries.first, lane.is_last() ? entries.end : 0};
  Scalar held[kHeld][kPackLines];
  LinePack::Tile ahead;
#pragma unroll
  for (int i = 0; i < kHeld; i += 4) {
    lines.load(ahead, fronts.first - lane.lag() + i, entries);
    lines.unpack(ahead, held + i);
  }
  lines.load(ahead, fronts.first, passing);
#pragma unroll 1
  for (int first = fronts.first; first < fronts.end; first += kWindowSteps) {
    const int end = smaller(first + kWindowSteps, fronts.end);
    if (first > fronts.first) __syncthreads();
    copy_steps(staged, log + first * kBulges, end - first);
    __syncthreads();
    const ChainReflector* step = staged;
#pragma unroll 1
    for (int front = busy ? first : end; front < end; front += 4) {
      Scalar run[4][kPackLines];
      lines.unpack(ahead, run);
      lines.load(ahead, front + 4, passing);
#pragma unroll
      for (int t = 0; t < 4; ++t, step += kBulges) lane.advance(held, run[t], lane.logged(step));
      lines.store(run, front - kChainRows, passing);
    }
  }
#pragma unroll
  for (int i = 0; i < kHeld; i += 4) lines.store(held + i, fronts.end - lane.lag() + i, entries);
}
