// Runs a kernel on the CPU with one fiber for each GPU thread.
//
// A fiber runs until it has to wait. Fibers that a barrier releases go first, so one warp gets as
// far ahead of the others as the barriers allow, and a missing barrier shows as a wrong result.
#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <vector>

#include "cuda.h"

Index3 threadIdx, blockIdx, blockDim, gridDim;
unsigned char* emulated_shared_memory;
unsigned emulated_noise_seed;

#if defined(__x86_64__)
#include <xmmintrin.h>
// Saves the callee-saved registers on this stack and resumes another; swapcontext is far slower.
extern "C" void switch_stacks(void** suspended, void* resumed);
asm(R"(.text
switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi); mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret)");
struct Context {
  void* stack_pointer;
  void start(char* stack, size_t bytes, void (*entry)()) {
    void** top = reinterpret_cast<void**>(stack + bytes);
    top[-2] = reinterpret_cast<void*>(entry);
    stack_pointer = top - 8;
  }
  void switch_to(Context& next) { switch_stacks(&stack_pointer, next.stack_pointer); }
};
struct SubnormalMode {
  const unsigned saved = _mm_getcsr();
  explicit SubnormalMode(bool flush) { _mm_setcsr(flush ? saved | 0x8040 : saved); }
  ~SubnormalMode() { _mm_setcsr(saved); }
};
#else
#include <ucontext.h>
struct Context {
  ucontext_t state;
  void start(char* stack, size_t bytes, void (*entry)()) {
    getcontext(&state);
    state.uc_stack.ss_sp = stack;
    state.uc_stack.ss_size = bytes;
    makecontext(&state, entry, 0);
  }
  void switch_to(Context& next) { swapcontext(&state, &next.state); }
};
struct SubnormalMode {
  explicit SubnormalMode(bool) {}
};
#endif

namespace {

enum Outcome { kFinished, kDeadlock, kSharedOverrun, kBadLanes, kEndlessSpin };

// An odd multiple of the cache line, so that the fibers' frames do not share cache sets.
constexpr size_t kStackBytes = 64 * 1024 + 320;
constexpr size_t kMostFibers = 32768;
constexpr size_t kGuardBytes = 4096;
constexpr unsigned char kPoison = 0xff;  // NaN as a float, -1 as an integer
constexpr long long kMostSpins = 200'000'000;

struct Block;
struct Fiber {
  Context context;
  Block* block;
  unsigned thread;
  unsigned long long waits_for, offer, result;
  int source;
};
struct Block {
  Index3 index;
  std::vector<unsigned char> shared;
  std::vector<Fiber> fibers;
  std::vector<unsigned long long> waiting_lanes;  // for each warp
  unsigned arrived = 0;
  int votes = 0;
};

struct Launch {
  int (*kernel)(const long long*);
  const long long* arguments;
  unsigned lanes;
  bool reversed;
  std::deque<Fiber*> ready{};
  Fiber* running = nullptr;
  size_t unfinished = 0;
  long long spins = 0;
  Outcome outcome = kFinished;
  Context host{};
}* launch;

void resume_next(Context& current) {
  if (launch->ready.empty() || launch->outcome != kFinished) return current.switch_to(launch->host);
  Fiber* const next = launch->running = launch->ready.front();
  launch->ready.pop_front();
  threadIdx.x = next->thread;
  blockIdx = next->block->index;
  emulated_shared_memory = next->block->shared.data() + kGuardBytes;
  if (&next->context != &current) current.switch_to(next->context);
}

void fail(Outcome outcome) {
  launch->outcome = outcome;
  resume_next(launch->running->context);
}

template <class Selected>
void release(Fiber* fibers, int count, Selected selected) {
  for (int k = 0; k < count; ++k) {
    const int i = launch->reversed ? k : count - 1 - k;
    if (selected(i)) launch->ready.push_front(fibers + i);
  }
}

void run_fiber() {
  launch->kernel(launch->arguments);
  --launch->unfinished;
  resume_next(launch->running->context);
}

void run_together(unsigned first_block, unsigned count, size_t shared_bytes) {
  static char* const stacks =
      static_cast<char*>(mmap(nullptr, kStackBytes * kMostFibers, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::vector<Block> blocks(count);
  for (unsigned k = 0; k < count; ++k) {
    Block& block = blocks[k];
    const unsigned flat = first_block + (launch->reversed ? k : count - 1 - k);
    block.index = {flat % gridDim.x, flat / gridDim.x % gridDim.y, flat / gridDim.x / gridDim.y};
    block.shared.assign(shared_bytes + 2 * kGuardBytes, kPoison);
    block.fibers.resize(blockDim.x);
    block.waiting_lanes.resize(blockDim.x / launch->lanes + 1);
    for (unsigned thread = 0; thread < blockDim.x; ++thread) {
      Fiber& fiber = block.fibers[thread];
      fiber.block = &block;
      fiber.thread = thread;
      fiber.context.start(stacks + kStackBytes * launch->unfinished++, kStackBytes, run_fiber);
    }
    release(block.fibers.data(), blockDim.x, [](int) { return true; });
  }
  resume_next(launch->host);
  if (launch->outcome == kFinished && launch->unfinished) launch->outcome = kDeadlock;
  for (const Block& block : blocks)
    for (size_t i = 0; i < kGuardBytes; ++i)
      if (block.shared[i] != kPoison || block.shared.rbegin()[i] != kPoison)
        launch->outcome = kSharedOverrun;
}

}  // namespace

unsigned long long meet_lanes(unsigned long long lanes, Exchange exchange, unsigned long long value,
                              int source) {
  Fiber& self = *launch->running;
  const unsigned lane = self.thread % launch->lanes;
  if (!(lanes >> lane & 1) || (exchange == Exchange::shuffle && !(lanes >> source & 1)))
    fail(kBadLanes);
  self.waits_for = lanes;
  self.offer = value;
  self.source = source;
  unsigned long long& waiting = self.block->waiting_lanes[self.thread / launch->lanes];
  waiting |= 1ull << lane;
  if ((waiting & lanes) == lanes) {
    Fiber* const warp = &self - lane;
    const auto is_member = [lanes](int i) { return lanes >> i & 1; };
    bool all_here = true;  // Some may be waiting for a smaller group first.
    unsigned long long votes = 0;
    for (unsigned i = 0; i < launch->lanes; ++i) {
      if (!is_member(i)) continue;
      all_here &= warp[i].waits_for == lanes;
      votes |= (warp[i].offer & 1) << i;
    }
    if (all_here) {
      for (unsigned i = 0; i < launch->lanes; ++i)
        if (is_member(i))
          warp[i].result = exchange == Exchange::shuffle ? warp[warp[i].source].offer : votes;
      waiting &= ~lanes;
      release(warp, launch->lanes, is_member);
    }
  }
  resume_next(self.context);
  return self.result;
}

int __syncthreads_or(int vote) {
  Fiber& self = *launch->running;
  Block& block = *self.block;
  block.votes |= vote != 0;
  if (++block.arrived == blockDim.x) {
    for (Fiber& fiber : block.fibers) fiber.result = block.votes;
    block.arrived = block.votes = 0;
    release(block.fibers.data(), blockDim.x, [](int) { return true; });
  }
  resume_next(self.context);
  return self.result;
}

void __nanosleep(unsigned) {
  if (++launch->spins > kMostSpins) fail(kEndlessSpin);
  launch->ready.push_back(launch->running);
  resume_next(launch->running->context);
}

extern "C" int emulate(int (*kernel)(const long long*), const long long* arguments, int blocks_x,
                       int blocks_y, int blocks_z, int threads, int shared_bytes, int lanes,
                       int reversed, int cooperative, int flush_subnormals, int noise_seed) {
  emulated_noise_seed = noise_seed;
  const SubnormalMode mode(flush_subnormals);
  Launch state{kernel, arguments, unsigned(lanes), bool(reversed)};
  launch = &state;
  gridDim = {unsigned(blocks_x), unsigned(blocks_y), unsigned(blocks_z)};
  blockDim = {unsigned(threads), 1, 1};
  const unsigned blocks = blocks_x * blocks_y * blocks_z;
  if (cooperative) run_together(0, blocks, shared_bytes);
  else
    for (unsigned k = 0; k < blocks && state.outcome == kFinished; ++k)
      run_together(reversed ? blocks - 1 - k : k, 1, shared_bytes);
  return state.outcome;
}
