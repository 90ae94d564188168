// The Hermitian eigenproblem of order n <= CAPACITY <= 32, in three kernels, since each stage wants
// the threads arranged in its own way.
//
// In:  row-major matrices, of which the `lower` or the upper triangle is read.
// Out: values first..first + count - 1, ascending, with VECTORS their vectors, and statuses.
// Who: for each matrix TEAM / REDUCE_ROWS lanes, then one thread, then VECTOR_TEAM lanes.
//
// Between them, a matrix's `tridiagonals` are 2n + 2 reals: the diagonal and the n - 1 entries
// below it, at QL's scale; the exponent that took the matrix to order one; and its PowerSums there.
// Its `reflectors` are n (n - 1) / 2 scalars. For the vectors, `iterate` leaves a log, and the
// tridiagonal as it is after the logged sweeps. Unless LOGGED, a log is n^2 scalars of room for the
// tridiagonal's finished vectors. Either may lie where the matrix's vectors will.
#include "_backends/gpu/core/invariants.cuh"
#include "_stages/back_transform/back_transform.cuh"
#include "_stages/hermitian/ordering.cuh"
#include "_stages/hermitian/triangle.cuh"
#include "_decompositions/eigh/ql_log.cuh"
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
       Scalar* reflectors, int reflector_step, Status* status) {
  constexpr int kWidth = TEAM / REDUCE_ROWS;
  const Lanes<kWidth, true> team;
  const Assignment<kWidth> own(batch, blockIdx.x);
  const auto for_each_entry = [&](auto visit) {
#pragma unroll
    for (int k = 0; k < REDUCE_ROWS * CAPACITY; ++k)
      visit(k % REDUCE_ROWS, team.rank + k % REDUCE_ROWS * kWidth, k / REDUCE_ROWS);
  };
  a += own.matrix * n * n;
  // Stores under the loads' own conditions would each wait for theirs before the next is issued.
  Scalar rows[REDUCE_ROWS][CAPACITY];
  for_each_entry([&](int r, int i, int j) {
    rows[r][j] = i < n && j < n && (lower ? j >= i : j <= i) ? a[j * n + i] : Scalar(0);
  });
  for_each_entry([&](int r, int i, int j) {
    if (i < CAPACITY) own.scratch[j * kPaddedRow + i] = rows[r][j];
  });
  team.sync();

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

  reflectors = reflectors && !own.spare ? reflectors + own.matrix * reflector_step : nullptr;
  TridiagonalRow<Real> results[REDUCE_ROWS] = {};
  tridiagonalize(team, rows, n, own.scratch, reflectors, results);
  if (own.spare) return;
  if (team.rank == 0) status[own.matrix] = finite ? kSolved : kNotFinite;
#pragma unroll
  for (int r = 0; r < REDUCE_ROWS; ++r) {
    const int i = team.rank + r * kWidth;
    if (i >= n) return;
    const Real lift = power_of_two<Real>(kQlExponent);
    tridiagonals[i] = results[r].diagonal * lift;
    tridiagonals[n + i] = i < n - 1 ? results[r].below * lift : Real(exponent);
  }
}

constexpr int kSweepsPerValue = 30;

// Upside down: the reduction leaves the weakest couplings last, and QL converges at the top.
template <class Team, class Visit>
XL_INLINE void pair_entries(const Team& team, Tridiagonal<Real> t, Real* stored, bool with_e,
                            Visit visit) {
  XL_SHARE_OUT_UNROLLED(8, i, team, 0, t.n) {
    visit(t.d(i), stored[t.n - 1 - i]);
    if (with_e && i < t.n - 1) visit(t.e(i), stored[2 * t.n - 2 - i]);
  }
}

// Checks the spectrum in t.d, and calls found(place, j, value) for each wanted one.
template <class Team, class Found>
XL_INLINE Status sort_spectrum(const Team& team, Tridiagonal<Real> t, const Real* stored,
                               bool converged, int first, int count, Found found) {
  const int n = t.n;
  const Real unscale = power_of_two<Real>(-int(stored[2 * n - 1]));
  PowerSums<Real> spectrum;
  XL_SHARE_OUT(j, team, 0, n) {
    const Real value = t.d(j) * power_of_two<Real>(-kQlExponent);
    spectrum.add(value);
    const int place = ascending_place(t.storage, n, j) - first;
    if (place >= 0 && place < count) found(place, j, value * unscale);
  }
  return hermitian_status(converged, n, {stored[2 * n], stored[2 * n + 1]}, spectrum.summed(team));
}

XL_INLINE void report(Status& status, Status outcome) {
  if (outcome != kSolved && status == kSolved) status = outcome;
}

// The tridiagonal's vectors, where they take the log's place. Those that one block of `transform`
// takes are interleaved, so that a warp writes whole sectors.
XL_INLINE Matrix<Real> unlogged_vectors(void* logs, long long matrix, long long batch, int n) {
  constexpr int kRun = THREADS / VECTOR_TEAM;
  const long long first = matrix / kRun * kRun;
  const int size = smaller<long long>(kRun, batch - first);
  Real* const run = reinterpret_cast<Real*>(static_cast<Scalar*>(logs) + first * n * n);
  return {run + (matrix - first), size, size * n};
}

// Returns whether QL converged.
XL_INLINE bool find_unlogged_vectors(Tridiagonal<Real> t, int patient_sweeps,
                                     Matrix<Real> vectors) {
  Real z[CAPACITY][CAPACITY];
  const auto for_each_entry = [&](auto visit) {
#pragma unroll
    for (int k = 0; k < CAPACITY * CAPACITY; ++k) visit(k % CAPACITY, k / CAPACITY);
  };
  for_each_entry([&](int i, int j) { z[i][j] = i == t.n - 1 - j; });
  const auto rotate = [&](int, int, int top, auto& rotations) {
#pragma unroll
    for (int k = kGroup - 1; k >= 0; --k)
#pragma unroll
      for (int i = 0; i < CAPACITY; ++i)
        if (top + k < CAPACITY - 1) rotations[k].apply(z[i][top + k + 1], z[i][top + k]);
  };
  const QlProgress progress =
      tridiagonal_ql<CAPACITY, true>(t, patient_sweeps, kSweepsPerValue * t.n, rotate);
  for_each_entry([&](int i, int j) {
    if (i < t.n && j < t.n) vectors(i, j) = z[i][j];
  });
  return progress.converged;
}

// Shared memory: 2 * CAPACITY reals for each thread.
XL_KERNEL(QL_THREADS, 1)
iterate(Real* tridiagonals, long long batch, int n, void* logs, int log_room, int first, int count,
        Real* values, Status* status) {
  const long long matrix = (long long)blockIdx.x * QL_THREADS + threadIdx.x;
  if (matrix >= batch) return;
  tridiagonals += matrix * (2 * n + 2);
  const Tridiagonal<Real> t{
      {shared_memory<Real>() + threadIdx.x, CAPACITY * QL_THREADS, QL_THREADS}, n};
  pair_entries(Thread(), t, tridiagonals, true, [](Real& own, Real& stored) { own = stored; });
  if constexpr (VECTORS && !LOGGED) {
    const Matrix<Real> vectors = unlogged_vectors(logs, matrix, batch, n);
    report(status[matrix], find_unlogged_vectors(t, log_room, vectors) ? kSolved : kNotConverged);
    pair_entries(Thread(), t, tridiagonals, false, [](Real& own, Real& stored) { stored = own; });
  } else if constexpr (VECTORS) {
    const QlLog<CAPACITY> log(logs, matrix, batch, n, log_room);
    const QlProgress progress = *log.progress = record_ql<true>(t, log);
    pair_entries(Thread(), t, tridiagonals, !progress.converged,
                 [](Real& own, Real& stored) { stored = own; });
  } else {
    const QlProgress progress =
        tridiagonal_ql<CAPACITY, true>(t, log_room, kSweepsPerValue * n, [](auto&&...) {});
    const auto keep = [&](int place, int, Real value) { values[matrix * count + place] = value; };
    report(status[matrix],
           sort_spectrum(Thread(), t, tridiagonals, progress.converged, first, count, keep));
  }
}

using VectorTeam = Lanes<VECTOR_TEAM, true>;
// A lane has so many rows of the tridiagonal's vectors, and later as many of the matrix's columns.
constexpr int kShare = ceil_div(CAPACITY, VECTOR_TEAM);
constexpr int kShearCount = QlLog<CAPACITY>::kSweepsAtOnce * CAPACITY;
static_assert(TEAM_SCRATCH * sizeof(Scalar) >=
              kShearCount * sizeof(Shears) + 2 * CAPACITY * sizeof(Real));

// Spreads the packed reflectors out as back_transform wants them, with the factors behind them.
XL_INLINE void unpack_reflectors(const Scalar* __restrict__ packed, int n, Scalar* scratch) {
#pragma unroll
  for (int r = 0; r < kShare; ++r) {
    const int i = VectorTeam().rank + r * VECTOR_TEAM;
    Scalar entries[CAPACITY - 1];
#pragma unroll
    for (int k = 0; k < CAPACITY - 1; ++k) {
      const bool given = k + 1 < (r + 1) * VECTOR_TEAM && i > k && i < n;
      entries[k] = given ? packed[packed_reflector_start(n, k) + i - k - 1] : Scalar(0);
    }
#pragma unroll
    for (int k = 0; k < CAPACITY - 1; ++k) {
      if (i < CAPACITY) scratch[k * CAPACITY + i] = i == k + 1 ? Scalar(1) : entries[k];
      if (i == k + 1) scratch[CAPACITY * CAPACITY + k] = entries[k];
    }
  }
}

XL_KERNEL(THREADS, VECTOR_BLOCKS)
transform(Real* tridiagonals, long long batch, int n, void* logs, int log_room, int first,
          int count, Real* values, Status* status, const Scalar* reflectors, int reflector_step,
          Scalar* vectors) {
#if VECTORS
  const VectorTeam team;
  // Backwards, since the logs written last are still in the cache.
  const Assignment<VECTOR_TEAM> own(batch, gridDim.x - 1 - blockIdx.x);
  tridiagonals += own.matrix * (2 * n + 2);
  const QlLog<CAPACITY> log(logs, own.matrix, batch, n, log_room);
  // A spare team may not read a log that its owner is writing anew.
  QlProgress progress = own.spare || !LOGGED ? QlProgress{0, true} : *log.progress;
  Shears* const shears = reinterpret_cast<Shears*>(own.scratch);
  const Tridiagonal<Real> t{{reinterpret_cast<Real*>(shears + kShearCount), CAPACITY}, n};
  pair_entries(team, t, tridiagonals, !progress.converged,
               [](Real& own, Real& stored) { own = stored; });
  team.sync();

  Real rows[kShare][CAPACITY];
  const auto for_each_entry = [&](auto visit) {
#pragma unroll
    for (int k = 0; k < kShare * CAPACITY; ++k)
      visit(k / CAPACITY, team.rank + k / CAPACITY * VECTOR_TEAM, k % CAPACITY);
  };
  for_each_entry([&](int r, int i, int j) {
    if constexpr (LOGGED) rows[r][j] = i == n - 1 - j;
    else rows[r][j] = i < n && j < n ? unlogged_vectors(logs, own.matrix, batch, n)(i, j) : Real(0);
  });
  // The results may overwrite them.
  if constexpr (!LOGGED) __syncthreads();
  for (int most = log_room; LOGGED; most += log_room) {
    replay_ql(team, log, progress.sweeps, n, shears, rows);
    if (most >= kSweepsPerValue * n || !Warp().any(!progress.converged)) break;
    // The few matrices that need more than the log holds fill it again.
    progress.sweeps = 0;
    if (team.rank == 0 && !progress.converged) progress = record_ql<false>(t, log);
    team.sync();
    progress = {team.broadcast(progress.sweeps, 0), bool(team.broadcast(+progress.converged, 0))};
  }

  // NaN leaves places out, so each starts with some vector.
  int* const order = reinterpret_cast<int*>(shears);
  XL_SHARE_OUT(place, team, 0, CAPACITY) order[place] = 0;
  team.sync();
  const Status outcome = sort_spectrum(team, t, tridiagonals, progress.converged, first, count,
                                       [&](int place, int j, Real value) {
                                         order[place] = j;
                                         if (!own.spare) values[own.matrix * count + place] = value;
                                       });
  if (team.rank == 0 && !own.spare) report(status[own.matrix], outcome);
  team.sync();
  int sources[kShare];
#pragma unroll
  for (int r = 0; r < kShare; ++r)
    sources[r] = order[smaller(team.rank + r * VECTOR_TEAM, CAPACITY - 1)];
  team.sync();

  const Matrix<Real> staged{reinterpret_cast<Real*>(own.scratch), kPaddedRow};
  for_each_entry([&](int r, int i, int j) {
    if (i < CAPACITY) staged(j, i) = rows[r][j];
  });
  team.sync();
  Scalar columns[kShare][CAPACITY];
  for_each_entry([&](int r, int, int i) { columns[r][i] = staged(sources[r], i); });
  team.sync();

  unpack_reflectors(reflectors + own.matrix * reflector_step, n, own.scratch);
  team.sync();
  back_transform(columns, n, own.scratch, own.scratch + CAPACITY * CAPACITY);
  vectors += own.matrix * n * count;
  for_each_entry([&](int r, int j, int i) {
    if (!own.spare && i < n && j < count) vectors[i * count + j] = columns[r][i];
  });
#endif
}
