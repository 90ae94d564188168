// Reduction to tridiagonal form with the matrix held in shared memory (xHETD2).
//
// In:  the upper triangle of the leading `order` x `order` block of each column-major
//      matrix, scaled to order one.
// Out: steps order-1 .. stop of elimination.cuh, and the updated leading `stop` x `stop`
//      block for the next launch. With stop = 1 the reduction is complete.
// Who: a crew per matrix. Its blocks hold whole rows, dealt in turn, so a step costs one
//      pass over shared memory (the last step's update fused with this step's product) and
//      one crew barrier. ROW_LANES lanes share a row and take ROWS_AT_ONCE rows at a time.
//      order <= THREADS * ENTRIES.
// Scratch: shared memory as laid out below; 4 * order scalars of `exchange` per crew of
//      several blocks.
#include "large_hermitian/crew.cuh"
#include "large_hermitian/elimination.cuh"
#include "large_hermitian/pack.cuh"

template <class T>
struct alignas(sizeof(T) < 16 ? 2 * sizeof(T) : 16) RowResult {
  T product;  // the row's entry of A x
  T column;   // its entry of the pivot column
};

template <class T>
struct ResidentRows {
  static constexpr int kPack = Pack<T>::kSize;
  T *v, *w;  // the update that the rows have not seen yet
  T* x;
  T* rows;  // local row l is column rank + l * crew size of the matrix
  int stride;

  // Applies the pending update to rows and columns below k, and multiplies them by x.
  XL_INLINE void update_and_multiply(const Crew& crew, int k, RowResult<T>* results) const {
    const Lanes<ROW_LANES, true> lanes;
    const int held = ceil_div(k - crew.rank, crew.size);
    constexpr int kRowsPerTurn = THREADS / ROW_LANES * ROWS_AT_ONCE;
    const int warp_first = threadIdx.x / kLanes * (kLanes / ROW_LANES * ROWS_AT_ONCE);
    for (int turn = 0; turn + warp_first < held; turn += kRowsPerTurn) {
      const int first = turn + threadIdx.x / ROW_LANES * ROWS_AT_ONCE;
      const int end = first < held ? k : 0;  // idle teams still keep step with their warp
      T minus_v[ROWS_AT_ONCE], minus_w[ROWS_AT_ONCE], sums[ROWS_AT_ONCE];
#pragma unroll
      for (int q = 0; q < ROWS_AT_ONCE; ++q) {
        const int row = crew.rank + (first + q) * crew.size;
        minus_v[q] = row < k ? -conj(v[row]) : T(0);
        minus_w[q] = row < k ? -conj(w[row]) : T(0);
        sums[q] = T(0);
      }
      T* const mine = rows + first * stride;
#pragma unroll 2
      for (int j = lanes.rank * kPack; j < end; j += ROW_LANES * kPack) {
        const Pack<T> vj = pack_at(v + j), wj = pack_at(w + j), xj = pack_at(x + j);
        Pack<T> entries[ROWS_AT_ONCE];
#pragma unroll
        for (int q = 0; q < ROWS_AT_ONCE; ++q) entries[q] = pack_at(mine + q * stride + j);
#pragma unroll
        for (int q = 0; q < ROWS_AT_ONCE; ++q) {
#pragma unroll
          for (int e = 0; e < kPack; ++e) {
            T& entry = entries[q].at[e];
            entry = multiply_add(vj.at[e], minus_w[q], multiply_add(wj.at[e], minus_v[q], entry));
            sums[q] = multiply_add(conj(entry), xj.at[e], sums[q]);
          }
          pack_at(mine + q * stride + j) = entries[q];
        }
      }
#pragma unroll
      for (int q = 0; q < ROWS_AT_ONCE; ++q) sums[q] = lanes.sum(sums[q]);
      // The lane that wrote the pivot column reads it back, which needs no barrier.
      if (lanes.rank == (k - 1) / kPack % ROW_LANES) {
#pragma unroll
        for (int q = 0; q < ROWS_AT_ONCE; ++q) {
          const int row = crew.rank + (first + q) * crew.size;
          if (row < k) results[row] = {sums[q], conj(mine[q * stride + k - 1])};
        }
      }
    }
  }
};

XL_KERNEL(THREADS, 1)
reduce_resident(Scalar* matrices, long long matrix_stride, int ld, int n, int order, int stop,
                     Real* d, Real* e, Scalar* tau, Scalar* exchange,
                     int crew_size, unsigned* barriers) {
  using T = Scalar;
  using R = RealOf<T>;
  constexpr int kWarps = THREADS / 32, kHeaderBytes = 32 + 16 * kWarps;
  Crew crew(ALONE ? 1 : crew_size, barriers);
  const Warp32 warp;
  T* const a = matrices + crew.problem * matrix_stride;
  const long long offset = 1LL * crew.problem * n;
  const ReductionResults<T> out{d + offset, e + offset, tau + offset};

  const int size = order - 1;  // the last column starts as x, and needs no row
  const int stride = round_up(size, Pack<T>::kSize);
  const int held = round_up(ceil_div(size, crew.size), ROWS_AT_ONCE);
  T& next_alpha = *shared_memory<T>();
  R *const norms = shared_memory<R>() + 4, *const energies = norms + kWarps;
  T* const shared = shared_memory<T>() + kHeaderBytes / sizeof(T);
  const ResidentRows<T> on_chip{shared, shared + stride, shared + 2 * stride, shared + 3 * stride,
                                stride};
  T* const spare = on_chip.rows + held * stride;  // a lone block's results

  for (int l = threadIdx.x / 32; l < held; l += kWarps) {
    const long long row = crew.rank + l * crew.size;
#pragma unroll 4
    for (int j = warp.rank; j < stride; j += 32) {
      T entry = T(0);
      if (row < size && j < size) entry = j <= row ? a[row * ld + j] : conj(a[1LL * j * ld + row]);
      on_chip.rows[l * stride + j] = entry;
    }
  }
  const T* const last = a + 1LL * size * ld;
  for (int j = threadIdx.x; j < stride; j += THREADS) {
    on_chip.v[j] = on_chip.w[j] = T(0);
    on_chip.x[j] = j < size - 1 ? last[j] : T(0);
  }
  if (threadIdx.x == 0) next_alpha = last[size - 1];
  if (crew.thread() == 0) out.d[size] = real(last[size]);
  __syncthreads();

  for (int k = size; k >= stop; --k) {
    const int pivot = k - 1;
    // Two buffers in turn: a block may be a step ahead of one that is still reading.
    RowResult<T>* const results = reinterpret_cast<RowResult<T>*>(
        ALONE ? spare : exchange + (2LL * crew.problem + k % 2) * 2 * order);
    on_chip.update_and_multiply(crew, k, results);
    crew.sync();

    const bool has_entries = threadIdx.x / 32 * 32 < k;
    RowResult<T> mine[ENTRIES] = {}, at_pivot = {};
    T x[ENTRIES] = {}, alpha = {};
    if (has_entries) {
      alpha = next_alpha;
      at_pivot = results[pivot];
      R norm2 = 0, energy = 0;
#pragma unroll
      for (int i = 0; i < ENTRIES; ++i) {
        const int j = threadIdx.x + i * THREADS;
        mine[i] = j < k ? results[j] : RowResult<T>{T(0), T(0)};
        x[i] = j < k ? on_chip.x[j] : T(0);
        norm2 += abs2(x[i]);
        energy += real(conj(x[i]) * mine[i].product);
      }
      norm2 = warp.sum(norm2);
      energy = warp.sum(energy);
      if (warp.rank == 0) {
        norms[threadIdx.x / 32] = norm2;
        energies[threadIdx.x / 32] = energy;
      }
    }
    __syncthreads();

    if (has_entries) {
      R norm2 = 0, energy = 0;
#pragma unroll
      for (int i = 0; i < kWarps; ++i) {
        if (i * 32 >= k) break;
        norm2 += norms[i];
        energy += energies[i];
      }
      const Elimination<T> step(alpha, norm2, energy, at_pivot.product, real(at_pivot.column));
      const bool records = ALONE || crew.rank == k % crew.size;
#pragma unroll
      for (int i = 0; i < ENTRIES; ++i) {
        const int j = threadIdx.x + i * THREADS;
        if (j >= k) break;
        const T v = j == pivot ? T(1) : step.scale * x[i];
        const T w = step.w(v, mine[i].product, mine[i].column);
        const T column = step.updated(mine[i].column, v, w);
        on_chip.v[j] = v;
        on_chip.w[j] = w;
        on_chip.x[j] = j < pivot - 1 ? column : T(0);
        if (j == pivot - 1) next_alpha = column;
        if (records) a[1LL * k * ld + j] = v;
        if (records && j == pivot) {
          out.d[pivot] = real(column);
          out.e[pivot] = step.beta;
          out.tau[k] = step.tau;
        }
      }
    }
    __syncthreads();
  }

  if (stop == 1) return;
  for (int l = threadIdx.x / 32; crew.rank + l * crew.size < stop; l += kWarps) {
    const long long row = crew.rank + l * crew.size;
    const T v = conj(on_chip.v[row]), w = conj(on_chip.w[row]);
    for (int j = warp.rank; j <= row; j += 32)
      a[row * ld + j] = on_chip.rows[l * stride + j] - on_chip.v[j] * w - on_chip.w[j] * v;
  }
}
