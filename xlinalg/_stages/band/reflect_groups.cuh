// Turns a tridiagonal matrix's eigenvectors into those of the band (band.cuh).
//
// In:  what group_reflectors.cuh left, and row-major n x count vectors Z.
// Out: the band's vectors in their place.
// Who: a block for 16 STRIPS vectors, with a warp for each strip of 16 in each of LAYERS layers.
// Scratch: `Shared`.
//
// A station's groups are applied from the last to the first, and each starts one tile of kGroup
// rows before the last did. So a warp keeps a window of Z^T in its registers, where it serves the
// matrix unit both as a factor and as sums, and in each step takes in one tile and gives one out.
// The next layer applies the next station's groups to the tiles that come out, so that Z passes
// through memory once for LAYERS stations.
#include "_backends/gpu/core/matrix_unit.cuh"
#include "_stages/band/band.cuh"
#include "_stages/hermitian/wanted.cuh"

constexpr int kWindow = kGroupRows / kGroup, kGroupScalars = 2 * kGroup * kGroupRows;
constexpr int kLayerThreads = 32 * STRIPS;

struct Shared {
  alignas(16) Scalar groups[STAGES][LAYERS][kGroupScalars];
  Scalar arriving[STAGES][4][kLayerThreads];
  Wide handed_on[2][LAYERS - 1][4][kLayerThreads];
};

// A lane's entries of the tiles of a strip.
struct Strip {
  Scalar* corner;
  int n, count, column;

  XL_INLINE int row(int tile, int i) const {
    return n - 2 - kGroup * tile - 2 * int(threadIdx.x % 4) - i % 2;
  }
  XL_INLINE bool has(int tile, int i) const {
    return row(tile, i) >= 0 && column + i / 2 * 8 < count;
  }
  XL_INLINE Scalar* at(int tile, int i) const {
    return corner + 1LL * row(tile, i) * count + i / 2 * 8;
  }
  XL_INLINE void store(int tile, const Wide (&entries)[4]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      if (has(tile, i)) *at(tile, i) = narrowed(entries[i]);
  }
};

// Applies a group, and moves the tiles on by one. The window's first is then free.
XL_INLINE void reflect_window(const Scalar* group, Wide (&window)[kWindow][4], Wide (&leaving)[4]) {
  // Real sums would wait for each other in one chain.
  constexpr int kChains = kIsComplex<Scalar> ? 1 : 2;
  UnitTile chains[kChains];
#pragma unroll
  for (int k = 2 * kWindow - 1; k >= 0; --k)
    chains[k % kChains].add(window[k / 2][k % 2], window[k / 2][k % 2 + 2], widened(group[32 * k]));
  Wide shadow[4];
#pragma unroll
  for (int i = 0; i < 4; ++i)
    shadow[i] = kChains == 1 ? chains[0][i] : chains[0][i] + chains[kChains - 1][i];
  group += kGroupScalars / 2;
#pragma unroll
  for (int tile = kWindow - 1; tile >= 0; --tile) {
    UnitTile sums;
#pragma unroll
    for (int i = 0; i < 4; ++i) sums.set(i, window[tile][i]);
#pragma unroll
    for (int k = 0; k < 2; ++k)
      sums.add(shadow[k], shadow[k + 2], widened(group[64 * tile + 32 * k]));
#pragma unroll
    for (int i = 0; i < 4; ++i) (tile == kWindow - 1 ? leaving : window[tile + 1])[i] = sums[i];
  }
}

XL_KERNEL(kLayerThreads* LAYERS, BLOCKS)
reflect_groups(const Scalar* groups, int n, Scalar* vectors, int count, INTERVAL_PARAMETERS) {
  Shared& shared = *shared_memory<Shared>();
  const unsigned across = ceil_div(count, 16 * STRIPS);
  const long long matrix = blockIdx.x / across;
  const int first_column = blockIdx.x % across * 16 * STRIPS;
  if (are_unwanted(matrix, count, first_column, 16 * STRIPS, INTERVAL_ARGUMENTS)) return;
  const int layer = threadIdx.x / kLayerThreads, rank = threadIdx.x % kLayerThreads;
  const int column = first_column + rank / 32 * 16 + rank % 32 / 4;
  const bool has_vectors = first_column + rank / 32 * 16 < count;
  const Strip strip{vectors + matrix * n * count + column, n, count, column};
  const int tiles = ceil_div(n - 1, kGroup);

#pragma unroll 1
  for (int first = 0; first < stations_of(n); first += LAYERS) {
    const int last_tile = (first + layer) * (kWindow - 1);
    const auto is_busy = [&](int tile) { return tile >= last_tile && tile < tiles; };
    const Scalar* const own = groups + first_group(matrix, n, first + layer) * kGroupScalars;
    Wide window[kWindow][4] = {};
    const int steps = tiles - first * (kWindow - 1) + LAYERS - 1;
    int stage = 0;
#pragma unroll 1
    for (int step = 1 - STAGES; step < steps; ++step) {
      const int tile = tiles - 1 - step + layer * kWindow, ahead = tile - (STAGES - 1);
      await_copy_groups<STAGES - 2>();
      __syncthreads();
      if (is_busy(ahead)) {
        constexpr int kPack = Pack<Scalar>::kSize;
        const Scalar* const from = own + (ahead - last_tile) * kGroupScalars + rank * kPack;
        Scalar* const to = shared.groups[stage][layer] + rank * kPack;
#pragma unroll
        for (int i = 0; i < kGroupScalars; i += kLayerThreads * kPack)
          if (i + kLayerThreads * kPack <= kGroupScalars || i + rank * kPack < kGroupScalars)
            start_copy(&pack_at(to + i), &pack_at(from + i));
        if (layer == 0) {
#pragma unroll
          for (int i = 0; i < 4; ++i)
            start_copy(&shared.arriving[stage][i][rank], strip.at(ahead, i), strip.has(ahead, i));
        }
      }
      close_copy_group();
      stage = stage == STAGES - 1 ? 0 : stage + 1;
      if (!is_busy(tile) || !has_vectors) continue;

#pragma unroll
      for (int i = 0; i < 4; ++i)
        window[0][i] = layer == 0 ? widened(shared.arriving[stage][i][rank])
                                  : shared.handed_on[step % 2][layer - 1][i][rank];
      Wide leaving[4];
      reflect_window(shared.groups[stage][layer] + rank % 32, window, leaving);
      if (layer == LAYERS - 1) {
        strip.store(tile + kWindow - 1, leaving);
      } else {
#pragma unroll
        for (int i = 0; i < 4; ++i) shared.handed_on[1 - step % 2][layer][i][rank] = leaving[i];
      }
    }
    // No later station reaches these rows.
#pragma unroll
    for (int tile = 1; tile < kWindow; ++tile) strip.store(last_tile + tile - 1, window[tile]);
  }
}
