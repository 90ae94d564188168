// Aggressive early deflation. After Braman, Byers and Mathias (2002), part II; LAPACK's xLAQR2.
//
// In:  a window of H, the identity as its basis, and the entry left of it.
// Out: how many eigenvalues have converged, those values, and shifts for the next sweep.
//
// QR on a window at the bottom of the active block turns the one entry left of the window into a
// spike. Eigenvalues whose share of the spike is negligible have converged. The search stops at the
// first that has not: QR finds them nearly in order, so that reordering would gain hardly any more.
// The others only serve as shifts, and so are found roughly. The window is treated as dense, which
// keeps every step an exact similarity all the same.
// A team with a thread for each row takes part, in shared memory.
#pragma once
#include "_stages/hessenberg/hessenberg.cuh"
#include "_stages/qr_iteration/lines.cuh"

// The basis lies below the window, so that rows of both are numbered alike. Both are padded with
// zeros, and have a column -1 for the spike.
struct DeflationStage {
  static constexpr int kRows = 2 * kDeflationOrder, kStride = (kDeflationOrder + 2) | 1;
  Scalar entries[kRows * kStride];

  XL_INLINE Matrix<Scalar> window() { return {entries + 1, kStride}; }
  XL_INLINE Matrix<Scalar> basis() { return window().from(kDeflationOrder, 0); }
};

struct Deflation {
  int deflated, bulges;
};

// Rougher shifts cost more sweeps than they save here. Those that wait for a sweep age anyway.
constexpr Real kShiftTolerance = sizeof(Real) == 4 ? 2e-2 : 1e-4;
constexpr Real kStaleTolerance = sizeof(Real) == 4 ? 2e-2 : 2e-3;

struct ShiftRequest {
  ShiftPair* pairs;
  Real tolerance = kShiftTolerance;
};

template <class Team>
class EarlyDeflation {
 public:
  static_assert(kDeflationOrder <= Team::size);

  // In: the window of `size` rows, the identity as its basis, and `corner`, the entry left of it.
  XL_INLINE EarlyDeflation(const Team& team, DeflationStage& stage, int size, Scalar corner)
      : team(team), t(stage.window()), v(stage.basis()), size(size), corner(corner) {}

  // Out: the deflated eigenvalues at their rows, and up to kBulges pairs of shifts. If anything was
  // deflated, the window and its column -1 are in Hessenberg form again.
  XL_INLINE Deflation run(Value* eigenvalues, ShiftRequest shifts) {
    int last = size - 1, kept = size, bulges = 0, unpaired = -1;
    bool is_deflating = true;
    // Bounded: each pass lowers `last`, or raises `sweeps`.
    for (int sweeps = 1; last >= 0 && bulges < kBulges && sweeps < kMostSweeps;) {
      int first = find_start(last, is_deflating ? 0 : shifts.tolerance, sweeps > kStalledAfter);
      if (last - first >= 2) {
        sweep(first, last, first_column(first, last, sweeps++));
        continue;
      }
      if (is_deflating) {
        Value value = t(last, last);
        if (first < last) first = split_block(first, value);
        is_deflating = has_converged(first, last, value);
        if (is_deflating) kept = first;
        if (team.rank == 0)
          eigenvalues[last] = value, eigenvalues[first] = first < last ? conj(value) : value;
      }
      if (!is_deflating && first == last && unpaired < 0) {
        unpaired = last;
      } else if (!is_deflating) {
        const ShiftPair pair = first < last
                                   ? ShiftPair::of_block(t.from(first, first))
                                   : ShiftPair::of_values(t(last, last), t(unpaired, unpaired));
        if (team.rank == 0) shifts.pairs[bulges] = pair;
        if (first == last) unpaired = -1;
        ++bulges;
      }
      last = first - 1, sweeps = 1;
    }
    if (kept < size) restore_hessenberg_form(kept);
    return {size - kept, bulges};
  }

  // For the spike and the `kept` rows above the deflated ones.
  XL_INLINE void restore_hessenberg_form(int kept) const {
    if (team.rank < kept) t(team.rank, -1) = corner * conj(v(0, team.rank));
    team.sync();
#pragma unroll 1
    for (int k = 0; k + 1 < kept; ++k) {
      const Matrix<Scalar> vector = t.from(k, k - 1);
      const Reflector<Scalar> reflector = reflector_in_place(team, vector, kept - k);
      if (k + team.rank < size)
        reflect_line<true>(&t(k, k + team.rank), t.row_stride, vector, kept - k, reflector.tau);
      team.sync();
#pragma unroll 1
      for (int l = 0; l < kOwnRows; ++l)
        if (has_row(l))
          reflect_line<false>(&t(team.rank + l * Team::size, k), 1, vector, kept - k,
                              reflector.tau);
      team.sync();
      if (k + team.rank < kept) vector(team.rank, 0) = team.rank == 0 ? reflector.beta : 0;
    }
  }

 private:
  static constexpr int kCautiousAfter = 5, kExceptionalEvery = 10;
  static constexpr int kStalledAfter = 30, kMostSweeps = 300;
  static constexpr int kOwnRows = ceil_div(DeflationStage::kRows, Team::size);
  const Team& team;
  const Matrix<Scalar> t, v;
  const int size;
  const Scalar corner;

  // The first row of the block that ends at `last`. A rough split is not set to zero.
  XL_INLINE int find_start(int last, Real tolerance, bool stalled) const {
    const int k = larger(1, last - team.rank);
    const Real below = abs1(t(k, k - 1));
    // Measured against a gap, so that the shifts can tell apart the members of a cluster.
    const Real rough = tolerance * abs1(t(k, k) - t(k - 1, k - 1));
    const bool splits =
        (below <= larger(rough, stalled ? Limits<Real>::eps : 0)) | is_negligible(t, k, 0, last);
    const int rank = team.first_voter(splits & (team.rank < last));
    team.sync();
    if ((tolerance == 0) & (team.rank == rank)) t(k, k - 1) = 0;
    team.sync();
    return rank < 0 ? 0 : last - rank;
  }

  XL_INLINE Triple first_column(int first, int last, int sweeps) const {
    ShiftPair shifts = ShiftPair::of_block(t.from(last - 1, last - 1));
    if (sweeps > kCautiousAfter) {
      // Two shifts that are far apart can pull against each other; the nearer one twice cannot.
      const Value nearer = trailing_shifts(t, last).second;
      if (kIsComplex<Scalar> || nearer.im == 0)
        shifts = ShiftPair::of_values(as_scalar(nearer), as_scalar(nearer));
      if (sweeps % kExceptionalEvery == 0)
        shifts = ShiftPair::exceptional(t, first, last, sweeps / kExceptionalEvery - 1);
    }
    return shifts.first_column(t.from(first, first));
  }

  // Of the window or of its basis.
  XL_INLINE bool has_row(int l) const {
    const int row = team.rank + l * Team::size;
    return (row < size) | ((row >= kDeflationOrder) & (row < kDeflationOrder + size));
  }

  // Chases one bulge, which starts as `head`. Threads without a line go along, since a branch
  // would cost more.
  XL_INLINE void sweep(int first, int last, Triple head) const {
    Scalar *column = &t(first, team.rank), *row = &t(team.rank, first);
    const Scalar* next_head = &t(first + 1, first);
    team.sync();
#pragma unroll 1
    for (int p = first; p < last; ++p) {
      const bool is_full = p + 2 <= last, clears = (p > first) & (team.rank == p - 1);
      const Triple old = Triple::load(column, t.row_stride, true, team.rank < size);
      Reflection reflection(head);
      if (!reflection.holds) reflection = Reflection::of_any(head);
      const ChainReflector& reflector = reflection.reflector;
      reflector.on_column(old).store(column, t.row_stride, is_full, (team.rank < size) & !clears);
      team.sync();
      Triple rows[kOwnRows];
#pragma unroll
      for (int l = 0; l < kOwnRows; ++l)
        rows[l] = Triple::load(row + l * Team::size * t.row_stride, 1, true, has_row(l));
      // Only now, since all have read it.
      Triple{reflection.beta, 0, 0}.store(column, t.row_stride, is_full, clears);
#pragma unroll
      for (int l = 0; l < kOwnRows; ++l)
        reflector.on_row(rows[l]).store(row + l * Team::size * t.row_stride, 1, true, has_row(l));
      team.sync();
      head = Triple::load(next_head, t.row_stride, p + 3 <= last, p + 1 < last);
      column += t.row_stride, next_head += t.row_stride + 1, ++row;
    }
  }

  // Makes the 2 x 2 block at (k, k) triangular, unless it is real and its eigenvalues are not.
  // Returns the first row of what is now its last block, and in `value` the last eigenvalue.
  XL_INLINE int split_block(int k, Value& value) const {
    const Scalar below = t(k + 1, k);
    const auto values = block_eigenvalues(t(k, k), t(k, k + 1), below, t(k + 1, k + 1));
    value = values.second;
    if (!kIsComplex<Scalar> && value.im != 0) return k;
    sweep(k, k + 1, {values.offset, below, 0});
    if (team.rank == 0)
      t(k, k) = as_scalar(values.first), t(k + 1, k) = 0, t(k + 1, k + 1) = as_scalar(value);
    team.sync();
    return k + 1;
  }

  XL_INLINE bool has_converged(int first, int last, Value value) const {
    const Real spike = abs1(corner) * larger(abs1(v(0, first)), abs1(v(0, last)));
    const Real yardstick = is_zero(value) ? abs1(corner) : abs1(value);
    return spike <= larger(kNegligible<Real>, Limits<Real>::eps * yardstick);
  }
};
