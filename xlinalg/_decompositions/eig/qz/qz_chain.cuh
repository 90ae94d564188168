// A QZ sweep in which a chain of bulges, as close together as can be, goes down an unreduced block.
//
// In:  a window of a Hessenberg-triangular pencil with both its bases, and each bulge's shifts. A
//      real block has at least 3 rows.
// Out: the same form, but for the bulges that are still under way.
// The whole team calls. All must be synced on entry, and is synced on exit.
//
// A step moves every bulge by one row, in three phases. One thread for each bulge makes its
// rotations, from a column of h and a diagonal block of t; all turn the rows; all turn the columns.
#pragma once
#include "_decompositions/eig/qz/qz_bulge.cuh"

template <int kBulges>
struct Chain {
  BulgeShifts shifts[kBulges];
  Turns of_rows[kBulges], of_columns[kBulges];
};

// In step `time` of a sweep, bulge b is at row block.first + time - kBulgeRows * b.
XL_INLINE Span steps_of_sweep(Span block, int bulges) {
  return {0, block.last - block.first + kBulgeRows * (bulges - 1) - 1};
}

// `p` need only hold the rows and columns that these steps touch, so `block` may reach beyond it.
template <int kBulges, class Team>
XL_INLINE void advance_chain(const Team& team, const Pencil& p, Span block, Chain<kBulges>& chain,
                             int bulges, Span steps, Real floor) {
  static_assert(kBulges <= Team::size, "each bulge needs a thread");
  const int length = block.last - block.first;
  for (int time = steps.first; time <= steps.last; ++time) {
    // Slot s holds bulge `oldest + s`. The team is cut into 2^bits shares, one for each slot.
    const int oldest = time < length ? 0 : (time - length) / kBulgeRows + 1;
    const int slots = smaller(bulges - 1, time / kBulgeRows) + 1 - oldest;
    const int bits = slots > 1 ? 32 - __clz(slots - 1) : 0, threads = team.size >> bits;
    const auto row_of = [&](int slot) { return block.first + time - kBulgeRows * (oldest + slot); };

    if (const int slot = team.rank; slot < slots) {
      const int k = row_of(slot), size = smaller(kBulgeRows, block.last + 1 - k);
      Bulge<> bulge;
      if (k == block.first) bulge.start(p, k, chain.shifts[oldest + slot], floor);
      else bulge.load_column(p, k, size);
      bulge.make_turns(p, k, size);
      bulge.store(p, k, k == block.first, size);
      chain.of_rows[slot] = bulge.of_rows, chain.of_columns[slot] = bulge.of_columns;
    }
    team.sync();

    // Columns are contiguous, so neighbouring threads take neighbouring bulges here.
    if (const int slot = team.rank & ((1 << bits) - 1); slot < slots) {
      const int k = row_of(slot), size = smaller(kBulgeRows, block.last + 1 - k);
      const Share share{team.rank >> bits, threads};
      const Turns turns = chain.of_rows[slot];
      XL_SHARE_OUT(j, share, k, p.n) {
        Segment<> of_h(&p.h(k, j), p.h.row_stride, size);
        Segment<> of_t(&p.t(k, j), p.t.row_stride, j >= k + size ? size : 0);
        of_h.turn(turns), of_t.turn(turns);
      }
    }
    team.sync();

    if (const int slot = (team.rank << bits) / team.size; slot < slots) {
      const int k = row_of(slot), size = smaller(kBulgeRows, block.last + 1 - k);
      const Share share{team.rank & (threads - 1), threads};
      const Turns turns = chain.of_columns[slot];
      XL_SHARE_OUT(i, share, 0, smaller(k + kBulgeRows, block.last) + 1) {
        Segment<> of_h(&p.h(i, k), p.h.column_stride, size);
        Segment<> of_t(&p.t(i, k), p.t.column_stride, i < k ? size : 0);
        of_h.turn(turns), of_t.turn(turns);
      }
      const Turns of_rows = chain.of_rows[slot];
      XL_SHARE_OUT(i, share, 0, p.n) {
        Segment<> of_z(&p.z(i, k), p.z.column_stride, size),
            of_q(&p.qh(k, i), p.qh.row_stride, size);
        of_z.turn(turns), of_q.turn(of_rows);
      }
    }
    team.sync();
  }
}
