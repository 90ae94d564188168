// General eigenproblems, a matrix in each lane, as in LAPACK's xGEEV.
//
// In:  a, and as the one option whether to balance.
// Out: the values, the left and the right vectors as columns where there is room for them, and
// each matrix's status. Vectors that miss the residual's bound, as balancing can make them, count
// as inconsistent.
#pragma once
#include <cfloat>

#include "_backends/cpu/simd/invariants.hpp"
#include "_backends/cpu/simd/job.hpp"
#include "_decompositions/eig/eigenvectors.hpp"
#include "_stages/balance/balance.hpp"
#include "_stages/schur_form/triangular_form.hpp"

template <class T>
class GeneralSolver {
 public:
  explicit GeneralSolver(const Job& job)
      : n(job.n),
        balances(job.options[0]),
        has_left(job.outputs[1].length),
        has_right(job.outputs[2].length),
        has_vectors(has_left || has_right),
        result_eps(job.eps()),
        least_result(job.is_single ? FLT_MIN : DBL_MIN),
        a_in(job, job.operands[0], n * n),
        values_out(job, job.outputs[0], n),
        left_out(job, job.outputs[1], has_left ? n * n : 0),
        right_out(job, job.outputs[2], has_right ? n * n : 0),
        a(n, n),
        form(n, has_vectors),
        balancing(n) {}

  Statuses solve(Group group) {
    Statuses statuses;
    a_in.move_to(group);
    for (int i = 0; i < n; ++i)
      for (int j = 0; j < n; ++j) a(i, j) = a_in.load(i * n + j);
    const Scaling scaling = rescale<Part::kWhole>(a, n, n);
    statuses.require(scaling.is_finite, kNotFinite);

    const Matrix<T> h = form.h;
    balancing.isolate(a, h);
    if (!has_vectors) balancing.drop_isolated_couplings(h);
    if (balances) balancing.equalize_norms(h);
    const Real back_to_a = inverse_power(rescale<Part::kWhole>(h, n, n).factor);
    Traces<T> traces;
    for (int i = 0; i < n; ++i) {
      traces.add_diagonal(h(i, i));
      for (int j = 0; j < i; ++j) traces.add_pair(h(i, j), h(j, i));
    }
    statuses.require(form.find(), kNotConverged);
    statuses.require(traces.agree_with(form.eigenvalues, n, result_eps), kInconsistent);
    for (const bool is_left : {true, false})
      if (is_left ? has_left : has_right)
        statuses.require(store_vectors(group, back_to_a, is_left), kInconsistent);
    store_values(group, back_to_a, inverse_power(scaling.factor));
    return statuses;
  }

 private:
  const int n;
  const bool balances, has_left, has_right, has_vectors;
  const double result_eps, least_result;
  Stack<T> a_in;
  Stack<Complex> values_out, left_out, right_out;
  const OwnedMatrix<T> a;
  TriangularForm<T> form;
  Balancing<T> balancing;

  // Returns the lanes whose residuals are all under 10 n eps |a|.
  Mask store_vectors(Group group, Real back_to_a, bool is_left) {
    const Complex* const eigenvalues = form.eigenvalues;
    Real norm{};
    for (int j = 0; j < n; ++j) {
      Real sum{};
      for (int i = 0; i < n; ++i) sum += max_part(is_left ? a(j, i) : a(i, j));
      norm = larger(norm, sum);
    }
    Stack<Complex>& out = is_left ? left_out : right_out;
    out.move_to(group);
    Mask is_accurate = ~Mask{};
    Complex found[kLargestOrder], vector[kLargestOrder];
    for (int k = 0; k < n; ++k) {
      const Real side = kIsComplex<T> ? splat(1) : eigenvalues[k].im;
      find_vector(form.t, form.z, eigenvalues, n, k, is_left, found);
      balancing.restore(found, is_left);
      normalize(found, n, equal(side, 0));
      for (int i = 0; i < n; ++i)
        vector[i] = k == 0 ? found[i] : select(less(side, 0), conj(vector[i]), found[i]);
      const Real error = residual(a, n, eigenvalues[k] * back_to_a, vector, is_left);
      is_accurate &= at_most(error, 10 * n * result_eps * norm);
      XL_EACH_LANE(lane) out.store(lane, k, n, vector, n);
    }
    return is_accurate;
  }

  XL_INLINE void store_values(Group group, Real back_to_a, Real back_to_input) {
    Complex* const eigenvalues = form.eigenvalues;
    for (int k = 0; k < n; ++k) {
      const Real side = eigenvalues[k].im;
      Complex& value = eigenvalues[k] = eigenvalues[k] * back_to_a * back_to_input;
      // A conjugate pair stays one even if its imaginary parts would underflow.
      if constexpr (!kIsComplex<T>) {
        const Mask is_lost = ~equal(side, 0) & at_most(abs1(value.im), least_result * result_eps);
        const Real least = splat(least_result * result_eps);
        value.im = select(is_lost, negated_where(less(side, 0), least), value.im);
      }
    }
    values_out.move_to(group);
    XL_EACH_LANE(lane) values_out.store(lane, 0, 1, eigenvalues, n);
  }
};
