// One QZ sweep with a lone bulge, down an unreduced block in shared memory.
//
// In:  a Hessenberg-triangular pencil, and the shifts. A real block has at least 3 rows.
// Out: the same form.
// Who: kWidth lanes. All the teams of a warp call together, and so stay in step; those that are not
//      `busy` only wait. All must be synced on entry, and is synced on exit.
//
// Every thread makes the rotations itself, which is quicker than handing them round.
#pragma once
#include "_decompositions/eig/qz/qz_bulge.cuh"

// What the bulge at row k turns with index j: columns of h and t from k on, and rows before it.
template <int kSize>
struct Segments {
  const Pencil& p;
  const int k, j;
  const bool exists, is_column = j >= k;
  Segment<kSize> of_h = outside(p.h, exists);
  Segment<kSize> of_t = outside(p.t, exists & (!is_column | (j >= k + kSize)));
  Segment<kSize> of_z{&p.z(j, k), p.z.column_stride, exists & p.has_right ? kSize : 0};

  XL_INLINE Segment<kSize> outside(Matrix<Scalar> m, bool wanted) const {
    return {&m(smaller(j, k), larger(j, k)), is_column ? m.row_stride : m.column_stride,
            wanted ? kSize : 0};
  }
  XL_INLINE void turn(const Bulge<kSize>& bulge) {
    Turns own;
#pragma unroll
    for (int i = 0; i < kSize - 1; ++i) {
      const Turn left = bulge.of_rows.of[i], right = bulge.of_columns.of[i];
      own.of[i] = {is_column ? left.c : right.c, is_column ? left.s : right.s};
    }
    of_h.turn(own), of_t.turn(own), of_z.turn(bulge.of_columns);
    if (exists & p.has_left) Segment<kSize>(&p.qh(k, j), p.qh.row_stride).turn(bulge.of_rows);
  }
};

template <int kWidth, int kSize>
XL_INLINE void step_alone(const Pencil& p, Span block, int k, Bulge<kSize>& bulge, bool is_busy) {
  const Lanes<kWidth, true> team;
  const Span reach = p.reach(block);
  if (is_busy) {
    // These arrive while the rotations are made.
    Segments<kSize> first{p, k, reach.first + team.rank, reach.first + team.rank <= reach.last};
    bulge.make_turns(p, k);
    first.turn(bulge);
    if constexpr (kWidth < 32)
      XL_SHARE_OUT(j, team, reach.first + kWidth, reach.last + 1)
        Segments<kSize>{p, k, j, true}.turn(bulge);
  }
  team.sync();
  if (is_busy) {
#pragma unroll
    for (int row = 0; row <= kSize; row += kWidth) {
      const int i = k + row + team.rank;
      Segment<kSize>(&p.h(i, k), p.h.column_stride, i <= smaller(k + kSize, block.last) ? kSize : 0)
          .turn(bulge.of_columns);
    }
    if (team.rank == 0) bulge.store(p, k, k == block.first);
  }
  team.sync();
}

// Whether any of the warp's teams votes yes. Each team's lanes must vote alike.
template <int kWidth>
XL_INLINE bool any_team(bool vote) {
  return kWidth == kLanes ? vote : Warp().any(vote);
}

template <int kWidth>
XL_INLINE void sweep_alone(const Pencil& p, Span block, const BulgeShifts& shifts, Real floor,
                           bool is_busy) {
  Bulge<> bulge{};
  if (is_busy) bulge.start(p, block.first, shifts, floor);
  Warp().sync();
#pragma unroll 1
  for (int k = block.first, goes_on = is_busy; any_team<kWidth>(goes_on);) {
    step_alone<kWidth>(p, block, k, bulge, goes_on);
    goes_on &= ++k + kDegree <= block.last;
    if (goes_on) bulge.load_column(p, k);
  }
  if constexpr (kDegree > 1) {
    Bulge<2> rest{};
    if (is_busy) rest.load_column(p, block.last - 1);
    step_alone<kWidth>(p, block, block.last - 1, rest, is_busy);
  }
}
