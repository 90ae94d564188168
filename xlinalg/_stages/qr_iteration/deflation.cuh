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
// One warp takes part, in shared memory.
//
// For a large matrix the wait counts most. So there the shifts come from a second run, on a copy
// without a basis, while another warp restores the window's Hessenberg form.
#pragma once
#include "_stages/hessenberg/hessenberg.cuh"
#include "_stages/qr_iteration/lines.cuh"
#include "_stages/qr_iteration/window_sweep.cuh"

static_assert(kDeflationOrder <= kLanes);
constexpr bool kRunsTwice = HAS_FRAME;

// The basis lies below the window, so that one lane for each row serves both. Both are padded with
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

class EarlyDeflation {
 public:
  // In: the window of `size` rows, the identity as its basis, and `corner`, the entry left of it.
  // A `copy` stands in for the window in the second run.
  XL_INLINE EarlyDeflation(DeflationStage& stage, int size, Scalar corner, bool is_second = false,
                           Scalar* copy = nullptr)
      : t{is_second ? copy : stage.window().data, DeflationStage::kStride},
        v(stage.basis()),
        size(size),
        corner(corner),
        has_basis(!is_second) {}

  // Out: the deflated eigenvalues at their rows, and up to kBulges pairs of shifts. If anything was
  // deflated, a single run leaves the window and its column -1 in Hessenberg form again.
  XL_INLINE Deflation run(Value* eigenvalues, ShiftPair* shifts) {
    int last = size - 1, kept = size, bulges = 0, unpaired = -1;
    bool is_deflating = has_basis;
    // Bounded: each pass lowers `last`, or raises `sweeps`.
    for (int sweeps = 1; last >= 0 && bulges < kBulges && sweeps < kMostSweeps;) {
      int first = find_start(last, is_deflating, sweeps > kStalledAfter);
      if (last - first >= 2) {
        sweep(first, last, first_column(first, last, sweeps++));
        continue;
      }
      if (is_deflating) {
        Value value = t(last, last);
        if (first < last) first = split_block(first, value);
        is_deflating = has_converged(first, last, value);
        if (is_deflating) kept = first;
        else if (kRunsTwice) break;
        if (warp.rank == 0)
          eigenvalues[last] = value, eigenvalues[first] = first < last ? conj(value) : value;
      }
      if (!is_deflating && first == last && unpaired < 0) {
        unpaired = last;
      } else if (!is_deflating) {
        const ShiftPair pair = first < last
                                   ? ShiftPair::of_block(t.from(first, first))
                                   : ShiftPair::of_values(t(last, last), t(unpaired, unpaired));
        if (warp.rank == 0) shifts[bulges] = pair;
        if (first == last) unpaired = -1;
        ++bulges;
      }
      last = first - 1, sweeps = 1;
    }
    if (!kRunsTwice && kept < size) restore_hessenberg_form(kept);
    return {size - kept, bulges};
  }

  // For the spike and the `kept` rows above the deflated ones.
  XL_INLINE void restore_hessenberg_form(int kept) const {
    if (warp.rank < kept) t(warp.rank, -1) = corner * conj(v(0, warp.rank));
    warp.sync();
#pragma unroll 1
    for (int k = 0; k + 1 < kept; ++k) {
      const Matrix<Scalar> vector = t.from(k, k - 1);
      const Reflector<Scalar> reflector = reflector_in_place(warp, vector, kept - k);
      if (k + warp.rank < size)
        reflect_line<true>(&t(k, k + warp.rank), t.row_stride, vector, kept - k, reflector.tau);
      warp.sync();
      XL_SHARE_OUT(i, warp, 0, DeflationStage::kRows)
        reflect_line<false>(&t(i, k), 1, vector, kept - k, reflector.tau);
      warp.sync();
      if (k + warp.rank < kept) vector(warp.rank, 0) = warp.rank == 0 ? reflector.beta : 0;
    }
  }

 private:
  static constexpr int kCautiousAfter = 5, kExceptionalEvery = 10;
  static constexpr int kStalledAfter = 30, kMostSweeps = 300;
  // The fourth root of eps. Rougher shifts cost more sweeps than they save here.
  static constexpr Real kShiftTolerance = sizeof(Real) == 4 ? 2e-2 : 1e-4;
  static constexpr int kRowsPerLane = ceil_div(DeflationStage::kRows, kLanes);
  const Warp warp;
  const Matrix<Scalar> t, v;
  const int size;
  const Scalar corner;
  const bool has_basis;

  // The first row of the block that ends at `last`. A rough split is set to zero only in a copy.
  XL_INLINE int find_start(int last, bool exact, bool stalled) const {
    const int k = larger(1, last - warp.rank);
    const Real below = abs1(t(k, k - 1));
    // Measured against a gap, so that the shifts can tell apart the members of a cluster.
    const Real rough = exact ? 0 : kShiftTolerance * abs1(t(k, k) - t(k - 1, k - 1));
    const bool splits =
        (below <= larger(rough, stalled ? Limits<Real>::eps : 0)) | is_negligible(t, k, 0, last);
    const int rank = warp.first_voter(splits & (warp.rank < last));
    warp.sync();
    if ((exact | kRunsTwice) & (warp.rank == rank)) t(k, k - 1) = 0;
    warp.sync();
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

  // Reflects lines p .. p + 2 of the window. Unless `is_first`, that clears column p - 1.
  XL_INLINE void step(int p, const Reflection& reflection, bool is_first, bool is_full) const {
    Scalar* const column = &t(p, warp.rank);
    const Triple old = Triple::load(column, t.row_stride, true, warp.rank < size);
    Triple reflected = reflection.reflector.on_column(old);
    const bool clears = !is_first & (warp.rank == p - 1);
    reflected = {clears ? reflection.beta : reflected.x, clears ? 0 : reflected.y,
                 clears ? 0 : reflected.z};
    reflected.store(column, t.row_stride, is_full, warp.rank < size);
    warp.sync();
    Triple rows[kRowsPerLane];
    const auto exists = [&](int l) { return warp.rank + l * kLanes < DeflationStage::kRows; };
#pragma unroll
    for (int l = 0; l < kRowsPerLane; ++l)
      rows[l] = Triple::load(&t(warp.rank + l * kLanes, p), 1, true, exists(l));
#pragma unroll
    for (int l = 0; l < kRowsPerLane; ++l)
      reflection.reflector.on_row(rows[l]).store(&t(warp.rank + l * kLanes, p), 1, true, exists(l));
    warp.sync();
  }

  // Chases one bulge, which starts as `head`.
  XL_INLINE void sweep(int first, int last, Triple head) const {
    if constexpr (kRunsTwice) sweep_looking_ahead(t, size, v, has_basis, first, last, head);
    else sweep_in_place(first, last, head);
  }
  XL_INLINE void sweep_in_place(int first, int last, Triple head) const {
#pragma unroll 1
    for (int p = first; p < last; ++p) {
      warp.sync();
      Reflection reflection(head);
      if (!reflection.holds) reflection = Reflection::of_any(head);
      step(p, reflection, p == first, p + 2 <= last);
      head = Triple::load(&t(p + 1, p), t.row_stride, p + 3 <= last);
    }
    warp.sync();
  }

  // Makes the 2 x 2 block at (k, k) triangular, unless it is real and its eigenvalues are not.
  // Returns the first row of what is now its last block, and in `value` the last eigenvalue.
  XL_INLINE int split_block(int k, Value& value) const {
    const Scalar below = t(k + 1, k);
    const auto values = block_eigenvalues(t(k, k), t(k, k + 1), below, t(k + 1, k + 1));
    value = values.second;
    if (!kIsComplex<Scalar> && value.im != 0) return k;
    sweep(k, k + 1, {values.offset, below, 0});
    if (warp.rank == 0)
      t(k, k) = as_scalar(values.first), t(k + 1, k) = 0, t(k + 1, k + 1) = as_scalar(value);
    warp.sync();
    return k + 1;
  }

  XL_INLINE bool has_converged(int first, int last, Value value) const {
    const Real spike = abs1(corner) * larger(abs1(v(0, first)), abs1(v(0, last)));
    const Real yardstick = is_zero(value) ? abs1(corner) : abs1(value);
    return spike <= larger(kNegligible<Real>, Limits<Real>::eps * yardstick);
  }
};
