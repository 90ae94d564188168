// The pass over the columns that one step of the reduction to bidiagonal form makes.
//
// It fuses four operations, as Howell et al. do (2008): the right reflector of the step before,
// the two halves of the left reflector, and the product that the next right reflector needs.
//
// In:  x, the tail of the left reflector before its scaling, and w, the pending right update's
//      column. Both are zero down to the pivot row.
// Out: the updated columns, the pivot row as their `row` coefficients, and the product of the two
//      in `groups` parts of z. Without TWO_SIDED there is no w and no z.
// Who: a team. It takes columns in runs so short that their second reading finds them in a cache.
#pragma once
#include "_backends/gpu/core/householder.cuh"
#include "_backends/gpu/core/pack.cuh"

using Packed = Pack<Scalar>;
constexpr int kPack = Packed::kSize;

XL_INLINE Scalar* scalars_of(Packed* packs) { return reinterpret_cast<Scalar*>(packs); }

// A column loses w * of_w + x * of_x.
struct alignas(16) Coefficients {
  Scalar of_w, of_x;
  Scalar row;  // the conjugate of its entry in the pivot row, or zero in the next pivot column
};

// A block's columns from number `first` on, in one kind of memory.
template <class Index>
struct ColumnRun {
  Packed* start;
  Index stride;
  int first;

  XL_INLINE Packed* operator[](int column) const { return start + (column - first) * stride; }
};

struct SweepArrays {
  Packed *x, *w, *z;
  Scalar* dots;
  Coefficients* coefficients;
};

struct LeftStep {
  int row;
  Reflector<Scalar> reflector;
  Scalar w_head, overlap;  // w's entry in the pivot row, and x^H w
  int next_pivot;          // among the block's columns, or -1
  Scalar* next_head;       // gets the conjugate of that column's entry in the pivot row
};

template <class Team>
struct ColumnSweep : SweepArrays {
  static constexpr int kDotTeams = Team::size / DOT_LANES, kMostGroups = 8, kAtOnce = 4;
  const Team& team;
  const LeftStep& step;
  const int top, packs;  // the packs of rows in use, which also is the distance between z's parts
  // Where threads outnumber packs, groups of them take different columns.
  const int groups = larger(1, smaller(Team::size / packs, kMostGroups));
  const int group = team.rank / packs;
  Real row_squares = 0;  // this thread's share
  bool has_product = false;

  XL_INLINE ColumnSweep(const SweepArrays& arrays, const Team& team, const LeftStep& step, int top,
                        int end)
      : SweepArrays(arrays), team(team), step(step), top(top), packs(end - top) {}

  template <class Run>
  XL_INLINE void take(const Run& columns, int first, int end) {
    // Where teams outnumber columns, several share one.
    const int splits = larger(1, smaller(kDotTeams / (end - first), packs / (4 * DOT_LANES)));
    multiply_by_x(columns, first, end, splits);
    team.sync();
    find_coefficients(columns, first, end, splits);
    team.sync();
    if (group < groups) update(columns, first, end);
    has_product = true;
  }

 private:
  template <class Run>
  XL_INLINE void multiply_by_x(const Run& columns, int first, int end, int splits) const {
    const Lanes<DOT_LANES, true> lanes;
    const int count = end - first, mine = team.rank / DOT_LANES;
    const int split = splits > 1 ? mine / count : 0;
    const int span = splits > 1 ? round_up(ceil_div(packs, splits), DOT_LANES) : packs;
    const int start = top + split * span + lanes.rank;
    const int stop = top + smaller(packs, (split + 1) * span);
#pragma unroll 1
    for (int turn = 0; turn < count; turn += kDotTeams) {
      const int column = turn + mine - split * count;
      const bool is_busy = column < count && split < splits;
      const Packed *entries = columns[first + column] + start, *factors = x + start;
      Scalar dot = Real(0);
#pragma unroll 1
      for (int left = is_busy ? stop - start : 0; left > 0; left -= DOT_PACKS * DOT_LANES) {
        Packed a[DOT_PACKS] = {};
#pragma unroll
        for (int q = 0; q < DOT_PACKS; ++q)
          if (q * DOT_LANES < left) a[q] = entries[q * DOT_LANES];
#pragma unroll
        for (int q = 0; q < DOT_PACKS; ++q) {
          if (q * DOT_LANES >= left) break;
          const Packed from_x = factors[q * DOT_LANES];
#pragma unroll
          for (int e = 0; e < kPack; ++e) dot = multiply_add(conj(from_x.at[e]), a[q].at[e], dot);
        }
        entries += DOT_PACKS * DOT_LANES, factors += DOT_PACKS * DOT_LANES;
      }
      dot = lanes.sum(dot);
      if (is_busy && lanes.rank == 0) dots[turn + mine] = dot;
    }
  }

  template <class Run>
  XL_INLINE void find_coefficients(const Run& columns, int first, int end, int splits) {
    XL_SHARE_OUT(column, team, first, end) {
      Coefficients& mine = coefficients[column];
      const Scalar head = scalars_of(columns[column])[step.row] - step.w_head * mine.of_w;
      Scalar dot = -step.overlap * mine.of_w;
#pragma unroll 1
      for (int split = 0; split < splits; ++split)
        dot += dots[split * (end - first) + column - first];
      const Reflector<Scalar>& reflector = step.reflector;
      const Scalar lost = conj(reflector.tau) * multiply_add(conj(reflector.tail_scale), dot, head);
      const Scalar row = conj(head - lost);
      const bool is_head = TWO_SIDED && column == step.next_pivot;
      if (is_head) *step.next_head = row;
      mine.of_x = lost * reflector.tail_scale;
      mine.row = is_head ? Scalar(0) : row;
      row_squares += abs2(mine.row);
    }
  }

  template <class Run>
  XL_INLINE void update(const Run& columns, int first, int end) const {
#pragma unroll 1
    for (int p = team.rank - group * packs; p < packs; p += Team::size) {
      const Packed from_x = x[top + p], from_w = w[top + p];
      Packed product = has_product ? z[group * packs + p] : Packed{};
#pragma unroll 1
      for (int column = first + group; column < end; column += kAtOnce * groups) {
        Packed a[kAtOnce];
#pragma unroll
        for (int c = 0; c < kAtOnce; ++c)
          if (column + c * groups < end) a[c] = columns[column + c * groups][top + p];
#pragma unroll
        for (int c = 0; c < kAtOnce; ++c) {
          if (column + c * groups >= end) break;
          const Coefficients by = coefficients[column + c * groups];
#pragma unroll
          for (int e = 0; e < kPack; ++e) {
            Scalar& entry = a[c].at[e];
            if (TWO_SIDED) entry = multiply_add(-from_w.at[e], by.of_w, entry);
            entry = multiply_add(-from_x.at[e], by.of_x, entry);
            product.at[e] = multiply_add(entry, by.row, product.at[e]);
          }
          columns[column + c * groups][top + p] = a[c];
        }
      }
      if (TWO_SIDED) z[group * packs + p] = product;
    }
  }
};
