// Cuts the updates of H and Z into tasks, which helper blocks do while the leader goes on.
#pragma once
#include "_stages/general/tickets.cuh"
#include "_stages/qr_iteration/replay.cuh"

// An update, with the rows of Z that take part in it.
struct alignas(16) Job {
  Update update;
  Range basis_rows;
  int task_warps;
  unsigned first_ticket;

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
    const int helpers = larger(1, int(gridDim.y) - 1);
    job.task_warps = larger(1, smaller(THREADS / 32, ceil_div(job.bundles(), helpers)));
    if (threadIdx.x == 0) board.job = job;
    tickets.post(job.tasks());
    return has_worked;
  }
  // The same for the change to a basis in shared memory.
  XL_INLINE void start_change_of_basis(Update update, const Transformation& transformation) {
    __syncthreads();
    copy_packs<kBasisPacks>(board.basis, transformation.basis);
    start(update, {0, matrices.z ? matrices.n : 0});
  }

  // The leader does what no helper has taken, and waits for the rest. Returns whether it did any
  // task, which overwrites its `Transformation`.
  XL_INLINE bool wait() {
    bool has_worked = false;
    for (unsigned ticket; tickets.take_or_wait(ticket); has_worked = true) redeem(ticket);
    return has_worked;
  }

  // All that a helper does.
  XL_INLINE void help() {
    for (unsigned ticket; tickets.draw(ticket); tickets.report()) redeem(ticket);
  }

  XL_INLINE void leave() { tickets.leave(); }

 private:
  Tickets tickets;

  XL_INLINE void redeem(unsigned ticket) {
    const Job job = board.job;
    do_task(matrices.h.data, matrices.z, matrices.n, &board, job, ticket - job.first_ticket);
  }
};
