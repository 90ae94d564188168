// Applies what a window on the diagonal went through to the rest of a large pencil, as products.
// This is most of the QZ iteration's arithmetic. Any number of warps may share it.
//
// Defines: WINDOW, the most rows in a window.
#pragma once
#include "_backends/gpu/core/instructions.cuh"
#include "_backends/gpu/core/pack.cuh"
#include "_decompositions/eig/qz/qz_pencil.cuh"

constexpr int kWindow = WINDOW;
static_assert(kWindow % 8 == 0 && kWindow % (4 * Pack<Scalar>::kSize) == 0);

// A line's new entry j is the sum over k of its old entry k times basis[j * kWindow + k].
struct alignas(16) Bases {
  Scalar of_rows[kWindow * kWindow], of_columns[kWindow * kWindow];
};

struct alignas(16) Update {
  int top, size;       // the window's place
  Span rows, columns;  // of h and t, above it and right of it
  bool has_bases;      // whether Q^H and Z take part
};

// The lines that 32 lanes take. Lane 4 g + t holds every fourth pack of lines g and g + 8.
constexpr int kTileLines = 16;

// `lines(l, k)` is entry k of line l. There are `count` lines, of `size` entries.
template <class T>
XL_INLINE void transform_tile(Matrix<T> lines, int count, int size, const T* basis) {
  constexpr int kPack = Pack<T>::kSize, kPacks = kWindow / 4 / kPack;
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  T old[2][kPacks][kPack];
#pragma unroll
  for (int q = 0; q < kPacks; ++q)
#pragma unroll
    for (int e = 0; e < kPack; ++e)
#pragma unroll
      for (int l = 0; l < 2; ++l) {
        const int k = (4 * q + t) * kPack + e;
        old[l][q][e] = g + 8 * l < count && k < size ? lines(g + 8 * l, k) : T(0);
      }
  const auto store = [&](int l, int j, T sum) {
    if (g + 8 * l < count && j < size) lines(g + 8 * l, j) = sum;
  };
  const auto weights = [&](int j, int q) {
    return pack_at(basis + j * kWindow + (4 * q + t) * kPack);
  };

  if constexpr (kHasMatrixUnit && sizeof(RealOf<T>) == 8) {
#pragma unroll 1
    for (int j = 0; j < size; j += 8) {
      T a = T(0), b = T(0), c = T(0), d = T(0);
#pragma unroll
      for (int q = 0; q < kPacks; ++q) {
        if (4 * q * kPack >= size) break;
        const Pack<T> pack = weights(j + g, q);
#pragma unroll
        for (int e = 0; e < kPack; ++e) {
          const T x = old[0][q][e], y = old[1][q][e], w = pack.at[e];
          if constexpr (kIsComplex<T>) {
            matrix_multiply_add(x.re, y.re, w.re, a.re, b.re, c.re, d.re);
            matrix_multiply_add(x.re, y.re, w.im, a.im, b.im, c.im, d.im);
            matrix_multiply_add(x.im, y.im, -w.im, a.re, b.re, c.re, d.re);
            matrix_multiply_add(x.im, y.im, w.re, a.im, b.im, c.im, d.im);
          } else {
            matrix_multiply_add(x, y, w, a, b, c, d);
          }
        }
      }
      store(0, j + 2 * t, a), store(0, j + 2 * t + 1, b);
      store(1, j + 2 * t, c), store(1, j + 2 * t + 1, d);
    }
  } else {
#pragma unroll 1
    for (int j = 0; j < size; j += 4) {
      // Sum c is for entry j + (c ^ t), so that a line's lanes exchange sums of the same number.
      T sums[2][4] = {};
#pragma unroll
      for (int q = 0; q < kPacks; ++q) {
        if (4 * q * kPack >= size) break;
#pragma unroll
        for (int c = 0; c < 4; ++c) {
          const Pack<T> pack = weights(j + (c ^ t), q);
#pragma unroll
          for (int e = 0; e < kPack; ++e)
#pragma unroll
            for (int l = 0; l < 2; ++l)
              sums[l][c] = multiply_add(old[l][q][e], pack.at[e], sums[l][c]);
        }
      }
#pragma unroll
      for (int l = 0; l < 2; ++l) {
        const T own = sums[l][0] + swap_across(sums[l][2], 2);
        store(l, j + t, own + swap_across(sums[l][1] + swap_across(sums[l][3], 2), 1));
      }
    }
  }
}

// This block's share, where it is number `rank` of `blocks`. Does not sync.
XL_INLINE void apply_update(const Pencil& p, const Update& update, const Bases& bases, int rank,
                            int blocks) {
  int tile = threadIdx.x / 32 * blocks + rank;
#pragma unroll 1
  for (int part = 0; part < (update.has_bases ? 6 : 4); ++part) {
    const bool turns_rows = part % 2, is_basis = part >= 4;
    if (is_basis && !(turns_rows ? p.has_left : p.has_right)) continue;
    const Matrix<Scalar> m = part < 2 ? p.h : part < 4 ? p.t : turns_rows ? p.qh : p.z;
    const Span span = is_basis ? p.basis_lines : turns_rows ? update.columns : update.rows;
    const Matrix<Scalar> lines = (turns_rows ? m.transposed() : m).from(span.first, update.top);
    const int count = larger(0, span.last + 1 - span.first);
#pragma unroll 1
    for (; tile * kTileLines < count; tile += THREADS / 32 * blocks)
      transform_tile(lines.from(tile * kTileLines, 0), count - tile * kTileLines, update.size,
                     turns_rows ? bases.of_rows : bases.of_columns);
    tile -= ceil_div(count, kTileLines);
  }
}
