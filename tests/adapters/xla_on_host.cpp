// Lets XLA's CPU runtime call the GPU's handler, by answering what only a GPU's runtime would.
// It is compiled against JAX's own header, and so checks the handler's copy of the interface.
#include <cstdlib>

#include "xla/ffi/api/c_api.h"

extern "C" {
XLA_FFI_Handler* handler;
int allocations, releases, refuses;
}

static const XLA_FFI_Api* real;

extern "C" XLA_FFI_Error* forward(XLA_FFI_CallFrame* frame) {
  if (frame->extension_start) return handler(frame);
  real = frame->api;
  XLA_FFI_Api api = *real;
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* args) -> XLA_FFI_Error* {
    args->stream = reinterpret_cast<void*>(0x7F00);
    return nullptr;
  };
  api.XLA_FFI_DeviceOrdinal_Get = [](XLA_FFI_DeviceOrdinal_Get_Args* args) -> XLA_FFI_Error* {
    args->device_ordinal = 3;
    return nullptr;
  };
  api.XLA_FFI_DeviceMemory_Allocate = [](XLA_FFI_DeviceMemory_Allocate_Args* args) {
    XLA_FFI_Error_Create_Args full{sizeof(full), nullptr, "full", XLA_FFI_Error_Code_INTERNAL};
    // As the GPU's runtime does.
    if (refuses || args->alignment > 16) return real->XLA_FFI_Error_Create(&full);
    ++allocations;
    args->data = std::aligned_alloc(args->alignment, args->size);
    return static_cast<XLA_FFI_Error*>(nullptr);
  };
  api.XLA_FFI_DeviceMemory_Free = [](XLA_FFI_DeviceMemory_Free_Args* args) -> XLA_FFI_Error* {
    ++releases;
    std::free(args->data);
    return nullptr;
  };
  XLA_FFI_CallFrame changed = *frame;
  changed.api = &api;
  return handler(&changed);
}
