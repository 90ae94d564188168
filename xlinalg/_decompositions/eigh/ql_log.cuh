// The rotations of QL, which one thread records and a team then applies to the eigenvectors.
//
// The recurrence is serial. On a thread of its own it is run once, for all matrices at a time;
// beside the vectors it would be repeated by each thread, for as few matrices as registers hold.
#pragma once
#include "_backends/gpu/core/pack.cuh"
#include "_decompositions/eigh/tridiagonal_ql.cuh"

// One matrix's log: the tangent of half of each angle, and for each sweep the first rotation that
// matters. Its room is a multiple of kSweepsAtOnce, and it may fill before QL converges.
// The logs of a stack are interleaved, so that a warp writes whole lines.
template <int Capacity>
struct QlLog {
  static constexpr int kSweepsAtOnce = 4;
  struct alignas(smaller<int>(16, kGroup * sizeof(Real))) Group {
    Real tangents[kGroup];
  };
  Group* groups;
  unsigned* firsts;  // a byte for each sweep
  QlProgress* progress;
  int batch, groups_per_sweep, room;  // A chunk's logs take far less than 2 GB.

  XL_INLINE QlLog(void* logs, int matrix, int batch, int n, int room)
      : batch(batch), groups_per_sweep(ceil_div(n - 1, kGroup)), room(room) {
    Group* const all_groups = static_cast<Group*>(logs);
    auto* const all_progress =
        reinterpret_cast<QlProgress*>(all_groups + room * groups_per_sweep * batch);
    groups = all_groups + matrix, progress = all_progress + matrix;
    firsts = reinterpret_cast<unsigned*>(all_progress + batch) + matrix;
  }
  XL_INLINE Group& group(unsigned sweep, unsigned row) const {
    return groups[(sweep * groups_per_sweep + row / kGroup) * batch];
  }
  XL_INLINE unsigned& firsts_from(unsigned sweep) const {
    return firsts[sweep / kSweepsAtOnce * batch];
  }
};

// One thread calls. Stops when the log is full.
template <bool IsFirstTurn, int Capacity>
XL_INLINE QlProgress record_ql(Tridiagonal<Real> t, QlLog<Capacity> log) {
  using Log = QlLog<Capacity>;
  unsigned firsts = 0;
  const auto record = [&](int sweep, int first, int top, auto& rotations) {
    typename Log::Group group;
#pragma unroll
    for (int k = 0; k < kGroup; ++k)
      group.tangents[k] = rotations[k].s * reciprocal(1 + rotations[k].c);
    log.group(sweep, top) = group;
    if (top > first) return;
    const int place = sweep % Log::kSweepsAtOnce;
    log.firsts_from(sweep) = firsts = (place ? firsts : 0) | first << 8 * place;
  };
  return tridiagonal_ql<Capacity, IsFirstTurn>(t, IsFirstTurn ? log.room : 0, log.room, record);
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
XL_INLINE void replay_ql(const Team& team, QlLog<Capacity> log, int sweeps, int n, Shears* scratch,
                         Real (&rows)[Rows][Capacity]) {
  constexpr int kSweeps = QlLog<Capacity>::kSweepsAtOnce;
  const auto for_each_entry = [&](auto visit) {
#pragma unroll
    for (int k = 0; k < kSweeps * Rows; ++k) visit(k, k / Rows, team.rank + k % Rows * team.size);
  };
  // Fetched one turn ahead. Later sweeps start no higher up than `first`.
  Real tangents[kSweeps * Rows];
  unsigned next_firsts = 0;
  const auto fetch = [&](int start, int first) {
    if (start < sweeps) next_firsts = log.firsts_from(start);
    for_each_entry([&](int k, int sweep, int i) {
      const bool matters = start + sweep < sweeps && i >= first / kGroup * kGroup && i < n - 1;
      tangents[k] = matters ? log.group(start + sweep, i).tangents[unsigned(i) % kGroup] : Real(0);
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
