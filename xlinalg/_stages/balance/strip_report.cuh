// What general_survey.cuh finds out about one strip of rows and columns.
#pragma once
#include "_backends/gpu/core/scaling.cuh"
#include "_stages/general/record.cuh"

enum Balancing { kNoBalancing, kPermute, kPermuteAndEqualize };

struct StripReport {
  GeneralSums<Real> sums;  // Of the scaled matrix.
  Real peak;               // Infinite if an entry is not finite.
  int is_balanced;
};

// Whether balancing would plainly leave alone a row and a column with these sums of squares.
XL_INLINE bool is_even(Real row, Real column, bool equalize) {
  return smaller(column, row) > (equalize ? larger(column, row) / 4 : 0) + kSafeSquare<Real>;
}

template <class Team>
XL_INLINE Real peak_of_strips(const Team& team, const StripReport* reports, int strips) {
  Real peak = 0;
  XL_SHARE_OUT(k, team, 0, strips) peak = larger(peak, reports[k].peak);
  return team.max(peak);
}
