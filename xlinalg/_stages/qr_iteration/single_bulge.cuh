// The QR algorithm with one bulge at a time, as in LAPACK's xLAHQR.
//
// In: an n x n upper Hessenberg h, scaled to a norm near one and triangular outside the span.
// Out: its n eigenvalues, in the diagonal's order. With kVectors, also h <- Q^H h Q and z <- z Q,
// where the new h is upper triangular but for a 2 x 2 block for each conjugate pair of a real h.
// The whole team calls: `Lanes`, each with at most Lines rows and columns, so n <= Lines * size.
// Everything must be synced on entry, and is synced on exit.
#pragma once
#include "_stages/balance/balance.cuh"
#include "_stages/qr_iteration/bulge.cuh"

// The first row of the unreduced block that ends the span.
// Once `stalled`, entries that are small only beside the matrix's norm count as zero too.
template <class Team, class T>
XL_INLINE int find_block_start(const Team& team, Matrix<T> h, Span span, bool stalled) {
  int start = span.first;
#pragma unroll 1
  for (int bottom = span.last; bottom > span.first; bottom -= team.size) {
    const int k = bottom - team.rank;
    const int rank = team.first_voter(k > span.first &&
                                      (is_negligible(h, k, span.first, span.last) ||
                                       (stalled && abs1(h(k, k - 1)) <= Limits<RealOf<T>>::eps)));
    if (rank < 0) continue;
    start = bottom - rank;
    break;
  }
  team.sync();
  if (team.rank == 0 && start > span.first) h(start, start - 1) = T(0);
  return start;
}

// Chases one bulge through the block. Without kVectors nothing outside the block is updated.
//
// A step's time is that of its chain of dependent instructions. So no load or store stands behind a
// branch, and the rows of z stay in registers while the bulge passes them.
// With kFarBasis, z is in global memory, and its next column is fetched a step early.
template <bool kVectors, int Lines, bool kFarBasis, class Team, class T>
XL_INLINE void sweep(const Team& team, Matrix<T> h, int n, Span block, Shifts<RealOf<T>> shifts,
                     Matrix<T> z) {
  using Line = BulgeColumn<T>;
  constexpr int kRows = kIsComplex<T> ? 2 : 3;
  const int first_row = kVectors ? 0 : block.first, end_column = kVectors ? n : block.last + 1;
  const auto for_each_line = [&](auto visit) {
#pragma unroll
    for (int l = 0; l < Lines; ++l) visit(l, team.rank + l * team.size);
  };
  Line bulge = first_bulge_column(h.from(block.first, block.first), shifts);
  Line basis[Lines];
  T fetched[Lines];
  const auto fetch = [&](int i, int j) { return (i < n) & (j <= block.last) ? z(i, j) : T(0); };
  if constexpr (kVectors)
    for_each_line([&](int l, int i) {
      basis[l] = Line::load(&z(i, block.first), z.column_stride, false, i < n);
      if constexpr (kFarBasis) fetched[l] = fetch(i, block.first + kRows - 1);
    });
  team.sync();

#pragma unroll 1
  for (int k = block.first; k < block.last; ++k) {
    const bool three = !kIsComplex<T> && k + 2 <= block.last;
    const auto has_column = [&](int j) { return (j >= k) & (j < end_column); };
    const auto has_row = [&](int i) {
      return (i >= first_row) & (i <= smaller(k + kRows, block.last));
    };
    Line lines[Lines];
    for_each_line([&](int l, int j) {
      lines[l] = Line::load(&h(k, j), h.row_stride, three, has_column(j));
      if constexpr (kFarBasis) {
        (kIsComplex<T> ? basis[l].y : basis[l].z) = fetched[l];
        fetched[l] = fetch(j, k + kRows);
      } else if constexpr (kVectors && kIsComplex<T>) basis[l].y = j < n ? z(j, k + 1) : T(0);
      else if constexpr (kVectors) basis[l].z = three & (j < n) ? z(j, k + 2) : T(0);
    });
    const BulgeReflector<T> reflector(bulge);
    for_each_line([&](int l, int j) {
      reflector.template applied<true>(lines[l]).store(&h(k, j), h.row_stride, three,
                                                       has_column(j));
    });
    team.sync();

    for_each_line(
        [&](int l, int i) { lines[l] = Line::load(&h(i, k), h.column_stride, three, has_row(i)); });
    if constexpr (kVectors)
      for_each_line([&](int l, int i) {
        const Line row = reflector.template applied<false>(basis[l]);
        const T finished = settled(row.x);
        if (i < n) z(i, k) = finished;
        basis[l] = {row.y, row.z, T(0)};
      });
    for_each_line([&](int l, int i) {
      reflector.template applied<false>(lines[l]).store(&h(i, k), h.column_stride, three,
                                                        has_row(i));
    });
    // Every member has read this column, and nobody reads it again in this sweep.
    for_each_line([&](int, int i) {
      const T entry = i == k ? T(reflector.beta) : T(0);
      if ((k > block.first) & (i >= k) & (i <= k + 1 + three)) h(i, k - 1) = entry;
    });
    team.sync();
    bulge = Line::load(&h(k + 1, k), h.row_stride, !kIsComplex<T> && k + 3 <= block.last,
                       k + 1 < block.last);
  }
  if constexpr (kVectors)
    for_each_line([&](int l, int i) {
      if (i < n) z(i, block.last) = basis[l].x;
    });
}

// Records the eigenvalues of the real 2 x 2 block at (k, k), and splits it if they are real.
template <bool kVectors, class Team, class R>
XL_INLINE void finish_block(const Team& team, Matrix<R> h, int n, int k, Matrix<R> z,
                            Complex<R>* eigenvalues) {
  const R above = h(k, k + 1), below = h(k + 1, k);
  const auto values = block_eigenvalues(h(k, k), above, below, h(k + 1, k + 1));
  if (team.rank == 0) eigenvalues[k] = values.first, eigenvalues[k + 1] = values.second;
  if (!kVectors || values.first.im != 0) return;

  const R scale = power_of_two<R>(scaling_exponent(abs1(values.offset) + abs1(below)));
  const R x = values.offset * scale, y = below * scale, normalize = inverse_sqrt(x * x + y * y);
  const Rotation<R> rotation{x * normalize, y * normalize};
  team.sync();
  XL_SHARE_OUT(i, team, 0, n) {
    if (i < k) rotation.apply(h(i, k), h(i, k + 1));
    if (i > k + 1) rotation.apply(h(k, i), h(k + 1, i));
    rotation.apply(z(i, k), z(i, k + 1));
  }
  if (team.rank == 0) {
    h(k, k) = values.first.re;
    h(k, k + 1) = above - below;
    h(k + 1, k) = 0;
    h(k + 1, k + 1) = values.second.re;
  }
  team.sync();
}

// An eigenvalue times 2^exponent. A conjugate pair stays one even if its imaginary part underflows.
template <class T>
XL_INLINE Complex<RealOf<T>> unscaled_eigenvalue(Complex<RealOf<T>> value, int exponent) {
  auto result = times_power_of_two(value, exponent);
  if (!kIsComplex<T> && value.im != 0)
    result.im = with_sign_of(larger(abs1(result.im), Limits<RealOf<T>>::tiny), value.im);
  return result;
}

// Inlined, this rare step would slow the common ones by a tenth.
template <class T>
__device__ __noinline__ Complex<RealOf<T>> rare_shift(Matrix<T> h, int first, int last,
                                                      int attempt) {
  return exceptional_shift(h, first, last, attempt);
}

// Returns whether the iteration converged.
template <bool kVectors, int Lines = 1, bool kFarBasis = false, class Team, class T>
XL_INLINE bool reduce_to_schur(const Team& team, Matrix<T> h, int n, Span span, Matrix<T> z,
                               Complex<RealOf<T>>* eigenvalues) {
  constexpr int kExceptionalEvery = 10, kStalledAfter = 30, kMostSweeps = 300;
  constexpr int kLargestBlock = kIsComplex<T> ? 1 : 2;
  XL_SHARE_OUT(i, team, 0, n)
    if (i < span.first || i > span.last) eigenvalues[i] = h(i, i);

  // Everything below `block` is finished, and `sweeps` have passed since it last shrank there.
  Span block = span;
  for (int sweeps = 1; sweeps <= kMostSweeps; ++sweeps) {
    // An inner loop, so that the teams of a warp start their sweeps together.
    while (block.last >= span.first) {
      block.first = find_block_start(team, h, block, sweeps > kStalledAfter);
      if (block.last - block.first >= kLargestBlock) break;
      if (block.first == block.last) {
        if (team.rank == 0) eigenvalues[block.last] = h(block.last, block.last);
      } else if constexpr (!kIsComplex<T>) {
        finish_block<kVectors>(team, h, n, block.first, z, eigenvalues);
      }
      block = {span.first, block.first - 1};
      sweeps = 1;
    }
    if (block.last < span.first) break;

    auto shifts = trailing_shifts(h, block.last);
    if (sweeps % kExceptionalEvery == 0) {
      shifts.first = rare_shift(h, block.first, block.last, sweeps / kExceptionalEvery - 1);
      shifts.second = conj(shifts.first);
    }
    sweep<kVectors, Lines, kFarBasis>(team, h, n, block, shifts, z);
  }
  team.sync();
  return block.last < span.first;
}
