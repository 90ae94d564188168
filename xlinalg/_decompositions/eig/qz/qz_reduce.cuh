// Reduction of large pencils to Hessenberg-triangular form. The rotations are qz_reduction.cuh's.
//
// In:  stored pencils, whose t is triangular but for what is left below its diagonal.
// Out: h is upper Hessenberg, and t is triangular.
// Who: blockIdx.x is the pencil. For each column a warp of the leader makes the rotations of rows,
//      and then those of columns. After each, the crew takes whole lines through them.
#include "_backends/gpu/core/pack.cuh"
#include "_decompositions/eig/qz/qz_stored.cuh"

using Team = Block<THREADS>;
static_assert(Team::warps > 1, "one warp makes rotations while others apply them");

// The entries of a line that a thread loads at once, and the rotations that shared memory holds.
constexpr int kRun = RUN, kSegment = SEGMENT;
// Around a segment lie identities, so that a run need not ask where the segment ends.
constexpr int kMargin = kRun + 2 * kSector;
static_assert(kRun % kSector == 0 && kSegment >= 2 * kLanes);

struct Stage {
  Turn turns[kSegment + 2 * kMargin];
  unsigned helpers_slot;
};
static_assert(sizeof(Stage) <= STAGE_BYTES, "the launcher's count");

// The helpers' jobs.
constexpr int kTurnRows = 1, kTurnColumns = 2;

// Applies turns[i] to entries i and i + 1 of a line, for i from `high` down to `low`.
// It loads several at once, since the compiler moves no load above a store that might alias it.
XL_INLINE void turn_line(Scalar* line, int stride, const Turn* turns, int high, int low) {
  constexpr int kAhead = smaller(kRun, 16);
  Scalar carried = line[(high + 1) * stride];
#pragma unroll 1
  for (int i = high; i >= low; i -= kAhead) {
    Scalar entries[kAhead];
#pragma unroll
    for (int d = 0; d < kAhead; ++d) entries[d] = line[larger(i - d, low) * stride];
#pragma unroll
    for (int d = 0; d < kAhead; ++d) {
      if (i - d < low) break;
      turns[i - d].apply(entries[d], carried);
      line[(i - d + 1) * stride] = carried;
      carried = entries[d];
    }
  }
  line[low * stride] = carried;
}

XL_INLINE Scalar phase_of(Scalar x) {
  if constexpr (!kIsComplex<Scalar>) return with_sign_of(Real(1), real(x));
  x *= scale_for(max_part(x));
  return is_zero(x) ? Scalar(1) : x * inverse_sqrt(abs2(x));
}

// Clears column j of h below the subdiagonal. One warp calls.
// What a rotation leaves in its upper row has the norm of all from there down, and keeps that row's
// phase. So a scan of norms gives all the rotations at once.
XL_INLINE void make_row_turns(const Pencil& p, int j, Turn* turns) {
  const Warp warp;
  Scalar gathered = Scalar(0);
#pragma unroll 1
  for (int bottom = p.core.last; bottom > j; bottom -= kLanes) {
    const int i = bottom - warp.rank;
    const Scalar entry = i > j ? p.h(i, j) : Scalar(0), phase = phase_of(entry);
    const Real size = magnitude(entry);
    Real norm = size;
#pragma unroll 1
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const Real lower = warp.broadcast(norm, warp.rank - distance);
      if (warp.rank >= distance) norm = magnitude(Value{norm, lower});
    }
    const Scalar result = phase * magnitude(Value{norm, magnitude(gathered)});
    const Scalar from_below = warp.broadcast(result, warp.rank - 1);
    const Scalar below = warp.rank == 0 ? gathered : from_below;
    gathered = warp.broadcast(result, kLanes - 1);
    const Real scale = scale_for(larger(size, max_part(below))), c = size * scale;
    const Scalar s = phase * conj(below * scale);
    const Real inverse_length = inverse_sqrt(multiply_add(c, c, abs2(s)));
    if (i <= j) continue;
    turns[i] = is_zero(s) ? Turn{1, Scalar(0)} : Turn{c * inverse_length, s * inverse_length};
    p.h(i, j) = i > j + 1 ? Scalar(0) : is_zero(s) ? entry : result;
  }
}

// Makes the rotations from `high` down to `low`, at most one for each lane, which clear t's
// subdiagonal. Lane l finishes row high + 1 - l. One warp calls.
XL_INLINE void make_column_turns(Matrix<Scalar> t, int high, int low, Turn* turns, Turn* copies) {
  constexpr int kAhead = 4;
  const Warp warp;
  const int row = high + 1 - warp.rank;
  const auto load = [&](int i) { return row > low && i + 1 >= row ? t(row, i) : Scalar(0); };
  Scalar carried = load(high + 1), ahead[kAhead];
#pragma unroll
  for (int d = 0; d < kAhead; ++d) ahead[d] = load(high - d);
#pragma unroll 1
  for (int start = high; start >= low; start -= kAhead) {
#pragma unroll
    for (int d = 0; d < kAhead; ++d) {
      const int i = start - d;
      if (i < low) break;
      Scalar entry = ahead[d];
      ahead[d] = load(i - kAhead);
      const Turn turn =
          turn_clearing_first(warp.broadcast(entry, high - i), warp.broadcast(carried, high - i));
      turn.apply(entry, carried);
      if (row > low && row <= i + 1) t(row, i + 1) = carried;
      if (row == i + 1) t(row, i) = Scalar(0), turns[i] = copies[i] = turn;
      carried = entry;
    }
  }
}

// Clears t's subdiagonal from column `low` on, in the rows after `low`. While the first warp makes
// some rotations, the others apply the ones before. The leader calls.
XL_INLINE void restore_lower_rows(const Team& team, const Pencil& p, int low, Turn* turns,
                                  Stage& stage) {
  const auto copies = [&](int high) {
    return stage.turns + (1 + (p.core.last - 1 - high) / kLanes % 2) * kLanes - 1 - high;
  };
#pragma unroll 1
  for (int high = p.core.last - 1; high >= low; high -= kLanes) {
    const bool makes = team.rank < kLanes;
    if (const int earlier = high + kLanes; earlier < p.core.last)
#pragma unroll 1
      for (int row = high + 1 - team.rank; row > low; row -= makes ? p.n : THREADS - kLanes)
        turn_line(&p.t(row, 0), p.t.column_stride, copies(earlier), earlier, high + 1);
    if (makes) make_column_turns(p.t, high, larger(low, high + 1 - kLanes), turns, copies(high));
    team.sync();
  }
}

// As `turn_line`, for a column of h or t. The lanes' columns lie far apart, so each access is as
// wide as it can be. Only the sectors with rows from `low` to `last` are touched. The warp calls.
XL_INLINE void turn_column(Scalar* column, const Turn* turns, int last, int low) {
  constexpr int kPack = Pack<Scalar>::kSize;
  const int first = low - low % kSector;
  const auto is_wanted = [&](int i) { return i >= first && i <= last; };
  Scalar x[kRun + kSector] = {};
#pragma unroll 1
  for (int top = round_up(Warp().max(last) + 1, kSector) - kRun; top + kRun >= first; top -= kRun) {
#pragma unroll
    for (int e = 0; e < kSector; ++e) x[kRun + e] = x[e];
#pragma unroll
    for (int d = 0; d < kRun; d += kPack) {
      Pack<Scalar> pack{};
      if (is_wanted(top + d / kSector * kSector)) pack = pack_at(column + top + d);
#pragma unroll
      for (int e = 0; e < kPack; ++e) x[d + e] = pack.at[e];
    }
#pragma unroll
    for (int d = kRun - 1; d >= 0; --d) turns[top + d].apply(x[d], x[d + 1]);
#pragma unroll
    for (int d = kSector; d < kRun + kSector; d += kPack) {
      Pack<Scalar> pack;
#pragma unroll
      for (int e = 0; e < kPack; ++e) pack.at[e] = x[d + e];
      if (is_wanted(top + d / kSector * kSector)) pack_at(column + top + d) = pack;
    }
  }
}

// This block's share of a job for column j, where it is number `rank` of `blocks`.
XL_INLINE void turn_lines(const Team& team, const StoredPencil& stored, Stage& stage, int job,
                          int j, int rank, int blocks) {
  const Pencil& p = stored.pencil;
  const Span reach = p.reach(p.core);
  const int order = p.core.last + 1 - p.core.first, lane = team.rank % kLanes;
  // Columns of h and t, in whole warps, and of Q^H; or rows of h, t and Z.
  const int width = reach.last - j, height = p.core.last + 1 - reach.first;
  const int in_form = job == kTurnRows ? round_up(2 * width, kLanes) : height + j + 2 - reach.first;
  const int lines = in_form + (job == kTurnRows ? p.has_left : p.has_right) * order;
  const Share warps{team.rank / kLanes * blocks + rank, Team::warps * blocks};
#pragma unroll 1
  for (int high = p.core.last - 1; high > j; high -= kSegment) {
    const int low = larger(j + 1, high + 1 - kSegment);
    Turn* const turns = stage.turns + kMargin - low;
    if (high < p.core.last - 1) team.sync();
    XL_SHARE_OUT(i, team, low - kMargin, high + 1 + kMargin)
      turns[i] = i >= low && i <= high ? stored.turns[i] : Turn{1, Scalar(0)};
    team.sync();
    XL_SHARE_OUT(warp, warps, 0, ceil_div(lines, kLanes)) {
      const int line = warp * kLanes + lane, of_basis = p.core.first + line - in_form;
      if (job == kTurnRows && line < in_form) {
        const bool is_of_h = line < width;
        const int column = j + 1 + (is_of_h ? line : line - width);
        const int last = line >= 2 * width ? -1 : (is_of_h ? high : smaller(column, high)) + 1;
        turn_column(&(is_of_h ? p.h : p.t)(0, column), turns, last, low);
      } else if (line < lines) {
        Scalar* const start = job == kTurnRows  ? &p.qh(0, of_basis)
                              : line >= in_form ? &p.z(of_basis, 0)
                              : line < height   ? &p.h(reach.first + line, 0)
                                                : &p.t(reach.first + line - height, 0);
        turn_line(start, line < in_form ? p.h.column_stride : p.n, turns, high, low);
      }
    }
  }
}

XL_KERNEL(THREADS, BLOCKS)
qz_reduce(QZ_STACK_PARAMETERS) {
  StoredPencil stored = QZ_STORED(blockIdx.x);
  if (!stored.resume()) return;
  const Pencil& p = stored.pencil;
  const Team team{nullptr};
  Stage& stage = *shared_memory<Stage>();
  Helpers helpers(stored.record->roster, stage.helpers_slot, gridDim.y == 1);
  const bool leads = helpers.rank == 0;
  if (leads) clear_below_diagonal(team, p);
  // One loop for the leader and its helpers, so that they share the code for the lines.
  for (int j = p.core.first, job = kTurnRows;;) {
    if (leads) {
      helpers.wait();
      if (j >= p.core.last - 1) break;
      if (job == kTurnColumns) restore_lower_rows(team, p, j + 1, stored.turns, stage);
      else if (team.rank < kLanes) make_row_turns(p, j, stored.turns);
      if (team.rank == 0) stored.record->column = j;
      if (helpers.count > 0) helpers.post(job);
      else team.sync();
    } else {
      if (!helpers.take_job()) break;
      j = stored.record->column, job = helpers.job();
    }
    turn_lines(team, stored, stage, job, j, helpers.rank, helpers.count + 1);
    if (!leads) helpers.report();
    j += job == kTurnColumns, job = kTurnRows + kTurnColumns - job;
  }
  helpers.leave();
}
