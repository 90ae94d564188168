// Moves one bulge by one row: its rotations, and their effect on a line. Any thread may call.
//
// In: a Hessenberg-triangular pencil whose core has norms near one, but for the bulge.
#pragma once
#include "_decompositions/eig/qz/qz_shifts.cuh"

// The rows and columns that one bulge turns in a step. A real one's last step has one fewer.
constexpr int kBulgeRows = kDegree + 1;

// Rotation i turns entries i and i + 1. The last one goes first.
struct Turns {
  Turn of[kDegree];
};

// The entries of one row or column that a bulge turns: `count` of them, which may be none.
template <int kSize = kBulgeRows>
struct Segment {
  Scalar* const start;
  const int stride, count;
  Scalar x[kSize];

  XL_INLINE Segment(Scalar* start, int stride, int count = kSize)
      : start(start), stride(stride), count(count) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) x[i] = i < count ? start[i * stride] : Scalar(0);
  }
  XL_INLINE void turn(const Turns& turns) {
#pragma unroll
    for (int i = kSize - 2; i >= 0; --i) turns.of[i].apply(x[i], x[i + 1]);
#pragma unroll
    for (Scalar& entry : x) entry = settled(entry);
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      if (i < count) start[i * stride] = x[i];
  }
};

// What a bulge's rotations are made from: a column of h, and a diagonal block of t. Only the first
// `size` rows exist.
template <int kSize = kBulgeRows>
struct Bulge {
  Scalar x[kSize], t[kSize][kSize];
  Turns of_rows, of_columns;

  XL_INLINE void start(const Pencil& p, int k, const BulgeShifts& shifts, Real floor) {
    start_bulge(p, k, shifts, floor, x);
    const Real scale =
        scale_for(larger(larger(max_part(x[0]), max_part(x[1])), max_part(x[kSize - 1])));
#pragma unroll
    for (Scalar& entry : x) entry *= scale;
  }
  XL_INLINE void load_column(const Pencil& p, int k, int size = kSize) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) x[i] = i < size ? p.h(k + i, k - 1) : Scalar(0);
  }

  // Makes the rotations of the bulge at row k, and applies them to its own entries.
  XL_INLINE void make_turns(const Pencil& p, int k, int size = kSize) {
#pragma unroll
    for (int i = 0; i < kSize; ++i)
#pragma unroll
      for (int j = 0; j < kSize; ++j) t[i][j] = i <= j && j < size ? p.t(k + i, k + j) : Scalar(0);
    // Asking afterwards keeps the scaling and its test out of the critical path.
    const Bulge before = *this;
    bool holds = true;
    turn_with([&](Scalar x, Scalar y) { return unscaled_turn(x, y, holds); });
    if (holds) return;
    *this = before;
    turn_with([](Scalar x, Scalar y) { return turn_clearing_second(x, y); });
  }

  XL_INLINE void store(const Pencil& p, int k, bool is_new, int size = kSize) const {
#pragma unroll
    for (int j = 0; j < kSize; ++j) {
      if (j >= size) break;
      if (!is_new) p.h(k + j, k - 1) = j == 0 ? x[0] : Scalar(0);
#pragma unroll
      for (int i = 0; i <= j; ++i) p.t(k + i, k + j) = t[i][j];
    }
  }

 private:
  template <class Make>
  XL_INLINE void turn_with(Make clearing_second) {
#pragma unroll
    for (int i = kSize - 2; i >= 0; --i) {
      const Turn left = of_rows.of[i] = clearing_second(x[i], x[i + 1]);
      left.apply(x[i], x[i + 1]);
      t[i + 1][i] = -conj(left.s) * t[i][i], t[i][i] *= left.c;
#pragma unroll
      for (int j = i + 1; j < kSize; ++j) left.apply(t[i][j], t[i + 1][j]);
      const Turn right = of_columns.of[i] = mirrored(clearing_second(t[i + 1][i + 1], t[i + 1][i]));
#pragma unroll
      for (int row = 0; row <= i + 1; ++row) right.apply(t[row][i], t[row][i + 1]);
    }
  }
};
