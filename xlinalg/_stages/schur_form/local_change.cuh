// Unitary changes of a few adjacent rows and columns of a Schur form: the one that makes a real
// 2 x 2 block standard, as LAPACK's xLANV2 does, and the one that swaps two blocks, after Bai and
// Demmel (1993).
//
// In:  a window on the diagonal, of order at most kSide.
// Out: Q, and the window D <- Q^H D Q. The caller applies Q to the rest.
// Who: one thread.
#pragma once
#include "_backends/gpu/core/givens.cuh"
#include "_backends/gpu/core/matrix.cuh"

// The rotation that takes (x, y) to (r, 0), for entries of any size.
template <class T>
XL_INLINE Rotation<T> rotation_onto_first(T x, T y) {
  using R = RealOf<T>;
  if (is_zero(y)) return {1, T(0)};
  const R scale = power_of_two<R>(scaling_exponent(larger(max_part(x), max_part(y))));
  x *= scale, y *= scale;
  const R inverse_norm = inverse_sqrt(abs2(x) + abs2(y));
  if (abs2(x) < kSafeSquare<R>) return {0, conj(y) * inverse_norm};
  const R inverse_size = inverse_sqrt(abs2(x));
  return {abs2(x) * inverse_size * inverse_norm, x * inverse_size * conj(y) * inverse_norm};
}

template <class T, int kSide>
struct alignas(16) LocalChange {
  using R = RealOf<T>;
  T d[kSide][kSide], q[kSide][kSide];
  int first, size;  // The size is zero where nothing changes.
  bool swaps;
  int exponent;  // While D is worked on, it is scaled by 2^exponent.

  XL_INLINE void open(Matrix<T> t, int first_line, int lines) {
    first = first_line, size = lines, swaps = false;
    R peak = 0;
    for_each_entry([&](int i, int j) { peak = larger(peak, max_part(t(first + i, first + j))); });
    exponent = scaling_exponent(peak);
    for_each_entry([&](int i, int j) {
      d[i][j] = t(first + i, first + j) * power_of_two<R>(exponent), q[i][j] = T(i == j);
    });
  }
  XL_INLINE void write_back(Matrix<T> t) const {
    for_each_entry(
        [&](int i, int j) { t(first + i, first + j) = d[i][j] * power_of_two<R>(-exponent); });
  }

  // Gives a real 2 x 2 window equal diagonal entries, and then splits it if its values are real.
  XL_INLINE void standardize() {
    const R difference = d[0][0] - d[1][1], sum = d[0][1] + d[1][0];
    const R mean = R(0.5) * (d[0][0] + d[1][1]);
    if (difference != 0) {
      // The angle wanted is half that of this rotation.
      const auto twice = rotation_onto_first(abs1(sum), sum < 0 ? difference : -difference);
      rotate(0, rotation_onto_first(1 + twice.c, twice.s));
    }
    d[0][0] = d[1][1] = mean;
    const R above = d[0][1], below = d[1][0];
    // An entry that is about to underflow counts as zero.
    const bool has_above = above * power_of_two<R>(-exponent) != 0;
    if (below == 0 || (has_above && (above < 0) != (below < 0))) return;
    const R x = has_above ? square_root(abs1(above)) : 0, y = square_root(abs1(below));
    rotate(0, rotation_onto_first(x, y));
    d[0][0] = mean + with_sign_of(x * y, below), d[1][1] = mean - with_sign_of(x * y, below);
    d[0][1] = above - below, d[1][0] = 0;
  }

  // Swaps the block of the first `upper` lines with the rest. Returns whether what that leaves
  // below the blocks is rounding error, in a matrix whose largest entry is `peak`.
  XL_INLINE bool swap_blocks(int upper, R peak, int attempt) {
    const int lower = size - upper;
    swaps = true;
    if (size == 2) {
      const T top = d[0][0], bottom = d[1][1];
      rotate(0, rotation_onto_first(d[0][1], bottom - top));
      d[0][0] = bottom, d[1][0] = T(0), d[1][1] = top;
      return true;
    }
    if constexpr (kSide > 2) {
      // Near a Jordan block X is so ill-conditioned that success hangs on how it is rounded. So
      // later attempts raise tiny pivots less, and move the blocks by a few rounding errors.
      constexpr R kEps = Limits<R>::eps;
      const R least_pivot = kEps * power_of_two<R>(attempt % 6 * exponent_of(kEps) / 3);
      d[0][0] += attempt / 6 * kEps, d[size - 1][size - 1] -= attempt / 12 * kEps;
      // The columns of (X; -I) span the lower block's space, if D11 X - X D22 = D12.
      T space[kSide][2];
      solve_sylvester(upper, least_pivot, space);
      for (int i = 0; i < lower; ++i)
        for (int j = 0; j < lower; ++j) space[upper + i][j] = -T(i == j);
      for (int j = 0; j < lower; ++j)
        for (int i = upper + j - 1; i >= j; --i) {
          const Rotation<T> rotation = rotation_onto_first(space[i][j], space[i + 1][j]);
          for (int k = j; k < lower; ++k) rotation.apply(space[i][k], space[i + 1][k]);
          rotate(i, rotation);
        }
    }
    R left_over = 0;
    for (int i = lower; i < size; ++i)
      for (int j = 0; j < lower; ++j) left_over += abs1(d[i][j]), d[i][j] = T(0);
    return left_over <= 32 * Limits<R>::eps * larger(R(1), peak * power_of_two<R>(exponent));
  }

  // Splits each 2 x 2 block whose eigenvalues a rounding error would make real. Returns whether
  // there was one.
  XL_INLINE bool split_nearly_real(R peak) {
    const R rounding = 16 * Limits<R>::eps * larger(R(1), peak * power_of_two<R>(exponent));
    bool found = false;
    for (int k = 0; k + 1 < size; k += 2) {
      if (smaller(abs1(d[k][k + 1]), abs1(d[k + 1][k])) > rounding) continue;
      if (abs1(d[k][k + 1]) < abs1(d[k + 1][k])) rotate(k, {0, T(1)});
      d[k + 1][k] = T(0), found = true;
    }
    return found;
  }

  // x <- Q^H x for part of a column, or x <- x Q for part of a row.
  template <bool kIsColumn>
  XL_INLINE void apply(T* line, int stride) const {
    T old[kSide];
#pragma unroll
    for (int i = 0; i < kSide; ++i) old[i] = i < size ? line[i * stride] : T(0);
#pragma unroll
    for (int j = 0; j < kSide; ++j) {
      if (j >= size) break;
      T sum = T(0);
#pragma unroll
      for (int i = 0; i < kSide; ++i)
        if (i < size) sum = multiply_add(kIsColumn ? conj(q[i][j]) : q[i][j], old[i], sum);
      line[j * stride] = sum;
    }
  }

 private:
  template <class Visit>
  XL_INLINE void for_each_entry(Visit visit) const {
    for (int i = 0; i < size; ++i)
      for (int j = 0; j < size; ++j) visit(i, j);
  }

  // A similarity in the plane of lines k and k + 1.
  XL_INLINE void rotate(int k, Rotation<T> rotation) {
    for (int j = 0; j < size; ++j) rotation.apply(d[k][j], d[k + 1][j]);
    for (int i = 0; i < size; ++i) {
      rotation.for_columns().apply(d[i][k], d[i][k + 1]);
      rotation.for_columns().apply(q[i][k], q[i][k + 1]);
    }
  }

  // By elimination with complete pivoting. A pivot under `least_pivot` is raised to it.
  XL_INLINE void solve_sylvester(int upper, R least_pivot, T (&x)[kSide][2]) const {
    const int lower = size - upper, unknowns = upper * lower;
    T system[4][5];
    int order[4];
    for (int row = 0; row < unknowns; ++row) {
      const int i = row / lower, j = row % lower;
      for (int column = 0; column < unknowns; ++column) {
        const int k = column / lower, l = column % lower;
        system[row][column] = (l == j ? d[i][k] : 0) - (k == i ? d[upper + l][upper + j] : 0);
      }
      system[row][unknowns] = d[i][upper + j], order[row] = row;
    }
    for (int k = 0; k < unknowns; ++k) {
      int row = k, column = k;
      for (int i = k; i < unknowns; ++i)
        for (int j = k; j < unknowns; ++j)
          if (abs1(system[i][j]) > abs1(system[row][column])) row = i, column = j;
      for (int j = 0; j <= unknowns; ++j) exchange(system[k][j], system[row][j]);
      for (int i = 0; i < unknowns; ++i) exchange(system[i][k], system[i][column]);
      exchange(order[k], order[column]);
      if (abs1(system[k][k]) < least_pivot) system[k][k] = least_pivot;
      for (int i = k + 1; i < unknowns; ++i)
        for (int j = unknowns; j > k; --j)
          system[i][j] -= system[i][k] / system[k][k] * system[k][j];
    }
    for (int k = unknowns - 1; k >= 0; --k) {
      T& value = system[k][unknowns];
      for (int j = k + 1; j < unknowns; ++j) value -= system[k][j] * system[j][unknowns];
      x[order[k] / lower][order[k] % lower] = value /= system[k][k];
    }
  }
};
