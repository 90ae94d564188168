// Reduction to Hessenberg-triangular form, with the rotations of LAPACK's xGGHRD in another order.
//
// In:  a pencil whose t is triangular, and room for n rotations.
// Out: h is upper Hessenberg, and t is triangular again.
// The whole team calls. All must be synced on entry, and is synced on exit.
//
// The rotations that clear a column of h depend on that column alone. So all are found first, and
// a thread takes a whole line through them, reading and writing each entry once.
#pragma once
#include "_decompositions/eig/qz/qz_pencil.cuh"

// Applies turns[i] to entries i and i + 1 of a line, for i from `high` down to `low`.
// It loads kAhead at once, since the compiler moves no load above a store that might alias it.
template <int kAhead = 4>
XL_INLINE void turn_line(Scalar* line, int stride, const Turn* turns, int high, int low) {
  Scalar carried = line[(high + 1) * stride];
#pragma unroll 1
  for (int i = high; i >= low; i -= kAhead) {
    Scalar entries[kAhead];
#pragma unroll
    for (int d = 0; d < kAhead; ++d) entries[d] = line[larger(i - d, low) * stride];
#pragma unroll
    for (int d = 0; d < kAhead; ++d) {
      if (i - d < low) break;
      turns[i - d].apply(entries[d], carried);
      line[(i - d + 1) * stride] = carried;
      carried = entries[d];
    }
  }
  line[low * stride] = carried;
}

// Clears column j of h below the subdiagonal, which gives t a subdiagonal from column j + 1 on.
template <class Team>
XL_INLINE void clear_column(const Team& team, const Pencil& p, int j, Turn* turns) {
  const int high = p.core.last - 1, low = j + 1;
  if (team.rank == 0) {
    Scalar below = p.h(high + 1, j), next = p.h(high, j);
#pragma unroll 1
    for (int i = high; i >= low; --i) {
      Scalar entry = next;
      next = p.h(i - 1, j);
      const Turn turn = turns[i] = turn_clearing_second(entry, below);
      turn.apply(entry, below);
      below = entry;
    }
    p.h(low, j) = below;
  }
  team.sync();
  XL_SHARE_OUT(i, team, low + 1, high + 2) p.h(i, j) = Scalar(0);
  const int width = p.reach(p.core).last - j;
  XL_SHARE_OUT(line, team, 0, 2 * width) {
    const bool is_of_h = line < width;
    const int column = low + (is_of_h ? line : line - width);
    turn_line(is_of_h ? &p.h(0, column) : &p.t(0, column), p.h.row_stride, turns,
              is_of_h ? high : smaller(column, high), low);
  }
  if (p.has_left)
    XL_SHARE_OUT(column, team, p.basis_lines.first, p.basis_lines.last + 1)
      turn_line(&p.qh(0, column), p.qh.row_stride, turns, high, low);
  team.sync();
}

// Clears t's subdiagonal from column `low` on, by rotations of columns.
template <class Team>
XL_INLINE void restore_triangle(const Team& team, const Pencil& p, int low, Turn* turns) {
  const int high = p.core.last - 1;
  // A row stays with one thread, which makes the rotation that clears it. One barrier then serves.
  for (int i = high; i >= low; --i) {
    if ((i + 1 - low) % team.size == team.rank) {
      Scalar beside = p.t(i + 1, i), diagonal = p.t(i + 1, i + 1);
      const Turn turn = turns[i] = turn_clearing_first(beside, diagonal);
      turn.apply(beside, diagonal);
      p.t(i + 1, i) = Scalar(0), p.t(i + 1, i + 1) = diagonal;
    }
    team.sync();
    const Turn turn = turns[i];
    XL_SHARE_OUT(row, team, low, i + 1) {
      Scalar x = p.t(row, i), y = p.t(row, i + 1);
      turn.apply(x, y);
      p.t(row, i) = x, p.t(row, i + 1) = y;
    }
  }
  const int top = p.reach(p.core).first, height = p.core.last + 1 - top;
  XL_SHARE_OUT(line, team, 0, height + low - top)
    turn_line(line < height ? &p.h(top + line, 0) : &p.t(top + line - height, 0), p.h.column_stride,
              turns, high, low);
  if (p.has_right)
    XL_SHARE_OUT(row, team, p.basis_lines.first, p.basis_lines.last + 1)
      turn_line(&p.z(row, 0), p.z.column_stride, turns, high, low);
  team.sync();
}

template <class Team>
XL_INLINE void reduce_to_hessenberg_triangular(const Team& team, const Pencil& p, Turn* turns) {
  for (int j = p.core.first; j < p.core.last - 1; ++j) {
    clear_column(team, p, j, turns);
    restore_triangle(team, p, j + 1, turns);
  }
}
