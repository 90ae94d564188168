// Hermitian eigenproblems and definite pencils, a matrix in each lane.
//
// In:  a, and b for a pencil. The options are those of `HermitianSolver`, in their order.
// Out: the wanted values, ascending, their vectors as columns, and each matrix's status.
#pragma once
#include "_backends/cpu/simd/invariants.hpp"
#include "_backends/cpu/simd/job.hpp"
#include "_decompositions/eigh/tridiagonal_ql.hpp"
#include "_stages/cholesky/cholesky.hpp"
#include "_stages/tridiagonalize/tridiagonalize.hpp"

template <class T>
class HermitianSolver {
  const bool reads_lower;
  const int pencil_type;  // 0 without b
  const int first, count;

 public:
  explicit HermitianSolver(const Job& job)
      : reads_lower(job.options[0]),
        pencil_type(job.options[1]),
        first(job.options[2]),
        count(job.options[3]),
        n(job.n),
        has_vectors(job.outputs[1].length),
        has_tight_bound(has_vectors && n > 32 && !job.is_single),
        shares_b(job.operands[1].length < job.operands[0].length),
        a_in(job, job.operands[0], n * n),
        b_in(job, job.operands[1], pencil_type ? n * n : 0, shares_b),
        values_out(job, job.outputs[0], count),
        vectors_out(job, job.outputs[1], has_vectors ? n * count : 0),
        a(n, n),
        whole(has_tight_bound * n, n),
        z(has_vectors * n, n),
        vectors(has_vectors * n, n),
        pencil(pencil_type ? n : 0, pencil_type) {}

  Statuses solve(Group group) {
    Statuses statuses;
    statuses.require(load(a_in, group, a), kNotFinite);
    if (pencil_type) {
      if (!shares_b || group.first == 0) {
        b_is_finite = load(b_in, group, pencil.lower);
        b_is_definite = pencil.factor();
      }
      statuses.require(b_is_finite, kNotFinite);
      statuses.require(b_is_definite, kNotPositiveDefinite);
      pencil.reduce(a);
    }
    const Scaling scaling = rescale<Part::kLowerTriangle>(a, n, n);
    statuses.require(scaling.is_finite, kOverflowed);

    Traces<T> traces;
    for (int i = 0; i < n; ++i) {
      traces.add_diagonal(a(i, i));
      for (int j = 0; j < i; ++j) traces.add_pair(a(i, j), conj(a(i, j)));
    }
    if (has_tight_bound)
      for (int i = 0; i < n; ++i)
        for (int j = 0; j <= i; ++j) whole(i, j) = conj(whole(j, i) = a(i, j));
    Real d[kLargestOrder], e[kLargestOrder];
    T tau[kLargestOrder];
    tridiagonalize(a, n, d, e, tau);
    statuses.require(has_vectors ? tridiagonal_ql<true>(d, e, n, traces.squares, z)
                                 : tridiagonal_ql<false>(d, e, n, traces.squares, z),
                     kNotConverged);
    statuses.require(traces.agree_with(d, n, kEps), kInconsistent);

    if (has_vectors) {
      if (has_tight_bound) restore_orthogonality(z, n);
      for (int k = 0; k < n; ++k)
        for (int i = 0; i < n; ++i) vectors(k, i) = z(k, i);
      back_transform(a, n, tau, vectors);
      if (has_tight_bound) statuses.require(has_small_residuals(d), kInconsistent);
      if (pencil_type)
        for (int k = 0; k < n; ++k) pencil.restore(vectors.row(k));
    }
    store(group, d, inverse_power(scaling.factor));
    return statuses;
  }

 private:
  const int n;
  const bool has_vectors;
  const bool has_tight_bound;  // 4 n eps, which QL alone misses on a rare matrix
  const bool shares_b;
  Stack<T> a_in, b_in;
  Stack<Real> values_out;
  Stack<T> vectors_out;
  const OwnedMatrix<T> a, whole;
  const OwnedMatrix<Real> z;
  const OwnedMatrix<T> vectors;  // as rows
  Cholesky<T> pencil;
  Mask b_is_finite, b_is_definite;

  // Fills the lower triangle, and returns the lanes in which it is finite.
  Mask load(Stack<T>& stack, Group group, Matrix<T> to) const {
    stack.move_to(group);
    Mask finite = ~Mask{};
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < i; ++j) {
        to(i, j) = reads_lower ? stack.load(i * n + j) : conj(stack.load(j * n + i));
        finite &= is_finite(to(i, j));
      }
      to(i, i) = real(stack.load(i * n + i));
      finite &= is_finite(to(i, i));
    }
    return finite;
  }

  // Under 3 n eps |a|. `whole` holds the conjugate of a.
  Mask has_small_residuals(const Real* values) const {
    Real norm{}, worst{}, residuals[kLargestOrder];
    for (int k = 0; k < n; ++k) residuals[k] = Real{};
    for (int top = 0; top < n; top += 16)
      for (int i = 0; i < n; ++i)
        for_inner_products(
            whole.row(i), vectors, top, std::min(top + 16, n), 0, n,
            [&](int k, T image) { residuals[k] += size_of(image - values[k] * vectors(k, i)); });
    for (int k = 0; k < n; ++k) {
      Real column{};
      for (int i = 0; i < n; ++i) column += size_of(whole(k, i));
      norm = larger(norm, column), worst = larger(worst, residuals[k]);
    }
    return at_most(worst, 3 * n * kEps * norm);
  }

  XL_INLINE void store(Group group, Real* d, Real unscale) {
    Mask ranks[kLargestOrder];
    rank_values(d, n, ranks);
    for (int k = 0; k < n; ++k) d[k] *= unscale;
    values_out.move_to(group);
    vectors_out.move_to(group);
    XL_EACH_LANE(lane)
      for (int k = 0; k < n; ++k) {
        const int column = int(ranks[k][lane]) - first;
        if (column < 0 || column >= count) continue;
        values_out.store(lane, column, 1, d + k, 1);
        if (has_vectors) vectors_out.store(lane, column, count, vectors.row(k), n);
      }
  }
};
