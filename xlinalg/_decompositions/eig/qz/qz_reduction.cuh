// Reduction to Hessenberg-triangular form, with the rotations of LAPACK's xGGHRD in another order.
//
// In:  a pencil of order at most kWidth * kLines, whose t is triangular. After row `last`, h is
//      Hessenberg already.
// Out: h is upper Hessenberg, and t is triangular again.
// Who: kWidth lanes. All the teams of a warp call together, with the same `last`. All must be
//      synced on entry, and is synced on exit.
//
// The rotations that clear a column of h depend on that column alone. So all of them come first,
// and a thread takes whole lines through them. Outside the core they are identities.
#pragma once
#include "_decompositions/eig/qz/qz_pencil.cuh"

// A thread's rows of a matrix, on their way through rotations of ever earlier columns.
template <int kWidth, int kLines>
class TurningRows {
 public:
  Scalar entries[kLines], carried[kLines];  // of columns i and i + 1, between `load` and `turn`

  XL_INLINE TurningRows(Matrix<Scalar> m, Span rows, int last) : m(m), rows(rows) {
    load(last);
#pragma unroll
    for (int l = 0; l < kLines; ++l) carried[l] = entries[l];
  }
  static XL_INLINE int row(int l) { return threadIdx.x % kWidth + l * kWidth; }

  XL_INLINE void load(int i) {
#pragma unroll
    for (int l = 0; l < kLines; ++l) entries[l] = has(l) ? m(row(l), i) : Scalar(0);
  }
  XL_INLINE void turn(int i, Turn turn) {
#pragma unroll
    for (int l = 0; l < kLines; ++l) turn.apply(entries[l], carried[l]);
    store(i + 1);
#pragma unroll
    for (int l = 0; l < kLines; ++l) carried[l] = entries[l];
  }
  XL_INLINE void store(int i) const {
#pragma unroll
    for (int l = 0; l < kLines; ++l)
      if (has(l)) m(row(l), i) = carried[l];
  }

 private:
  const Matrix<Scalar> m;
  const Span rows;

  XL_INLINE bool has(int l) const { return (row(l) >= rows.first) & (row(l) <= rows.last); }
};

// As `turn_clearing_second`, for entries whose squares cannot overflow.
XL_INLINE Turn quick_turn(Scalar x, Scalar y) {
  bool holds = !is_zero(y);
  const Turn usual = unscaled_turn(x, y, holds);
  return holds ? usual : turn_clearing_second(x, y);
}

// Turns the rows so as to clear column j of h, which gives t a subdiagonal from column j + 1 on.
// That column stays as it is. Returns what is left of it.
template <int kWidth, int kLines>
XL_INLINE Scalar turn_rows(const Pencil& p, int j, int last) {
  using Columns = TurningRows<kWidth, kLines>;
  const Span later{j + 1, p.n - 1};
  Columns h(p.h.transposed(), later, last), t(p.t.transposed(), later, last);
  Columns qh(p.qh.transposed(), {0, p.has_left * p.n - 1}, last);
  Scalar below = p.h(last, j), next = p.h(last - 1, j);
#pragma unroll 1
  for (int i = last - 1; i > j; --i) {
    Scalar entry = next;
    next = p.h(i - 1, j);
    h.load(i), t.load(i);
    const Turn turn = quick_turn(entry, below);
    turn.apply(entry, below);
    below = entry;
    h.turn(i, turn), t.turn(i, turn);
    if (p.has_left) qh.load(i), qh.turn(i, turn);
  }
  h.store(j + 1), t.store(j + 1), qh.store(j + 1);
  return below;
}

// Clears t's subdiagonal from column `low` on, by rotations of columns.
template <int kWidth, int kLines>
XL_INLINE void restore_triangle(const Pencil& p, int low, int last) {
  using Rows = TurningRows<kWidth, kLines>;
  const Lanes<kWidth, true> team;
  Rows h(p.h, {0, last}, last), t(p.t, {0, last}, last), z(p.z, {0, p.has_right * p.n - 1}, last);
#pragma unroll 1
  for (int i = last - 1; i >= low; --i) {
    h.load(i), t.load(i), z.load(i);
    Scalar beside = t.entries[0], diagonal = t.carried[0];
#pragma unroll
    for (int l = 1; l < kLines; ++l)
      if (i + 1 >= l * kWidth) beside = t.entries[l], diagonal = t.carried[l];
    const int owner = unsigned(i + 1) % kWidth;
    const Turn turn =
        mirrored(quick_turn(team.broadcast(diagonal, owner), team.broadcast(beside, owner)));
    h.turn(i, turn), t.turn(i, turn), z.turn(i, turn);
#pragma unroll
    for (int l = 0; l < kLines; ++l)
      if (Rows::row(l) == i + 1) t.carried[l] = Scalar(0);
  }
  h.store(low), t.store(low), z.store(low);
}

template <int kWidth, int kLines>
XL_INLINE void reduce_to_hessenberg_triangular(const Pencil& p, int last) {
  const Lanes<kWidth, true> team;
#pragma unroll 1
  for (int j = 0; j < last - 1; ++j) {
    const Scalar left = turn_rows<kWidth, kLines>(p, j, last);
    team.sync();
    XL_SHARE_OUT(i, team, j + 1, last + 1) p.h(i, j) = i == j + 1 ? left : Scalar(0);
    restore_triangle<kWidth, kLines>(p, j + 1, last);
    team.sync();
  }
}
