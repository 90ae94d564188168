// Turns a tridiagonal matrix's eigenvectors into the original's, a reflector at a time (xUNM2L).
//
// In:  the reflectors that the reduction left in `matrices` and `tau`; row-major n x count vectors,
//      with n - 1 <= TEAM * PACKS * (scalars in a pack).
// Out: H_{n-1} ... H_1 times the vectors, in place.
// Who: a team of TEAM lanes keeps COLUMNS columns in registers, their rows dealt out in packs.
// Scratch: STAGED reflectors and their tau in shared memory.
#include "_backends/gpu/core/pack.cuh"
#include "_stages/hermitian/wanted.cuh"

constexpr int kPack = Pack<Scalar>::kSize, kBand = TEAM * kPack, kRows = PACKS * kBand;
static_assert(kBand % STAGED == 0, "a band holds whole stages");

struct Columns {
  Pack<Scalar> z[COLUMNS][PACKS];

  // Applies a reflector that ends within the first Bands bands of rows.
  template <int Bands>
  XL_INLINE void reflect(const Scalar* reflector, Scalar tau) {
    const Lanes<TEAM, true> team;
    Pack<Scalar> v[Bands];
    Scalar dots[COLUMNS] = {};
#pragma unroll
    for (int q = 0; q < Bands; ++q) {
      v[q] = pack_at(reflector + q * kBand + team.rank * kPack);
#pragma unroll
      for (int e = 0; e < kPack; ++e)
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c)
          dots[c] = multiply_add(conj(v[q].at[e]), z[c][q].at[e], dots[c]);
    }
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) dots[c] = -tau * team.sum(dots[c]);
#pragma unroll
    for (int q = 0; q < Bands; ++q)
#pragma unroll
      for (int e = 0; e < kPack; ++e)
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c)
          z[c][q].at[e] = multiply_add(v[q].at[e], dots[c], z[c][q].at[e]);
  }

  // Applies the reflectors that end in band Bands - 1 or later. Reflector k has k rows.
  template <int Bands>
  XL_INLINE void reflect_from(const Scalar* a, int ld, const Scalar* tau, int n) {
    constexpr int kLength = Bands * kBand;
    Scalar *const staged = shared_memory<Scalar>(), *const staged_tau = staged + STAGED * kRows;
    for (int first = kLength - kBand + 1; first <= kLength && first < n; first += STAGED) {
      const int count = smaller(STAGED, n - first);
      __syncthreads();
#pragma unroll 4
      for (int i = threadIdx.x * kPack; i < count * kLength; i += blockDim.x * kPack) {
        const int k = first + i / kLength, row = i % kLength;
        Pack<Scalar> pack = {};
        if (row < k) pack = pack_at(a + k * ld + row);
#pragma unroll
        for (int e = 1; e < kPack; ++e)
          if (row + e >= k) pack.at[e] = Real(0);
        pack_at(staged + i) = pack;
      }
      if (int(threadIdx.x) < count) staged_tau[threadIdx.x] = tau[first + threadIdx.x];
      __syncthreads();
#pragma unroll 1
      for (int i = 0; i < count; ++i) reflect<Bands>(staged + i * kLength, staged_tau[i]);
    }
    if constexpr (Bands < PACKS) reflect_from<Bands + 1>(a, ld, tau, n);
  }

  // Calls visit(register, address) for each entry that exists. No reflector reaches the last row.
  template <class Visit>
  XL_INLINE void for_each(Scalar* vectors, int n, int count, int first_column, Visit visit) {
#pragma unroll
    for (int q = 0; q < PACKS; ++q)
#pragma unroll
      for (int e = 0; e < kPack; ++e) {
        const int row = q * kBand + threadIdx.x % TEAM * kPack + e;
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
          const int column = first_column + c * (kLanes / TEAM);
          if (row < n - 1 && column < count) visit(z[c][q].at[e], vectors[row * count + column]);
        }
      }
  }
};

XL_KERNEL(THREADS, BLOCKS)
reflect_columns(const Scalar* matrices, int ld, int n, const Scalar* tau, Scalar* vectors,
                int count, INTERVAL_PARAMETERS) {
  constexpr int kWarpColumns = kLanes / TEAM * COLUMNS;
  const int block_columns = blockDim.x / TEAM * COLUMNS;
  const int blocks = ceil_div(count, block_columns);
  const long long matrix = blockIdx.x / blocks;
  const int block_first = blockIdx.x % blocks * block_columns;
  if (are_unwanted(matrix, count, block_first, block_columns, INTERVAL_ARGUMENTS)) return;
  const int first_column =
      block_first + threadIdx.x / kLanes * kWarpColumns + threadIdx.x % kLanes / TEAM;
  vectors += matrix * n * count;
  Columns columns = {};
  columns.for_each(vectors, n, count, first_column,
                   [](Scalar& held, Scalar& stored) { held = stored; });
  columns.reflect_from<1>(matrices + matrix * n * ld, ld, tau + matrix * n, n);
  // Read afresh, or the compiler keeps every entry's address in a register all the way.
  const volatile int count_again = count, n_again = n;
  columns.for_each(vectors, n_again, count_again, first_column,
                   [](Scalar& held, Scalar& stored) { stored = held; });
}
