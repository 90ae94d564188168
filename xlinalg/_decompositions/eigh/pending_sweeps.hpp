// Holds back the rotations of QL's sweeps, so that a few columns of the vectors can take many
// sweeps while they are in the nearest cache.
#pragma once
#include "_backends/cpu/simd/transforms.hpp"

class PendingSweeps {
 public:
  PendingSweeps(Matrix<Real> vectors, int order) : z(vectors), n(order), rotations(kSweeps, n) {}

  // For rows i + 1 and i.
  XL_INLINE void keep(int i, Rotation<Real> rotation) { rotations(count, i) = rotation; }

  // No sweep goes higher up than the one before it.
  XL_INLINE void end_sweep(int top) {
    tops[count++] = top;
    if (count == kSweeps) apply();
  }

  void apply() {
    if (count % 2) tops[count++] = n - 1;
    for (int sweep = 1; sweep < count; sweep += 2)
      for (int i = tops[sweep - 1]; i < tops[sweep]; ++i) rotations(sweep, i) = {splat(1), Real{}};
    int column = 0;
    for (; column + 4 <= n; column += 4) apply_to_columns<4>(column);
    for (; column < n; ++column) apply_to_columns<1>(column);
    count = 0;
  }

 private:
  static constexpr int kSweeps = 16;
  const Matrix<Real> z;
  const int n;
  const OwnedMatrix<Rotation<Real>> rotations;
  int count = 0, tops[kSweeps];

  // Two sweeps in one pass, the second a row behind the first.
  template <int kColumns>
  XL_INLINE void apply_to_columns(int column) const {
    for (int sweep = 0; sweep < count; sweep += 2) {
      const Rotation<Real>*const leading = rotations.row(sweep), *const trailing =
                                                                     rotations.row(sweep + 1);
      const int top = tops[sweep];
      Real last[kColumns], middle[kColumns];
      XL_UNROLLED for (int c = 0; c < kColumns; ++c) {
        last[c] = z(n - 1, column + c), middle[c] = z(n - 2, column + c);
        leading[n - 2].apply(last[c], middle[c]);
      }
      for (int i = n - 3; i >= top; --i) {
        const Rotation<Real> first = leading[i], second = trailing[i + 1];
        Real* const line = z.row(i) + column;
        XL_UNROLLED for (int c = 0; c < kColumns; ++c) {
          Real next = line[c];
          first.apply(middle[c], next);
          second.apply(last[c], middle[c]);
          line[2 * z.stride + c] = last[c];
          last[c] = middle[c], middle[c] = next;
        }
      }
      XL_UNROLLED for (int c = 0; c < kColumns; ++c) {
        trailing[top].apply(last[c], middle[c]);
        z(top + 1, column + c) = last[c], z(top, column + c) = middle[c];
      }
    }
  }
};
