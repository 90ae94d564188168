// The rotations of QL, which one thread records and a team then applies to the eigenvectors.
//
// The recurrence is serial. On a thread of its own it is run once, for all matrices at a time;
// beside the vectors it would be repeated by each thread, for as few matrices as registers hold.
#pragma once
#include "_backends/gpu/core/pack.cuh"
#include "_decompositions/eigh/tridiagonal_ql.cuh"

// One matrix's log. Its room is a multiple of kSweepsAtOnce, and it may fill before QL converges.
struct QlLog {
  static constexpr int kSweepsAtOnce = 4;
  Real* tangents;         // a row for each sweep, with the tangent of half of each angle
  unsigned char* firsts;  // for each sweep, the first of its rotations that matters
  int row_length, room;
};

// One thread calls. Stops when the log is full.
template <int Capacity, bool Unrolled>
XL_INLINE QlProgress record_ql(Tridiagonal<Real> t, QlLog log) {
  return tridiagonal_ql<Capacity, Unrolled>(
      t, log.room, [&](int sweep, int first, int top, auto& rotations) {
        constexpr int kGroup = kQlGroup<Capacity>;
        struct alignas(smaller<int>(16, kGroup * sizeof(Real))) Group {
          Real tangents[kGroup];
        } group;
#pragma unroll
        for (int k = 0; k < kGroup; ++k)
          group.tangents[k] = rotations[k].s * reciprocal(1 + rotations[k].c);
        *reinterpret_cast<Group*>(log.tangents + sweep * log.row_length + top) = group;
        if (top <= first) log.firsts[sweep] = first;
      });
}

// A rotation by at most a right angle, as three shears, which spare one of four operations.
struct alignas(2 * sizeof(Real)) Shears {
  Real tangent, sine;

  static XL_INLINE Shears of(Real tangent) {
    return {tangent, (tangent + tangent) * reciprocal(multiply_add(tangent, tangent, Real(1)))};
  }
  // As Rotation::apply.
  XL_INLINE void apply(Real& x, Real& y) const {
    x = multiply_add(tangent, y, x);
    y = multiply_add(-sine, x, y);
    x = multiply_add(tangent, y, x);
  }
};

// Applies the log's first `sweeps` to each thread's `rows`. The whole warp calls, each team with
// its own log. Scratch: kSweepsAtOnce * Capacity Shears of shared memory.
template <class Team, int Rows, int Capacity>
XL_INLINE void replay_ql(const Team& team, QlLog log, int sweeps, int n, Shears* scratch,
                         Real (&rows)[Rows][Capacity]) {
  constexpr int kGroup = kQlGroup<Capacity>, kSweeps = QlLog::kSweepsAtOnce;
  const auto for_each_entry = [&](auto visit) {
#pragma unroll
    for (int k = 0; k < kSweeps * Rows; ++k) visit(k, k / Rows, team.rank + k % Rows * team.size);
  };
  // Fetched one turn ahead. Later sweeps start no higher up than `first`.
  Real tangents[kSweeps * Rows];
  unsigned next_firsts = 0;
  const auto fetch = [&](int start, int first) {
    if (start < sweeps) next_firsts = *reinterpret_cast<const unsigned*>(log.firsts + start);
    for_each_entry([&](int k, int sweep, int i) {
      const bool matters = start + sweep < sweeps && i >= first / kGroup * kGroup && i < n - 1;
      tangents[k] = matters ? log.tangents[(start + sweep) * log.row_length + i] : Real(0);
    });
  };
  fetch(0, 0);
  for (int start = 0; Warp().any(start < sweeps); start += kSweeps) {
    for_each_entry([&](int k, int sweep, int i) {
      if (i < Capacity) scratch[sweep * Capacity + i] = Shears::of(tangents[k]);
    });
    const unsigned firsts = next_firsts;
    fetch(start + kSweeps, firsts >> 24);
    team.sync();
#pragma unroll 1
    for (int sweep = 0; sweep < smaller(kSweeps, sweeps - start); ++sweep) {
      const int first = firsts >> 8 * sweep & 0xff;
#pragma unroll
      for (int top = (Capacity - 2) / kGroup * kGroup; top >= 0; top -= kGroup) {
        if (top >= n - 1) continue;
#pragma unroll
        for (int i = smaller(top + kGroup, Capacity - 1) - 1; i >= top; --i) {
          const Shears shears = scratch[sweep * Capacity + i];
#pragma unroll
          for (int r = 0; r < Rows; ++r) shears.apply(rows[r][i + 1], rows[r][i]);
        }
        if (top <= first) break;
      }
    }
    team.sync();
  }
}
