// One block's tile of a matrix product on the matrix unit, C(m, n) = sum over k of A(m, k) B(k, n).
//
// In:  factors that lie in memory, as `Factor` describes them.
// Out: the sums, in double precision, which `Target` reads and writes.
// Who: a block of WARPS_DOWN x WARPS_ACROSS warps, each with WARP_ROWS x WARP_COLUMNS entries.
// Scratch: STAGES slabs of each factor in shared memory, all but one of which are on their way.
#pragma once
#include "_backends/gpu/core/matrix_unit.cuh"

constexpr int kUnitThreads = 32 * WARPS_DOWN * WARPS_ACROSS;
constexpr int kUnitRows = WARP_ROWS * WARPS_DOWN, kUnitColumns = WARP_COLUMNS * WARPS_ACROSS;

// `depth` x `width` entries as seen from the tile's corner, and zeros beyond. `index` is m or n.
// AlongDepth says that adjacent k are adjacent in memory.
template <bool AlongDepth, bool Conjugated = false>
struct Factor {
  static constexpr bool kAlongDepth = AlongDepth, kConjugated = Conjugated;
  const Scalar* corner;
  int stride, depth, width;

  XL_INLINE bool has(int k, int index) const { return k < depth && index < width; }
  XL_INLINE int place_of(int k) const { return k; }
};

// DEPTH values of k for the tile's Width indices, which lie in shared memory as they did outside.
template <int Width, class Source>
struct UnitSlab {
  static constexpr bool kAlongDepth = Source::kAlongDepth;
  static constexpr int kLength = kAlongDepth ? DEPTH : Width, kLines = DEPTH * Width / kLength;
  // With this padding, the lanes of a warp read from different banks.
  static constexpr int kStride = kLength + (kAlongDepth ? 4 : 32 / sizeof(Scalar));
  static constexpr int kSize = kLines * kStride;
  static constexpr int kAcross = smaller(kLength, 32), kDown = kUnitThreads / kAcross;
  static_assert(DEPTH <= 32 && kLength % kAcross == 0 && kLines % kDown == 0,
                "the threads must tile a slab");

  static XL_INLINE void fetch(const Source& source, int first_k, Scalar* slab) {
    const int line = threadIdx.x / kAcross, place = threadIdx.x % kAcross;
    const Scalar* from = source.corner;
    if constexpr (kAlongDepth) from += line * source.stride + source.place_of(first_k + place);
    else from += 1LL * (line + first_k) * source.stride + place;
    slab += line * kStride + place;
#pragma unroll
    for (int i = 0; i < kLines; i += kDown, from += kDown * source.stride)
#pragma unroll
      for (int j = 0; j < kLength; j += kAcross)
        start_copy(slab + i * kStride + j, from + j,
                   kAlongDepth ? source.has(first_k + place + j, line + i)
                               : source.has(first_k + line + i, place + j));
  }
  static XL_INLINE Wide entry(const Scalar* slab, int k, int index) {
    const Wide stored = widened(slab[kAlongDepth ? index * kStride + k : k * kStride + index]);
    return Source::kConjugated ? conj(stored) : stored;
  }
};

// A row-major result, `rows` x `columns` as seen from the tile's corner. A lane's two adjacent
// entries move as one where they are aligned.
struct Target {
  struct alignas(smaller<int>(2 * sizeof(Scalar), 16)) Pair {
    Scalar left, right;
  };
  Scalar* corner;
  int stride, rows, columns;

  XL_INLINE bool has_pairs() const {
    const auto bytes = reinterpret_cast<unsigned long long>(corner) | stride * sizeof(Scalar);
    return bytes % alignof(Pair) == 0 && (columns >= kUnitColumns || columns % 2 == 0);
  }
  XL_INLINE bool has(int m, int n) const { return m < rows && n < columns; }
  XL_INLINE Scalar& at(int m, int n) const { return corner[m * stride + n]; }
  XL_INLINE Pair& pair_at(int m, int n) const { return reinterpret_cast<Pair&>(at(m, n)); }
};

// The rounding errors in a sum of many equal terms add up. With `Compensated` they do not, for
// twice the registers. Single precision has digits to spare.
template <bool Compensated = false>
class UnitSums {
 public:
  // The warps beyond these rows and columns only help to fetch.
  XL_INLINE UnitSums(int rows, int columns) : works_(row_ < rows && column_ < columns) {}

  // Adds `entry(m, n)` to each sum.
  template <class Entry>
  XL_INLINE void add_entries(Entry entry) {
    each_pair([&](UnitTile& tile, int i, int m, int n) {
      tile.set(i, tile[i] + entry(m, n)), tile.set(i + 1, tile[i + 1] + entry(m, n + 1));
    });
  }

  // `load_negated`, `add` and `store<true>` subtract a product from the target.
  XL_INLINE void load_negated(const Target& target) {
    if (!target.has_pairs())
      return add_entries(
          [&](int m, int n) { return widened(target.has(m, n) ? -target.at(m, n) : Scalar(0)); });
    each_pair([&](UnitTile& tile, int i, int m, int n) {
      const Target::Pair pair = target.has(m, n) ? target.pair_at(m, n) : Target::Pair{};
      tile.set(i, widened(-pair.left)), tile.set(i + 1, widened(-pair.right));
    });
  }

  template <class A, class B>
  XL_INLINE void add(const A& a, const B& b, int depth) {
    using SlabA = UnitSlab<kUnitRows, A>;
    using SlabB = UnitSlab<kUnitColumns, B>;
    const auto slabs = [](int stage) {
      return shared_memory<Scalar>() + stage * (SlabA::kSize + SlabB::kSize);
    };
    int stage = 0;
#pragma unroll 1
    for (int k = (1 - STAGES) * DEPTH; k < depth; k += DEPTH) {
      if (k >= 0) {
        await_copy_groups<STAGES - 2>();
        __syncthreads();
      }
      if (const int ahead = k + (STAGES - 1) * DEPTH; ahead < depth) {
        SlabA::fetch(a, ahead, slabs(stage));
        SlabB::fetch(b, ahead, slabs(stage) + SlabA::kSize);
      }
      close_copy_group();
      stage = stage == STAGES - 1 ? 0 : stage + 1;
      if (k < 0 || !works_) continue;
      add_slabs<SlabA, SlabB>(slabs(stage), slabs(stage) + SlabA::kSize);
      if (kCarries && (k + DEPTH) % kCarryDepth == 0) carry();
    }
    if constexpr (kCarries) recall_totals();
  }

  // Calls `put(m, n, sum)` for each of the lane's entries.
  template <class Put>
  XL_INLINE void hand_to(Put put) {
    each_pair([&](UnitTile& tile, int i, int m, int n) {
      put(m, n, narrowed(tile[i])), put(m, n + 1, narrowed(tile[i + 1]));
    });
  }

  template <bool Negated = false>
  XL_INLINE void store(const Target& target) {
    const auto with_sign = [](Scalar sum) { return Negated ? -sum : sum; };
    if (!target.has_pairs())
      return hand_to([&](int m, int n, Scalar sum) {
        if (target.has(m, n)) target.at(m, n) = with_sign(sum);
      });
    each_pair([&](UnitTile& tile, int i, int m, int n) {
      if (target.has(m, n))
        target.pair_at(m, n) = {with_sign(narrowed(tile[i])), with_sign(narrowed(tile[i + 1]))};
    });
  }

 private:
  static constexpr bool kCarries = Compensated && sizeof(Real) == 8;
  static constexpr int kCarryDepth = 32;
  static constexpr int kDown = WARP_ROWS / 16, kAcross = WARP_COLUMNS / 8;
  const int g_ = threadIdx.x % 32 / 4, t_ = threadIdx.x % 4;
  const int row_ = threadIdx.x / 32 / WARPS_ACROSS * WARP_ROWS;
  const int column_ = threadIdx.x / 32 % WARPS_ACROSS * WARP_COLUMNS;
  const bool works_;
  UnitTile tiles_[kDown][kAcross];
  Wide totals_[kDown][kAcross][4] = {};

  // Moves the sums to the totals, and keeps what rounding lost there, as in Kahan's summation.
  XL_INLINE void carry() {
#pragma unroll
    for (int i = 0; i < 4 * kDown * kAcross; ++i) {
      UnitTile& tile = tiles_[i / 4 / kAcross][i / 4 % kAcross];
      Wide& total = totals_[i / 4 / kAcross][i / 4 % kAcross][i % 4];
      const Wide before = total, part = tile[i % 4];
      total += part;
      tile.set(i % 4, part + (before - total));
    }
  }

  XL_INLINE void recall_totals() {
#pragma unroll
    for (int i = 0; i < 4 * kDown * kAcross; ++i) {
      UnitTile& tile = tiles_[i / 4 / kAcross][i / 4 % kAcross];
      Wide& total = totals_[i / 4 / kAcross][i / 4 % kAcross][i % 4];
      tile.set(i % 4, tile[i % 4] + total);
      total = 0;
    }
  }

  template <class Visit>
  XL_INLINE void each_pair(Visit visit) {
#pragma unroll
    for (int r = 0; r < 2 * kDown; ++r)
#pragma unroll
      for (int c = 0; c < kAcross; ++c)
        visit(tiles_[r / 2][c], r % 2 * 2, row_ + 8 * r + g_, column_ + 8 * c + 2 * t_);
  }

  template <class SlabA, class SlabB>
  XL_INLINE void add_slabs(const Scalar* a, const Scalar* b) {
#pragma unroll
    for (int k = 0; k < DEPTH; k += 4) {
      Wide left[2 * kDown];
#pragma unroll
      for (int r = 0; r < 2 * kDown; ++r) left[r] = SlabA::entry(a, k + t_, row_ + 8 * r + g_);
#pragma unroll
      for (int c = 0; c < kAcross; ++c) {
        const Wide right = SlabB::entry(b, k + t_, column_ + 8 * c + g_);
#pragma unroll
        for (int r = 0; r < kDown; ++r) tiles_[r][c].add(left[2 * r], left[2 * r + 1], right);
      }
    }
  }
};

// Which tile of which product this block has, where each has at most `rows` x `columns` entries.
struct UnitPlace {
  long long problem;
  int row, column;

  XL_INLINE UnitPlace(int rows, int columns) {
    const unsigned down = ceil_div(rows, kUnitRows), across = ceil_div(columns, kUnitColumns);
    row = blockIdx.x % down * kUnitRows;
    column = blockIdx.x / down % across * kUnitColumns;
    problem = blockIdx.x / down / across;
  }
};
