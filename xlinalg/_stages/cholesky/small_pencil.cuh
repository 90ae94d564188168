// Reduces Hermitian pencils of type TYPE and order n <= CAPACITY <= 32 to standard problems, and
// restores their vectors (xPOTRF, xHEGST, and xTRSM or xTRMM).
//
// In:  a and b, of which the `lower` or the upper triangle is read.
// Out: the standard problem's lower triangle, a verdict on each b, and the vectors in place.
//
// Who: TEAM lanes for each matrix, a lane for each row or vector.
// Between the kernels, `factors` holds a `Factor` for each matrix, or with `shared` one for all.
// Shared memory: a `Factor` for each team, and in `reduce` also CAPACITY * (CAPACITY + 1) scalars.
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/status.cuh"
#include "_stages/cholesky/cholesky.cuh"
#include "_stages/cholesky/pencil_operands.cuh"

using Cholesky = Factor<Scalar, CAPACITY>;
constexpr int kTeams = THREADS / TEAM;

// Teams past the end of the stack repeat its last matrix with their warp, and are not `active`.
struct Member {
  const Lanes<TEAM, true> team;
  const int slot = threadIdx.x / TEAM;
  const Cholesky l;
  long long matrix = 1LL * blockIdx.x * kTeams + slot;
  bool active;

  XL_INLINE Member(long long batch, int n)
      : l{shared_memory<Scalar>() + slot * Cholesky::kScalars, n}, active(matrix < batch) {
    if (!active) matrix = batch - 1;
  }
  XL_INLINE void load_factor(const Scalar* factors, bool shared) const {
    if (!shared) factors += matrix * Cholesky::kScalars;
#pragma unroll
    for (int i = 0; i < Cholesky::kScalars; i += TEAM)
      if (i + team.rank < Cholesky::kScalars) l.data[i + team.rank] = factors[i + team.rank];
    team.sync();
  }
};

XL_KERNEL(THREADS)
factor(long long batch, int n, Scalar* factors, const Scalar* __restrict__ b, int lower,
       Status* verdicts) {
  const Member own(batch, n);
  const GivenMatrix given(b, own.matrix, n, lower);
  Scalar row[CAPACITY];
  bool finite = true;
#pragma unroll
  for (int j = 0; j < CAPACITY; ++j) {
    row[j] = j <= own.team.rank ? given(own.team.rank, j) : Real(0);
    finite &= is_finite(row[j]);
  }
  finite = !own.team.any(!finite);
  const bool definite = own.l.compute(own.team, row);
  if (!own.active) return;
  XL_SHARE_OUT(i, own.team, 0, Cholesky::kScalars)
    factors[own.matrix * Cholesky::kScalars + i] = own.l.data[i];
  if (own.team.rank == 0)
    verdicts[own.matrix] = !finite ? kNotFinite : definite ? kSolved : kNotPositiveDefinite;
}

// With G = inv(L)^H or L, the result is G^H A G = (A G)^H G: the same step twice.
XL_KERNEL(THREADS)
reduce(long long batch, int n, const Scalar* __restrict__ factors, int shared,
       const Scalar* __restrict__ a, int lower, Scalar* reduced) {
  const Member own(batch, n);
  const int i = own.team.rank;
  const GivenMatrix given(a, own.matrix, n, lower);
  Scalar* const squares = shared_memory<Scalar>() + kTeams * Cholesky::kScalars;
  const Matrix<Scalar> staged{squares + own.slot * CAPACITY * (CAPACITY + 1), CAPACITY + 1};
  Scalar row[CAPACITY];
#pragma unroll
  for (int j = 0; j < CAPACITY; ++j) row[j] = given(i, j);
  own.load_factor(factors, shared);

#pragma unroll 1
  for (int side = 0; side < 2; ++side) {
    if (TYPE == 1) own.l.solve_row(row);
    else own.l.multiply_row(row);
    if (side == 1) break;
#pragma unroll
    for (int j = 0; j < CAPACITY; ++j)
      if (i < CAPACITY) staged(j, i) = conj(row[j]);
    own.team.sync();
#pragma unroll
    for (int j = 0; j < CAPACITY; ++j) row[j] = staged(smaller(i, CAPACITY - 1), j);
  }
  reduced += own.matrix * n * n;
#pragma unroll
  for (int j = 0; j < CAPACITY; ++j)
    if (own.active && i < n && j < n) reduced[j * n + i] = conj(row[j]);
}

// In place, on `count` columns.
XL_KERNEL(THREADS)
restore(long long batch, int n, const Scalar* __restrict__ factors, int shared, Scalar* vectors,
        int count) {
  const Member own(batch, n);
  const bool has_column = own.active && own.team.rank < count;
  vectors += own.matrix * n * count + own.team.rank;
  Scalar column[CAPACITY];
#pragma unroll
  for (int i = 0; i < CAPACITY; ++i) column[i] = has_column && i < n ? vectors[i * count] : Real(0);
  own.load_factor(factors, shared);
  if (TYPE == 3) own.l.multiply_column(column);
  else own.l.solve_column(column);
#pragma unroll
  for (int i = 0; i < CAPACITY; ++i)
    if (has_column && i < n) vectors[i * count] = column[i];
}
