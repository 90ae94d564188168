// Turns a bidiagonal matrix's vectors on one side into the input's, a reflector at a time (xUNM2R).
//
// In:  k reflectors of `rows` entries, `ld` apart and padded with zeros, and k x k `vectors`.
// Out: the first `count` columns of H_0 ... H_{k-1} diag(vectors, I), row-major or transposed.
// Who: a team of TEAM lanes keeps COLUMNS columns in registers, each lane PACKS packs of each.
#include "_backends/gpu/core/pack.cuh"
#include "_decompositions/svd/bidiagonal/starting_vectors.cuh"

constexpr int kPack = Pack<Scalar>::kSize, kBand = TEAM * kPack;

struct HeldColumns {
  const Lanes<TEAM, true> team;
  Pack<Scalar> z[COLUMNS][PACKS];

  // Applies the reflectors that start in this band of rows or an earlier one, from the last.
  template <int Band>
  XL_INLINE void reflect(const Scalar* __restrict__ reflectors, const Scalar* __restrict__ taus,
                         int ld, int k, int rows) {
#pragma unroll 1
    for (int j = smaller(k, (Band + 1) * kBand) - 1; j >= Band * kBand; --j) {
      Pack<Scalar> v[PACKS];
      Scalar dots[COLUMNS] = {};
      const Scalar tau = taus[j];
#pragma unroll
      for (int q = Band; q < PACKS; ++q) {
        const int row = q * kBand + team.rank * kPack;
        v[q] = row < rows ? pack_at(reflectors + j * ld + row) : Pack<Scalar>{};
      }
#pragma unroll
      for (int i = Band * kPack; i < PACKS * kPack; ++i)
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c)
          dots[c] = multiply_add(conj(v[i / kPack].at[i % kPack]), at(c, i), dots[c]);
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c) dots[c] = -tau * team.sum(dots[c]);
#pragma unroll
      for (int i = Band * kPack; i < PACKS * kPack; ++i)
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c)
          at(c, i) = multiply_add(v[i / kPack].at[i % kPack], dots[c], at(c, i));
    }
    if constexpr (Band > 0) reflect<Band - 1>(reflectors, taus, ld, k, rows);
  }

  XL_INLINE Scalar& at(int c, int i) { return z[c][i / kPack].at[i % kPack]; }

  // Calls visit(entry, row, column). A team's columns are `apart`, so that teams' are adjacent.
  template <class Visit>
  XL_INLINE void for_each(int first_column, int apart, Visit visit) {
#pragma unroll
    for (int i = 0; i < PACKS * kPack; ++i)
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c)
        visit(at(c, i), i / kPack * kBand + team.rank * kPack + i % kPack,
              first_column + c * apart);
  }
};

XL_KERNEL(THREADS, BLOCKS)
short_vectors(const Scalar* reflectors, const Scalar* taus, int ld, const Real* vectors,
              int are_real, long long batch, int k, int rows, int count, int is_transposed,
              Scalar* result) {
  const int teams = ceil_div(count, COLUMNS);
  const long long number = (1LL * blockIdx.x * THREADS + threadIdx.x) / TEAM;
  // Spare teams keep step with their warp.
  const long long matrix = smaller(number / teams, batch - 1);
  const int first_column = number / teams < batch ? number % teams : count;
  result += matrix * rows * count;
  HeldColumns held{};
  held.for_each(first_column, teams, [&](Scalar& entry, int row, int column) {
    entry = starting_entry(vectors, are_real, matrix, k, row, column);
  });
  held.reflect<PACKS - 1>(reflectors + matrix * k * ld, taus + matrix * k, ld, k, rows);
  const int row_stride = is_transposed ? 1 : count, column_stride = is_transposed ? rows : 1;
  held.for_each(first_column, teams, [&](Scalar& entry, int row, int column) {
    if (row < rows && column < count) result[row * row_stride + column * column_stride] = entry;
  });
}
