// Householder reduction of a Hermitian matrix to a real tridiagonal, as in LAPACK's xHETD2, with
// the rows in registers.
//
// In: rows rank, rank + size, ... of the n x n matrix, scaled to a norm near one and padded with
// zeros to Capacity. Several Rows to a lane spread the cost of making each reflector.
// Out: each row's diagonal entry and the one below it, and the reflectors unless they are null.
// The whole team calls. Scratch: 2 * Rows * size scalars of shared memory, aligned to 16 bytes.
#pragma once
#include "_backends/gpu/core/householder.cuh"
#include "_backends/gpu/core/team.cuh"

// Lanes read what they share four entries at a time, and skip the fours that are all zero.
template <class T>
struct alignas(16) Four {
  T entries[4];
};

// Reflector k has n - k - 1 entries from here on. tau stands in the place of its leading one.
XL_INLINE int packed_reflector_start(int n, int k) { return k * (2 * n - k - 1) / 2; }

template <class R>
struct TridiagonalRow {
  R diagonal, below;
};

template <class Team, class T, int Rows, int Capacity>
XL_INLINE void tridiagonalize(const Team& team, T (&rows)[Rows][Capacity], int n, T* scratch,
                              T* reflectors, TridiagonalRow<RealOf<T>> (&results)[Rows]) {
  using R = RealOf<T>;
  constexpr int kSlots = Rows * Team::size;
  const Four<T>* const all_v = reinterpret_cast<const Four<T>*>(scratch);
  const Four<T>* const all_w = reinterpret_cast<const Four<T>*>(scratch + kSlots);
  const auto for_each_row = [&](auto visit) {
#pragma unroll
    for (int r = 0; r < Rows; ++r) visit(r, team.rank + r * team.size);
  };
  // Each update also moves the rows one place left, so column k is always column 0.
  for (int k = 0; k < n - 1; ++k) {
    const int length = n - k - 1;
    T head = 0;
    R tail_squares = 0;
    for_each_row([&](int r, int i) {
      if (r == 0 || i == k + 1) head = rows[r][0];
      if (i > k + 1) tail_squares += abs2(rows[r][0]);
    });
    const Reflector<T> reflector =
        make_reflector(team.broadcast(head, k + 1), team.sum(tail_squares));

    // Finished rows wrap round to the end, where their zeros pad the vectors.
    const auto slot = [&](int i) { return (i - k - 1) & (kSlots - 1); };
    T v[Rows], w[Rows] = {};
    team.sync();
    for_each_row([&](int r, int i) {
      if (i == k) results[r] = {real(rows[r][0]), reflector.beta};
      scratch[slot(i)] = v[r] = i > k + 1 ? rows[r][0] * reflector.tail_scale : T(i == k + 1);
      if (reflectors && i > k && i < n)
        reflectors[packed_reflector_start(n, k) + i - k - 1] = i == k + 1 ? reflector.tau : v[r];
    });
    team.sync();
#pragma unroll
    for (int j = 0; j < Capacity; j += 4) {
      if (j >= length) break;
      const Four<T> four = all_v[j / 4];
#pragma unroll
      for (int c = 0; c < 4 && j + c + 1 < Capacity; ++c)
        for_each_row(
            [&](int r, int) { w[r] = multiply_add(rows[r][j + c + 1], four.entries[c], w[r]); });
    }
    R overlap = 0;
    for_each_row([&](int r, int) { overlap += real(conj(v[r]) * w[r]); });
    const R correction = R(-0.5) * abs2(reflector.tau) * team.sum(overlap);
    for_each_row([&](int r, int i) {
      scratch[kSlots + slot(i)] = w[r] =
          i > k ? multiply_add(correction, v[r], reflector.tau * w[r]) : T(0);
    });
    team.sync();
#pragma unroll
    for (int j = 0; j < Capacity; j += 4) {
      if (j >= length) break;
      const Four<T> four_v = all_v[j / 4], four_w = all_w[j / 4];
#pragma unroll
      for (int c = 0; c < 4 && j + c + 1 < Capacity; ++c)
        for_each_row([&](int r, int) {
          rows[r][j + c] =
              multiply_add(-v[r], conj(four_w.entries[c]),
                           multiply_add(-w[r], conj(four_v.entries[c]), rows[r][j + c + 1]));
        });
    }
  }
  for_each_row([&](int r, int i) {
    if (i == n - 1) results[r].diagonal = real(rows[r][0]);
  });
}
