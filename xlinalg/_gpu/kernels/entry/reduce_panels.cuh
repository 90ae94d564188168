// Reduction to tridiagonal form in panels, for matrices too large for the chip (xHETRD).
//
// In:  the upper tiles (tiles.cuh) of each column-major n x n matrix, scaled to order one
//      and padded with zeros to ld x ld, where ld is a multiple of 32.
// Out: steps n-1 .. stop of elimination.cuh, and the updated leading `stop` x `stop` block.
// Who: a crew per matrix. A step reads the triangle once and costs two crew barriers; the
//      triangle is written once in PANEL steps. All sums run in a fixed order.
// Scratch: see Panel; `scratch_stride` scalars a matrix.
#include "large_hermitian/crew.cuh"
#include "large_hermitian/elimination.cuh"
#include "large_hermitian/tiles.cuh"

constexpr int kWarps = THREADS / 32;

// The panel's columns are top - PANEL .. top - 1. Column j of W belongs with the reflector
// in column top - PANEL + j of the matrix; those from `newest` up are finished.
template <class T>
struct Panel {
  using R = RealOf<T>;
  T* a;
  int ld;
  T* x;         // ld
  T* w;         // PANEL * ld
  T* partial;   // ld / 32 * ld
  T* dots;      // 2 * PANEL + 1: v_j^H x, w_j^H x, x^H x
  T* alpha;     // 2, used in turn
  T* energies;  // a share of x^H A x from each block
  T* v;         // the panel's first column in a
  int newest;

  // What brings a row of A x, and of the pivot column, up to date with one finished step.
  struct Correction {
    T product_v, product_w, column_v, column_w;
  };
  struct Shared {
    Correction corrections[PANEL];
    Elimination<T> step;
    R warp_energies[kWarps];
  };
  static XL_INLINE Shared& shared() { return *shared_memory<Shared>(); }

  XL_INLINE Panel(T* matrix, int ld, T* scratch)
      : a(matrix), ld(ld), x(scratch), w(x + ld), partial(w + PANEL * ld),
        dots(partial + ld / kTile * ld), alpha(dots + 2 * PANEL + 1), energies(alpha + 2) {}

  // First half of step k: everything that is linear in x, a task to a warp.
  XL_INLINE void multiply(const Crew& crew, int k) const {
    R* const warp_energies = shared().warp_energies;
    const Warp32 warp;
    const int finished = PANEL - newest, dot_count = 2 * finished + 1;
    const int tile_count = TilePosition::tiles_in(ceil_div(k, kTile));
    R energy = 0;
    for (int task = crew.thread() / 32; task < dot_count + tile_count; task += crew.size * kWarps) {
      if (task < dot_count) {
        const int j = newest + task / 2;
        const T* const other = j == PANEL ? x : (task % 2 ? w : v) + j * ld;
        const T dot = dot_with_x(other, k);
        if (warp.rank == 0) dots[2 * j + task % 2] = dot;
      } else {
        // Alternate directions, so that a step starts on what the last one left in cache.
        const int number = k % 2 ? task - dot_count : dot_count + tile_count - 1 - task;
        energy += multiply_tile(a, ld, TilePosition(number), x, partial);
      }
    }
    energy = warp.sum(energy);
    if (warp.rank == 0) warp_energies[threadIdx.x / 32] = energy;
    __syncthreads();
    if (threadIdx.x == 0) {
      for (int i = 1; i < kWarps; ++i) energy += warp_energies[i];
      energies[crew.rank] = T(energy);
    }
  }

  XL_INLINE T dot_with_x(const T* other, int k) const {
    const Warp32 warp;
    T sum = T(0);
#pragma unroll 4
    for (int j = warp.rank * Pack<T>::kSize; j < k; j += 32 * Pack<T>::kSize) {
      const Pack<T> left = pack_at(other + j), right = pack_at(x + j);
#pragma unroll
      for (int e = 0; e < Pack<T>::kSize; ++e) sum = multiply_add(conj(left.at[e]), right.at[e], sum);
    }
    return warp.sum(sum);
  }

  // A warp works out the corrections and the step's scalars, from the pivot row.
  XL_INLINE Elimination<T> eliminate(const Crew& crew, int k, Correction* corrections) const {
    const Warp32 warp;
    const int pivot = k - 1, j = newest + warp.rank;
    const T pivot_entry = alpha[k % 2];
    const R norm2 = real(dots[2 * PANEL]), stale_diagonal = real(a[1LL * pivot * ld + pivot]);
    T product = T(0);
    R energy = 0, diagonal = 0;
    if (j < PANEL) {
      const T v_dot = dots[2 * j], w_dot = dots[2 * j + 1];
      const T v_pivot = v[j * ld + pivot], w_pivot = w[j * ld + pivot];
      corrections[j] = {-w_dot, -v_dot, -conj(w_pivot), -conj(v_pivot)};
      product = -(v_pivot * w_dot + w_pivot * v_dot);
      energy = -2 * real(conj(v_dot) * w_dot);
      diagonal = -2 * real(v_pivot * conj(w_pivot));
    }
    for (int c = warp.rank; c * kTile < k; c += 32) product += partial[c * ld + pivot];
    for (int block = warp.rank; block < crew.size; block += 32) energy += real(energies[block]);
    return Elimination<T>(pivot_entry, norm2, warp.sum(energy), warp.sum(product),
                          stale_diagonal + warp.sum(diagonal));
  }

  // Second half of step k: v, w and the next x, each block for its own rows.
  XL_INLINE void finish(const Crew& crew, int k, const ReductionResults<T>& out) const {
    Correction* const corrections = shared().corrections;
    const Warp32 warp;
    const int pivot = k - 1, share = round_up(ceil_div(k, crew.size), 8);
    const int begin = crew.rank * share, end = smaller(k, begin + share);
    // Spare threads split each row's sums. A warp's lanes run along rows first.
    int slices = 1;
    while (slices < 8 && 2 * slices * share <= THREADS) slices *= 2;
    const int warp_rows = 32 / slices, slice = warp.rank / warp_rows;

    for (int first = begin; first < end; first += kWarps * warp_rows) {
      const int row = first + threadIdx.x / 32 * warp_rows + warp.rank % warp_rows;
      if (first == begin && threadIdx.x / 32 == kWarps - 1) {
        const Elimination<T> step = eliminate(crew, k, corrections);
        if (warp.rank == 0) shared().step = step;
      }
      T product = T(0), column = T(0), x_row = T(0);
      if (row < end) {
        if (slice == 0) column = a[1LL * pivot * ld + row], x_row = x[row];
#pragma unroll 8
        for (int c = slice; c * kTile < k; c += slices) product += partial[c * ld + row];
      }
      if (first == begin) __syncthreads();
      if (row < end) {
#pragma unroll 4
        for (int j = newest + slice; j < PANEL; j += slices) {
          const T v_row = v[j * ld + row], w_row = w[j * ld + row];
          const Correction by = corrections[j];
          product = multiply_add(v_row, by.product_v, multiply_add(w_row, by.product_w, product));
          column = multiply_add(v_row, by.column_v, multiply_add(w_row, by.column_w, column));
        }
      }
      for (int bit = warp_rows; bit < 32; bit *= 2) {
        product += swap_across(product, bit);
        column += swap_across(column, bit);
      }
      if (row >= end || slice != 0) continue;
      const Elimination<T> step = shared().step;
      const T v_row = row == pivot ? T(1) : step.scale * x_row;
      const T w_row = step.w(v_row, product, column);
      column = step.updated(column, v_row, w_row);
      v[(newest - 1) * ld + row] = v_row;
      w[(newest - 1) * ld + row] = w_row;
      x[row] = row < pivot - 1 ? column : T(0);
      if (row == pivot - 1) alpha[pivot % 2] = column;
      if (row == pivot) {
        out.d[pivot] = real(column);
        out.e[pivot] = step.beta;
        out.tau[k] = step.tau;
      }
    }
  }
};

XL_KERNEL(THREADS, BLOCKS_PER_PROCESSOR)
reduce_panels(Scalar* matrices, long long matrix_stride, int ld, int n, int stop,
                   Real* d, Real* e, Scalar* tau, Scalar* scratch,
                   long long scratch_stride, int crew_size, unsigned* barriers) {
  using T = Scalar;
  Crew crew(crew_size, barriers);
  const long long offset = 1LL * crew.problem * n;
  const ReductionResults<T> out{d + offset, e + offset, tau + offset};
  Panel<T> panel(matrices + crew.problem * matrix_stride, ld, scratch + crew.problem * scratch_stride);

  const T* const last = panel.a + (n - 1LL) * ld;
  for (int j = crew.thread(); j < ld; j += crew.threads()) panel.x[j] = j < n - 2 ? last[j] : T(0);
  // Whole tiles are read, so W must be finite beyond the rows that are written.
  for (int j = crew.thread(); j < PANEL * ld; j += crew.threads()) panel.w[j] = T(0);
  if (crew.thread() == 0) {
    panel.alpha[(n - 1) % 2] = last[n - 2];
    out.d[n - 1] = real(last[n - 1]);
  }
  crew.sync();

  for (int top = n; top > stop; top -= PANEL) {
    const int bottom = larger(top - PANEL, stop);
    panel.v = panel.a + 1LL * (top - PANEL) * ld;
    panel.newest = PANEL;
    for (int k = top - 1; k >= bottom; --k, --panel.newest) {
      panel.multiply(crew, k);
      crew.sync();
      panel.finish(crew, k, out);
      crew.sync();
    }
    const int tile_count = TilePosition::tiles_in(ceil_div(bottom, kTile));
    for (int number = crew.thread() / 32; number < tile_count; number += crew.size * kWarps)
      update_tile(panel.a, ld, TilePosition(number), bottom, panel.v + panel.newest * ld,
                  panel.w + panel.newest * ld, top - bottom);
    crew.sync();
  }
}
