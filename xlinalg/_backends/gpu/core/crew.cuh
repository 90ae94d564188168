// A crew is a run of adjacent blocks that work on one problem and can wait for each other.
//
// Crews of more than one block need a cooperative launch, and kCrewWords words of global memory
// each, which an earlier launch has cleared.
#pragma once
#include "_backends/gpu/core/instructions.cuh"

// A cache line, so that crews do not disturb each other.
constexpr int kCrewWords = 32;

class Crew {
 public:
  const int size;     // blocks in the crew
  const int rank;     // this block's place in it
  const int problem;  // which crew this is

  XL_INLINE Crew(int blocks, unsigned* words)
      : size(blocks),
        rank(blockIdx.x % blocks),
        problem(blockIdx.x / blocks),
        arrivals_(words + problem * kCrewWords) {}

  XL_INLINE int thread() const { return rank * blockDim.x + threadIdx.x; }
  XL_INLINE int threads() const { return size * blockDim.x; }

  // Waits for all threads of the crew, and makes their writes visible to each other.
  XL_INLINE void sync() {
    __syncthreads();
    if (size == 1) return;
    expected_ += size;
    if (threadIdx.x == 0) {
      add_release(arrivals_, 1);
      while (load_acquire(arrivals_) < expected_) pause_spinning();
    }
    __syncthreads();
  }

 private:
  unsigned* const arrivals_;
  unsigned expected_ = 0;
};

// The whole grid clears words for the crews of later launches.
XL_INLINE void clear_words(unsigned* words, int count) {
#pragma unroll 1
  for (long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x; i < count;
       i += 1LL * gridDim.x * blockDim.x)
    words[i] = 0;
}
