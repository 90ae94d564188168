// Lets the gridDim.y blocks of one matrix share its work, where a short stack leaves room for them.
//
// The first block to arrive leads. It posts one job at a time, for those that have arrived by then.
// So no block waits for one that is not running, and the launch need not be cooperative.
// All threads of a block make each call. Each call is also a barrier for the block.
#pragma once
#include "_backends/gpu/core/instructions.cuh"

// In global memory. Zero before a launch, and again after it.
struct Roster {
  unsigned arrivals, departures;
  unsigned posting;  // the job's helpers and its number, which differs from the last one's
  unsigned reports;  // counts the jobs that helpers have finished
};

class Helpers {
 public:
  int rank = 0;   // This block's. The leader has 0.
  int count = 0;  // How many help with the current job: those of ranks 1 .. count.

  // `slot` is a word of shared memory. `is_alone` says that the launch has one block a matrix.
  XL_INLINE Helpers(Roster& roster, unsigned& slot, bool is_alone)
      : roster(roster), slot(slot), is_alone(is_alone) {
    if (!is_alone) rank = ask_first_thread([&] { return atomicAdd(&roster.arrivals, 1u); });
  }

  // The leader waits until the last job is done, and counts the helpers for the next.
  XL_INLINE void wait() {
    if (is_alone) return __syncthreads();
    count = ask_first_thread([&] {
      do pause_spinning();
      while (peek(roster.reports) != due);
      const unsigned present = count + 1u == gridDim.y ? gridDim.y : peek(roster.arrivals);
      load_acquire(&roster.reports);
      return present - 1;
    });
  }

  // The leader, having waited, starts the helpers on what it has written since.
  // The job's number must be under kNumbers, and not that of the last one.
  XL_INLINE void post(int number) {
    due += count;
    announce(count * kNumbers + number);
  }
  XL_INLINE int job() const { return posting % kNumbers; }

  // A helper waits for a job. Returns false once there will be none.
  XL_INLINE bool take_job() {
    posting = ask_first_thread([&] {
      unsigned seen;
      while ((seen = peek(roster.posting)) == posting || int(seen / kNumbers) < rank)
        pause_spinning();
      return load_acquire(&roster.posting);
    });
    count = posting / kNumbers;
    return posting != kDismissal;
  }

  XL_INLINE void report() {
    __syncthreads();
    if (threadIdx.x == 0) add_release(&roster.reports, 1);
  }

  // Every block's last call. The leader must have waited.
  XL_INLINE void leave() {
    if (is_alone) return;
    if (rank == 0) announce(kDismissal);
    if (threadIdx.x > 0) return;
    __threadfence();
    if (atomicAdd(&roster.departures, 1u) + 1 == gridDim.y) roster = {};
  }

 private:
  static constexpr unsigned kNumbers = 256, kDismissal = ~0u;
  Roster& roster;
  unsigned& slot;
  const bool is_alone;
  unsigned posting = 0, due = 0;

  // Unlike an acquiring load, this leaves the cache to the blocks that are at work.
  static XL_INLINE unsigned peek(const volatile unsigned& word) { return word; }

  XL_INLINE void announce(unsigned next) {
    __syncthreads();
    if (threadIdx.x == 0) add_release(&roster.posting, next - posting);
    posting = next;
  }

  template <class Question>
  XL_INLINE unsigned ask_first_thread(Question question) {
    __syncthreads();
    if (threadIdx.x == 0) slot = question();
    __syncthreads();
    return slot;
  }
};
