// Turns a bidiagonal matrix's vectors on one side into the input's, on the matrix unit.
//
// A group of eight reflectors V is I - U V^H. `form_groups` writes conj(V) and -U in tiles of eight
// rows, as the unit takes its right factors, and `grouped_vectors` applies them.
//
// In and out: as in short_vectors.cuh, with at most 8 TILES PARTS rows.
// Who: `form_groups` a warp for each group. In `grouped_vectors`, PARTS warps keep a strip of 16
//      vectors in their registers, transposed, where it serves the unit both as a factor and as
//      sums. The tiles are dealt to them in turn, and a block has STRIPS strips.
#include "_backends/gpu/core/matrix_unit.cuh"
#include "_decompositions/svd/bidiagonal/starting_vectors.cuh"

constexpr int kThreads = 32 * STRIPS * PARTS, kTileScalars = 64;
// The tiles of a warp that are taken or skipped together, so that their products overlap.
constexpr int kBunch = kIsComplex<Scalar> ? 2 : 4;
static_assert(TILES % kBunch == 0);

// Group g has two factors, each of the tiles from g on.
struct Groups {
  Scalar* data;
  int tiles, count;

  XL_INLINE Groups(Scalar* all, long long matrix, int k, int rows)
      : tiles(ceil_div(rows, 8)), count(ceil_div(k, 8)) {
    data = all + matrix * start(count);
  }
  // Where the factor's tile zero would be.
  XL_INLINE Scalar* factor(int group, int which) const {
    return data + start(group) + (which * (tiles - group) - group) * kTileScalars;
  }

 private:
  XL_INLINE int start(int group) const { return group * (2 * tiles + 1 - group) * kTileScalars; }
};

XL_KERNEL(kThreads)
form_groups(const Scalar* __restrict__ reflectors, const Scalar* __restrict__ taus, int ld,
            long long batch, int k, int rows, Scalar* __restrict__ all_groups) {
  const long long number = (1LL * blockIdx.x * kThreads + threadIdx.x) / 32;
  const long long matrix = number / ceil_div(k, 8);
  if (matrix >= batch) return;
  const Groups groups(all_groups, matrix, k, rows);
  const Warp32 warp;
  const int group = number % groups.count, first = 8 * group, g = warp.rank / 4, t = warp.rank % 4;
  reflectors += (matrix * k + first) * ld, taus += matrix * k + first;
  const auto v = [&](int row, int j) {
    return (row < rows) & (first + j < k) ? reflectors[j * ld + row] : Scalar(0);
  };

  UnitTile overlaps;
  Scalar* const conjugates = groups.factor(group, 0) + warp.rank;
#pragma unroll 1
  for (int tile = group; tile < groups.tiles; tile += 4) {
    Scalar entries[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) entries[i] = v(8 * (tile + i / 2) + 2 * t + i % 2, g);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (tile + i / 2 < groups.tiles) conjugates[tile * kTileScalars + 32 * i] = conj(entries[i]);
      overlaps.add(conj(widened(entries[i])), 0.0, widened(entries[i]));
    }
  }

  // Column g of -T, where U = V T, by back-substitution.
  Wide column[8];
#pragma unroll
  for (int l = 7; l >= 0; --l) {
    Wide sum = double(l == g);
#pragma unroll
    for (int j = l + 1; j < 8; ++j)
      sum = multiply_add(warp.broadcast(overlaps[j % 2], 4 * l + j / 2), column[j], sum);
    column[l] = -widened(first + l < k ? taus[l] : Scalar(0)) * sum;
  }
#pragma unroll
  for (int l = 1; l < 4; ++l)
    if (l == t) column[0] = column[l], column[4] = column[l + 4];

  Scalar* const images = groups.factor(group, 1) + warp.rank;
#pragma unroll 2
  for (int tile = group; tile < groups.tiles; tile += 2) {
    UnitTile sums;
#pragma unroll
    for (int l = 0; l < 8; l += 4)
      sums.add(widened(v(8 * tile + g, l + t)), widened(v(8 * tile + 8 + g, l + t)), column[l]);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      if (tile + i / 2 < groups.tiles) images[tile * kTileScalars + 32 * i] = narrowed(sums[i]);
  }
}

// A stage has a group's -U, and the conj(V) of the one that is applied next.
struct Shared {
  alignas(16) Scalar factors[2][2][TILES * PARTS * kTileScalars];
  Wide shadows[2][4][PARTS > 1 ? kThreads : 1];
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "the launcher's count is out of date");

class Strip {
 public:
  const int lane = threadIdx.x % 32, part = threadIdx.x / 32 % PARTS;

  XL_INLINE explicit Strip(Groups groups) : groups(groups) {}

  // Calls visit(entry, row, column in the strip).
  template <class Visit>
  XL_INLINE void for_each(Visit visit) {
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile)
#pragma unroll
      for (int i = 0; i < 4; ++i)
        visit(z[tile][i], 8 * (tile * PARTS + part) + lane % 4 * 2 + i % 2, lane / 4 + i / 2 * 8);
  }

  // The whole block starts to copy a factor, with zeros to fill its bunches.
  XL_INLINE void fetch(Scalar* to, int group, int which) const {
    constexpr int kPack = Pack<Scalar>::kSize, kWhole = kBunch * PARTS;
    if (group < 0) return;
    const Scalar* const from = groups.factor(group, which);
#pragma unroll 2
    for (int i = group / kWhole * kWhole * kTileScalars + threadIdx.x * kPack;
         i < round_up(groups.tiles, kWhole) * kTileScalars; i += kThreads * kPack) {
      const bool exists = (i >= group * kTileScalars) & (i < groups.tiles * kTileScalars);
      start_copy(&pack_at(to + i), &pack_at(exists ? from + i : groups.data), exists);
    }
  }

  // This warp's share of the transpose of V^H Z.
  XL_INLINE void project(int group, const Scalar* conjugates, Wide (&shadow)[4]) const {
    // Real sums would wait for each other in one chain.
    constexpr int kChains = kIsComplex<Scalar> ? 1 : 2;
    UnitTile chains[kChains];
    for_each_tile(group, [&](int tile, int place) {
#pragma unroll
      for (int k = 0; k < 2; ++k)
        chains[k % kChains].add(z[tile][k], z[tile][k + 2], widened(conjugates[place + 32 * k]));
    });
#pragma unroll
    for (int i = 0; i < 4; ++i)
      shadow[i] = kChains == 1 ? chains[0][i] : chains[0][i] + chains[kChains - 1][i];
  }

  XL_INLINE void update(int group, const Scalar* images, const Wide (&shadow)[4]) {
    for_each_tile(group, [&](int tile, int place) {
      UnitTile sums;
#pragma unroll
      for (int i = 0; i < 4; ++i) sums.set(i, z[tile][i]);
#pragma unroll
      for (int k = 0; k < 2; ++k)
        sums.add(shadow[k], shadow[k + 2], widened(images[place + 32 * k]));
#pragma unroll
      for (int i = 0; i < 4; ++i) z[tile][i] = sums[i];
    });
  }

 private:
  const Groups groups;
  Wide z[TILES][4];

  // Calls visit(tile, this lane's place in a factor) for the bunches that the group reaches.
  template <class Visit>
  XL_INLINE void for_each_tile(int group, Visit visit) const {
#pragma unroll
    for (int first = 0; first < TILES; first += kBunch)
      if (((first + kBunch) * PARTS > group) & (first * PARTS < groups.tiles))
#pragma unroll
        for (int tile = first; tile < first + kBunch; ++tile)
          visit(tile, (tile * PARTS + part) * kTileScalars + lane);
  }
};

XL_KERNEL(kThreads, BLOCKS)
grouped_vectors(Scalar* all_groups, const Real* vectors, int are_real, int k, int rows, int count,
                int is_transposed, Scalar* result) {
  Shared& shared = *shared_memory<Shared>();
  const unsigned across = ceil_div(count, 16 * STRIPS);
  const long long matrix = blockIdx.x / across;
  const int first_column = 16 * (blockIdx.x % across * STRIPS + threadIdx.x / (32 * PARTS));
  const Groups groups(all_groups, matrix, k, rows);
  Strip strip(groups);
  strip.fetch(shared.factors[groups.count % 2][0], groups.count - 1, 0);
  close_copy_group();
  strip.for_each([&](Wide& entry, int row, int column) {
    entry = widened(starting_entry(vectors, are_real, matrix, k, row, first_column + column));
  });

  Wide shadow[4] = {};
#pragma unroll 1
  for (int group = groups.count; group >= 0; --group) {
    const auto& stage = shared.factors[group % 2];
    if constexpr (PARTS > 1)
#pragma unroll
      for (int i = 0; i < 4; ++i) shared.shadows[group % 2][i][threadIdx.x] = shadow[i];
    await_copy_groups<0>();
    __syncthreads();
    strip.fetch(shared.factors[1 - group % 2][1], group - 1, 1);
    strip.fetch(shared.factors[1 - group % 2][0], group - 2, 0);
    close_copy_group();
    if (first_column >= count) continue;
    if constexpr (PARTS > 1)
#pragma unroll
      for (int i = 0; i < 4; ++i)
        shadow[i] =
            tree_sum<PARTS, 32>(&shared.shadows[group % 2][i][threadIdx.x - 32 * strip.part]);
    if (group < groups.count) strip.update(group, stage[1], shadow);
    if (group > 0) strip.project(group - 1, stage[0], shadow);
  }

  const int row_stride = is_transposed ? 1 : count, column_stride = is_transposed ? rows : 1;
  result += matrix * rows * count + first_column * column_stride;
  strip.for_each([&](Wide entry, int row, int column) {
    if ((row < rows) & (first_column + column < count))
      result[row * row_stride + column * column_stride] = narrowed(entry);
  });
}
