// The eigenvectors of one upper level of divide and conquer, with no work on what has deflated.
//
// In:  the vectors of level + 1, and the records that merge_values.cuh left.
// Out: the merged vectors, in rows of `width`. Those of roots are products on the matrix unit,
// which
//      leave out the rows of negligible weight. The others are copies, or sums along a group.
// Who: `list_merge`, a block per merge; `root_factors`, a thread per root; `root_vectors`, a block
//      per tile of each piece's product; `deflated_vectors`, a warp per kRowsAtOnce rows.
// Scratch: `Lists`, and the `factors`.
#include "_backends/gpu/core/unit_product.cuh"
#include "_stages/divide_and_conquer/merge.cuh"
#include "_stages/hermitian/wanted.cuh"

constexpr int kListThreads = 1024, kRowsAtOnce = 8;

// A position that has deflated, or leads a group of such.
struct alignas(16) Deflated {
  int source;  // the halves' vector at this position
  int column;  // where its merged vector goes, or -1
  bool leads;
  Real z, scale, offset;
};
static_assert(sizeof(Deflated) <= 48, "the launcher's count is out of date");

#define MERGE_PARAMETERS \
  Real *memory, long long entries, const ColumnRecord *columns, int n, int level, Deflated *lists
#define MERGE_ARGUMENTS memory, entries, columns, n, level, lists

// A merge's place among all eigenvalues of the stack, and its lists.
struct Lists {
  struct Lengths {
    int kept[2], roots, deflated;
  };
  long long first;
  int size, upper_size;
  Deflated* deflated;
  int* kept;   // for each half, from its start, the vectors whose weight is not negligible
  int* roots;  // the merged columns that are roots' vectors
  int *sources, *places, *is_followed;  // by position; only `list_merge` needs these
  Lengths* lengths;

  XL_INLINE Lists(long long merge, MERGE_PARAMETERS) {
    const long long matrix = merge >> level;
    const int piece = merge - (matrix << level), start = piece_start(n, level, piece);
    first = matrix * n + start;
    size = piece_start(n, level, piece + 1) - start;
    upper_size = piece_start(n, level + 1, 2 * piece + 1) - start;
    deflated = lists + first;
    kept = reinterpret_cast<int*>(lists + entries) + first;
    roots = kept + entries, sources = roots + entries, places = sources + entries;
    is_followed = places + entries;
    lengths = reinterpret_cast<Lengths*>(is_followed + entries);
  }
  XL_INLINE int start_of(int half) const { return half ? upper_size : 0; }
  XL_INLINE int size_of(int half) const { return half ? size - upper_size : upper_size; }
};

// Calls `put(i, rank)` for the i below `end` that are chosen, and returns their number.
template <class Chosen, class Put>
XL_INLINE int list_chosen(int end, Chosen is_chosen, Put put) {
  const Warp32 warp;
  int* const counts = shared_memory<int>();
  const int each = ceil_div(end, kListThreads), first = threadIdx.x * each;
  const int last = smaller(end, first + each);
  int own = 0;
  for (int i = first; i < last; ++i) own += is_chosen(i);
  int through = own;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int before = warp.broadcast(through, (warp.rank - distance) & 31);
    if (warp.rank >= distance) through += before;
  }
  if (warp.rank == 31) counts[threadIdx.x / 32] = through;
  __syncthreads();
  const int count = counts[warp.rank];
  int rank = through - own + warp.sum(warp.rank < int(threadIdx.x / 32) ? count : 0);
  for (int i = first; i < last; ++i)
    if (is_chosen(i)) put(i, rank++);
  __syncthreads();
  return warp.sum(count);
}

XL_KERNEL(kListThreads)
list_merge(MERGE_PARAMETERS, int width) {
  const Lists own(blockIdx.x, MERGE_ARGUMENTS);
  const MergeArrays arrays(memory, entries, own.first);
  const Block<kListThreads> block{nullptr};
  const int* const leaders = arrays.leaders;
  const int wanted = smaller(width, own.size);
  const auto position_of = [&](int column) { return level == 0 ? arrays.order[column] : column; };
  XL_SHARE_OUT(i, block, 0, own.size) {
    own.sources[arrays.rows[i].position] = i;
    own.places[i] = -1, own.is_followed[i] = false;
  }
  block.sync();
  XL_SHARE_OUT(i, block, 0, own.size) {
    if (i < wanted) own.places[position_of(i)] = i;
    if (leaders[i] >= 0 && leaders[i] != i) own.is_followed[leaders[i]] = true;
  }
  block.sync();

  Lists::Lengths lengths;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int start = own.start_of(half);
    lengths.kept[half] = list_chosen(
        own.size_of(half), [&](int i) { return leaders[arrays.rows[start + i].position] >= 0; },
        [&](int i, int rank) { own.kept[start + rank] = i; });
  }
  lengths.roots = list_chosen(
      wanted, [&](int j) { return leaders[position_of(j)] == position_of(j); },
      [&](int j, int rank) { own.roots[rank] = j; });
  lengths.deflated = list_chosen(
      own.size, [&](int i) { return leaders[i] != i || own.is_followed[i]; },
      [&](int i, int rank) {
        const ColumnRecord record = columns[own.first + i];
        const bool leads = leaders[i] == i;
        own.deflated[rank] = {own.sources[i], leads ? -1 : own.places[i],
                              leads,          leaders[i] < 0 ? 0 : arrays.sorted[i].z,
                              record.scale,   record.root.offset};
      });
  if (threadIdx.x == 0) *own.lengths = lengths;
}

// A block takes kRowsAtOnce of a half's kept rows, and 256 roots.
XL_KERNEL(256)
root_factors(MERGE_PARAMETERS, Real* factors, int width) {
  const unsigned across = ceil_div(width, 256);
  const unsigned down = ceil_div(piece_size(n, level + 1), kRowsAtOnce);
  const int j = blockIdx.x % across * 256 + threadIdx.x;
  const int top = blockIdx.x / across % down * kRowsAtOnce, piece = blockIdx.x / across / down;
  const Lists own(piece / 2, MERGE_ARGUMENTS);
  const int start = own.start_of(piece % 2), rows = own.lengths->kept[piece % 2];
  if (j >= own.lengths->roots || top >= rows) return;
  const MergeArrays arrays(memory, entries, own.first);
  const ColumnRecord column =
      columns[own.first + (level == 0 ? arrays.order[own.roots[j]] : own.roots[j])];
  Real results[kRowsAtOnce];
#pragma unroll
  for (int i = 0; i < kRowsAtOnce; ++i)
    results[i] = column.entry(arrays.rows[start + own.kept[start + smaller(top + i, rows - 1)]]);
#pragma unroll
  for (int i = 0; i < kRowsAtOnce; ++i)
    if (top + i < rows) factors[(own.first + start + top + i) * width + j] = results[i];
}

// The listed columns of a half's vectors.
struct KeptColumns : Factor<true> {
  const int* kept;

  XL_INLINE int place_of(int k) const { return k < depth ? kept[k] : 0; }
};

XL_KERNEL(kUnitThreads, RESIDENT_BLOCKS)
root_vectors(MERGE_PARAMETERS, const Real* vectors, const Real* factors, int width, Real* merged,
             int parts) {
  const int stride = piece_size(n, level + 1);
  const UnitPlace tile(stride, width);
  const Lists own(tile.problem / 2, MERGE_ARGUMENTS);
  const int half = tile.problem % 2, depth = own.lengths->kept[half];
  const int rows = own.size_of(half) - tile.row, roots = own.lengths->roots - tile.column;
  if (rows <= 0 || roots <= 0) return;
  const long long first = own.first + own.start_of(half);
  UnitSums<> sums(rows, roots);
  sums.add(KeptColumns{{vectors + (first + tile.row) * stride, stride, depth, rows},
                       own.kept + own.start_of(half)},
           Factor<false>{factors + first * width + tile.column, width, depth, roots}, depth);
  const auto out = RealOrComplexRows{merged, width, parts}.from(first + tile.row, 0);
  const int* __restrict__ const places = own.roots + tile.column;
  sums.hand_to([&](int i, int j, Real sum) {
    if (i < rows && j < roots) out.store(i, places[j], sum);
  });
}

XL_KERNEL(32)
deflated_vectors(MERGE_PARAMETERS, const Real* vectors, int width, Real* merged, int parts) {
  const Warp32 warp;
  const int stride = piece_size(n, level + 1);
  const unsigned down = ceil_div(stride, kRowsAtOnce);
  const int piece = blockIdx.x / down, top = blockIdx.x % down * kRowsAtOnce;
  const Lists own(piece / 2, MERGE_ARGUMENTS);
  const int start = own.start_of(piece % 2), size = own.size_of(piece % 2);
  const int length = own.lengths->deflated;
  const auto out = RealOrComplexRows{merged, width, parts}.from(own.first + start + top, 0);
  vectors += (own.first + start + top) * stride;
  Real carried[kRowsAtOnce] = {};
#pragma unroll 1
  for (int first = 0; first < length; first += 32) {
    const Deflated item =
        first + warp.rank < length ? own.deflated[first + warp.rank] : Deflated{-1, -1};
    const int source = item.source - start;
    Real entries[kRowsAtOnce], before[kRowsAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kRowsAtOnce; ++i)
      entries[i] =
          source >= 0 && source < size && top + i < size ? vectors[i * stride + source] : 0;
    if (warp.any(item.z != 0)) {
      // Sums of z times the entries, from the group's leader to the lane before this one.
      const unsigned leaders = ballot(0xffffffffu, item.leads) << (31 - warp.rank);
      const int reach = leaders ? __clz(leaders) : warp.rank;
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        Real sum = item.z * entries[i];
#pragma unroll
        for (int distance = 1; distance < 32; distance *= 2) {
          const Real earlier = warp.broadcast(sum, (warp.rank - distance) & 31);
          if (distance <= reach) sum += earlier;
        }
        if (!leaders) sum += carried[i];
        const Real earlier = warp.broadcast(sum, (warp.rank - 1) & 31);
        before[i] = warp.rank > 0 ? earlier : carried[i];
        carried[i] = warp.broadcast(sum, 31);
      }
    }
#pragma unroll
    for (int i = 0; i < kRowsAtOnce; ++i)
      if (item.column >= 0 && top + i < size)
        out.store(i, item.column, multiply_add(item.scale, before[i], item.offset * entries[i]));
  }
}
