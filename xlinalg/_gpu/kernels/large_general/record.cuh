// What the launches that solve one matrix tell each other. memory.py knows its size.
#pragma once
#include "core/scalar.cuh"

using Value = Complex<Real>;

// A chain of `bulges` double-shift bulges that runs from row lo to row hi. None if `bulges` is 0.
struct Sweep {
  int lo, hi, bulges;
};

struct Record {
  int is_wanted;  // Every launch skips the matrices for which this is 0.
  int exponent;   // H is the input times 2^exponent.
  int is_scaled;  // Whether balancing scaled the rows unevenly.
  int is_harmed;  // Whether that left too large a residual.

  int unconverged;  // The rows of H from here on are in Schur form.
  int stalls;       // Iterations since the last deflation.
  // What the last iteration owes to the lines outside its active block, which starts at sweep.lo.
  int window_first, window_size;
  Sweep sweep;
};
static_assert(sizeof(Record) == 11 * sizeof(int));

// This block's matrix in a stack with `stride` entries from one to the next. Null stays null.
template <class T>
XL_INLINE T* own(T* stack, long long stride) {
  return stack ? stack + blockIdx.x * stride : nullptr;
}
