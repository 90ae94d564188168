// Sixteen-byte groups of scalars, the widest access a thread can make, and the way in
// which lanes share a line of scalars in such groups.
#pragma once
#include "_backends/gpu/core/team.cuh"

// A 64-lane wave acts as two of these, so tile shapes are the same on every device.
using Warp32 = Lanes<32>;

// The value of the lane whose rank in its Warp32 differs from this one's by `bit`.
template <class T>
XL_INLINE T swap_across(T value, int bit) {
  return shuffle_xor(LaneMask(0xffffffffu) << (threadIdx.x % kLanes / 32 * 32), value, bit, 32);
}

template <class S>
struct alignas(16) Pack {
  static constexpr int kSize = 16 / sizeof(S);
  S at[kSize];
};

template <class S>
XL_INLINE Pack<S>& pack_at(S* address) {
  return *reinterpret_cast<Pack<S>*>(address);
}

template <class S>
XL_INLINE const Pack<S>& pack_at(const S* address) {
  return *reinterpret_cast<const Pack<S>*>(address);
}

// Eight lanes share a line of scalars so that each access of theirs covers 128 adjacent
// bytes. This is the place in that line of a lane's `item`-th scalar.
template <class S>
XL_INLINE int dealt_index(int lane, int item) {
  constexpr int kSize = Pack<S>::kSize;
  return (item / kSize * 8 + lane) * kSize + item % kSize;
}

// The inverse of dealt_index.
template <class S>
struct Dealt {
  static constexpr int kSize = Pack<S>::kSize;
  int lane, item;

  XL_INLINE explicit Dealt(unsigned index)
      : lane(index / kSize % 8), item(index / kSize / 8 * kSize + index % kSize) {}
};

// Reads the N scalars of an aligned line that dealt_index gives to `lane`.
template <class S, int N>
XL_INLINE void load_dealt(const S* line, int lane, S (&items)[N]) {
#pragma unroll
  for (int i = 0; i < N; i += Pack<S>::kSize) {
    const Pack<S> pack = pack_at(line + dealt_index<S>(lane, i));
#pragma unroll
    for (int e = 0; e < Pack<S>::kSize; ++e) items[i + e] = pack.at[e];
  }
}

template <class S, int N>
XL_INLINE void store_dealt(S* line, int lane, const S (&items)[N]) {
#pragma unroll
  for (int i = 0; i < N; i += Pack<S>::kSize) {
    Pack<S> pack;
#pragma unroll
    for (int e = 0; e < Pack<S>::kSize; ++e) pack.at[e] = items[i + e];
    pack_at(line + dealt_index<S>(lane, i)) = pack;
  }
}

// Reads N adjacent scalars from an aligned address.
template <class S, int N>
XL_INLINE void load_adjacent(const S* first, S (&items)[N]) {
#pragma unroll
  for (int i = 0; i < N; i += Pack<S>::kSize) {
    const Pack<S> pack = pack_at(first + i);
#pragma unroll
    for (int e = 0; e < Pack<S>::kSize; ++e) items[i + e] = pack.at[e];
  }
}

XL_CONSTEXPR int ceil_div(int a, int b) { return (a + b - 1) / b; }
XL_CONSTEXPR int round_up(int a, int b) { return ceil_div(a, b) * b; }
