// One QZ sweep: a chain of bulges, as close together as they can be, goes down an unreduced block.
//
// In:  a Hessenberg-triangular pencil, and each bulge's shifts. A real block has at least 3 rows.
// Out: the same form. The whole team calls. All must be synced on entry, and is synced on exit,
//      except that the first thread may just have written the shifts of a lone bulge.
//
// A step moves every bulge by one row, in three phases. One thread for each bulge makes its
// rotations, from a column of h and a diagonal block of t; all turn the rows; all turn the columns.
#pragma once
#include "_decompositions/eig/qz/qz_shifts.cuh"

// The rows and columns that one bulge turns in a step.
constexpr int kBulgeRows = kDegree + 1;

// Rotation i turns entries i and i + 1. The last one goes first.
struct Turns {
  Turn of[kDegree];
};

template <int kBulges>
struct Chain {
  BulgeShifts shifts[kBulges];
  Turns of_rows[kBulges], of_columns[kBulges];
};

// The entries of one row or column that a bulge turns: `count` of them, which may be none.
struct Segment {
  Scalar* const start;
  const int stride, count;
  Scalar x[kBulgeRows];

  XL_INLINE Segment(Scalar* start, int stride, int count)
      : start(start), stride(stride), count(count) {
#pragma unroll
    for (int i = 0; i < kBulgeRows; ++i) x[i] = i < count ? start[i * stride] : Scalar(0);
  }
  XL_INLINE void store() const {
#pragma unroll
    for (int i = 0; i < kBulgeRows; ++i)
      if (i < count) start[i * stride] = x[i];
  }
  XL_INLINE void turn(const Turns& turns) {
#pragma unroll
    for (int i = kDegree - 1; i >= 0; --i) turns.of[i].apply(x[i], x[i + 1]);
    store();
  }
};

// Makes the rotations of the bulge at row k, and applies them to what they were made from.
XL_INLINE void lead_bulge(const Pencil& p, Span block, int k, const BulgeShifts& shifts, Real floor,
                          Turns& of_rows, Turns& of_columns) {
  const int size = smaller(kBulgeRows, block.last + 1 - k);
  const bool is_new = k == block.first;
  Segment column(&p.h(k, k - !is_new), p.h.row_stride, is_new ? 0 : size);
  if (is_new) start_bulge(p, k, shifts, floor, column.x);
  Scalar t[kBulgeRows][kBulgeRows];
#pragma unroll
  for (int i = 0; i < kBulgeRows; ++i)
#pragma unroll
    for (int j = 0; j < kBulgeRows; ++j)
      t[i][j] = i <= j && j < size ? p.t(k + i, k + j) : Scalar(0);
#pragma unroll
  for (int i = kDegree - 1; i >= 0; --i) {
    const Turn left = of_rows.of[i] = turn_clearing_second(column.x[i], column.x[i + 1]);
    left.apply(column.x[i], column.x[i + 1]);
    column.x[i + 1] = Scalar(0);
#pragma unroll
    for (int j = i; j < kBulgeRows; ++j) left.apply(t[i][j], t[i + 1][j]);
    const Turn right = of_columns.of[i] = turn_clearing_first(t[i + 1][i], t[i + 1][i + 1]);
#pragma unroll
    for (int row = 0; row <= i + 1; ++row) right.apply(t[row][i], t[row][i + 1]);
    t[i + 1][i] = Scalar(0);
  }
  column.store();
#pragma unroll
  for (int i = 0; i < kBulgeRows; ++i)
#pragma unroll
    for (int j = i; j < kBulgeRows; ++j)
      if (j < size) p.t(k + i, k + j) = t[i][j];
}

// Turns `size` columns of a basis from column k on, two rows at a time.
XL_INLINE void turn_basis(Share share, Matrix<Scalar> basis, Span rows, int k, int size,
                          const Turns& turns) {
#pragma unroll 1
  for (int i = rows.first + share.rank; i <= rows.last; i += 2 * share.size) {
    const int other = smaller(i + share.size, rows.last);
    Segment one(&basis(i, k), basis.column_stride, size);
    Segment two(&basis(other, k), basis.column_stride, other == i + share.size ? size : 0);
    one.turn(turns), two.turn(turns);
  }
}

// In step `time` of a sweep, bulge b is at row block.first + time - kBulgeRows * b.
XL_INLINE Span steps_of_sweep(Span block, int bulges) {
  return {0, block.last - block.first + kBulgeRows * (bulges - 1) - 1};
}

// `p` need only hold the rows and columns that these steps touch, so `block` may reach beyond it.
template <int kBulges, class Team>
XL_INLINE void advance_chain(const Team& team, const Pencil& p, Span block, Chain<kBulges>& chain,
                             int bulges, Span steps, Real floor) {
  static_assert(kBulges <= Team::size, "each bulge needs a thread");
  const Span reach = p.reach(block);
  const int length = block.last - block.first;
  for (int time = steps.first; time <= steps.last; ++time) {
    // Slot s holds bulge `oldest + s`. The team is cut into 2^bits shares, one for each slot.
    const int oldest = kBulges == 1 || time < length ? 0 : (time - length) / kBulgeRows + 1;
    const int slots = kBulges == 1 ? 1 : smaller(bulges - 1, time / kBulgeRows) + 1 - oldest;
    const int bits = slots > 1 ? 32 - __clz(slots - 1) : 0, threads = team.size >> bits;
    const auto row_of = [&](int slot) { return block.first + time - kBulgeRows * (oldest + slot); };

    if (const int slot = team.rank; slot < slots)
      lead_bulge(p, block, row_of(slot), chain.shifts[oldest + slot], floor, chain.of_rows[slot],
                 chain.of_columns[slot]);
    team.sync();

    // Columns are contiguous, so neighbouring threads take neighbouring bulges here.
    if (const int slot = team.rank & ((1 << bits) - 1); slot < slots) {
      const int k = row_of(slot), size = smaller(kBulgeRows, block.last + 1 - k);
      const Share share{team.rank >> bits, threads};
      const Turns turns = chain.of_rows[slot];
      XL_SHARE_OUT(j, share, k, reach.last + 1) {
        Segment of_h(&p.h(k, j), p.h.row_stride, size);
        Segment of_t(&p.t(k, j), p.t.row_stride, j >= k + size ? size : 0);
        of_h.turn(turns), of_t.turn(turns);
      }
    }
    team.sync();

    if (const int slot = (team.rank << bits) / team.size; slot < slots) {
      const int k = row_of(slot), size = smaller(kBulgeRows, block.last + 1 - k);
      const Share share{team.rank & (threads - 1), threads};
      const Turns turns = chain.of_columns[slot];
      XL_SHARE_OUT(i, share, reach.first, smaller(k + kBulgeRows, block.last) + 1) {
        Segment of_h(&p.h(i, k), p.h.column_stride, size);
        Segment of_t(&p.t(i, k), p.t.column_stride, i < k ? size : 0);
        of_h.turn(turns), of_t.turn(turns);
      }
      if (p.has_right) turn_basis(share, p.z, p.basis_lines, k, size, turns);
      if (p.has_left)
        turn_basis(share, p.qh.transposed(), p.basis_lines, k, size, chain.of_rows[slot]);
    }
    team.sync();
  }
}
