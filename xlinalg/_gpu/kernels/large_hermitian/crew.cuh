// A crew is a run of adjacent blocks that work on one problem and can wait for each other.
//
// Crews of more than one block need a cooperative launch, and a word of global memory
// each whose low 31 bits are zero. Every barrier leaves those bits zero again, so the
// words are cleared once and serve any number of launches.
#pragma once
#include "large_hermitian/instructions.cuh"

class Crew {
 public:
  const int size;     // blocks in the crew
  const int rank;     // this block's place in it
  const int problem;  // which crew this is

  XL_INLINE Crew(int blocks, unsigned* words)
      : size(blocks), rank(blockIdx.x % blocks), problem(blockIdx.x / blocks),
        word_(words + problem), phase_(0) {
    // The top bit cannot flip before this block arrives, so reading it here is no race.
    if (size > 1 && threadIdx.x == 0) phase_ = load_acquire(word_) & kTopBit;
  }

  XL_INLINE int thread() const { return rank * blockDim.x + threadIdx.x; }
  XL_INLINE int threads() const { return size * blockDim.x; }

  // Waits for all threads of the crew, and makes their writes visible to each other.
  XL_INLINE void sync() {
    __syncthreads();
    if (size == 1) return;
    if (threadIdx.x == 0) {
      // The crew's contributions add up to exactly the top bit.
      add_release(word_, rank == 0 ? kTopBit - (size - 1) : 1u);
      while ((load_acquire(word_) & kTopBit) == phase_) pause_spinning();
      phase_ ^= kTopBit;
    }
    __syncthreads();
  }

 private:
  static constexpr unsigned kTopBit = 0x80000000u;
  unsigned* const word_;
  unsigned phase_;
};
