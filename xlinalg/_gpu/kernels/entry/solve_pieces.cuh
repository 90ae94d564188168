// The lower levels of divide and conquer, in shared memory (xSTEDC).
//
// In:  d and e of tridiagonal matrices, to be cut into 2^level pieces of order at most 2 * HALF.
// Out: each piece's eigenvalues, in no order, in `values`, and its vectors (merge.cuh). At level 0
//      they are the wanted ones, ascending and unscaled. Also clears `words` for the levels above.
// Who: a team of TEAM lanes per eigenvalue; a block takes `group` pieces.
// Scratch: MergeArrays, and two sets of vectors that the levels use in turn.
#include "core/pack.cuh"
#include "core/status.cuh"
#include "large_hermitian/crew.cuh"
#include "large_hermitian/merge.cuh"
#include "large_hermitian/wanted.cuh"

using Team = Lanes<TEAM>;
constexpr int kPack = Pack<Real>::kSize;

// The vectors of a piece's parts, at one depth. Beyond its own part a row holds finite numbers.
struct Vectors {
  Real* entries;
  int stride;

  XL_INLINE Real* row(int i) const { return entries + i * stride; }
};

// Diagonalises a part of order one or two, and gives row i of its vectors and value i.
XL_INLINE Real solve_leaf(Real top, Real bottom, Real coupling, int i, Real* row) {
  const Real half_gap = (bottom - top) / 2, squares = abs2(half_gap) + abs2(coupling);
  Real tangent = 0;
  if (abs2(coupling) > kSafeSquare<Real>)
    tangent = coupling * reciprocal(half_gap + with_sign_of(quick_square_root(squares), half_gap));
  const Real cosine = tangent == 0 ? 1 : inverse_sqrt(1 + abs2(tangent)), sine = tangent * cosine;
  row[0] = i == 0 ? cosine : -sine;
  row[1] = i == 0 ? sine : cosine;
  return i == 0 ? top - tangent * coupling : bottom + tangent * coupling;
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
             Real* values, Real* vectors, int parts, int first_wanted, int count,
             const int* exponents, Status* status, unsigned* words, int word_count) {
  clear_words(words, word_count);
  const int largest = piece_size(n, level), slot = threadIdx.x / TEAM / largest;
  const int i = threadIdx.x / TEAM - slot * largest;
  const long long piece = 1LL * blockIdx.x * group + slot, matrix = piece >> level;
  const int piece_first = piece_start(n, level, piece - (matrix << level));
  const int size = piece_start(n, level, piece - (matrix << level) + 1) - piece_first;
  const bool active = slot < group && piece < pieces && i < size;
  d += matrix * n + piece_first, e += matrix * n + piece_first;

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

  const int leaf_depth = 31 - __clz(largest - 1);
  int part = (((i + 1) << leaf_depth) - 1) / size;
  if (active && Team().rank == 0) {
    const int top = piece_start(size, leaf_depth, part);
    const int bottom = piece_start(size, leaf_depth, part + 1) - 1;
    const Real above = piece_first + top > 0 ? abs1(e[top - 1]) : 0;
    const Real below = piece_first + bottom < n - 1 ? abs1(e[bottom]) : 0;
    const bool is_pair = top < bottom;
    MergeArrays(memory, entries, slot * largest).values[i] =
        solve_leaf(d[top] - above - (is_pair ? 0 : below), d[bottom] - below, is_pair ? e[top] : 0,
                   i - top, vectors_at(leaf_depth).row(i));
  }

#pragma unroll 1
  for (int depth = leaf_depth - 1; depth >= 0; --depth) {
    part /= 2;
    const int start = piece_start(size, depth, part), j = i - start;
    const int upper_size = piece_start(size, depth + 1, 2 * part + 1) - start;
    const Merge<Team> merge(MergeArrays(memory, entries, slot * largest + start),
                            piece_start(size, depth, part + 1) - start,
                            active ? e[start + upper_size - 1] : 0);
    const Vectors halves = vectors_at(depth + 1);
    __syncthreads();
    const Real* const lower_row = halves.row(start + upper_size);
    if (active) merge.sort(j, upper_size, lower_row - halves.stride, lower_row);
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
      const int place = level == 0 ? merge.rank_of(j) - first_wanted : j;
      if (place < 0 || place >= count) return;
      if (level == 0) values[matrix * count + place] = unscaled(merge.values[j], exponents[matrix]);
      else values[matrix * n + piece_first + j] = merge.values[j];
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
