// The whole general eigenproblem in shared memory, as in LAPACK's xGEEV. TEAM lanes solve a matrix
// of order at most TEAM * LINES, and give its LEFT and RIGHT vectors. Shared memory: see
// `Workspace`.
//
// In:  row-major matrices, and whether to `balance`.
// Out: each one's values, its vectors as columns, and its status.
#include "_backends/gpu/core/invariants.cuh"
#include "_decompositions/eig/eigenvectors.cuh"
#include "_stages/general/small_workspace.cuh"
#include "_stages/hessenberg/hessenberg.cuh"
#include "_stages/qr_iteration/single_bulge.cuh"

// Writes the input's eigenvectors as the columns of `vectors`. Returns whether they are finite.
// Left ones are the conjugated right ones of the Schur form mirrored in its antidiagonal.
XL_INLINE bool write_vectors(const Team& team, const Workspace& work, int n, bool left,
                             Matrix<Value> vectors) {
  const Matrix<Value> in_order{work.eigenvalues, 0};
  const Matrix<Value> eigenvalues = left ? in_order.with_columns_reversed(n) : in_order;
  const Matrix<Scalar> t = left ? work.h.antitransposed(n) : work.h;
  const Matrix<Scalar> z = left ? work.z.with_columns_reversed(n) : work.z;
  bool finite = true;
  XL_SHARE_OUT(k, team, 0, n) {
    const Value eigenvalue = work.eigenvalues[k];
    const bool paired = !kIsComplex<Scalar> && eigenvalue.im != 0;
    if (paired && eigenvalue.im < 0) continue;
    SchurVector<Scalar> x(t, eigenvalues, left ? n - 1 - paired - k : k, eigenvalue);
    if (left) x.conjugate();
    const auto entry = [&](int i) {
      return x.dot(z, i) * power_of_two<Real>(left ? -work.exponents[i] : work.exponents[i]);
    };
    Normalizer<Real> normalizer;
#pragma unroll 1
    for (int i = 0; i < n; ++i) normalizer.add(i, entry(i));
    const Value factor = normalizer.factor();
    finite &= is_finite(factor);
#pragma unroll 1
    for (int i = 0; i < n; ++i) {
      Value y = entry(i) * factor;
      if (i == normalizer.largest_index) y.im = 0;
      vectors(work.origin[i], k) = y;
      if (paired) vectors(work.origin[i], k + 1) = conj(y);
    }
  }
  team.sync();
  return !team.any(!finite);
}

// Whether the vectors' residual is under 10 n eps |a|. `exponent` scales the eigenvalues as `a` is.
XL_INLINE bool is_accurate(const Team& team, Matrix<Scalar> a, int n, const Value* eigenvalues,
                           int exponent, bool left, Matrix<Value> vectors) {
  if (left) a = a.transposed();
  Real norm = 0, residual = 0;
  XL_SHARE_OUT(k, team, 0, n) {
    const auto entry = [&](int i) { return left ? conj(vectors(i, k)) : vectors(i, k); };
    const Value eigenvalue = times_power_of_two(eigenvalues[k], exponent);
    Real column_norm = 0, column_residual = 0;
#pragma unroll 1
    for (int i = 0; i < n; ++i) {
      Value difference = -eigenvalue * entry(i);
#pragma unroll 2
      for (int j = 0; j < n; ++j) difference = multiply_add(a(i, j), entry(j), difference);
      column_residual += abs1(difference);
      column_norm += max_part(a(i, k));
    }
    norm = larger(norm, column_norm);
    residual = is_finite(column_residual) ? larger(residual, column_residual) : Limits<Real>::huge;
  }
  return team.max(residual) <= 10 * n * Limits<Real>::eps * team.max(norm);
}

XL_KERNEL(THREADS)
small_general(const Scalar* a, long long batch, int n, int balance, Value* values, Value* left,
              Value* right, Status* status) {
  const long long matrix = (long long)blockIdx.x * (blockDim.x / TEAM) + threadIdx.x / TEAM;
  if (matrix >= batch) return;
  const Team team;
  const Workspace work(n);
  a += matrix * n * n;
  const auto for_each_side = [&](auto visit) {
#pragma unroll 1
    for (int side = !LEFT; side < 1 + RIGHT; ++side)
      visit(side == 0, Matrix<Value>{(side == 0 ? left : right) + matrix * n * n, n});
  };

  Status outcome = kNotFinite;
  // Uneven scaling can ruin the vectors; a matrix that it harmed goes round again without it.
  for (bool scaling = balance; load(team, a, n, work.h); scaling = false) {
    int exponent = rescale(team, work.h, n, kBalancingExponent<Real>);
    XL_SHARE_OUT(j, team, 0, n) {
      work.exponents[j] = 0;
      if (kWithVectors)
#pragma unroll 1
        for (int i = 0; i < n; ++i) work.z(i, j) = Scalar(i == j);
    }
    team.sync();
    const Span span = isolate_eigenvalues(team, work.h, n, work.origin);
    if (!kWithVectors) drop_isolated_couplings(team, work.h, n, span);
    const int unevenness = scaling ? equalize_norms(team, work.h, n, span, work.exponents) : 0;
    exponent += rescale(team, work.h, n);
    team.sync();
    const auto sums = GeneralSums<Real>::of(team, work.h, n);
    team.sync();
    reduce_to_hessenberg<kWithVectors>(team, work.h, n, span, work.z);
    const bool converged =
        reduce_to_schur<kWithVectors, LINES>(team, work.h, n, span, work.z, work.eigenvalues);
    outcome = !converged                                   ? kNotConverged
              : sums.agree_with(team, work.eigenvalues, n) ? kSolved
                                                           : kInconsistent;
    XL_SHARE_OUT(k, team, 0, n)
      values[matrix * n + k] = unscaled_eigenvalue<Scalar>(work.eigenvalues[k], -exponent);
    if (!kWithVectors || outcome != kSolved) break;

    for_each_side([&](bool is_left, Matrix<Value> vectors) {
      if (!write_vectors(team, work, n, is_left, vectors)) outcome = kInconsistent;
    });
    if (unevenness < 2) break;
    load(team, a, n, work.h);
    exponent = rescale(team, work.h, n) - exponent;
    team.sync();
    bool accurate = true;
    for_each_side([&](bool is_left, Matrix<Value> vectors) {
      accurate &= is_accurate(team, work.h, n, work.eigenvalues, exponent, is_left, vectors);
    });
    if (accurate) break;
    team.sync();
  }
  if (team.rank == 0) status[matrix] = outcome;
}
