// A matrix that is cut into TILES x TILES tiles of SIDE x SIDE entries. Each thread of a team has
// one entry of every tile, so that all stay busy while a reduction shrinks the matrix.
//
// Who: a team is a block, or a part of its only warp. It has SHARED_BYTES of shared memory.
#pragma once
#include "_backends/gpu/core/pack.cuh"

constexpr int kTeam = SIDE * SIDE, kThreads = larger(kTeam, kLanes);
constexpr int kSize = SIDE * TILES;
// Where a thread takes a whole row or column: those numbered rank, rank + kTeam, ...
constexpr int kOwnedLines = ceil_div(TILES, SIDE);

// A vector whose entries p, p + SIDE, ... are adjacent, so that a thread reads them in packs.
struct CyclicVector {
  static constexpr int kPack = Pack<Scalar>::kSize;
  Pack<Scalar> packs[SIDE][ceil_div(TILES, kPack) | 1];

  XL_INLINE Scalar& operator[](unsigned i) {
    return packs[i % SIDE][i / SIDE / kPack].at[i / SIDE % kPack];
  }
  XL_INLINE Scalar at(int p, int tile) const {
    const Pack<Scalar> pack = packs[p][tile / kPack];
    return pack.at[tile % kPack];
  }
};

// The distances between the SIDE shares of a line's sum, which put the stores of a warp into
// different banks. The first is for sums of which adjacent threads have different ones.
constexpr int kBanks = smaller<int>(128 / sizeof(Scalar), kTeam), kPadded = round_up(kSize, kBanks);
constexpr int kSpreadSumStride = kPadded + SIDE % kBanks;
constexpr int kSharedSumStride = kPadded + (kBanks > SIDE ? kBanks / SIDE : 1);

XL_INLINE int team_in_block() { return kTeam == kThreads ? 0 : threadIdx.x / kTeam; }
XL_INLINE int rank_in_team() { return kTeam == kThreads ? threadIdx.x : threadIdx.x % kTeam; }

// Spare teams repeat the last matrix, in step with its own team.
XL_INLINE long long matrix_of_team(long long batch) {
  return smaller(1LL * blockIdx.x * (kThreads / kTeam) + team_in_block(), batch - 1);
}

template <class Shared>
XL_INLINE Shared& memory_of_team() {
  static_assert(sizeof(Shared) <= SHARED_BYTES, "the launcher's count is out of date");
  return *reinterpret_cast<Shared*>(shared_memory<char>() + team_in_block() * SHARED_BYTES);
}

// `scratch` is as for a `Block`.
XL_INLINE auto whole_team([[maybe_unused]] void* scratch) {
#if SIDE * SIDE > XL_LANES
  return Block<kThreads>{scratch};
#else
  return Lanes<kTeam, true>();
#endif
}
