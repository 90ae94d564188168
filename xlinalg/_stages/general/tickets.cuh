// Lets the gridDim.y blocks of one matrix share numbered tasks, where a short stack leaves room.
//
// A block draws a ticket, and does the task of that number once it is due. Only running blocks hold
// tickets, so none waits for one that is not, and the launch need not be cooperative.
// All threads of a block make each call. Each call is also a barrier for the block.
#pragma once
#include "_stages/general/helpers.cuh"

class Tickets {
 public:
  bool is_leader = true;  // The first block to arrive posts the tasks.

  // `slot` is a word of shared memory.
  XL_INLINE Tickets(Roster& roster, unsigned& slot) : roster(roster), slot(slot) {
    if (gridDim.y > 1)
      is_leader = ask_first_thread([&] { return atomicAdd(&roster.departures, 1u); }) % kGone == 0;
  }

  // The leader makes so many more tasks due, with all that it has written.
  XL_INLINE void post(int tasks) {
    __syncthreads();
    // The fence is slow, and the last warp is the one that the others miss least.
    if (gridDim.y > 1 && threadIdx.x == blockDim.x - 1) add_release(&roster.posting, kTask * tasks);
    posted += tasks;
  }
  XL_INLINE unsigned next_to_post() const { return posted; }

  // The leader takes a task that nobody has. If there is none, all are done when this returns.
  XL_INLINE bool take_or_wait(unsigned& ticket) {
    if (gridDim.y == 1) {
      __syncthreads();
      ticket = own;
    } else {
      ticket = ask_first_thread([&] {
        // Bounded by the others' tasks, which wait for nothing.
        while (load_acquire(&roster.reports) + own != posted) {
          const unsigned next = peek(roster.arrivals);
          if (int(posted - next) > 0 && atomicCAS(&roster.arrivals, next, next + 1) == next)
            return next;
          if (int(posted - next) <= 0)
            while (peek(roster.reports) + own != posted) pause_spinning();
        }
        return posted;
      });
    }
    own += ticket != posted;
    return ticket != posted;
  }

  // A helper waits for its next task. Returns false once there will be none.
  XL_INLINE bool draw(unsigned& ticket) {
    ticket = ask_first_thread([&] { return atomicAdd(&roster.arrivals, 1u); });
    return ask_first_thread([&] {
      const auto waits = [&](unsigned word) { return int(word - kTask * ticket) <= 0; };
      unsigned seen;
      while (seen = peek(roster.posting), seen % kTask != kDismissal && waits(seen))
        pause_spinning();
      return load_acquire(&roster.posting) % kTask != kDismissal;
    });
  }

  XL_INLINE void report() {
    __syncthreads();
    if (threadIdx.x == 0) add_release(&roster.reports, 1);
  }

  // Every block's last call. The leader must have waited.
  XL_INLINE void leave() {
    if (gridDim.y == 1 || threadIdx.x > 0) return;
    if (is_leader) add_release(&roster.posting, kDismissal);
    __threadfence();
    if (atomicAdd(&roster.departures, kGone) / kGone + 1 == gridDim.y) roster = {};
  }

 private:
  static constexpr unsigned kTask = 2, kDismissal = 1, kGone = 1 << 16;
  Roster& roster;
  unsigned& slot;
  unsigned posted = 0, own = 0;  // The leader's counts. They may wrap around.

  // Unlike an acquiring load, this leaves the cache to the blocks that are at work.
  static XL_INLINE unsigned peek(const volatile unsigned& word) { return word; }

  template <class Question>
  XL_INLINE unsigned ask_first_thread(Question question) {
    __syncthreads();
    if (threadIdx.x == 0) slot = question();
    __syncthreads();
    return slot;
  }
};
