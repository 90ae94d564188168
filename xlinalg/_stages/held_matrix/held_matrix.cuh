// A general matrix in a team's registers, to which reflectors are applied from either side.
//
// Rows and columns count from the last, so the part that is still in use is a leading block.
// A reflector takes one pass over the tiles, which also applies the one before, and two barriers.
// Both sides share their code: the right one is the left one of the transpose.
//
// Who: see cyclic_tiles.cuh. A thread has HELD entries in registers, and the rest in shared memory.
#pragma once
#include "_backends/gpu/core/householder.cuh"
#include "_stages/held_matrix/cyclic_tiles.cuh"

enum class From { kLeft, kRight };

// Code of its own for each number of tiles would be the fastest, but is slow to compile.
XL_CONSTEXPR int fewer_tiles(int tiles) {
  return tiles > 8            ? round_up(tiles, 4) - 4
         : tiles > FINE_TILES ? round_up(tiles, 2) - 2
                              : tiles - 1;
}

// What a reflector has made of the column or row that is numbered `line`.
struct ReflectedLine {
  int line;
  Reflector<Scalar> reflector;
  Scalar v;     // the entry of this number in the reflector's vector
  Scalar head;  // the line's entry in the pivot's place
};

class HeldMatrix {
  static constexpr int kLineWarps = ceil_div(smaller(kSize, kTeam), 32);
  struct Shared {
    CyclicVector down, across;  // The tiles have yet to lose the product of these.
    CyclicVector tail;
    alignas(16) Real squares[16];
    Scalar head;
    Scalar heads[kSize];
    Scalar shares[SIDE * larger(kSpreadSumStride, kSharedSumStride)];
    Scalar overflow[(TILES * TILES - HELD) * kTeam + 1];
  };
  Shared& shared = memory_of_team<Shared>();
  Scalar registers[HELD];

 public:
  const int rank = rank_in_team();
  // Of the vector that the next reflector is made from, this thread's lines.
  Scalar vector[kOwnedLines] = {};

  // Not for use between `start` and the end of `reflect`.
  XL_INLINE auto team() const { return whole_team(shared.squares); }

  // Calls visit(entry, row, column).
  template <class Visit>
  XL_INLINE void for_each_entry(Visit visit) {
#pragma unroll
    for (int i = 0; i < TILES; ++i)
#pragma unroll
      for (int j = 0; j < TILES; ++j) visit(entry(i, j), p() + i * SIDE, q() + j * SIDE);
  }

  // Calls visit(entry of `vector`, line).
  template <class Visit>
  XL_INLINE void for_each_line(Visit visit) {
#pragma unroll
    for (int m = 0; m < kOwnedLines; ++m)
      if (rank + m * kTeam < kSize) visit(vector[m], rank + m * kTeam);
  }

  // For a fresh matrix, which owes no update.
  XL_INLINE void forget_update() {
    for_each_line([&](Scalar&, int line) { shared.down[line] = shared.across[line] = Real(0); });
  }

  // Announces `vector`, up to the pivot. The caller's barrier must follow.
  XL_INLINE void start(int pivot) {
    for_each_line([&](Scalar x, int line) { shared.tail[line] = line < pivot ? x : Scalar(0); });
  }

  // Applies the reflector that takes `vector` to its pivot's place: as H^H from the left, or as
  // conj(H) from the right. Each line's thread then calls visit(its entry of `vector`, the result).
  //
  // The pivot is in one of the tiles that Tiles has and `fewer_tiles` has not. The reflector is
  // applied to so many tiles of Lines, and the one before reached so many of Rows.
  template <From Side, int Tiles, int Lines = Tiles, int Rows = Tiles, class Visit>
  XL_INLINE void reflect(int pivot, Visit visit) {
    constexpr bool kIsLeft = Side == From::kLeft;
    measure_vector(pivot);
    multiply<kIsLeft, Tiles, Lines, Rows>(pivot);
    __syncthreads();
    if (rank >= Lines * SIDE) return;
    const Reflector<Scalar> reflector =
        make_reflector(shared.head, tree_sum<kLineWarps>(shared.squares));
#pragma unroll
    for (int m = 0; m * SIDE < Lines; ++m) {
      const int line = rank + m * kTeam;
      if (line >= Lines * SIDE) break;
      const Scalar dot = tree_sum<SIDE, stride(kIsLeft)>(shared.shares + line);
      const Scalar head = shared.heads[line];
      const Scalar lost = conj(reflector.tau) * multiply_add(conj(reflector.tail_scale), dot, head);
      const Scalar v = line < pivot ? vector[m] * reflector.tail_scale : Scalar(line == pivot);
      shared.down[line] = kIsLeft ? v : lost;
      shared.across[line] = kIsLeft ? lost : v;
      visit(vector[m], ReflectedLine{line, reflector, v, head - lost});
    }
  }

 private:
  // Adjacent threads have adjacent columns, as row-major memory does.
  XL_INLINE int p() const { return unsigned(rank) / SIDE; }
  XL_INLINE int q() const { return unsigned(rank) % SIDE; }
  static XL_CONSTEXPR int stride(bool is_left) {
    return is_left ? kSpreadSumStride : kSharedSumStride;
  }

  // The columns that go first are those in shared memory.
  XL_INLINE Scalar& entry(int i, int j) {
    const int number = j * TILES + i;
    return number < HELD ? registers[number] : shared.overflow[(number - HELD) * kTeam + rank];
  }

  XL_INLINE void measure_vector(int pivot) {
    Real squares = 0;
    for_each_line([&](Scalar x, int line) {
      if (line < pivot) squares += abs2(x);
      if (line == pivot) shared.head = x;
    });
    squares = Lanes<smaller(kTeam, 32), true>().sum(squares);
    if (rank % 32 == 0) shared.squares[rank / 32] = squares;
  }

  // Updates the tiles, and leaves each line's head, and the shares of its product with the tail.
  template <bool IsLeft, int Tiles, int Lines, int Rows>
  XL_INLINE void multiply(int pivot) {
    constexpr int kDepth = IsLeft ? Rows : Tiles, kUpdated = IsLeft ? Lines : Rows;
    const int line = IsLeft ? q() : p(), place = IsLeft ? p() : q();
    const CyclicVector& by_line = IsLeft ? shared.across : shared.down;
    const CyclicVector& by_place = IsLeft ? shared.down : shared.across;
    const auto at = [&](int l, int k) -> Scalar& { return IsLeft ? entry(k, l) : entry(l, k); };
    Scalar weights[kUpdated], sums[Lines] = {};
#pragma unroll
    for (int l = 0; l < kUpdated; ++l) weights[l] = by_line.at(line, l);
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      const Scalar loss = -by_place.at(place, k);
      const Scalar x = k < Tiles ? conj(shared.tail.at(place, k)) : Scalar(0);
      const bool has_pivot = k >= fewer_tiles(Tiles) && k < Tiles && place + k * SIDE == pivot;
#pragma unroll
      for (int l = 0; l < Lines; ++l) {
        Scalar a = at(l, k);
        if (l < kUpdated) at(l, k) = a = multiply_add(loss, weights[l], a);
        if (k < Tiles) sums[l] = multiply_add(x, a, sums[l]);
        if (has_pivot) shared.heads[line + l * SIDE] = a;
      }
    }
#pragma unroll
    for (int l = 0; l < Lines; ++l)
      shared.shares[place * stride(IsLeft) + line + l * SIDE] = sums[l];
  }
};

// Calls step(Tiles as a constant, pivot) for each pivot from `first` down to `last`.
template <int Tiles = TILES, class Step>
XL_INLINE void for_each_pivot(int first, int last, Step step) {
  constexpr int kFewer = fewer_tiles(Tiles);
#pragma unroll 1
  for (; first >= larger(last, kFewer * SIDE); --first) step(Constant<Tiles>(), first);
  if constexpr (kFewer > 0) for_each_pivot<kFewer>(first, last, step);
}
