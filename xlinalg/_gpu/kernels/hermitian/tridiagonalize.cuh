// Householder reduction of a Hermitian matrix to a real tridiagonal, as in LAPACK's xHETD2, with
// one lane for each row and the rows in registers.
//
// In: row `rank` of the n x n matrix, scaled to a norm near one and padded with zeros to Capacity.
// Out: this lane's diagonal entry and the one below it, and the reflectors unless they are null.
// The whole team calls. Scratch: 2 * team.size scalars of shared memory, aligned to 16 bytes.
#pragma once
#include "core/householder.cuh"
#include "core/team.cuh"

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

template <class Team, class T, int Capacity>
XL_INLINE TridiagonalRow<RealOf<T>> tridiagonalize(const Team& team, T (&row)[Capacity], int n,
                                                   T* scratch, T* reflectors) {
  using R = RealOf<T>;
  const Four<T>* const all_v = reinterpret_cast<const Four<T>*>(scratch);
  const Four<T>* const all_w = reinterpret_cast<const Four<T>*>(scratch + team.size);
  TridiagonalRow<R> result{0, 0};
  // Each update also moves the row one place left, so column k is always row[0].
  for (int k = 0; k < n - 1; ++k) {
    const int length = n - k - 1, place = team.rank - k - 1;
    const Reflector<T> reflector =
        make_reflector(team.broadcast(row[0], k + 1), team.sum(place > 0 ? abs2(row[0]) : R(0)));
    if (team.rank == k) result = {real(row[0]), reflector.beta};
    const T v = place > 0 ? row[0] * reflector.tail_scale : T(place == 0);
    if (reflectors && place >= 0 && place < length)
      reflectors[packed_reflector_start(n, k) + place] = place == 0 ? reflector.tau : v;

    // Finished lanes wrap round to the end, where their zeros pad the vectors.
    const int slot = place & (team.size - 1);
    team.sync();
    scratch[slot] = v;
    team.sync();
    T product = 0;
#pragma unroll
    for (int j = 0; j < Capacity; j += 4) {
      if (j >= length) break;
      const Four<T> four = all_v[j / 4];
#pragma unroll
      for (int i = 0; i < 4 && j + i + 1 < Capacity; ++i)
        product = multiply_add(row[j + i + 1], four.entries[i], product);
    }
    const R correction = R(-0.5) * abs2(reflector.tau) * team.sum(real(conj(v) * product));
    const T w = place >= 0 ? multiply_add(correction, v, reflector.tau * product) : T(0);
    scratch[team.size + slot] = w;
    team.sync();
#pragma unroll
    for (int j = 0; j < Capacity; j += 4) {
      if (j >= length) break;
      const Four<T> four_v = all_v[j / 4], four_w = all_w[j / 4];
#pragma unroll
      for (int i = 0; i < 4 && j + i + 1 < Capacity; ++i)
        row[j + i] = multiply_add(-v, conj(four_w.entries[i]),
                                  multiply_add(-w, conj(four_v.entries[i]), row[j + i + 1]));
    }
  }
  if (team.rank == n - 1) result.diagonal = real(row[0]);
  return result;
}
