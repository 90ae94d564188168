// Reduction to tridiagonal form with one triangle held in a block's registers (xHETD2).
//
// In:  see reduction.cuh; order <= SIDE * TILES + 1.
// Out: the steps down to a leading block of order SIDE * TILES_LEFT + 1. With no tiles left the
//      reduction is complete.
// Who: see cyclic_tiles.cuh. Thread (p, q) has entry (p, q) of each tile on or above the diagonal.
//      Tile columns from HELD_TILES on, which go first, wait in shared memory. A step costs two
//      barriers.
#include "_stages/held_matrix/cyclic_tiles.cuh"
#include "_stages/tridiagonalize/reduction.cuh"

constexpr int kWarps = ceil_div(kTeam, 32);
constexpr int kHeld = HELD_TILES * (HELD_TILES + 1) / 2;
constexpr int kOverflow = TILES * (TILES + 1) / 2 - kHeld;

struct Shared {
  CyclicVector v, w;  // the update that the tiles have not seen yet
  CyclicVector x;
  alignas(16) Real warp_sums[8];
  Scalar alpha, product_pivot;
  Scalar column[kSize];
  // Each thread's shares of A x: from its entries' rows, and from their mirror images.
  Scalar row_sums[SIDE * kSpreadSumStride], column_sums[SIDE * kSharedSumStride];
  Scalar overflow[kOverflow * kTeam + 1];
};

struct Reducer {
  Reduction& out;
  Shared& shared = memory_of_team<Shared>();
  const int rank = rank_in_team();
  const int p = unsigned(rank) % SIDE, q = unsigned(rank) / SIDE;
  Scalar held[kHeld];
  Scalar next_column[kOwnedLines];  // for the rows rank, rank + kTeam, ...

  XL_INLINE explicit Reducer(Reduction& reduction) : out(reduction) {}

  XL_INLINE Scalar& entry(int i, int j) {
    const int number = j * (j + 1) / 2 + i;
    return j < HELD_TILES ? held[number] : shared.overflow[(number - kHeld) * kTeam + rank];
  }

  // Calls visit(entry, i, j) for the tiles in the first Tiles columns.
  template <int Tiles, class Visit>
  XL_INLINE void for_each(Visit visit) {
#pragma unroll
    for (int j = 0; j < Tiles; ++j)
#pragma unroll
      for (int i = 0; i <= j; ++i) visit(entry(i, j), i, j);
  }

  // The last column, number `size`, starts as x and needs no tile.
  XL_INLINE void load(int size) {
    // Entries beyond the matrix only ever meet zeros, so they may repeat others.
    for_each<TILES>([&](Scalar& a, int i, int j) {
      const int row = smaller(p + i * SIDE, size - 1), column = smaller(q + j * SIDE, size);
      a = i < j ? out.source_above_diagonal(row, column) : out.source(row, column);
    });
    const Scalar corner = out.source(size, size);
#pragma unroll
    for (int m = 0; m < kOwnedLines; ++m) {
      const int row = rank + m * kTeam;
      next_column[m] = row < size ? out.source(row, size) : Scalar(0);
    }
    if (out.is_first) {
      Real peak = peak_of(corner);
      for_each<TILES>([&](Scalar& a, int, int) { peak = larger(peak, peak_of(a)); });
#pragma unroll
      for (int m = 0; m < kOwnedLines; ++m) peak = larger(peak, peak_of(next_column[m]));
      out.adopt_peak(whole_team(shared.warp_sums).max(peak), rank == 0);
      for_each<TILES>([&](Scalar& a, int, int) { a = out.scaled(a); });
    }
    if (rank == 0) out.record_diagonal(size, out.scaled(corner));
#pragma unroll
    for (int m = 0; m < kOwnedLines; ++m) {
      const int row = rank + m * kTeam;
      if (row < kSize) publish(m, {Real(0), Real(0), out.scaled(next_column[m])}, size - 1);
    }
    __syncthreads();
  }

  XL_INLINE void publish(int m, const EliminatedRow<Scalar>& result, int next_pivot) {
    const int row = rank + m * kTeam;
    next_column[m] = result.column;
    shared.v[row] = result.v;
    shared.w[row] = result.w;
    shared.x[row] = row < next_pivot ? result.column : Scalar(0);
  }

  // In what follows, Least <= tiles <= Most tile columns are still in use.
  template <int Least, int Most>
  XL_INLINE void update(int tiles) {
    Scalar v[Most], w[Most];
#pragma unroll
    for (int j = 0; j < Most; ++j) {
      if (j >= Least && j >= tiles) break;
      v[j] = shared.v.at(p, j), w[j] = shared.w.at(p, j);
      const Scalar minus_v = -conj(shared.v.at(q, j)), minus_w = -conj(shared.w.at(q, j));
#pragma unroll
      for (int i = 0; i <= j; ++i)
        entry(i, j) = multiply_add(v[i], minus_w, multiply_add(w[i], minus_v, entry(i, j)));
    }
  }

  // Tile columns J and up. Returns the last one's share of A x, and leaves its pivot column.
  template <int Least, int Most, int J = 0>
  XL_INLINE Scalar multiply_columns(int tiles, bool has_pivot, Scalar (&x)[Most],
                                    Scalar (&row_sums)[Most], Real& norm2, Real& energy) {
    const Scalar x_column = shared.x.at(q, J);
    x[J] = shared.x.at(p, J);
    norm2 += abs2(x[J]);
    Scalar column_sum = conj(entry(J, J)) * x[J];
    energy -= real(conj(x_column) * column_sum) / 2;  // A diagonal tile has no mirror image.
#pragma unroll
    for (int i = 0; i < J; ++i) {
      const Scalar a = entry(i, J);
      row_sums[i] = multiply_add(a, x_column, row_sums[i]);
      column_sum = multiply_add(conj(a), x[i], column_sum);
    }
    energy += real(conj(x_column) * column_sum);
    shared.column_sums[p * kSharedSumStride + q + J * SIDE] = column_sum;
    if constexpr (J + 1 < Most) {
      // With || the compiler warns of unreachable code.
      const bool goes_on = (J + 1 < Least) | (J + 1 < tiles);
      if (goes_on)
        return multiply_columns<Least, Most, J + 1>(tiles, has_pivot, x, row_sums, norm2, energy);
    }
#pragma unroll
    for (int i = 0; i <= J; ++i)
      if (has_pivot) shared.column[p + i * SIDE] = entry(i, J);
    return column_sum;
  }

  // Leaves the shares of A x and of x^H A x. Returns x^H x.
  template <int Least, int Most>
  XL_INLINE Real multiply(int tiles, int pivot) {
    const bool has_pivot = q == pivot % SIDE;
    Scalar x[Most], row_sums[Most] = {};
    Real norm2 = 0, energy = 0;
    Scalar column_sum = multiply_columns<Least>(tiles, has_pivot, x, row_sums, norm2, energy);
#pragma unroll
    for (int i = 0; i < Most - 1; ++i)
      shared.row_sums[q * kSpreadSumStride + p + i * SIDE] = row_sums[i];

    const Lanes<SIDE, true> tile_column;
    norm2 = tile_column.sum(norm2);
    column_sum = tile_column.sum(column_sum);
    energy = Lanes<smaller(kTeam, 32), true>().sum(energy);
    if (rank % 32 == 0) shared.warp_sums[rank / 32] = 2 * energy;
    if (has_pivot && p == 0) shared.product_pivot = column_sum;
#pragma unroll
    for (int m = 0; m * SIDE < Most; ++m)
      if (rank + m * kTeam == pivot) shared.alpha = next_column[m];
    return norm2;
  }

  // A thread per row works out v, w and the next x.
  template <int Most>
  XL_INLINE void finish(int tiles, int k, Real norm2) {
    if (rank >= tiles * SIDE) return;
    const int pivot = k - 1;
    const Elimination<Scalar> step(shared.alpha, norm2, tree_sum<kWarps>(shared.warp_sums),
                                   shared.product_pivot, real(shared.column[pivot]));
#pragma unroll
    for (int m = 0; m * SIDE < Most; ++m) {
      const int row = rank + m * kTeam;
      if (row >= tiles * SIDE) break;
      Scalar product = tree_sum<SIDE, kSharedSumStride>(shared.column_sums + row);
      if (row < (tiles - 1) * SIDE)
        product += tree_sum<SIDE, kSpreadSumStride>(shared.row_sums + row);
      EliminatedRow<Scalar> result =
          step.row(row == pivot, next_column[m], product, shared.column[row]);
      if (row < k) out.record(k, row, step, result);
      else result = {Real(0), Real(0), Real(0)};
      publish(m, result, pivot - 1);
    }
  }

  // Takes the steps from k down. Code of its own for each number of tiles would be the fastest, but
  // takes minutes to compile.
  template <int Most>
  XL_INLINE void reduce(int k) {
    constexpr int kBelow = larger(TILES_LEFT, Most > 8 ? 8 : Most > 4 ? 4 : Most - 1);
#pragma unroll 1
    for (; k > kBelow * SIDE; --k) {
      const int tiles = kBelow + 1 == Most ? Most : ceil_div(k, SIDE);
      update<kBelow + 1, Most>(tiles);
      const Real norm2 = multiply<kBelow + 1, Most>(tiles, k - 1);
      __syncthreads();
      finish<Most>(tiles, k, norm2);
      __syncthreads();
    }
    if constexpr (kBelow > TILES_LEFT) {
      reduce<kBelow>(k);
    } else if constexpr (TILES_LEFT > 0) {
      update<TILES_LEFT + 1, TILES_LEFT + 1>(TILES_LEFT + 1);
      for_each<TILES_LEFT + 1>([&](Scalar& a, int i, int j) {
        const int row = p + i * SIDE, column = q + j * SIDE;
        if ((i < j || p <= q) && (j < TILES_LEFT || q == 0)) out.leave(row, column, a);
      });
    }
  }
};

XL_KERNEL(kThreads, BLOCKS)
reduce_registers(REDUCTION_PARAMETERS, long long batch) {
  Reduction reduction(matrix_of_team(batch), REDUCTION_ARGUMENTS);
  Reducer reducer(reduction);
  reducer.load(order - 1);
  reducer.reduce<TILES>(order - 1);
}
