// Deflation of diag(d) + rho z z^T (xLAED2).
//
// In:  (d, z) by ascending d.
// Out: the poles that remain, and what became of each position. A negligible z leaves d as an
//      eigenvalue. Nearly equal d form a group, whose z rotations gather into one pole; each
//      member after the first leaves an eigenvalue.
// Who: a block. One thread decides, since each test depends on the one before.
// Scratch: kDeflationChunk poles of shared memory.
#pragma once
#include "large_hermitian/secular.cuh"

constexpr int kDeflationChunk = 256;

struct alignas(16) Fate {
  int group;    // negative where z is negligible
  int first;    // the position of the group's first member
  Real value;   // the eigenvalue that a deflated position leaves
  Real gathered;  // the group's z before this member joined
};

// Returns the number of poles, in thread 0.
XL_INLINE int deflate(const Pole<Real>* sorted, int size, Real rho, Pole<Real>* poles, Fate* fates) {
  // The whole matrix has a norm of at least one. The floor keeps the secular terms in range.
  const Real norm = larger(larger(abs1(sorted[0].at), abs1(sorted[size - 1].at)), rho);
  const Real tolerance = 2 * Limits<Real>::eps * larger(norm, Real(0.125));
  Pole<Real>* const chunk = shared_memory<Pole<Real>>();
  Pole<Real> open = {0, 0};  // the newest group
  int count = 0, first = 0;
  for (int start = 0; start < size; start += kDeflationChunk) {
    const int length = smaller(kDeflationChunk, size - start);
    for (int i = threadIdx.x; i < length; i += blockDim.x) chunk[i] = sorted[start + i];
    __syncthreads();
    for (int i = 0; i < length && threadIdx.x == 0; ++i) {
      const Pole<Real> next = chunk[i];
      const Real gap = next.at - open.at, squares = abs2(open.z) + abs2(next.z);
      Fate fate = {-1, 0, next.at, open.z};
      if (rho * abs1(next.z) > tolerance) {
        if (count > 0 && gap * abs1(open.z * next.z) <= tolerance * squares) {
          const Real inverse = inverse_sqrt(squares), moved = gap * abs2(next.z * inverse);
          fate.value = next.at - moved;
          open = {smaller(open.at + moved, next.at), squares * inverse};
        } else {
          open = next;
          first = start + i;
          ++count;
        }
        poles[count - 1] = open;
        fate.group = count - 1;
        fate.first = first;
      }
      fates[start + i] = fate;
    }
    __syncthreads();
  }
  return count;
}
