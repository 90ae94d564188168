// The QR factorization of the kBand columns that follow a leading block of `order` (band.cuh).
//
// In:  the panel's adjoint, which is rows `order` and on of `triangles`.
// Out: the band's entries in their place, and V and Y in `panels`. Unless `tau` is null, also the
//      reflectors as reduction.cuh leaves them.
// Who: a crew per matrix, which holds the panel in its registers. A step takes one round
//      of sums: of the raw column times all others, before its norm is known.
// Scratch: `Shared`, and for each matrix two sets of 1 + `most_blocks` mailboxes.
#include "_stages/band/band.cuh"
#include "_stages/band/letter.cuh"

constexpr int kWarps = THREADS / 32;

struct Shared {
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

// Lane 4 g + t holds columns 8 t to 8 t + 7 of every eighth of its warp's rows, from row g on.
constexpr int kSlots = 8;

// Lane 4 g + t gets the sum over g of `sums[g]`.
XL_INLINE Scalar sum_down(Scalar (&sums)[kSlots]) {
#pragma unroll
  for (int half = kSlots / 2; half > 0; half /= 2) {
    const bool keeps_high = threadIdx.x & 4 * half;
#pragma unroll
    for (int c = 0; c < half; ++c) {
      const Scalar low = sums[c], high = sums[c + half];
      sums[c] = (keeps_high ? high : low) + swap_across(keeps_high ? low : high, 4 * half);
    }
  }
  return sums[0];
}

XL_KERNEL(THREADS, BLOCKS)
factor_panel(Scalar* triangles, int n, int ld, int order, long long batch, Scalar* panels,
             Scalar* reflectors, int reflector_ld, Scalar* tau, Mailbox* mail, int most_blocks) {
  Shared& shared = *shared_memory<Shared>();
  const Warp32 warp;
  const int g = warp.rank / 4, t = warp.rank % 4, own_warp = threadIdx.x / 32;
  const int blocks = ceil_div(order, kWarps * 8 * LANE_ROWS), rank = blockIdx.x % blocks;
  // Places count the rows from the last. Step j has its pivot at place j.
  const int place = (rank * kWarps + own_warp) * 8 * LANE_ROWS + g, i = order - 1 - place;
  Scalar* const weights = shared.weights[own_warp];
#pragma unroll 1
  for (long long matrix = blockIdx.x / blocks; matrix < batch; matrix += gridDim.x / blocks) {
    const Scalar* const entries = triangles + (matrix * n + order + kBand - 1) * ld + i;
    Scalar rows[LANE_ROWS][kSlots];
#pragma unroll
    for (int r = 0; r < LANE_ROWS; ++r)
#pragma unroll
      for (int c = 0; c < kSlots; ++c)
        rows[r][c] = 8 * r <= i ? conj(entries[-(kSlots * t + c) * ld - 8 * r]) : Scalar(0);

    // The slots turn by one in each step, so that column j is in the first. Its place then goes to
    // column j of Y, which takes the later reflectors just as the panel's own columns do.
#pragma unroll 1
    for (int j = 0; j < kBand; ++j) {
      const int owner = j / kSlots;
      Scalar x[LANE_ROWS], sums[kSlots] = {};
#pragma unroll
      for (int r = 0; r < LANE_ROWS; ++r) {
        x[r] = warp.broadcast(place + 8 * r > j ? rows[r][0] : Scalar(0), 4 * g + owner);
#pragma unroll
        for (int c = 0; c < kSlots; ++c) sums[c] = multiply_add(conj(x[r]), rows[r][c], sums[c]);
      }
      shared.of_warps[own_warp][kSlots * t + g] = sum_down(sums);
      if (place == j % 8) {
#pragma unroll
        for (int r = 0; r < kBand / 8; ++r)
#pragma unroll
          for (int c = 0; c < kSlots; ++c)
            if (r == j / 8) shared.pivot_to_post[kSlots * t + c] = rows[r][c];
      }
      __syncthreads();
      Scalar pivot;
      Mailbox* const boxes = mail + (2 * matrix + j % 2) * (1 + most_blocks);
      const Scalar sum = sum_of_crew(shared, boxes, rank, blocks, n - order + j, pivot);

      const Reflector<Scalar> h = band_reflector(warp.broadcast(pivot, kSlots * owner),
                                                 warp.broadcast(real(sum), kSlots * owner));
      const int column = warp.rank / kSlots * kSlots + (warp.rank + j) % kSlots;
      const Scalar weight = -conj(h.tau) * multiply_add(conj(h.tail_scale), sum, pivot);
      weights[warp.rank] = column == j ? conj(h.tau) : weight;
      if (place < 8 && column >= j && j < order) {
        // The pivot row is now complete.
        triangles[(matrix * n + order + kBand - 1 - column) * ld + order - 1 - j] =
            column == j ? Scalar(h.beta) : conj(pivot + weight);
        if (tau && column == j) tau[matrix * n + order - j] = h.tau;
      }
      warp.sync();
      Scalar own[LANE_ROWS / 4];
#pragma unroll
      for (int r = 0; r < LANE_ROWS; ++r) {
        const Scalar v = multiply_add(x[r], h.tail_scale, Scalar(place + 8 * r == j));
        const Scalar first = t == owner ? Scalar(0) : rows[r][0];
#pragma unroll
        for (int c = 1; c < kSlots; ++c)
          rows[r][c - 1] = multiply_add(v, weights[kSlots * t + c], rows[r][c]);
        rows[r][kSlots - 1] = multiply_add(v, weights[kSlots * t], first);
        if (r % 4 == 0 || r % 4 == t) own[r / 4] = v;
      }
#pragma unroll
      for (int r = 0; r < LANE_ROWS / 4; ++r) {
        const int row = i - 8 * t - 32 * r;
        if (row < 0) break;
        panel_part(panels, matrix, ld, kV)[j * ld + row] = own[r];
        if (tau && row < order - j)
          reflectors[(matrix * n + order - j) * reflector_ld + row] = own[r];
      }
    }
    Scalar* const parts = panel_part(panels, matrix, ld, kY) + i;
#pragma unroll
    for (int r = 0; r < LANE_ROWS; ++r)
#pragma unroll
      for (int c = 0; c < kSlots; ++c) {
        Scalar* const y = parts + (kSlots * t + c) * ld - 8 * r;
        if (8 * r <= i) y[kY * kBand * ld] = y[kYAgain * kBand * ld] = rows[r][c];
      }
  }
}
