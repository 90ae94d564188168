// The QR factorization of the kBand columns that follow a leading block of `order` (band.cuh).
//
// In:  the panel's adjoint, which is rows `order` and on of `triangles`.
// Out: the band's entries in their place, and V and U in `panels`. Unless `tau` is null, also the
//      reflectors as reduction.cuh leaves them.
// Who: a crew per matrix, which holds a row of the panel in each thread's registers. A step takes
//      one round of sums: of the raw column times all others, before its norm is known.
// Scratch: `Shared`, and for each matrix two sets of 1 + `most_blocks` mailboxes.
#include "_stages/band/band.cuh"
#include "_stages/band/letter.cuh"

constexpr int kWarps = THREADS / 32;

struct Shared {
  Scalar overlaps[kBand][kBand];  // at (j, c), v_j^H v_(j + c), or tau_j for c = 0
  Scalar of_warps[kWarps][kBand], of_blocks[kWarps][kBand];
  Scalar weights[kWarps][kBand], pivot_to_post[kBand], pivot_row[kBand];
};

XL_INLINE Scalar sum_of_warps(const Scalar (&parts)[kWarps][kBand]) {
  Scalar halves[2] = {};
#pragma unroll
  for (int w = 0; w < kWarps; ++w) halves[w % 2] += parts[w][threadIdx.x % 32];
  return halves[0] + halves[1];
}

// Lane c gets the crew's sum for column c, and that column's entry in the pivot row.
XL_INLINE Scalar sum_of_crew(Shared& shared, Mailbox* mail, int rank, int blocks, unsigned stamp,
                             Scalar& pivot) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  if (warp == 0) mail[1 + rank].post(lane, sum_of_warps(shared.of_warps), stamp);
  if (warp == 1 && rank == 0) mail[0].post(lane, shared.pivot_to_post[lane], stamp);
  Scalar sum = 0;
#pragma unroll 1
  for (int first = warp; first <= blocks; first += LETTERS * kWarps) {
    Scalar letters[LETTERS] = {};
    wait_until([&] {
      bool have_come = true;
#pragma unroll
      for (int i = 0; i < LETTERS; ++i)
        if (first + i * kWarps <= blocks)
          have_come &= mail[first + i * kWarps].look(lane, stamp, letters[i]);
      return have_come;
    });
    if (first == 0) shared.pivot_row[lane] = letters[0], letters[0] = 0;
#pragma unroll
    for (int i = 0; i < LETTERS; ++i) sum += letters[i];
  }
  shared.of_blocks[warp][lane] = sum;
  __syncthreads();
  pivot = shared.pivot_row[lane];
  return sum_of_warps(shared.of_blocks);
}

XL_KERNEL(THREADS, BLOCKS)
factor_panel(Scalar* triangles, int n, int ld, int order, long long batch, Scalar* panels,
             Scalar* reflectors, int reflector_ld, Scalar* tau, Mailbox* mail, int most_blocks) {
  Shared& shared = *shared_memory<Shared>();
  const Warp32 warp;
  const int blocks = ceil_div(order, THREADS), rank = blockIdx.x % blocks;
  // Step j has its pivot at place j.
  const int place = rank * THREADS + threadIdx.x, i = order - 1 - place;
  Scalar* const weights = shared.weights[threadIdx.x / 32];
#pragma unroll 1
  for (long long matrix = blockIdx.x / blocks; matrix < batch; matrix += gridDim.x / blocks) {
    Scalar* const entries = triangles + (matrix * n + order + kBand - 1) * ld + i;
    Scalar* const parts = panel_part(panels, matrix, ld, kV) + i;
    Scalar row[kBand];
#pragma unroll
    for (int c = 0; c < kBand; ++c) row[c] = i >= 0 ? conj(entries[-c * ld]) : Scalar(0);

    // The row turns by one place in each step: column j comes first, and its reflector goes last.
#pragma unroll 1
    for (int j = 0; j < kBand; ++j) {
      const Scalar x = place > j ? row[0] : Scalar(0);
      shared.of_warps[threadIdx.x / 32][warp.rank] = column_sums(x, row);
      if (place == j) {
#pragma unroll
        for (int c = 0; c < kBand; ++c) shared.pivot_to_post[c] = row[c];
      }
      __syncthreads();
      Scalar pivot;
      Mailbox* const boxes = mail + (2 * matrix + j % 2) * (1 + most_blocks);
      const Scalar sum = sum_of_crew(shared, boxes, rank, blocks, n - order + j, pivot);

      const Reflector<Scalar> h =
          band_reflector(warp.broadcast(pivot, 0), warp.broadcast(real(sum), 0));
      const Scalar overlap = multiply_add(conj(h.tail_scale), sum, pivot);
      weights[warp.rank] = warp.rank < kBand - j ? -conj(h.tau) * overlap : Scalar(0);
      if (threadIdx.x < 32)
        shared.overlaps[(j + warp.rank) % kBand][(kBand - warp.rank) % kBand] =
            warp.rank == 0 ? h.tau : conj(overlap);
      if (place <= j && i >= 0) entries[-j * ld] = place == j ? Scalar(h.beta) : conj(row[0]);
      warp.sync();
      const Scalar v = place == j ? Scalar(1) : x * h.tail_scale;
#pragma unroll
      for (int c = 1; c < kBand; ++c) row[c - 1] = multiply_add(v, weights[c], row[c]);
      row[kBand - 1] = v;
      if (i >= 0) {
        parts[(kV * kBand + j) * ld] = parts[(kVAgain * kBand + j) * ld] = v;
        if (tau && j <= place) reflectors[(matrix * n + order - j) * reflector_ld + i] = v;
      }
      warp.sync();
    }
    __syncthreads();

    if (tau && place < kBand && i >= 0) tau[matrix * n + i + 1] = shared.overlaps[place][0];
    if (i < 0) continue;
    // Column j of U is tau_j times what the earlier reflectors make of v_j.
#pragma unroll 1
    for (int j = 0; j < kBand; ++j) {
      const Scalar u = parts[(kU * kBand + j) * ld] = row[0] * shared.overlaps[j][0];
#pragma unroll
      for (int c = 1; c < kBand; ++c) {
        if (c % 8 == 1 && j + c >= kBand) break;
        row[c - 1] = multiply_add(-u, shared.overlaps[j][c], row[c]);
      }
    }
  }
}
