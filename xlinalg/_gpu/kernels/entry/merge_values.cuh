// One level of divide and conquer, all but the product of eigenvectors (xLAED1 to xLAED3).
//
// In:  the eigenvalues, in any order, and eigenvectors of the 2^(level+1) pieces of each
//      tridiagonal matrix, which was torn apart at e.
// Out: the eigenvalues of the 2^level merged pieces, in place, and the records of their vectors.
//      At level 0 also `order`, the columns by ascending value, and the wanted values, unscaled.
// Who: a crew per merge, and in it a team of TEAM lanes per eigenvalue.
// Scratch: see Merge; `entries` is n times the number of matrices, rounded up to even.
#include "core/status.cuh"
#include "core/team.cuh"
#include "large_hermitian/crew.cuh"
#include "large_hermitian/deflate.cuh"
#include "large_hermitian/merge_records.cuh"

using Team = Lanes<TEAM>;

#define FOR_EACH_TEAM(i, end) for (int i = crew.thread() / TEAM; i < (end); i += crew.threads() / TEAM)

// Where values[i] stands among `size` values, ties going by index.
XL_INLINE int rank_of(const Real* values, int size, int i) {
  const Team team;
  const Real mine = values[i];
  int before = 0;
#pragma unroll 4
  XL_SHARE_OUT(j, team, 0, size) before += values[j] < mine || (values[j] == mine && j < i);
  return team.sum(before);
}

struct Merge {
  Fate* fates;
  Pole<Real>*sorted, *poles;
  Pole<Real>* refined;  // the poles with the z for which the computed roots are exact
  Root<Real>* roots;

  XL_INLINE Merge(Fate* scratch, long long entries, long long offset)
      : fates(scratch + offset), sorted(reinterpret_cast<Pole<Real>*>(scratch + entries) + offset),
        poles(sorted + entries), refined(poles + entries),
        roots(reinterpret_cast<Root<Real>*>(refined + entries)) {}

  // Gu and Eisenstat's z, but for a common factor. It makes the vectors orthogonal.
  XL_INLINE void refine(int i, int count) const {
    const Team team;
    const Pole<Real> pole = poles[i];
    Real product = 1;
#pragma unroll 4
    XL_SHARE_OUT(j, team, 0, count)
      product *= roots[j].distance_to(pole.at) * reciprocal(j == i ? 1 : pole.at - poles[j].at);
#pragma unroll
    for (int lanes = 1; lanes < TEAM; lanes *= 2) product *= team.broadcast(product, team.rank ^ lanes);
    if (team.rank == 0) refined[i] = {pole.at, with_sign_of(square_root(abs1(product)), pole.z)};
  }

  // The column that takes this position, and its eigenvalue. A group's first gets its root.
  XL_INLINE ColumnRecord column(int position, int count, Real& value) const {
    const Fate fate = fates[position];
    value = fate.value;
    if (fate.group < 0) return {0, 1, 0, position, position};
    if (fate.first != position) {
      const Real z = sorted[position].z, inverse = inverse_sqrt(abs2(fate.gathered) + abs2(z));
      return {0, -fate.gathered * inverse, z * inverse / fate.gathered, fate.first, position};
    }
    const Team team;
    const Root<Real> root = roots[fate.group];
    Real squares = 0;
#pragma unroll 4
    XL_SHARE_OUT(i, team, 0, count) {
      const Pole<Real> pole = refined[i];
      squares += abs2(pole.z * reciprocal(root.distance_to(pole.at)));
    }
    value = root.origin + root.offset;
    return {root.origin, root.offset, inverse_sqrt(team.sum(squares)), 0, -1};
  }

  XL_INLINE RowRecord row(int position) const {
    const int group = fates[position].group;
    // Any pole far from every root will do for a row without weight.
    if (group < 0) return {Real(1e30), 0, 0, position};
    const Real z = sorted[position].z;
    return {refined[group].at, refined[group].z * (z / poles[group].z), z, position};
  }
};

XL_KERNEL(THREADS) merge_values(Real* all_values, const Real* e, const Real* vectors, int n,
                                int level, RowRecord* rows, ColumnRecord* columns, int* order,
                                Fate* scratch, long long entries, Status* status,
                                const int* exponents, Real* wanted, int first_wanted,
                                int wanted_count, int crew_size, unsigned* barriers) {
  Crew crew(crew_size, barriers);
  const Team team;
  const long long matrix = crew.problem >> level;
  const int piece = crew.problem - (matrix << level), start = piece_start(n, level, piece);
  const int size = piece_start(n, level, piece + 1) - start;
  const int upper_size = piece_start(n, level + 1, 2 * piece + 1) - start;
  const long long offset = matrix * n + start;
  const Merge merge(scratch, entries, offset);
  Real* const values = all_values + offset;
  rows += offset, columns += offset, order += offset;

  // z is the upper piece's last row of vectors, and the lower piece's first.
  const Real coupling = e[offset + upper_size - 1], rho = 2 * abs1(coupling);
  const int stride = piece_size(n, level + 1);
  const Real* const lower_row = vectors + (offset + upper_size) * stride;
  FOR_EACH_TEAM(i, size) {
    constexpr Real kRootHalf = 0.70710678118654752440;
    const Real z = i < upper_size ? lower_row[i - stride] * kRootHalf
                                  : lower_row[i - upper_size] * with_sign_of(kRootHalf, coupling);
    const int position = rank_of(values, size, i);
    if (team.rank != 0) continue;
    merge.sorted[position] = {values[i], z};
    rows[i].position = position;
  }
  crew.sync();

  if (crew.rank == 0) {
    const int count = deflate(merge.sorted, size, rho, merge.poles, merge.fates);
    if (threadIdx.x == 0) order[0] = count;
  }
  crew.sync();

  const int count = order[0];
  FOR_EACH_TEAM(j, count) {
    Root<Real> root;
    if (!solve_secular(team, merge.poles, count, j, rho, root)) status[matrix] = kNotConverged;
    if (team.rank == 0) merge.roots[j] = root;
  }
  crew.sync();

  FOR_EACH_TEAM(i, count) merge.refine(i, count);
  crew.sync();

  FOR_EACH_TEAM(i, size) {
    Real value;
    const ColumnRecord column = merge.column(i, count, value);
    if (team.rank != 0) continue;
    columns[i] = column;
    values[i] = value;
    rows[i] = merge.row(rows[i].position);
  }
  if (level > 0) return;
  crew.sync();

  const Real unscale = power_of_two<Real>(-exponents[matrix]);
  FOR_EACH_TEAM(i, size) {
    const int j = rank_of(values, size, i) - first_wanted;
    if (team.rank != 0 || j < 0 || j >= wanted_count) continue;
    order[j] = i;
    wanted[matrix * wanted_count + j] = values[i] * unscale;
  }
}
