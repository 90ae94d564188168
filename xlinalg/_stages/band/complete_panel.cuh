// W = X - Y (V^H X) / 2, from the `parts` of X that multiply_panel.cuh left, in three launches.
//
// Out: W in `panels` (band.cuh).
// Scratch: for each matrix, a square of kBand x kBand for each part and each `span` rows. Their sum
//      goes to the first.
#include "_backends/gpu/core/unit_product.cuh"
#include "_stages/band/band.cuh"

static_assert(kUnitRows == kBand && kUnitColumns == kBand);
constexpr int kSquare = kBand * kBand;

XL_KERNEL(kUnitThreads, RESIDENT_BLOCKS)
project_products(const Scalar* panels, int ld, int order, const Scalar* products, int parts,
                 Scalar* squares, int span) {
  const unsigned spans = ceil_div(order, span);
  const long long part = blockIdx.x / spans;
  const int first = blockIdx.x % spans * span, depth = smaller(span, order - first);
  UnitSums<true> sums(kBand, kBand);
  sums.add(Factor<true, true>{panel_part(panels, part / parts, ld, kV) + first, ld, depth, kBand},
           Factor<true>{products + part * kBand * ld + first, ld, depth, kBand}, depth);
  sums.store(Target{squares + 1LL * blockIdx.x * kSquare, kBand, kBand, kBand});
}

// A block takes a row, and needs a scalar of shared memory for each thread.
XL_KERNEL(256)
add_squares(Scalar* squares, int count) {
  squares += 1LL * (blockIdx.x / kBand) * count * kSquare + blockIdx.x % kBand * kBand;
  Scalar sum = 0;
#pragma unroll 8
  for (int i = threadIdx.x / 32; i < count; i += 8) sum += squares[i * kSquare + threadIdx.x % 32];
  Scalar* const sums = shared_memory<Scalar>();
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= 32) return;
#pragma unroll
  for (int warp = 1; warp < 8; ++warp) sum += sums[32 * warp + threadIdx.x];
  squares[threadIdx.x] = sum * Real(-0.5);
}

// Works on the transposes, whose rows are the vectors.
XL_KERNEL(kUnitThreads, RESIDENT_BLOCKS)
complete_panel(Scalar* panels, int ld, int order, const Scalar* products, int parts,
               const Scalar* squares, int count) {
  const UnitPlace tile(kBand, order);
  const int columns = order - tile.column;
  Scalar* const w = panel_part(panels, tile.problem, ld, kW) + tile.column;
  const Scalar* const y = panel_part(panels, tile.problem, ld, kY) + tile.column;
  products += tile.problem * parts * kBand * ld + tile.column;
  UnitSums<> sums(kBand, columns);
#pragma unroll 2
  for (int part = 0; part < parts; ++part, products += kBand * ld)
    sums.add_entries(
        [&](int j, int i) { return widened(i < columns ? products[j * ld + i] : Scalar(0)); });
  sums.add(Factor<false>{squares + tile.problem * count * kSquare, kBand, kBand, kBand},
           Factor<false>{y, ld, kBand, columns}, kBand);
  sums.store(Target{w, ld, kBand, columns});
}
