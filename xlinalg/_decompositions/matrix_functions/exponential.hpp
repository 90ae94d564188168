// The exponential on the CPU, one matrix after another, by Taylor's series in Paterson and
// Stockmeyer's scheme and then squarings. The powers' norms decide how many.
//
// In:  a, and as the one option the most squarings that may be done.
// Out: its exponential, and each matrix's status. One that needs more squarings, or whose result is
// out of range, counts as inconsistent.
#pragma once
#include <utility>

#include "_backends/cpu/simd/job.hpp"
#include "_backends/cpu/simd/wide_matrix.hpp"

template <class T>
class ExponentialSolver {
  using Wide = WideMatrix<T>;

 public:
  explicit ExponentialSolver(const Job& job)
      : n(job.n),
        most_squarings(job.options[0]),
        largest_result(job.largest()),
        a_in(job, job.operands[0], n * n),
        result_out(job, job.outputs[0], n * n),
        powers{Wide(n), Wide(n), Wide(n), Wide(n)},
        x(n),
        spare(n) {}

  Statuses solve(Group group) {
    a_in.move_to(group), result_out.move_to(group);
    Real outcomes{};
    XL_EACH_LANE(lane)
      outcomes[lane] = group.first + lane < group.batch ? solve_one(lane) : outcomes[lane - 1];
    Statuses statuses;
    for (const Status failure : {kNotFinite, kInconsistent})
      statuses.require(~equal(outcomes, double(failure)), failure);
    return statuses;
  }

 private:
  static constexpr int kMostGroups = 5;
  // The norm up to which so many groups of four terms leave a backward error of one rounding
  // (Al-Mohy and Higham, 2011).
  static constexpr double kReach[kMostGroups + 1] = {0, 3.3e-4, 0.049, 0.29, 0.78, 1.43};

  const int n, most_squarings;
  const double largest_result;
  Stack<T> a_in, result_out;
  Wide powers[4], x, spare;

  Status solve_one(int lane) {
    for (int i = 0; i < n; ++i) a_in.load_across(lane, i * n, powers[0].row(i), n);
    if (!powers[0].is_at_most(DBL_MAX)) return kNotFinite;
    for (int k = 1; k < 4; ++k) powers[k].set_product(powers[k / 2], powers[(k - 1) / 2]);

    // The size is the larger of |A^3|^(1/3) and |A^4|^(1/4) (Al-Mohy and Higham, 2009).
    const double third = powers[2].squares(), fourth = powers[3].squares();
    const auto size_is_within = [&](double reach) {
      const double square = reach * reach, sixth = square * square * square;
      return third <= sixth && fourth <= sixth * square;
    };
    int groups = 1, squarings = 0;
    while (groups < kMostGroups && !size_is_within(kReach[groups])) ++groups;
    double growth = 1;
    for (; !size_is_within(kReach[kMostGroups] * growth); growth *= 2)
      if (++squarings > most_squarings) return kInconsistent;

    sum_series(groups, 1 / growth);
    for (; squarings > 0; --squarings) spare.set_product(x, x), std::swap(x, spare);
    if (!x.is_at_most(largest_result)) return kInconsistent;
    for (int i = 0; i < n; ++i) result_out.store_across(lane, i * n, x.row(i), n);
    return kSolved;
  }

  // x = exp(scale A), by Horner's rule in A^4.
  XL_INLINE void sum_series(int groups, double scale) {
    double weights[4 * kMostGroups];
    double power = 1;
    for (int k = 0; k < 4 * groups; ++k)
      weights[k] = (power *= scale) * kInverseFactorials.of[k + 1];
    for (int g = groups - 1; g >= 0; --g) {
      const bool is_first = g == groups - 1;
      if (!is_first) spare.set_product(powers[3], x);
      for (int k = 0; k < x.size(); ++k) {
        T sum = is_first ? T{} : spare[k];
        XL_UNROLLED for (int p = 3; p >= 0; --p)
          sum = multiply_add(splat(weights[4 * g + p]), powers[p][k], sum);
        x[k] = sum;
      }
    }
    x.add_identity();
  }

  struct InverseFactorials {
    double of[4 * kMostGroups + 1];
  };
  static constexpr InverseFactorials kInverseFactorials = [] {
    InverseFactorials table{{1}};
    double factorial = 1;
    for (int k = 1; k <= 4 * kMostGroups; ++k) table.of[k] = 1 / (factorial *= k);
    return table;
  }();
};
