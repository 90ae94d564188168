// The principal square root, or with `is_logarithm` the principal logarithm, from the Schur form.
//
// In:  row-major matrices with their statuses and bases, and their standard forms in `result`.
//      `order` is that of the caller's matrix, which leads each of them.
// Out: the function of each in `result`, and the statuses.
// Who: `Workers` for each matrix.
// Scratch: `stride` complex numbers for each: n lines, and two matrices, or for a logarithm three.
#include "_decompositions/matrix_functions/triangular_functions.cuh"

// Turns the form into its function.
XL_INLINE Status apply_to_form(Workers& workers, const Scalar* a, const Scalar* basis, int order,
                               bool is_logarithm, Scalar* form, Value* scratch) {
  const int n = workers.n;
  Line* const lines = reinterpret_cast<Line*>(scratch);
  const auto buffer = [&](int k) {
    return by_diagonals(scratch + LINE_VALUES * n + 1LL * k * n * n, n);
  };
  const Matrix<Value> t = buffer(0);
  const Real peak = peak_of(workers, form);
  if (!is_finite(peak)) return kOverflowed;
  // An even exponent, whose root is exact.
  const int half = scaling_exponent(peak) / 2;
  const Real scale = power_of_two<Real>(2 * half);
  make_triangular(workers, form, scale, lines, t);
  const Real rounding = rounding_of(workers, a, scale, lines);
  find_zeros(workers, a, basis, scale, rounding, !is_logarithm, lines);
  if (find_negatives(workers, a, order, rounding, lines) && !XL_COMPLEX) return kNotReal;
  if (is_logarithm) {
    bool is_singular = false;
    XL_SHARE_OUT(k, workers, 0, n) {
      Line& line = lines[k];
      is_singular |= is_zero(line.eigenvalue);
      line.image = log_of(line.is_negative ? -line.eigenvalue : line.eigenvalue);
      if (line.is_negative) line.image.im += Real(3.14159265358979324);
    }
    if (workers.any(is_singular)) return kSingular;
    if (!take_logarithm(workers, lines, t, buffer(1), buffer(2))) return kOverflowed;
    // Scaled back first, since the sum of two logarithms would cancel near the identity.
    XL_SHARE_OUT(k, workers, 0, n)
      buffer(2)(k, k) = {log_of(lines[k].eigenvalue * power_of_two<Real>(-2 * half)).re,
                         lines[k].image.im};
    workers.sync();
    make_form(workers, buffer(2), 1, lines, form);
  } else {
    XL_SHARE_OUT(k, workers, 0, n) {
      const Line& line = lines[k];
      // Lifted, since `quick_root` drops numbers near underflow.
      const Value value = line.eigenvalue * Real(0x1p60);
      const Value root = quick_root(line.is_negative ? -value : value) * Real(0x1p-30);
      t(k, k) = line.is_negative ? Value(-root.im, root.re) : root;
    }
    workers.sync();
    Real squares = 0;
    XL_SHARE_OUT(k, workers, 0, n * n) squares += abs2(form[k] * scale);
    const Real allowed = 16 * rounding_of(n, workers.sum(squares));
    if (workers.max(take_root(workers, t, buffer(1))) > allowed) return kSingular;
    make_form(workers, t, power_of_two<Real>(-half), lines, form);
  }
  return kSolved;
}

XL_KERNEL(kWorkersThreads, kWorkersBlocks)
schur_function(long long batch, int n, int crew, unsigned* barriers, double* shares,
               const Scalar* a, Scalar* result, Status* status, const Scalar* basis, Value* scratch,
               long long stride, int order, int is_logarithm) {
  Workers workers(n, crew, barriers, shares);
  if (workers.matrix >= batch || status[workers.matrix] != kSolved) return;
  const long long start = workers.matrix * n * n;
  a += start, result += start, basis += start, scratch += workers.matrix * stride;
  Status outcome = apply_to_form(workers, a, basis, order, is_logarithm, result, scratch);
  if (outcome == kSolved) {
    Scalar* const spare = reinterpret_cast<Scalar*>(scratch);
    workers.multiply(basis, result, spare);
    workers.multiply<true>(spare, basis, result);
    outcome = checked(workers, a, result, 8 * square_root(Limits<Real>::eps), spare);
  }
  if (workers.rank == 0) status[workers.matrix] = outcome;
}
