// The lower levels of divide and conquer, in shared memory (xSTEDC).
//
// In:  d and e of tridiagonal matrices, to be cut into 2^level pieces of order at most 2 * HALF.
// Out: each piece's eigenvalues, in no order, in `values`, and its vectors (merge.cuh). At level 0
//      those are the vectors of the `wanted` values, which are ascending and unscaled. Also clears
//      `words` for the levels above.
// Who: a team of TEAM lanes per eigenvalue; a block takes `group` pieces.
// Scratch: MergeArrays, and two sets of vectors that the levels use in turn.
#include "_backends/gpu/core/pack.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_stages/jacobi/jacobi.cuh"
#include "_backends/gpu/core/crew.cuh"
#include "_stages/divide_and_conquer/merge.cuh"
#include "_stages/hermitian/wanted.cuh"

using Team = Lanes<TEAM>;
constexpr int kPack = Pack<Real>::kSize;
// With leaves of three, orders just above a power of two need no further level.
constexpr int kLeaf = 3;

// The vectors of a piece's parts, at one depth. Beyond its own part a row holds finite numbers.
struct Vectors {
  Real* entries;
  int stride;

  XL_INLINE Real* row(int i) const { return entries + i * stride; }
};

// Diagonalises rows `first` to before `end` of a tridiagonal matrix of order n, torn from the rest,
// and gives row i of their vectors and value i. Returns whether the iteration converged.
XL_INLINE bool solve_leaf(const Real* d, const Real* e, int n, int first, int end, int i, Real* row,
                          Real& value) {
  JacobiMatrix<Real, kLeaf> leaf = {};
#pragma unroll
  for (int j = 0; j < kLeaf; ++j) {
    const int index = first + j;
    if (index >= end) continue;
    leaf.diagonal[j] = d[index];
    if (j == 0 && index > 0) leaf.diagonal[j] -= abs1(e[index - 1]);
    if (index + 1 == end && end < n) leaf.diagonal[j] -= abs1(e[index]);
    if (j + 1 < kLeaf && index + 1 < end) leaf.above[j][j + 1] = e[index];
  }
  const bool converged = leaf.diagonalize<true>();
#pragma unroll
  for (int r = 0; r < kLeaf; ++r) {
    if (r == i) value = sortable(leaf.diagonal[r]);
#pragma unroll
    for (int j = 0; j < kLeaf; ++j)
      if (r == i) row[j] = leaf.vectors[r][j];
  }
  return converged;
}

// One half's `size` rows of a merged vector.
XL_INLINE void multiply_half(Vectors half, int size, const RowRecord* rows,
                             const ColumnRecord& column, RealOrComplexRows merged) {
  constexpr int kRows = HALF * sizeof(Real) > 256 ? 2 : 4;  // at once, as registers allow
  Real factors[HALF];
#pragma unroll
  for (int first = 0; first < HALF; first += 4) {
    if (first >= size) break;
#pragma unroll
    for (int k = first; k < first + 4; ++k) {
      const Real factor = column.entry(rows[k]);
      factors[k] = k < size ? factor : 0;
    }
  }
#pragma unroll 1
  for (int first_row = Team().rank; first_row < size; first_row += kRows * TEAM) {
    Real sums[kRows] = {};
    const Real* lines[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) lines[r] = half.row(smaller(first_row + r * TEAM, size - 1));
#pragma unroll
    for (int first = 0; first < HALF; first += 4) {
      if (first >= size) break;
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        Real entries[4];
        load_adjacent(lines[r] + first, entries);
#pragma unroll
        for (int k = 0; k < 4; ++k) sums[r] = multiply_add(entries[k], factors[first + k], sums[r]);
      }
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r)
      if (first_row + r * TEAM < size) merged.store(first_row + r * TEAM, 0, sums[r]);
  }
}

XL_KERNEL(THREADS, BLOCKS)
solve_pieces(const Real* d, const Real* e, int n, int level, long long pieces, int group,
             Real* values, Real* wanted, Real* vectors, int parts, int first_wanted, int count,
             const int* exponents, Status* status, unsigned* words, int word_count) {
  clear_words(words, word_count);
  const int largest = piece_size(n, level), slot = threadIdx.x / TEAM / largest;
  const int i = threadIdx.x / TEAM - slot * largest;
  const long long piece = 1LL * blockIdx.x * group + slot, matrix = piece >> level;
  const int piece_first = piece_start(n, level, piece - (matrix << level));
  const int size = piece_start(n, level, piece - (matrix << level) + 1) - piece_first;
  const bool active = slot < group && piece < pieces && i < size;
  d += matrix * n, e += matrix * n;

  const int entries = round_up(group * largest, 4);
  Real* const memory = shared_memory<Real>();
  Real* const odd_vectors =
      memory + entries * (kMergeReals * sizeof(Real) + 3 * sizeof(int)) / sizeof(Real);
  const auto stride_at = [&](int depth) { return round_up(piece_size(largest, depth), 4); };
  const auto vectors_at = [&](int depth) {
    Real* const set = depth % 2 ? odd_vectors : odd_vectors + entries * stride_at(1);
    return Vectors{set + slot * largest * stride_at(2 - depth % 2), stride_at(depth)};
  };
  for (int j = threadIdx.x * kPack; j < entries * (stride_at(1) + stride_at(2));
       j += blockDim.x * kPack)
    pack_at(odd_vectors + j) = {};
  __syncthreads();

  const int leaf_depth = 32 - __clz(ceil_div(largest, kLeaf) - 1);
  int part = (((i + 1) << leaf_depth) - 1) / size;
  if (active && Team().rank == 0) {
    const int first = piece_start(size, leaf_depth, part);
    const int end = piece_start(size, leaf_depth, part + 1);
    Real& value = MergeArrays(memory, entries, slot * largest).values[i];
    if (!solve_leaf(d, e, n, piece_first + first, piece_first + end, i - first,
                    vectors_at(leaf_depth).row(i), value))
      status[matrix] = kNotConverged;
  }

#pragma unroll 1
  for (int depth = leaf_depth - 1; depth >= 0; --depth) {
    part /= 2;
    const int start = piece_start(size, depth, part), j = i - start;
    const int upper_size = piece_start(size, depth + 1, 2 * part + 1) - start;
    const Merge<Team> merge(MergeArrays(memory, entries, slot * largest + start),
                            piece_start(size, depth, part + 1) - start,
                            active ? e[piece_first + start + upper_size - 1] : 0);
    const Vectors halves = vectors_at(depth + 1);
    __syncthreads();
    const Real* const lower_row = halves.row(start + upper_size);
    if (active) merge.sort(j, upper_size, lower_row - halves.stride, lower_row);
    __syncthreads();
    if (active) merge.link(j);
    __syncthreads();
    if (active) merge.deflate(j);
    __syncthreads();
    const int poles = active ? merge.gather(j) : 0;
    __syncthreads();
    if (active && j < poles && !merge.find_root(j, poles)) status[matrix] = kNotConverged;
    __syncthreads();
    if (active && j < poles) merge.refine(j, poles);
    __syncthreads();
    const ColumnRecord column = active ? merge.finish(j, poles) : ColumnRecord{};
    __syncthreads();
    if (!active) continue;

    RealOrComplexRows merged{vectors_at(depth).row(start) + j, stride_at(depth), 1};
    if (depth == 0) {
      values[matrix * n + piece_first + j] = merge.values[j];
      const int place = level == 0 ? merge.rank_of(j) - first_wanted : j;
      if (place < 0 || place >= count) return;
      if (level == 0) wanted[matrix * count + place] = unscaled(merge.values[j], exponents[matrix]);
      merged = RealOrComplexRows{vectors, count, parts}.from(matrix * n + piece_first, place);
    }
#pragma unroll 1
    for (int lower = 0; lower < 2; ++lower) {
      const int first = lower ? upper_size : 0, end = lower ? merge.size : upper_size;
      multiply_half({halves.row(start + first), halves.stride}, end - first, merge.rows + first,
                    column, merged.from(first, 0));
    }
  }
}
