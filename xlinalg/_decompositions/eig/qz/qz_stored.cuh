// A large pencil in global memory, from one launch to the next. large.py counts the bytes.
#pragma once
#include "_backends/gpu/core/status.cuh"
#include "_decompositions/eig/qz/qz_check.cuh"
#include "_decompositions/eig/qz/qz_input.cuh"
#include "_stages/general/helpers.cuh"

// Columns of h and t start at multiples of this many entries, and are padded with zeros.
constexpr int kSector = 32 / sizeof(Scalar);

struct Record {
  PencilSums sums;
  Scaling scaling;
  Span core;
  Roster roster;
  int factor_source;  // The pencil whose t holds the QR of this one's b.
  int column;         // The one that the reduction is clearing.
  bool has_converged;
};
constexpr int kRecordBytes = 128;
static_assert(sizeof(Record) <= kRecordBytes, "the launcher's count");

// What every kernel takes first. A pencil has `step` bytes of `workspace`.
#define QZ_STACK_PARAMETERS                                                                     \
  unsigned char *workspace, long long step, int n, int line, Value *all_left, Value *all_right, \
      Status *statuses
#define QZ_STORED(index) \
  StoredPencil(workspace, step, n, line, all_left, all_right, statuses, index)

struct StoredPencil {
  Record* record;
  Status* status;
  Value *left, *right;
  Pencil pencil;
  Turn* turns;
  Scalar* taus;  // They have served before the first rotation is made, and share its memory.
  int *rows, *columns;

  XL_INLINE StoredPencil(QZ_STACK_PARAMETERS, long long index) {
    unsigned char* next = workspace + index * step;
    record = reinterpret_cast<Record*>(take<unsigned char>(next, kRecordBytes));
    status = statuses + index;
    left = all_left + index * n * n, right = all_right + index * n * n;
    Pencil& p = pencil;
    p.n = n, p.has_left = all_left, p.has_right = all_right;
    p.h = {take<Scalar>(next, n * line), 1, line};
    p.t = {take<Scalar>(next, n * line), 1, line};
    p.alpha = take<Value>(next, n);
    turns = take<Turn>(next, n), taus = reinterpret_cast<Scalar*>(turns);
    Scalar* const basis = take<Scalar>(next, p.has_vectors() * n * n);
    // The left vectors are finished first. Till then Q^H can lie where the right ones will.
    p.qh = {p.has_right ? reinterpret_cast<Scalar*>(right) : basis, n, 1};
    p.z = {basis, 1, n};
    p.beta = take<Real>(next, n);
    rows = take<int>(next, n), columns = take<int>(next, n);
  }

  // For the launches after the first. Returns false if the pencil has failed.
  XL_INLINE bool resume() {
    pencil.basis_lines = pencil.core = record->core;
    return *status == kSolved;
  }
};
