// The square root and the logarithm of a complex upper triangular matrix.
//
// Who: `Workers`. Every function needs its input synced, and syncs its output.
#pragma once
#include "_decompositions/matrix_functions/elementary.cuh"
#include "_decompositions/matrix_functions/spectrum.cuh"

// The sum of A(i, k) B(k, j) over i < k < end.
XL_INLINE Value inner_sum(Matrix<Value> a, Matrix<Value> b, int i, int j, int end) {
  Value sum = Real(0);
#pragma unroll 4
  for (int k = i + 1; k < end; ++k) sum = multiply_add(a(i, k), b(k, j), sum);
  return sum;
}

constexpr int kBand = 8;

// Takes from the band of superdiagonals that starts at `first` the terms U(i, k) U(k, j) with
// i + kBand <= k < i + first. Those are all known, so their loads overlap and share a cache line.
XL_INLINE void subtract_known_terms(Workers& workers, Matrix<Value> u, int first) {
  constexpr int kAtOnce = 4;
  const int rows = workers.n - first;
  XL_SHARE_OUT(item, workers, 0, kBand / kAtOnce * rows) {
    const int i = item % rows, j = i + first + item / rows * kAtOnce;
    Value sums[kAtOnce] = {};
#pragma unroll 4
    for (int k = i + kBand; k < i + first; ++k)
#pragma unroll
      for (int g = 0; g < kAtOnce; ++g)
        sums[g] = multiply_add(u(i, k), u(k, smaller(j + g, workers.n - 1)), sums[g]);
#pragma unroll
    for (int g = 0; g < kAtOnce; ++g)
      if (j + g < workers.n) u(i, j + g) = u(i, j + g) - sums[g];
  }
  workers.sync();
}

// In place, one superdiagonal after another (Bjorck and Hammarling, 1983). The diagonal holds its
// roots already. Returns this thread's largest entry of T - U^2 between two roots of zero, which
// is rounding error unless that eigenvalue is defective.
//
// The equation leaves such an entry open. In the principal root, a column of a zero is a
// combination of the earlier ones with other roots. `weights` is scratch for those combinations.
XL_INLINE Real take_root(Workers& workers, Matrix<Value> u, Matrix<Value> weights) {
  Real left_over = 0;
#pragma unroll 1
  for (int d = 1; d < workers.n; ++d) {
    const int known = TEAM ? 0 : larger(0, d / kBand - 1) * kBand;
    if (known > 0 && d % kBand == 0) subtract_known_terms(workers, u, d);
    XL_SHARE_OUT(i, workers, 0, workers.n - d) {
      const int j = i + d;
      Value rest = u(i, j);
#pragma unroll 4
      for (int step = 1; step < d - known; ++step) {
        const int k = i + step + (step < kBand ? 0 : known);
        rest = multiply_add(-u(i, k), u(k, j), rest);
      }
      Value entry = divide(rest, u(i, i) + u(j, j));
      if (is_zero(u(j, j))) {
        const Value combined = inner_sum(u, weights, i, j, j);
        const bool is_open = is_zero(u(i, i));
        if (is_open) entry = combined, left_over = larger(left_over, magnitude(rest));
        weights(i, j) = is_open ? Value(0) : divide(entry - combined, u(i, i));
      }
      u(i, j) = entry;
    }
    workers.sync();
  }
  return left_over;
}

// Gauss's rule for log(1 + x), the integral of x / (1 + s x) over (0, 1), is Pade's approximant.
// Up to the norm kReach its error is a rounding error (Higham, 2001).
constexpr int kNodes = sizeof(Real) == 4 ? 4 : 7;
constexpr Real kReach = sizeof(Real) == 4 ? 0.3 : 0.264;

struct Node {
  Real place, weight;
};
XL_INLINE Node gauss_node(int k) {
  const int outward = larger(k, kNodes - 1 - k) - kNodes / 2;
  const auto pick = [&](double first, double second, double third = 0, double fourth = 0) {
    return outward == 0 ? first : outward == 1 ? second : outward == 2 ? third : fourth;
  };
  const double offset =
      kNodes == 4 ? pick(0.33998104358485626, 0.86113631159405258)
                  : pick(0, 0.40584515137739717, 0.74153118559939444, 0.94910791234275852);
  const double weight = kNodes == 4 ? pick(0.65214515486254614, 0.34785484513745386)
                                    : pick(0.41795918367346939, 0.38183005050511894,
                                           0.27970539148927667, 0.12948496616886969);
  return {Real((1 + (k < kNodes / 2 ? -offset : offset)) / 2), Real(weight / 2)};
}

// By inverse scaling and squaring (Al-Mohy and Higham, 2012). Each line's image is its eigenvalue's
// logarithm. Overwrites T and `quotient`, and fills `result` above the diagonal. Returns false if a
// root overflows.
XL_INLINE bool take_logarithm(Workers& workers, const Line* lines, Matrix<Value> t,
                              Matrix<Value> quotient, Matrix<Value> result) {
  const int n = workers.n;
  int roots = 0;
#pragma unroll 1
  for (;; ++roots) {
    // R = T^(1 / 2^roots) - I, whose diagonal would cancel.
    Real norm = 0;
    XL_SHARE_OUT(j, workers, 0, n) {
      Real sum = magnitude(t(j, j) = exp_minus_one(lines[j].image * power_of_two<Real>(-roots)));
#pragma unroll 4
      for (int i = j - 1; i >= 0; --i) sum += abs1(t(i, j));
      norm = larger(norm, sortable(sum));
    }
    norm = workers.max(norm);
    if (norm <= kReach) break;
    if (!is_finite(norm) || roots + 2 == Limits<Real>::max_exponent) return false;
    XL_SHARE_OUT(j, workers, 0, n)
      t(j, j) = exp_of(lines[j].image * power_of_two<Real>(-roots - 1));
    workers.sync();
    take_root(workers, t, quotient);
  }
  workers.sync();
  // Each column of (I + s R)^-1 R is one thread's.
  XL_SHARE_OUT(j, workers, 0, n)
#pragma unroll 1
    for (int k = 0; k < kNodes; ++k) {
      const Node node = gauss_node(k);
#pragma unroll 1
      for (int i = j; i >= 0; --i) {
        const Value rest = t(i, j) - inner_sum(t, quotient, i, j, j + 1) * node.place;
        const Value entry = quotient(i, j) = divide(rest, t(i, i) * node.place + Real(1));
        result(i, j) =
            (k ? result(i, j) : Value(0)) + entry * (node.weight * power_of_two<Real>(roots));
      }
    }
  workers.sync();
  return true;
}
