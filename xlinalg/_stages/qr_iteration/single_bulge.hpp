// The QR algorithm in lanes, with one bulge at a time, as in LAPACK's xLAHQR.
//
// In:  an upper Hessenberg h, scaled to a norm near one.
// Out: h with its eigenvalues on the diagonal, or if it is real in blocks of order 1 or 2 between
// exact zeros. With a basis, h becomes Q^H h Q, and the basis, whose rows are the columns of Z,
// that of Z Q. Without one, the entries above those blocks mean nothing.
//
// Each lane has its own active block, so none waits for the others' eigenvalues. A sweep covers all
// of these blocks, and outside a lane's own it does nothing to that lane.
#pragma once
#include "_backends/cpu/simd/transforms.hpp"
#include "_stages/qr_iteration/shifts.hpp"

// The reflector that takes three entries of a real column to (beta, 0, 0).
struct BulgeReflector {
  Real tau, v1, v2, beta;

  // However small a bulge has become, it still carries the shifts, so it is scaled first.
  XL_INLINE BulgeReflector(Mask chosen, Real x, Real y, Real z) {
    const Real scale = scale_to_one(abs1(x) + abs1(y) + abs1(z));
    x *= scale, y *= scale, z *= scale;
    const Reflector<Real> reflector(x, multiply_add(y, y, z * z));
    tau = only(chosen, reflector.tau);
    v1 = y * reflector.tail_scale, v2 = z * reflector.tail_scale;
    beta = reflector.beta * inverse_power(scale);
  }

  // To `count` lines that are `between` entries apart, and whose own entries are `within` apart.
  XL_INLINE void apply(Real* x, std::ptrdiff_t within, std::ptrdiff_t between, int count,
                       bool has_three) const {
    const Real t0 = -tau, t1 = t0 * v1, t2 = t0 * v2;
    for (; count > 0; --count, x += between) {
      Real sum = multiply_add(v1, x[within], x[0]);
      if (has_three) {
        sum = multiply_add(v2, x[2 * within], sum);
        x[2 * within] = multiply_add(t2, sum, x[2 * within]);
      }
      x[0] = multiply_add(t0, sum, x[0]);
      x[within] = multiply_add(t1, sum, x[within]);
    }
  }
};

template <class T>
class QrIteration {
 public:
  QrIteration(Matrix<T> h, int n, bool has_basis, Matrix<T> basis)
      : h(h), basis(basis), n(n), has_basis(has_basis) {}

  // Returns the lanes that converged.
  Mask run() {
    constexpr int kExceptionalEvery = 10, kStalledAfter = 30;
    last = splat(n - 1), bottom = n - 1;
    Real stalls{}, until_exceptional = splat(kExceptionalEvery);
    for (int sweeps = 0;; ++sweeps) {
      const Real before = last;
      // Once stalled, entries that are small only beside the norm count as zero too.
      find_blocks(select(greater(stalls, 1.0 * kStalledAfter), splat(kEps), splat(kTiny)));
      const Mask active = less(first, last), is_stuck = equal(last, before);
      if (!any(active) || sweeps == 20 * n + 60) return ~active;
      stalls = only(is_stuck, stalls + 1);
      until_exceptional = select(is_stuck, until_exceptional - 1, splat(kExceptionalEvery));

      // A finished lane reads the first rows, and makes no use of them.
      const Real safe_first = only(active, first), safe_last = larger(last, splat(1));
      Complex shift = trailing_shift(h, safe_last);
      if (const Mask is_due = active & at_most(until_exceptional, 0); any(is_due)) {
        const int attempt = sweeps / kExceptionalEvery + 1;
        shift = select(is_due, exceptional_shift(h, safe_first, safe_last, shift, attempt), shift);
        until_exceptional = select(is_due, splat(kExceptionalEvery), until_exceptional);
      }
      for (int k = top; k < bottom; ++k) chase(k, shift);
    }
  }

 private:
  const Matrix<T> h, basis;
  const int n;
  const bool has_basis;
  Real first, last;  // each lane's block, both included; in a finished lane first > last
  int top, bottom;   // the rows that hold all of the blocks

  // Moves `last` above the eigenvalues that have split off, and finds the block that ends there.
  XL_INLINE void find_blocks(Real floor) {
    constexpr double kLargestBlock = kIsComplex<T> ? 1 : 2;
    Mask searching = ~less(last, 0);
    first = splat(n);
    for (top = bottom;; --top) {
      const double k = top;
      Mask splits = searching & ~less(last, k);
      if (top > 0) {
        splits &= is_negligible(h, n, top, floor);
        h(top, top - 1) = only(~splits, h(top, top - 1));
      }
      const Mask is_solved = splits & less(last, k + kLargestBlock);
      last = select(is_solved, splat(k - 1), last);
      first = select(splits & ~is_solved, splat(k), first);
      searching &= ~splits | is_solved;
      if (top == 0 || !any(searching)) break;
    }
    while (bottom > 0 && !any(equal(last, 1.0 * bottom))) --bottom;
    while (top < bottom && !any(equal(first, 1.0 * top))) ++top;
  }

  // One step of a sweep: makes the bulge at a block's first row, and moves it down elsewhere.
  XL_INLINE void chase(int k, Complex shift) {
    const Mask starts = equal(first, 1.0 * k), inside = greater(last, 1.0 * k);
    const Mask continues = less(first, 1.0 * k) & inside;
    const int first_row = has_basis ? 0 : top, end_column = has_basis ? n : bottom + 1;
    const bool has_three = !kIsComplex<T> && k + 2 <= bottom;
    T x{}, y{}, z{};
    if (k > top) {
      x = h(k, k - 1), y = h(k + 1, k - 1);
      if (has_three) z = h(k + 2, k - 1), h(k + 2, k - 1) = T{};
    }
    if constexpr (kIsComplex<T>) {
      x = select(starts, h(k, k) - shift, x), y = select(starts, h(k + 1, k), y);
      const Rotation<T> rotation = rotation_onto_first(starts | continues, x, y);
      rotation.apply(h.row(k), h.row(k + 1), k - (k > top), end_column);
      if (k > top) h(k + 1, k - 1) = T{};
      const Rotation<T> adjoint = rotation.for_columns();
      for (int i = k + 2 <= bottom ? k + 2 : bottom; i >= first_row; --i)
        adjoint.apply(h(i, k), h(i, k + 1));
      if (has_basis) adjoint.apply(basis.row(k), basis.row(k + 1), 0, n);
    } else {
      if (has_three && any(starts)) {
        // A multiple of the first column of (h - shift) (h - conj(shift)).
        const Real gap = h(k, k) - shift.re;
        const Real scale = scale_to_one(abs1(gap) + abs1(shift.im) + abs1(h(k + 1, k)));
        const Real below = h(k + 1, k) * scale;
        const Real square = multiply_add(gap, gap * scale, shift.im * (shift.im * scale));
        x = select(starts, multiply_add(below, h(k, k + 1), square), x);
        y = select(starts, below * (gap + (h(k + 1, k + 1) - shift.re)), y);
        z = select(starts, below * h(k + 2, k + 1), z);
      }
      const BulgeReflector reflector(starts | continues, x, y, z);
      if (k > top)
        h(k, k - 1) = select(continues, reflector.beta, h(k, k - 1)), h(k + 1, k - 1) = T{};
      const int lowest = k + 3 <= bottom ? k + 3 : bottom;
      reflector.apply(&h(k, k), h.stride, 1, end_column - k, has_three);
      reflector.apply(&h(lowest, k), 1, -h.stride, lowest + 1 - first_row, has_three);
      if (has_basis) reflector.apply(basis.row(k), basis.stride, 1, n, has_three);
    }
  }
};

// Reads the eigenvalues off what `QrIteration` has left. For a real h with a basis, also turns the
// complex copies t and z of those two into a triangular Schur form and its basis.
template <class T>
XL_INLINE void finish_blocks(Matrix<T> h, int n, Complex* eigenvalues, bool has_basis,
                             Matrix<Complex> t, Matrix<Complex> z) {
  for (int k = 0; k < n; ++k) eigenvalues[k] = h(k, k);
  if constexpr (!kIsComplex<T>)
    for (int k = 0; k + 1 < n; ++k) {
      const Mask is_block = ~equal(h(k + 1, k), 0);
      if (!any(is_block)) continue;
      const BlockEigenvalues block(h(k, k), h(k, k + 1), h(k + 1, k), h(k + 1, k + 1));
      eigenvalues[k] = select(is_block, block.first, eigenvalues[k]);
      eigenvalues[k + 1] = select(is_block, block.second, eigenvalues[k + 1]);
      if (!has_basis) continue;
      const Rotation<Complex> rotation = rotation_onto_first(is_block, block.offset, h(k + 1, k));
      rotation.apply(t.row(k), t.row(k + 1), k, n);
      for (int i = 0; i <= k; ++i) rotation.for_columns().apply(t(i, k), t(i, k + 1));
      rotation.for_columns().apply(z.row(k), z.row(k + 1), 0, n);
    }
}
