// The shared memory in which TEAM lanes hold a general matrix of order at most TEAM * LINES, and
// with BASIS the product of its transformations. small.py counts its bytes.
#pragma once
#include "_backends/gpu/core/matrix.cuh"
#include "_backends/gpu/core/team.cuh"

using Team = Lanes<TEAM>;
using Value = Complex<Real>;
constexpr bool kWithVectors = BASIS;

// A team's shared memory. Every stride is odd, which spreads rows and teams over the banks.
struct Workspace {
  Matrix<Scalar> h, z;
  Value* eigenvalues;
  int *origin, *exponents;

  XL_INLINE explicit Workspace(int n) {
    const int teams = blockDim.x / TEAM, team = threadIdx.x / TEAM;
    const int line = n | 1, entries = ((1 + kWithVectors) * n * line) | 1;
    eigenvalues = shared_memory<Value>() + team * line;
    Scalar* const matrices = reinterpret_cast<Scalar*>(shared_memory<Value>() + teams * line);
    h = {matrices + team * entries, line};
    z = {h.data + kWithVectors * n * line, line};
    origin = reinterpret_cast<int*>(matrices + teams * entries) + team * (2 * n + 1);
    exponents = origin + n;
  }
};

// Copies the input into h. Returns whether it is finite.
XL_INLINE bool load(const Team& team, const Scalar* a, int n, Matrix<Scalar> h) {
  bool finite = true;
  XL_SHARE_OUT(j, team, 0, n)
#pragma unroll 4
    for (int i = 0; i < n; ++i) finite &= is_finite(h(i, j) = a[i * n + j]);
  return !team.any(!finite);
}
