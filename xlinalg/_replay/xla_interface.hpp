// What the handler needs of XLA's binary interface for custom calls.
//
// It is laid out here so that building needs no JAX. These parts are alike in versions 0.1 to 0.4,
// and _adapters/jax_handler.py uses the handler with no other.
#pragma once
#include <cstddef>
#include <cstdint>

namespace {
namespace xla {

struct Error;
struct Context;

struct Header {
  std::size_t size;
  void* extension;
};

template <class T>
constexpr Header header_of() {
  return {sizeof(T), nullptr};
}

struct Version {
  Header header;
  int major, minor;
};

// XLA calls a handler with this extension once, to learn its version and traits.
struct MetadataRequest {
  static constexpr int kKind = 1;
  std::size_t size;
  int kind;
  void* next;
  struct Metadata {
    std::size_t size;
    Version version;
    std::uint32_t traits;
  }* answer;
};

struct Buffer {
  Header header;
  int dtype;
  std::uint64_t address;
  std::int64_t rank;
  const std::int64_t* shape;
};

struct Buffers {
  Header header;
  std::int64_t count;
  const int* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* start;
  std::size_t length;
};

struct Attributes {
  static constexpr int kText = 4;
  Header header;
  std::int64_t count;
  const int* kinds;
  const Text* const* names;
  const void* const* values;
};

struct NewError {
  static constexpr int kInternal = 13;
  Header header;
  const char* message;
  int code;
};

struct OldError {
  Header header;
  Error* error;
};

template <class Answer>
struct Question {
  Header header;
  Context* context;
  Answer answer;
};

struct Allocation {
  Header header;
  Context* context;
  std::size_t size, alignment;
  std::uint64_t address;
};

struct Release {
  Header header;
  Context* context;
  std::size_t size;
  std::uint64_t address;
};

struct Services {
  Header header;
  Version version;
  const void* internals;
  Error* (*create_error)(NewError*);
  void* read_error;
  void (*destroy_error)(OldError*);
  void* register_handler;
  Error* (*stream)(Question<std::uint64_t>*);
  void* for_types_and_state[4];
  Error* (*allocate)(Allocation*);
  Error* (*release)(Release*);
  void* for_threads_futures_and_runs[6];
  Error* (*device)(Question<std::int32_t>*);
};

struct Frame {
  Header header;
  const Services* services;
  Context* context;
  int stage;
  Buffers operands, results;
  Attributes attributes;
};

}  // namespace xla
}  // namespace
