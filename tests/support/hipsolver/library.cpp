// hipSOLVER's C interface over LAPACK, on host memory. It checks its arguments as strictly as the
// real one, and works in the caller's workspace. WITH_64_BIT adds the routines of ROCm 7.13.
#include <cstddef>
#include <cstdint>
#include <cstring>

enum Status {
  kSuccess,
  kNotInitialized,
  kAllocFailed,
  kInvalidValue,
  kNotSupported = 7,
  kInvalidEnum = 10
};
enum Mode { kNoVectors = 201, kVectors = 202 };
enum Fill { kUpper = 121, kLower = 122 };
enum DataType { kReal32 = 0, kReal64 = 1, kComplex32 = 4, kComplex64 = 5 };
enum Kind { kHandle = 0x48414e44, kParams, kSyevjInfo };

struct Resource {
  Kind kind;
  void* stream;
};

// The tests watch each call, and may fail it or spoil its results.
struct Event {
  const char* name;
  Resource* resource;
  void *stream, *a, *values, *vectors, *workspace;
  int* info;
  int type, n, batch;
};
using Routine = void (*)(...);
extern "C" {
int (*before_call)(const Event*);
void (*after_solve)(const Event*);
Routine lapack_evd[6], lapack_geev[6];  // by DataType
}

namespace {

bool is(const Resource* resource, Kind kind) { return resource && resource->kind == kind; }
bool is_mode(int mode) { return mode == kNoVectors || mode == kVectors; }
bool is_type(int type) { return (type & ~5) == 0; }
bool is_complex(int type) { return type & 4; }
size_t real_bytes(int type) { return type & 1 ? 8 : 4; }
size_t entry_bytes(int type) { return real_bytes(type) << is_complex(type); }

int announce(const char* name, Resource* resource) {
  const Event event{name, resource, resource->stream};
  return before_call(&event);
}

int create(const char* name, Kind kind, Resource** resource) {
  Resource* const made = new Resource{kind, nullptr};
  const int status = announce(name, made);
  if (status) delete made;
  else *resource = made;
  return status;
}

int destroy(const char* name, Kind kind, Resource* resource) {
  if (!is(resource, kind)) return kNotInitialized;
  const int status = announce(name, resource);
  delete resource;
  return status;
}

int evd_length(int n) { return 3 + 6 * n + 2 * n * n; }
// In entries: LAPACK's three work arrays, each as long as the longest.
int evd_workspace(int n) { return 3 * evd_length(n); }

struct Hermitian {
  const char* name;
  Resource* handle;
  int mode, fill, type, n;
  void* a;
  int lda;
  void* values;
  int batch;

  int check() const {
    if (!is(handle, kHandle)) return kNotInitialized;
    if (!is_mode(mode) || (fill != kUpper && fill != kLower) || !is_type(type)) return kInvalidEnum;
    return n < 0 || lda < n || batch < 1 || batch >= 65536 ? kInvalidValue : kSuccess;
  }

  int query(int* entries) const {
    if (const int status = check()) return status;
    *entries = evd_workspace(n);
    return announce(name, handle);
  }

  int solve(void* work, size_t entries, int* info) const {
    if (const int status = check()) return status;
    if (!a || !values || !work || !info || entries < size_t(evd_workspace(n))) return kInvalidValue;
    const Event event{name, handle, handle->stream, a, values, a, work, info, type, n, batch};
    if (const int status = before_call(&event)) return status;
    const int length = evd_length(n);
    char* const real_work = (char*)work + length * entry_bytes(type);
    char* const int_work = real_work + length * entry_bytes(type);
    const char *job = mode == kVectors ? "V" : "N", *triangle = fill == kLower ? "L" : "U";
    for (size_t k = 0; k < size_t(batch); ++k) {
      char* const matrix = (char*)a + k * lda * n * entry_bytes(type);
      char* const w = (char*)values + k * n * real_bytes(type);
      if (is_complex(type))
        lapack_evd[type](job, triangle, &n, matrix, &lda, w, work, &length, real_work, &length,
                         int_work, &length, info + k);
      else
        lapack_evd[type](job, triangle, &n, matrix, &lda, w, work, &length, int_work, &length,
                         info + k);
    }
    after_solve(&event);
    return kSuccess;
  }
};

}  // namespace

#define EXPORT extern "C" int
#define RESOURCE(Name, kind)                                                                       \
  EXPORT hipsolverDnCreate##Name(Resource** resource) { return create(__func__, kind, resource); } \
  EXPORT hipsolverDnDestroy##Name(Resource* resource) { return destroy(__func__, kind, resource); }
RESOURCE(, kHandle)
RESOURCE(SyevjInfo, kSyevjInfo)

EXPORT hipsolverDnSetStream(Resource* handle, void* stream) {
  if (!is(handle, kHandle)) return kNotInitialized;
  handle->stream = stream;
  return announce(__func__, handle);
}

#define TYPED_PARAMETERS Resource *handle, int mode, int fill, int n, void *a, int lda, void *values
#define TYPED(name, type, valid, batch, ...)                                                     \
  EXPORT hipsolverDn##name##_bufferSize(TYPED_PARAMETERS, int* lwork, ##__VA_ARGS__) {           \
    if (!(valid)) return kInvalidValue;                                                          \
    return Hermitian{__func__, handle, mode, fill, type, n, a, lda, values, batch}.query(lwork); \
  }                                                                                              \
  EXPORT hipsolverDn##name(TYPED_PARAMETERS, void* work, int lwork, int* info, ##__VA_ARGS__) {  \
    if (!(valid) || lwork < 0) return kInvalidValue;                                             \
    return Hermitian{__func__, handle, mode, fill, type, n, a, lda, values, batch}.solve(        \
        work, lwork, info);                                                                      \
  }
#define TYPED_FAMILY(prefix, type)                                      \
  TYPED(prefix##evd, type, true, 1)                                     \
  TYPED(prefix##evj, type, is(jacobi, kSyevjInfo), 1, Resource* jacobi) \
  TYPED(prefix##evjBatched, type, is(jacobi, kSyevjInfo), batch, Resource* jacobi, int batch)
TYPED_FAMILY(Ssy, kReal32)
TYPED_FAMILY(Dsy, kReal64)
TYPED_FAMILY(Che, kComplex32)
TYPED_FAMILY(Zhe, kComplex64)

#if WITH_64_BIT
RESOURCE(Params, kParams)

#define GENERIC_PARAMETERS                                                              \
  Resource *handle, Resource *params, int mode, int fill, int64_t n, int type, void *a, \
      int64_t lda, int values_type, void *values, int compute_type
#define SIZES size_t *device_bytes, size_t *host_bytes
#define WORKSPACE \
  void *device_work, size_t device_bytes, void *host_work, size_t host_bytes, int *info
#define GENERIC_CALL(batch)                                                    \
  if (!is(params, kParams)) return kInvalidValue;                              \
  if (values_type != (type & 1) || compute_type != type) return kNotSupported; \
  const Hermitian call{__func__, handle, mode, fill, type, int(n), a, int(lda), values, int(batch)};
#define GENERIC(name, batch, ...)                                                   \
  EXPORT hipsolverDn##name##_bufferSize(GENERIC_PARAMETERS, SIZES, ##__VA_ARGS__) { \
    GENERIC_CALL(batch)                                                             \
    int entries = 0;                                                                \
    const int status = call.query(&entries);                                        \
    *device_bytes = entries * entry_bytes(type), *host_bytes = 0;                   \
    return status;                                                                  \
  }                                                                                 \
  EXPORT hipsolverDn##name(GENERIC_PARAMETERS, WORKSPACE, ##__VA_ARGS__) {          \
    GENERIC_CALL(batch)                                                             \
    return call.solve(device_work, device_bytes / entry_bytes(type), info);         \
  }
GENERIC(Xsyevd, 1)
GENERIC(XsyevBatched, batch, int64_t batch)

#define GEEV_PARAMETERS                                                                      \
  Resource *handle, Resource *params, int left_mode, int mode, int64_t n, int type, void *a, \
      int64_t lda, int values_type, void *values, int left_type, void *left, int64_t ldvl,   \
      int right_type, void *right, int64_t ldvr, int compute_type
#define CHECK_GEEV                                                                            \
  if (!is(handle, kHandle)) return kNotInitialized;                                           \
  if (!is_mode(left_mode) || !is_mode(mode) || !is_type(type)) return kInvalidEnum;           \
  if (!is(params, kParams) || n < 0 || lda < n || ldvl < 1 || ldvr < n) return kInvalidValue; \
  if (left_mode == kVectors || values_type != (type | 4) || left_type != type ||              \
      right_type != type || compute_type != type)                                             \
    return kNotSupported;                                                                     \
  const size_t device_needs = 64 * n * entry_bytes(type), host_needs = 2 * n * real_bytes(type);

EXPORT hipsolverDnXgeev_bufferSize(GEEV_PARAMETERS, SIZES) {
  CHECK_GEEV
  *device_bytes = device_needs, *host_bytes = host_needs;
  return announce(__func__, handle);
}

EXPORT hipsolverDnXgeev(GEEV_PARAMETERS, WORKSPACE) {
  CHECK_GEEV
  if (!device_work || device_bytes < device_needs || !host_work || host_bytes < host_needs)
    return kInvalidValue;
  const Event event{__func__,    handle, handle->stream, a,      values, right,
                    device_work, info,   type,           int(n), 1};
  if (const int status = before_call(&event)) return status;
  const int order = n, a_stride = lda, right_stride = ldvr, one = 1, length = 64 * n;
  const char* const job = mode == kVectors ? "V" : "N";
  if (is_complex(type)) {
    lapack_geev[type]("N", job, &order, a, &a_stride, values, left, &one, right, &right_stride,
                      device_work, &length, host_work, info);
  } else {
    const size_t size = real_bytes(type);
    char* const parts[] = {(char*)host_work, (char*)host_work + n * size};
    lapack_geev[type]("N", job, &order, a, &a_stride, parts[0], parts[1], left, &one, right,
                      &right_stride, device_work, &length, info);
    for (int k = 0; k < 2 * n; ++k)
      memcpy((char*)values + k * size, parts[k % 2] + k / 2 * size, size);
  }
  after_solve(&event);
  return kSuccess;
}
#endif
