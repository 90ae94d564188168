// Teams: the threads that work on one matrix together. Blocks are one-dimensional.
//
// A team offers `rank`, `size`, `sync`, `sum`, `max`, `any`, `first_voter` and `broadcast`. Every
// member must make each call, and all get the same bits back, even from NaN. So all may branch on
// a result. Only `sync` orders memory accesses.
#pragma once
#include "_backends/gpu/core/scalar.cuh"

// Width adjacent lanes of a warp, a power of two; one lane is a thread on its own.
// With InStep, all the teams of a warp promise to make the same calls, which makes them cheaper.
template <int Width, bool InStep = false>
struct Lanes {
  static_assert(Width <= kLanes && (Width & (Width - 1)) == 0, "a team must tile the warp");
  static constexpr int size = Width;
  const int rank = threadIdx.x % Width;

  XL_INLINE void sync() const {
    if constexpr (Width > 1) sync_lanes(callers());
  }
  // Unfused, or each lane would add its own exact product to its neighbour's rounded one.
  template <class T>
  XL_INLINE T sum(T value) const {
#pragma unroll
    for (int distance = Width / 2; distance > 0; distance /= 2)
      value = unfused_sum(value, shuffle_xor(callers(), value, distance, Width));
    return value;
  }
  template <class T>
  XL_INLINE T max(T value) const {
#pragma unroll
    for (int distance = Width / 2; distance > 0; distance /= 2)
      value = symmetric_max(value, shuffle_xor(callers(), value, distance, Width));
    return value;
  }
  XL_INLINE bool any(bool vote) const {
    if constexpr (Width == 1) return vote;
    else return (ballot(callers(), vote) & members()) != 0;
  }
  // The lowest rank that votes yes, or -1.
  XL_INLINE int first_voter(bool vote) const {
    if constexpr (Width == 1) return vote - 1;
    const LaneMask votes = (ballot(callers(), vote) & members()) >> (threadIdx.x % kLanes - rank);
    return (kMaskBits == 64 ? __ffsll((long long)votes) : __ffs(int(votes))) - 1;
  }
  template <class T>
  XL_INLINE T broadcast(T value, int source) const {
    if constexpr (Width == 1) return value;
    else return shuffle(callers(), value, source, Width);
  }

 private:
  static constexpr int kMaskBits = 8 * sizeof(LaneMask);
  XL_INLINE LaneMask members() const {
    return ~LaneMask(0) >> (kMaskBits - Width) << (threadIdx.x % kLanes / Width * Width);
  }
  XL_INLINE LaneMask callers() const {
    return InStep ? ~LaneMask(0) >> (kMaskBits - kLanes) : members();
  }
};

using Thread = Lanes<1>;
using Warp = Lanes<kLanes>;

// The whole block, a multiple of the warp. `scratch` is 16 bytes of shared memory for each warp.
template <int Threads>
struct Block {
  static_assert(Threads % kLanes == 0, "a block must hold whole warps");
  static constexpr int size = Threads;
  static constexpr int warps = Threads / kLanes;
  void* const scratch;
  const int rank = threadIdx.x;

  XL_INLINE void sync() const { __syncthreads(); }
  template <class T>
  XL_INLINE T sum(T value) const {
    return across_warps(Warp().sum(value), [](T a, T b) { return a + b; });
  }
  template <class T>
  XL_INLINE T max(T value) const {
    return across_warps(Warp().max(value), [](T a, T b) { return larger(a, b); });
  }
  XL_INLINE bool any(bool vote) const { return __syncthreads_or(vote); }
  XL_INLINE int first_voter(bool vote) const {
    const int after = max(vote ? size - rank : 0);
    return after ? size - after : -1;
  }
  template <class T>
  XL_INLINE T broadcast(T value, int source) const {
    T* const slot = static_cast<T*>(scratch);
    if (rank == source) *slot = value;
    sync();
    value = *slot;
    sync();
    return value;
  }

 private:
  template <class T, class Combine>
  XL_INLINE T across_warps(T value, Combine combine) const {
    T* const slots = static_cast<T*>(scratch);
    if (rank % kLanes == 0) slots[rank / kLanes] = value;
    sync();
    value = slots[0];
#pragma unroll
    for (int warp = 1; warp < warps; ++warp) value = combine(value, slots[warp]);
    sync();
    return value;
  }
};

// The sum of Count values that lie Stride apart, as a tree, whose latency is low.
template <int Count, int Stride = 1, class T>
XL_INLINE T tree_sum(const T* values) {
  constexpr int kHalf = Count / 2;
  if constexpr (Count == 1) return values[0];
  else
    return tree_sum<kHalf, Stride>(values) +
           tree_sum<Count - kHalf, Stride>(values + kHalf * Stride);
}

// Deals the indices first <= i < end out to the team's members. Each gets few, so unrolling would
// only add code.
#define XL_SHARE_OUT(i, team, first, end) \
  _Pragma("unroll 1") for (int i = (first) + (team).rank; i < (end); i += (team).size)
// The same for long loops, unrolled `count` times. hipRTC rejects a second pragma above either.
#define XL_PRAGMA(text) _Pragma(#text)
#define XL_SHARE_OUT_UNROLLED(count, i, team, first, end) \
  XL_PRAGMA(unroll count) for (int i = (first) + (team).rank; i < (end); i += (team).size)
