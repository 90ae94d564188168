// The multishift QZ iteration for large pencils: find the active block, deflate early, sweep, and
// again. After LAPACK's xLAQZ0.
//
// In:  stored pencils in Hessenberg-triangular form.
// Out: what `iterate_qz` gives, and in each record whether it converged.
// Who: blockIdx.x is the pencil. The leader works in a window on the diagonal, in shared memory.
//      Its helpers, if it has any, update the rest meanwhile.
//
// A chain has BULGES bulges. Early deflation looks at `deflation_order` rows, from 3 to WINDOW / 2.
#include "_decompositions/eig/qz/qz_early.cuh"
#include "_decompositions/eig/qz/qz_lines.cuh"
#include "_decompositions/eig/qz/qz_stored.cuh"

using Team = Block<THREADS>;
constexpr int kChainBulges = BULGES, kMostDeflationRows = kWindow / 2 + 1;
static_assert(kBulgeRows * kChainBulges + 2 <= kWindow, "a window must let the chain move");

// In global memory, for the helpers.
struct Job {
  Bases bases;
  Update update;
};

struct Stage {
  static constexpr int kLine = kWindow + 1;
  Bases bases;
  alignas(16) unsigned char team_scratch[16 * Team::warps];
  Scalar h[kWindow * kLine], t[kWindow * kLine];
  Chain<kChainBulges> chain;
  Turn turns[kMostDeflationRows];
  Value alpha[kMostDeflationRows];
  Real beta[kMostDeflationRows];
  Deflation outcome;
  unsigned helpers_slot;
};
static_assert(sizeof(Stage) <= STAGE_BYTES && sizeof(Job) <= JOB_BYTES, "the launcher's count");

XL_INLINE void copy_bases(const Team& team, const Bases& from, Bases& to) {
  XL_SHARE_OUT_UNROLLED(4, k, team, 0, int(sizeof(Bases) / sizeof(Pack<Real>)))
    reinterpret_cast<Pack<Real>*>(&to)[k] = reinterpret_cast<const Pack<Real>*>(&from)[k];
}

class Leader {
 public:
  XL_INLINE Leader(const Pencil& p, Roundoff roundoff, int deflation_order, Stage& stage,
                   Helpers& helpers, Job& job)
      : p(p),
        roundoff(roundoff),
        deflation_order(deflation_order),
        stage(stage),
        helpers(helpers),
        job(job) {}

  // Returns whether it converged. Each pass of the loop is one window, so that the code for the
  // lines is there only once.
  XL_INLINE bool run() {
    for (;;) {
      const bool sweeps = steps.first <= steps.last;
      if (!sweeps && !find_next_block()) return block.last < p.core.first;
      const Span rows = sweeps ? rows_under_chain() : last_rows(), reach = p.reach(block);
      const Pencil window = open_window(rows);
      if (sweeps) move_chain(window, rows);
      else if (!deflate(window, rows)) continue;
      close_window(window, rows, reach);
    }
  }

 private:
  const Pencil& p;
  const Roundoff roundoff;
  const int deflation_order;
  Stage& stage;
  Helpers& helpers;
  Job& job;
  const Team team{stage.team_scratch};
  Span block = p.core, steps{0, -1};  // `steps` is what is left of a sweep
  int bulges = 0, stalls = 0, rounds = most_rounds(p.n);

  // Settles single rows and infinite eigenvalues. Returns false when there is no more to do.
  XL_INLINE bool find_next_block() {
    for (;;) {
      helpers.wait();
      if (block.last < p.core.first || --rounds <= 0) return false;
      const int before = block.first;
      block = find_block(team, p, block.last, roundoff, stalls);
      if (block.first != before) stalls = 0;
      const bool fits = block.last - block.first < deflation_order;
      const int infinite = fits ? -1 : find_infinite(team, p, block, roundoff.of_t);
      const Turner<Team> turner{team, p, block, stage.turns[0]};
      if (block.first > p.core.first) turner.clear(p.h(block.first, block.first - 1));
      if (const int k = block.last; block.first == k) {
        if (team.rank == 0) record_eigenvalue(p, k, p.h(k, k), p.t(k, k));
        --block.last;
      } else if (infinite >= 0) {
        deflate_infinite(turner, infinite);
      } else {
        return true;
      }
    }
  }

  XL_INLINE Span last_rows() const {
    return {larger(block.first, block.last - deflation_order), block.last};
  }
  // From the column that the last bulge clears.
  XL_INLINE Span rows_under_chain() const {
    const int top = block.first + larger(0, steps.first - kBulgeRows * (bulges - 1) - 1);
    return {top, smaller(block.last, top + kWindow - 1)};
  }

  XL_INLINE Pencil open_window(Span rows) const {
    const int size = rows.last + 1 - rows.first;
    const Span all{0, size - 1};
    const Matrix<Scalar> h{stage.h, 1, Stage::kLine}, t{stage.t, 1, Stage::kLine};
    const Matrix<Scalar> qh{stage.bases.of_rows, kWindow, 1}, z{stage.bases.of_columns, 1, kWindow};
    XL_SHARE_OUT_UNROLLED(4, entry, team, 0, round_up(size, 8) * kWindow) {
      const int i = unsigned(entry) % kWindow, j = unsigned(entry) / kWindow;
      const bool is_inside = i < size && j < size && i <= j + kBulgeRows;
      h(i, j) = is_inside ? p.h(rows.first + i, rows.first + j) : Scalar(0);
      t(i, j) = is_inside ? p.t(rows.first + i, rows.first + j) : Scalar(0);
      qh(j, i) = z(i, j) = Scalar(i == j);
    }
    team.sync();
    return {size, all, h, t, stage.alpha, stage.beta, true, true, qh, z, all};
  }

  XL_INLINE void move_chain(const Pencil& window, Span rows) {
    const int last = rows.last == block.last ? steps.last : rows.last - kBulgeRows - block.first;
    advance_chain(team, window, {block.first - rows.first, block.last - rows.first}, stage.chain,
                  bulges, {steps.first, last}, roundoff.of_t);
    steps.first = last + 1;
  }

  // Returns whether anything was deflated. Plans the next sweep, if one is due.
  XL_INLINE bool deflate(Pencil window, Span rows) {
    window.core.first = window.n > deflation_order;
    if (team.rank < kLanes) {
      const Deflation outcome = deflate_early(window, roundoff, stage.turns, stage.chain);
      if (team.rank == 0) stage.outcome = outcome;
    }
    team.sync();
    const Deflation outcome = stage.outcome;
    XL_SHARE_OUT(k, team, window.n - outcome.deflated, window.n)
      p.alpha[rows.first + k] = window.alpha[k], p.beta[rows.first + k] = window.beta[k];
    block.last -= outcome.deflated;
    stalls = outcome.deflated > 0 ? 0 : stalls + 1;

    bulges = kChainBulges;
    if (outcome.deflated > 0) {
      // No sweep if the next window takes in the whole block, or this one has left few shifts.
      const bool fits = block.last - block.first < deflation_order;
      if (fits || outcome.bulges == 0 || 2 * outcome.deflated > deflation_order) return true;
    } else if (outcome.bulges == 0 || stalls % kSweepsInCycle == 0) {
      if (block.last - block.first < kDegree) return rounds = 0, false;
      if (team.rank == 0) stage.chain.shifts[0] = lone_shifts(p, block, stalls, roundoff.of_t);
      bulges = 1;
    }
    steps = steps_of_sweep(block, bulges);
    team.sync();
    return outcome.deflated > 0;
  }

  // Writes the window back, and updates the rows and columns in `reach` that cross it. What the
  // chain's next window needs is done on return, and all the rest after `helpers.wait()`.
  XL_INLINE void close_window(const Pencil& window, Span rows, Span reach) {
    XL_SHARE_OUT_UNROLLED(4, entry, team, 0, window.n * kWindow) {
      const int i = unsigned(entry) % kWindow, j = unsigned(entry) / kWindow;
      if (i >= window.n || i > j + kBulgeRows) continue;
      p.h(rows.first + i, rows.first + j) = window.h(i, j);
      p.t(rows.first + i, rows.first + j) = window.t(i, j);
    }
    Update update{
        rows.first, window.n, {reach.first, rows.first - 1}, {rows.last + 1, reach.last}, true};
    if (gridDim.y > 1) helpers.wait();
    if (helpers.count > 0) {
      const int urgent =
          rows.last < block.last ? smaller(block.last, rows.last + kWindow) : rows.last;
      update.columns.first = urgent + 1;
      copy_bases(team, stage.bases, job.bases);
      if (team.rank == 0) job.update = update;
      helpers.post(1 - helpers.job());
      update = {update.top, update.size, {0, -1}, {rows.last + 1, urgent}, false};
    }
    apply_update(p, update, stage.bases, 0, 1);
    // A sweep's first window may overlap the rows above this one.
    if (steps.first == 0) helpers.wait();
    else team.sync();
  }
};

XL_KERNEL(THREADS, BLOCKS)
qz_schur(QZ_STACK_PARAMETERS, int deflation_order, unsigned char* jobs) {
  StoredPencil stored = QZ_STORED(blockIdx.x);
  if (!stored.resume()) return;
  Stage& stage = *shared_memory<Stage>();
  Job& job = *reinterpret_cast<Job*>(jobs + 1LL * blockIdx.x * JOB_BYTES);
  Helpers helpers(stored.record->roster, stage.helpers_slot, gridDim.y == 1);
  if (helpers.rank == 0) {
    const bool has_converged =
        Leader(stored.pencil, stored.record->sums.roundoff(), deflation_order, stage, helpers, job)
            .run();
    if (threadIdx.x == 0) stored.record->has_converged = has_converged;
  } else {
    while (helpers.take_job()) {
      const Update update = job.update;
      copy_bases(Team{nullptr}, job.bases, stage.bases);
      __syncthreads();
      apply_update(stored.pencil, update, stage.bases, helpers.rank - 1, helpers.count);
      helpers.report();
    }
  }
  helpers.leave();
}
