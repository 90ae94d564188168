// Cuts the updates of H and Z into tasks, which helper blocks do while the leader goes on.
#pragma once
#include "_stages/general/tickets.cuh"
#include "_stages/qr_iteration/deflation.cuh"
#include "_stages/qr_iteration/replay.cuh"

// An update, with the rows of Z that take part in it.
struct alignas(16) Job {
  Update update;
  Range basis_rows;
  int task_warps;
  unsigned first_ticket;
  Span to_deflate{0, -1};  // A block, if the job is early deflation of its rows `update.entries`.

  XL_INLINE bool is_chain() const { return update.fronts.size() > 0; }
  // A warp takes a bundle of lines.
  XL_INLINE int bundles() const {
    return ceil_div(update.rows.size(), kWarpLines) + ceil_div(update.columns.size(), kWarpLines) +
           ceil_div(basis_rows.size(), kWarpLines);
  }
  XL_INLINE int tasks() const { return ceil_div(bundles(), task_warps); }
};

// In global memory. A sweep's log follows it.
struct alignas(128) Board {
  Job job;
  Deflation outcome;
  unsigned has_outcome;
  alignas(128) ShiftPair shifts[kBulges];
  Pack<Scalar> basis[kDeflationOrder * kDeflationOrder / kPackLines];

  XL_INLINE ChainReflector* log() { return reinterpret_cast<ChainReflector*>(this + 1); }
};
constexpr int kBasisPacks = sizeof(Board::basis) / sizeof(Pack<Scalar>);

// One copy serves every block, so that the bits do not depend on who does a task.
// The block must be synced. Shared memory starts with a `Transformation`.
__device__ __noinline__ void do_task(Scalar* h, Scalar* z, int n, Board* board, Job job, int task) {
  constexpr int kWarps = THREADS / 32;
  Transformation& staged = *shared_memory<Transformation>();
  const int stride = round_up(n, 4);
  const Update& update = job.update;
  board = in_global_memory(board);
  if (!job.is_chain()) {
    copy_packs<kBasisPacks>(staged.basis, board->basis);
    __syncthreads();
    return share_lines<kLineLanes>(
        {{h, stride}, z, n}, update, task, job.tasks(),
        [&](Line line, Range entries) { change_basis(line, entries, staged.basis); });
  }
  // Tasks start at different warps, which spreads those of two blocks over a processor's parts.
  const int first = task * job.task_warps;
  const int place = (threadIdx.x / 32 + kWarps - first % kWarps) % kWarps, bundle = first + place;
  const int rows_end = ceil_div(update.rows.size(), kWarpLines);
  const int columns_end = rows_end + ceil_div(update.columns.size(), kWarpLines);
  const bool is_rows = bundle < rows_end, is_in_h = bundle < columns_end;
  const Range range = is_rows ? update.rows : is_in_h ? update.columns : job.basis_rows;
  const int start = range.first + (bundle - (is_rows   ? 0
                                             : is_in_h ? rows_end
                                                       : columns_end)) *
                                      kWarpLines;
  const int line = start + ChainLane().pack * kPackLines;
  const bool busy = place < job.task_warps && start < range.end;
  replay_packs({(is_in_h ? h : z) + (busy ? line : 0) * (is_rows ? stride : 1), stride, is_rows,
                is_in_h && !is_rows},
               {update.entries.first, busy && line < range.end ? update.entries.end : 0}, busy,
               update.fronts, board->log(), staged.log);
}

class Workers {
 public:
  static constexpr int kScratchBytes = sizeof(Board);
  const SchurMatrices matrices;
  Board& board;
  // The rows of Z that go through a sweep only after it, beside the next early deflation.
  const int postponed_rows;

  XL_INLINE Workers(SchurMatrices matrices, Transformation&, Scalar* scratch, Roster& roster,
                    unsigned& slot, int postponed_rows)
      : matrices(matrices),
        board(*reinterpret_cast<Board*>(scratch)),
        postponed_rows(postponed_rows),
        tickets(roster, slot) {}

  XL_INLINE bool is_leader() const { return tickets.is_leader; }

  // The leader starts an update, once the last one is done. Returns what `wait` does.
  XL_INLINE bool start(Update update, Range basis_rows) {
    const bool has_worked = wait();
    Job job{update, basis_rows, 0, tickets.next_to_post()};
    const int helpers = larger(1, int(gridDim.y) - 1 - is_deflating());
    job.task_warps = larger(1, smaller(THREADS / 32, ceil_div(job.bundles(), helpers)));
    if (threadIdx.x == 0) board.job = job;
    tickets.post(job.tasks());
    return has_worked;
  }
  // The same for the change to `basis()`.
  XL_INLINE Pack<Scalar>* basis() { return board.basis; }
  XL_INLINE void start_change_of_basis(Update update) {
    start(update, {0, matrices.z ? matrices.n : 0});
  }

  // The leader has `deflate(block, rows, shifts)` called, by a helper if one is free. Until
  // `finish_deflation`, it may touch neither these rows nor the column before them below the chain.
  template <class Deflate>
  XL_INLINE void start_deflation(Span block, Range rows, Deflate deflate) {
    wait();
    if (threadIdx.x == 0) board.job = {{{}, {}, rows, {}}, {}, 0, 0, block}, board.has_outcome = 0;
    tickets.post(1);
    deflating = rows;
    if (unsigned ticket; tickets.take_or_wait(ticket)) deflate_on_board(block, rows, deflate);
  }
  XL_INLINE bool is_deflating() const { return deflating.size() > 0; }
  XL_INLINE Range deflating_rows() const { return deflating; }
  XL_INLINE Deflation finish_deflation() {
    // Bounded, since whoever has the task waits for nothing.
    if (threadIdx.x == 0)
      while (!load_acquire(&board.has_outcome)) pause_spinning();
    __syncthreads();
    deflating = {};
    return board.outcome;
  }

  // The leader does what no helper has taken, and waits for the rest. Returns whether it did any
  // task, which overwrites its `Transformation`.
  XL_INLINE bool wait() {
    bool has_worked = false;
    for (unsigned ticket; tickets.take_or_wait(ticket); has_worked = true)
      redeem(board.job, ticket);
    return has_worked;
  }

  // All that a helper does.
  template <class Deflate>
  XL_INLINE void help(Deflate deflate) {
    for (unsigned ticket; tickets.draw(ticket);) {
      const Job job = board.job;
      const bool deflates = job.to_deflate.last >= 0;
      if (!deflates) redeem(job, ticket);
      // For a deflation this says only that it has begun, so that the leader goes on.
      tickets.report();
      if (deflates) deflate_on_board(job.to_deflate, job.update.entries, deflate);
    }
  }

  XL_INLINE void leave() { tickets.leave(); }

 private:
  Tickets tickets;
  Range deflating{};

  XL_INLINE void redeem(Job job, unsigned ticket) {
    do_task(matrices.h.data, matrices.z, matrices.n, &board, job, ticket - job.first_ticket);
  }

  template <class Deflate>
  XL_INLINE void deflate_on_board(Span block, Range rows, Deflate deflate) {
    const Deflation outcome = deflate(block, rows, {board.shifts, kStaleTolerance});
    __syncthreads();
    if (threadIdx.x == 0) board.outcome = outcome, add_release(&board.has_outcome, 1);
  }
};
