// The Hermitian eigenproblem of order n <= CAPACITY <= 32, in three kernels, since each stage wants
// the threads arranged in its own way.
//
// In:  row-major matrices, of which the `lower` or the upper triangle is read.
// Out: values first..first + count - 1, ascending, with QL_ROWS their vectors, and statuses.
// Who: TEAM lanes for each matrix; in `iterate`, a thread for every QL_ROWS rows.
//
// Between them, a matrix's `tridiagonals` are 2n + 2 reals: the diagonal, the n - 1 entries below
// it, the exponent that the matrix was scaled by, and its PowerSums. Its `reflectors` are
// n (n - 1) / 2 scalars. The tridiagonal's eigenvectors wait in `vectors`, as rows of reals.
#include "_backends/gpu/core/invariants.cuh"
#include "_stages/back_transform/back_transform.cuh"
#include "_stages/hermitian/ordering.cuh"
#include "_stages/hermitian/triangle.cuh"
#include "_decompositions/eigh/tridiagonal_ql.cuh"
#include "_stages/tridiagonalize/tridiagonalize.cuh"

// Which matrix a team has, and its shared memory. Spare teams repeat the last matrix, to stay in
// step with their warp, and write nothing.
template <int Width>
struct Assignment {
  long long matrix;
  bool spare;
  Scalar* scratch;

  XL_INLINE Assignment(long long batch, long long block) {
    const long long team = block * (THREADS / Width) + threadIdx.x / Width;
    matrix = smaller(team, batch - 1);
    spare = team >= batch;
    scratch = shared_memory<Scalar>() + threadIdx.x / Width * TEAM_SCRATCH;
  }
};
constexpr int kPaddedRow = CAPACITY + 1;
static_assert(TEAM_SCRATCH >= CAPACITY * kPaddedRow && TEAM_SCRATCH % 4 == 0);

XL_KERNEL(THREADS)
reduce(const Scalar* __restrict__ a, long long batch, int n, int lower, Real* tridiagonals,
       Scalar* reflectors, Status* status) {
  constexpr int kWidth = TEAM / REDUCE_ROWS;
  const Lanes<kWidth, true> team;
  const Assignment<kWidth> own(batch, blockIdx.x);
  const auto for_each_entry = [&](auto visit) {
#pragma unroll
    for (int k = 0; k < REDUCE_ROWS * CAPACITY; ++k)
      visit(k % REDUCE_ROWS, team.rank + k % REDUCE_ROWS * kWidth, k / REDUCE_ROWS);
  };
  a += own.matrix * n * n;
  for_each_entry([&](int, int i, int j) {
    if (i < n && j < n && (lower ? j >= i : j <= i)) own.scratch[j * kPaddedRow + i] = a[j * n + i];
  });
  team.sync();

  Scalar rows[REDUCE_ROWS][CAPACITY];
  Real peak = 0;
  bool finite = true;
  for_each_entry([&](int r, int i, int j) {
    rows[r][j] = i < n && j < n ? hermitian_entry<Scalar>({own.scratch, kPaddedRow}, lower, i, j)
                                : Scalar(0);
    finite &= is_finite(rows[r][j]);
    peak = larger(peak, max_part(rows[r][j]));
  });
  finite = !team.any(!finite);
  const int exponent = scaling_exponent(team.max(peak));
  PowerSums<Real> given;
  for_each_entry([&](int r, int i, int j) {
    const Scalar entry = rows[r][j] =
        finite ? rows[r][j] * power_of_two<Real>(exponent) : Scalar(0);
    given.second = multiply_add(real(entry), real(entry), given.second);
    if (XL_COMPLEX) given.second = multiply_add(imag(entry), imag(entry), given.second);
    if (j == 0 && i < n)
      given.first += real(own.scratch[i * kPaddedRow + i]) * power_of_two<Real>(exponent);
  });
  given = given.summed(team);
  tridiagonals += own.matrix * (2 * n + 2);
  if (team.rank == 0 && !own.spare)
    tridiagonals[2 * n] = given.first, tridiagonals[2 * n + 1] = given.second;
  team.sync();

  reflectors = reflectors && !own.spare ? reflectors + own.matrix * (n * (n - 1) / 2) : nullptr;
  TridiagonalRow<Real> results[REDUCE_ROWS] = {};
  tridiagonalize(team, rows, n, own.scratch, reflectors, results);
  if (own.spare) return;
  if (team.rank == 0) status[own.matrix] = finite ? kSolved : kNotFinite;
#pragma unroll
  for (int r = 0; r < REDUCE_ROWS; ++r) {
    const int i = team.rank + r * kWidth;
    if (i >= n) return;
    tridiagonals[i] = results[r].diagonal;
    tridiagonals[n + i] = i < n - 1 ? results[r].below : Real(exponent);
  }
}

// Gives eigenvalues first..first + count - 1. Each thread rotates Rows rows of their vectors.
// Shared memory: 2 * CAPACITY reals for each thread.
template <int Rows>
XL_INLINE void diagonalize(const Real* tridiagonals, long long batch, int n, int first, int count,
                           Real* values, Scalar* vectors, Status* status) {
  constexpr int kSharers = Rows ? (CAPACITY + Rows - 1) / larger(Rows, 1) : 1;
  constexpr int kMatrices = QL_THREADS / kSharers;
  const int first_row = threadIdx.x % kSharers;
  const long long assigned = (long long)blockIdx.x * kMatrices + threadIdx.x / kSharers;
  // Spare threads repeat a matrix, to reach the barrier, and write nothing.
  const bool spare = assigned >= batch || threadIdx.x >= kMatrices * kSharers;
  const long long matrix = smaller(assigned, batch - 1);
  tridiagonals += matrix * (2 * n + 2);
  const Tridiagonal<Real> t{
      {shared_memory<Real>() + threadIdx.x, CAPACITY * QL_THREADS, QL_THREADS}, n};
  // Upside down: the reduction leaves the weakest couplings last, and QL converges at the top.
#pragma unroll 8
  for (int i = 0; i < n; ++i)
    t.d(i) = tridiagonals[n - 1 - i], t.e(i) = tridiagonals[2 * n - 2 - i];
  const Real unscale = power_of_two<Real>(-int(tridiagonals[2 * n - 1]));

  Real z[larger(Rows, 1)][CAPACITY];
#pragma unroll
  for (int k = 0; k < Rows * CAPACITY; ++k)
    z[k / CAPACITY][k % CAPACITY] = first_row + k / CAPACITY * kSharers == n - 1 - k % CAPACITY;
  const bool converged = tridiagonal_ql<CAPACITY>(t, [&](int i, Rotation<Real> rotation) {
#pragma unroll
    for (int r = 0; r < Rows; ++r) rotation.apply(z[r][i + 1], z[r][i]);
  });
  if (first_row == 0 && !spare) {
    PowerSums<Real> spectrum;
#pragma unroll 4
    for (int j = 0; j < n; ++j) spectrum.add(t.d(j));
    const Status outcome =
        hermitian_status(converged, n, {tridiagonals[2 * n], tridiagonals[2 * n + 1]}, spectrum);
    if (outcome != kSolved && status[matrix] == kSolved) status[matrix] = outcome;
  }

  // Each sharer finds some of the places, and leaves them where its e was.
  for (int j = first_row; j < n; j += kSharers) {
    const int place = ascending_place(t.storage, n, j) - first;
    const bool wanted = !spare && place >= 0 && place < count;
    if (wanted) values[matrix * count + place] = t.d(j) * unscale;
    t.e(j) = wanted ? place : -1;
  }
  if constexpr (Rows > 0) {
    __syncthreads();
    Real* const rows = reinterpret_cast<Real*>(vectors + matrix * n * count) + first_row;
#pragma unroll
    for (int j = 0; j < CAPACITY; ++j) {
      const int place = j < n && !spare ? int((&t.e(j))[j % kSharers - first_row]) : -1;
#pragma unroll
      for (int r = 0; r < Rows; ++r)
        if (place >= 0 && first_row + r * kSharers < n) rows[place * n + r * kSharers] = z[r][j];
    }
  }
}

XL_KERNEL(QL_THREADS, 1)
iterate(const Real* tridiagonals, long long batch, int n, int first, int count, Real* values,
        Scalar* vectors, Status* status) {
  diagonalize<QL_ROWS>(tridiagonals, batch, n, first, count, values, vectors, status);
}

XL_KERNEL(THREADS)
transform(const Scalar* __restrict__ reflectors, long long batch, int n, int count,
          Scalar* vectors) {
  const Lanes<TEAM, true> team;
  // Backwards, since the vectors written last are still in the cache.
  const Assignment<TEAM> own(batch, gridDim.x - 1 - blockIdx.x);
  const int lane = team.rank;
  vectors += own.matrix * n * count;
  reflectors += own.matrix * (n * (n - 1) / 2);

  // Asked for first, so that both waits for memory overlap.
  Scalar entries[CAPACITY - 1];
#pragma unroll
  for (int k = 0; k < CAPACITY - 1; ++k)
    entries[k] =
        lane > k && lane < n ? reflectors[packed_reflector_start(n, k) + lane - k - 1] : Scalar(0);

  const Matrix<Real> staged{reinterpret_cast<Real*>(own.scratch), kPaddedRow};
  const bool active = !own.spare && lane < count;
#pragma unroll
  for (int j = 0; j < CAPACITY; ++j)
    if (!own.spare && j < count && lane < n)
      staged(j, lane) = reinterpret_cast<Real*>(vectors)[j * n + lane];
  team.sync();
  Scalar vector[CAPACITY];
#pragma unroll
  for (int i = 0; i < CAPACITY; ++i) vector[i] = active && i < n ? staged(lane, i) : Real(0);
  team.sync();

  Scalar* const taus = own.scratch + CAPACITY * CAPACITY;
#pragma unroll
  for (int k = 0; k < CAPACITY - 1; ++k) {
    if (lane < CAPACITY) own.scratch[k * CAPACITY + lane] = lane == k + 1 ? Scalar(1) : entries[k];
    if (lane == k + 1) taus[k] = entries[k];
  }
  team.sync();
  back_transform(vector, n, own.scratch, taus);
#pragma unroll
  for (int i = 0; i < CAPACITY; ++i)
    if (active && i < n) vectors[i * count + lane] = vector[i];
}
