// The SVD by Jacobi's method between two QR factorizations. Let B be A, or A^H if A is wide:
//
//   B P = Q R        with pivoting, which leaves a square problem that converges in few sweeps
//                    at any condition number (Drmac and Veselic, 2008)
//   R^H J = X        by rotations, until the columns of X are orthogonal
//   X P' = W S       with pivoting again, which sorts the values. W is a product of reflectors, so
//                    it is orthonormal at any rank.
//
// Then B = (Q J P') S (P W)^H.
//
// In:  row-major m x n matrices of at most 2^20 entries.
// Out: descending values, statuses, and unless `columns` is zero, row-major U and Vh. The longer
//      side gets that many vectors.
// Who: TEAM threads for each matrix, in groups of GROUP lanes.
// Memory: shared, 16 bytes for each warp if the team is a block, and `near_size` scalars for each
// team. `far_size` more for each matrix are global. A team has 2 k steps; X over J, in k columns
// that are `square_stride` apart; and B and a spare column for each group that makes vectors,
// `tall_stride` apart. The first 1 + NEAR of those three parts are shared.
#include "_backends/gpu/core/status.cuh"
#include "_decompositions/svd/one_sided_jacobi.cuh"

using Step = QrStep<Scalar>;
using Group = Lanes<GROUP>;
static_assert(sizeof(Step) == STEP_SCALARS * sizeof(Scalar), "the launcher counts the steps");

// With the largest entry near 2^20, the fourth power of any length that counts is a normal number.
constexpr int kTargetExponent = 20;

template <class Team>
struct SmallSvd {
  const Team team;
  const Scalar* const a;
  const int m, n, columns;
  Step* const steps;
  const Matrix<Scalar> square, tall;
  Scalar* const u;
  Real* const values;
  Scalar* const vh;
  const Group group{};
  const bool is_wide = m < n;
  const int k = smaller(m, n), rows = larger(m, n), u_columns = is_wide ? k : columns;
  Step* const sorted = steps + k;
  int exponent = 0;
  Real squares = 0;

  XL_INLINE Status solve() {
    if (!load()) return kNotFinite;
    pivoted_qr(team, group, tall, rows, k, steps);
    start_square();
    const Real negligible = abs2(Limits<Real>::eps / 128) * squares;
    if (!one_sided_jacobi(team, group, square, k, columns ? 2 * k : k, negligible))
      return kNotConverged;
    pivoted_qr(team, group, square, k, k, sorted);
    const Real tolerance = 64 * Limits<Real>::eps * rows;
    if (!(abs1(write_values() - squares) <= tolerance * squares)) return kInconsistent;
    if (!columns) return kSolved;
    write_vectors();
    return reproduces_input(tolerance * square_root(squares)) ? kSolved : kInconsistent;
  }

 private:
  // Fills `tall` with the scaled B, and returns whether it is finite.
  XL_INLINE bool load() {
    Real peak = 0;
    bool finite = true;
    XL_SHARE_OUT_UNROLLED(2, at, team, 0, m * n) {
      const Scalar entry = a[at];
      finite &= is_finite(entry), peak = larger(peak, max_part(entry));
    }
    if (team.any(!finite)) return false;
    exponent = kTargetExponent - exponent_of(team.max(peak));
    XL_SHARE_OUT_UNROLLED(2, at, team, 0, m * n) {
      const Scalar entry = times_power_of_two(a[at], exponent);
      const int i = at / n, j = at - i * n;
      (is_wide ? tall(j, i) : tall(i, j)) = is_wide ? conj(entry) : entry;
      squares += abs2(entry);
    }
    squares = team.sum(squares);
    team.sync();
    return true;
  }

  // R^H, over the identity.
  XL_INLINE void start_square() const {
    XL_SHARE_AMONG_GROUPS(j, team, group, 0, k)
    XL_OWN_ROWS(i, group, 0, k) {
      square(i, j) = i > j ? conj(tall(j, steps[i].column)) : Scalar(i == j ? steps[j].size : 0);
      if (columns) square(k + i, j) = Scalar(i == j);
    }
    team.sync();
  }

  // Returns the sum of their squares. Rounding may have left equal values out of order.
  XL_INLINE Real write_values() const {
    Real sum = 0;
    XL_SHARE_OUT(j, team, 0, k) {
      Real value = abs1(sorted[j].size);
      sum += abs2(value);
#pragma unroll 1
      for (int i = 0; i < j; ++i) value = smaller(value, abs1(sorted[i].size));
      values[j] = times_power_of_two(value, -exponent);
    }
    return team.sum(sum);
  }

  // Entry i of vector j on one side of A.
  XL_INLINE void write(bool is_left, int i, int j, Scalar entry) const {
    if (is_left) u[i * u_columns + j] = entry;
    else vh[j * n + i] = conj(entry);
  }

  XL_INLINE void write_vectors() const {
    XL_SHARE_AMONG_GROUPS(j, team, group, 0, columns) {
      Scalar* const x = &tall(0, k + team.rank / GROUP);
      XL_OWN_ROWS(i, group, 0, rows)
      x[i] = j < k && i < k ? square(k + i, sorted[j].column) : Scalar(i == j);
      multiply_by_q(group, tall, rows, steps, k, x);
      XL_OWN_ROWS(i, group, 0, rows) write(!is_wide, i, j, x[i]);
      if (j >= k) continue;
      XL_OWN_ROWS(i, group, 0, k) x[i] = Scalar(i != j ? 0 : sorted[j].size < 0 ? -1 : 1);
      multiply_by_q(group, square, k, sorted, j + 1, x);
      XL_OWN_ROWS(i, group, 0, k) write(is_wide, steps[i].column, j, x[i]);
    }
    team.sync();
  }

  // Whether A V = U S holds for the sum of the k columns, as they stand in the results.
  XL_INLINE bool reproduces_input(Real tolerance) const {
    Scalar* const sum_of_v = tall.data;
    XL_SHARE_OUT(i, team, 0, n) {
      Scalar sum = Scalar(0);
#pragma unroll 2
      for (int j = 0; j < k; ++j) sum += conj(vh[j * n + i]);
      sum_of_v[i] = sum;
    }
    team.sync();
    bool holds = true;
    XL_SHARE_AMONG_GROUPS(i, team, group, 0, m) {
      Scalar miss = Scalar(0);
      XL_OWN_ROWS(j, group, 0, n)
      miss = multiply_add(times_power_of_two(a[i * n + j], exponent), sum_of_v[j], miss);
      XL_OWN_ROWS(j, group, 0, k) miss -= u[i * u_columns + j] * abs1(sorted[j].size);
      holds &= abs1(group.sum(miss)) <= tolerance;
    }
    return !team.any(!holds);
  }
};

// The second bound allows 128 registers. Left to itself, ptxas spills to stay near 64.
XL_KERNEL(THREADS, 512 / THREADS)
small_svd(const Scalar* a, long long batch, int m, int n, int columns, int square_stride,
          int tall_stride, int near_size, Scalar* far, int far_size, Scalar* u, Real* values,
          Scalar* vh, Status* status) {
  const long long matrix = (long long)blockIdx.x * (THREADS / TEAM) + threadIdx.x / TEAM;
  if (matrix >= batch) return;
#if TEAM == THREADS
  using Team = Block<THREADS>;
  const Team team{shared_memory<char>()};
  Scalar* const near = shared_memory<Scalar>() + 16 * Team::warps / sizeof(Scalar);
#else
  using Team = Lanes<TEAM>;
  const Team team;
  Scalar* const near = shared_memory<Scalar>() + threadIdx.x / TEAM * near_size;
#endif
  const int k = smaller(m, n), u_size = m * (m < n ? k : columns);
  far += matrix * far_size;
  Scalar* const square = NEAR >= 1 ? near + 2 * k * STEP_SCALARS : far;
  Scalar* const tall = NEAR == 1 ? far : square + k * square_stride;
  SmallSvd<Team> svd{team,
                     a + matrix * m * n,
                     m,
                     n,
                     columns,
                     reinterpret_cast<Step*>(near),
                     {square, 1, square_stride},
                     {tall, 1, tall_stride},
                     u + matrix * u_size,
                     values + matrix * k,
                     vh + matrix * n * (m < n ? columns : k)};
  const Status outcome = svd.solve();
  if (team.rank == 0) status[matrix] = outcome;
}
