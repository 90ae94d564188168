// One QZ sweep with a lone bulge, down an unreduced block in shared memory.
//
// In:  a Hessenberg-triangular pencil, and the shifts. A real block has at least 3 rows.
// Out: the same form. The whole team calls. All must be synced on entry, and is synced on exit.
//
// Every thread makes the rotations itself, which is quicker than handing them round.
#pragma once
#include "_decompositions/eig/qz/qz_bulge.cuh"

template <int kSize, class Team>
XL_INLINE void step_alone(const Team& team, const Pencil& p, Span block, int k,
                          Bulge<kSize>& bulge) {
  const Span reach = p.reach(block);
  bulge.make_turns(p, k);
  XL_SHARE_OUT(j, team, reach.first, reach.last + 1) {
    // Outside the bulge's block, t has either a column j to turn or a row j.
    const bool is_column = j >= k;
    Segment<kSize> of_t(is_column ? &p.t(k, j) : &p.t(j, k),
                        is_column ? p.t.row_stride : p.t.column_stride,
                        is_column && j < k + kSize ? 0 : kSize);
    Segment<kSize> of_h(&p.h(k, j), p.h.row_stride, is_column ? kSize : 0);
    Segment<kSize> of_z(&p.z(j, k), p.z.column_stride, p.has_right ? kSize : 0);
    Turns for_t;
#pragma unroll
    for (int i = 0; i < kSize - 1; ++i) {
      const Turn left = bulge.of_rows.of[i], right = bulge.of_columns.of[i];
      for_t.of[i] = {is_column ? left.c : right.c, is_column ? left.s : right.s};
    }
    of_h.turn(bulge.of_rows), of_t.turn(for_t), of_z.turn(bulge.of_columns);
    if (p.has_left) Segment<kSize>(&p.qh(k, j), p.qh.row_stride).turn(bulge.of_rows);
  }
  team.sync();
  XL_SHARE_OUT(i, team, reach.first, smaller(k + kSize, block.last) + 1)
    Segment<kSize>(&p.h(i, k), p.h.column_stride).turn(bulge.of_columns);
  if (team.rank == 0) bulge.store(p, k, k == block.first);
  team.sync();
}

template <class Team>
XL_INLINE void sweep_alone(const Team& team, const Pencil& p, Span block, const BulgeShifts& shifts,
                           Real floor) {
  Bulge<> bulge;
  bulge.start(p, block.first, shifts, floor);
  team.sync();
#pragma unroll 1
  for (int k = block.first;;) {
    step_alone(team, p, block, k, bulge);
    if (++k + kDegree > block.last) break;
    bulge.load_column(p, k);
  }
  if constexpr (kDegree > 1) {
    Bulge<2> rest;
    rest.load_column(p, block.last - 1);
    step_alone(team, p, block, block.last - 1, rest);
  }
}
