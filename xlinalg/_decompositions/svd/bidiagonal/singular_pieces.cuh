// The lower levels of the bidiagonal divide and conquer, in shared memory.
//
// In:  d and e of bidiagonal matrices of order k, to be cut into 2^level pieces of at most WIDTH.
// Out: each piece's values and edges in the SingularMergeArrays of `merges`; at level 0 instead the
//      `sorted` values. Unless they are null, the `left` and `right` vectors, as k rows for each
//      matrix that are as long as the longest piece.
// Who: WIDTH lanes for each piece.
// Scratch: for each piece, SingularMergeArrays and both sides' rows of kStride.
#include "_backends/gpu/core/pack.cuh"
#include "_decompositions/svd/bidiagonal/singular_merge.cuh"

using Team = Lanes<WIDTH, true>;
constexpr int kHalf = WIDTH / 2, kStride = kHalf + Pack<Real>::kSize, kAtOnce = 4;

// One entry in each of a half's rows, which start at `first` in the merged piece. All lanes of the
// warp go through `most` rows. The result may replace the half.
XL_INLINE void multiply_half(const Real* half, int first, int size, int most, bool is_left,
                             const SingularMerge<Thread>& merge, const SingularColumn& column,
                             Real* merged, int stride) {
  Real factors[kHalf];
#pragma unroll
  for (int four = 0; four < kHalf; four += 4) {
    if (four >= most) break;
#pragma unroll
    for (int j = four; j < four + 4; ++j)
      factors[j] =
          j < size ? column.entry(is_left, merge.rows[first + j], first + j, merge.tear) : 0;
  }
#pragma unroll 1
  for (int top = 0; top < most; top += kAtOnce) {
    Real sums[kAtOnce] = {};
#pragma unroll
    for (int four = 0; four < kHalf; four += 4) {
      if (four >= most) break;
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {
        Real entries[4];
        load_adjacent(half + (top + r < size ? first + top + r : 0) * kStride + four, entries);
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[r] = multiply_add(entries[j], factors[four + j], sums[r]);
      }
    }
    Team().sync();
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r)
      if (top + r < size) merged[(first + top + r) * stride] = sums[r];
    Team().sync();
  }
}

XL_KERNEL(THREADS, BLOCKS)
singular_pieces(const Real* d, const Real* e, const Exponents* exponents, long long batch, int k,
                int level, Real* merges, long long entries, Real* left, Real* right,
                const Real* loaded, int parts, int rows, Real* sorted, Status* status) {
  const Team team;
  const long long number = (1LL * blockIdx.x * THREADS + threadIdx.x) / WIDTH;
  const long long matrix = smaller(number >> level, batch - 1);
  const Piece whole(k, level, number & ((1 << level) - 1));
  const int longest = longest_piece(k, level), i = smaller(team.rank, whole.size - 1);
  const bool is_active = number >> level < batch && team.rank < whole.size;
  const bool ends_matrix = whole.start + whole.size == k;
  const long long first = matrix * k + whole.start;
  const Real scale = power_of_two<Real>(exponents[matrix].bidiagonal);
  const int reals = WIDTH * (kSingularMergeReals + (left ? 2 * kStride : 0));
  Real* const memory = shared_memory<Real>() + threadIdx.x / WIDTH * reals;
  const auto rows_of = [&](int side) {
    return memory + WIDTH * (kSingularMergeReals + side * kStride);
  };

  // A lone column has no row, unless it is the last.
  const Real corner = ends_matrix && i == whole.size - 1 ? d[first + i] * scale : 0;
  const SingularMergeArrays arrays(memory, WIDTH, 0);
  arrays.values[team.rank] = sortable(abs1(corner)), arrays.edges[team.rank] = {1, 1};
#pragma unroll
  for (int j = 0; j < 2 * kStride && left; ++j)
    rows_of(j / kStride)[team.rank * kStride + j % kStride] =
        j == 0 && corner < 0 ? -1 : j % kStride == 0;

  const int levels = 32 - __clz(longest - 1);
  int part = (((i + 1) << levels) - 1) / whole.size;
#pragma unroll 1
  for (int depth = levels - 1; depth >= 0; --depth) {
    part /= 2;
    const Piece piece(whole.size, depth, part);
    const SingularMerge<Thread> merge(SingularMergeArrays(memory, WIDTH, piece.start), piece,
                                      ends_matrix && piece.start + piece.size == whole.size);
    const bool takes_part = is_active && piece.size > 1, is_last = depth + level == 0;
    const int j = i - piece.start;
    const long long tear = first + piece.start + piece.tear;
    if (takes_part) merge.couple(j, d[tear] * scale, e[tear] * scale);
    team.sync();
    if (takes_part) merge.join_groups(j);
    team.sync();
    if (takes_part) merge.gather(j);
    team.sync();
    if (takes_part && !merge.find_root(j)) status[matrix] = kNotConverged;
    team.sync();
    if (takes_part) merge.refine(j);
    team.sync();
    const SingularColumns columns = takes_part ? merge.describe(j) : SingularColumns{};
    team.sync();
    int place = j;
    if (takes_part && is_last)
      place = merge.publish(j, exponents[matrix], loaded + matrix * parts, parts, rows,
                            sorted + first, status + matrix);
    else if (takes_part) merge.find_edges(j, columns.right);
    team.sync();
#pragma unroll 1
    for (int task = 0; task < 4 && left; ++task) {
      const int side = task / 2, top = task % 2 ? piece.tear + 1 : 0;
      const int size = !takes_part ? 0 : task % 2 ? piece.size - top : piece.tear + 1;
      Real* const halves = rows_of(side) + piece.start * kStride;
      Real* const merged = depth > 0 ? halves : (side == 0 ? left : right) + first * longest;
      multiply_half(halves, top, size, longest_piece(longest, depth + 1), side == 0, merge,
                    side == 0 ? columns.left : columns.right, merged + place,
                    depth > 0 ? kStride : longest);
    }
  }
  if (is_active && k == 1) {
    const SingularMerge<Thread> lone(arrays, whole, true);
    lone.publish(0, exponents[matrix], loaded + matrix * parts, parts, rows, sorted + first,
                 status + matrix);
    if (left) left[matrix] = corner < 0 ? -1 : 1, right[matrix] = 1;
  }
  if (!is_active || level == 0) return;
  const SingularMergeArrays above(merges, entries, first);
  above.values[i] = arrays.values[i], above.edges[i] = arrays.edges[i];
}
