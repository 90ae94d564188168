// One warp chases one bulge through the window of early deflation, with the shortest wait.
//
// In:  the Hessenberg window t of `size` rows, padded with zeros, and with zeros beside both
//      corners of the block first..last; the bulge's first column. All must be synced.
// Out: t, and its basis if it has one, synced.
//
// Every lane keeps the 3 x 3 block under the bulge in registers, so that no trip through shared
// memory lies between one reflector and the next. That takes more instructions.
#pragma once
#include "_stages/qr_iteration/double_shift.cuh"

XL_INLINE Reflection reflection_of(Triple head) {
  const Reflection usual(head);
  return usual.holds ? usual : Reflection::of_any(head);
}

XL_INLINE void sweep_looking_ahead(Matrix<Scalar> t, int size, Matrix<Scalar> basis, bool has_basis,
                                   int first, int last, Triple head) {
  const Warp warp;
  const int lane = warp.rank;
  const bool has_line = lane < size, has_basis_row = has_line & has_basis;
  Scalar* const basis_row = &basis(lane, 0);
  Triple top = Triple::load(&t(first, first), 1, true),
         middle = Triple::load(&t(first + 1, first), 1, true);
  Triple bottom = Triple::load(&t(first + 2, first), 1, true, first + 2 <= last);
  Triple of_basis = Triple::load(basis_row + first, 1, true, has_basis_row);
  ChainReflector reflector = reflection_of(head).reflector;
#pragma unroll 1
  for (int p = first; p < last; ++p) {
    warp.sync();
    // A lane has the row above the block, or the column right of it.
    const bool is_row = lane < p, moves = is_row | ((lane > p + 2) & has_line),
               goes_on = p + 3 <= last;
    Scalar* const line = is_row ? &t(lane, p) : &t(p, lane);
    const int stride = is_row ? 1 : t.row_stride;
    const auto as_row = [&](Triple x) {
      return is_row ? x : Triple{conj(x.x), conj(x.y), conj(x.z)};
    };
    const Triple old = Triple::load(line, stride, p + 2 <= last, moves);
    const Scalar under = goes_on ? t(p + 3, p + 2) : Scalar(0),
                 corner = goes_on ? t(p + 3, p + 3) : Scalar(0);

    top = reflector.on_row(top), middle = reflector.on_row(middle),
    bottom = reflector.on_row(bottom);
    const Triple below = reflector.on_last(under);
    const Triple left = reflector.on_column({top.x, middle.x, bottom.x});
    const Triple centre = reflector.on_column({top.y, middle.y, bottom.y});
    const Triple right = reflector.on_column({top.z, middle.z, bottom.z});
    as_row(reflector.on_row(as_row(old))).store(line, stride, p + 2 <= last, moves);
    Triple{left.x, centre.x, right.x}.store(&t(p, p), 1, true, lane == 0);
    of_basis = reflector.on_row(of_basis);
    if (has_basis_row) basis_row[p] = of_basis.x;
    warp.sync();

    const bool has_column = p + 3 < size;
    of_basis = {of_basis.y, of_basis.z, has_basis_row & goes_on ? basis_row[p + 3] : Scalar(0)};
    top = {centre.y, right.y, has_column ? t(p + 1, p + 3) : Scalar(0)};
    middle = {centre.z, right.z, has_column ? t(p + 2, p + 3) : Scalar(0)};
    bottom = {below.y, below.z, corner};
    head = {left.y, left.z, below.x};
    const Reflection next = reflection_of(head);
    reflector = next.reflector;
    if (lane == 0) t(p + 1, p) = p + 1 < last ? Scalar(next.beta) : head.x;
  }
  warp.sync();
  if (lane == 0) t(last, last) = top.x, t(last, last + 1) = top.y;
  if (has_basis_row) basis_row[last] = of_basis.x;
  warp.sync();
}
