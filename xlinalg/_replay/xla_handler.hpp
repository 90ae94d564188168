// The custom call by which JAX solves on an NVIDIA GPU. Its one attribute is the call, as text.
//
// The first time that it meets a call with certain shapes on a device, it asks Python for a
// recording, and from then on replays that. Where there is none, Python solves each time.
#pragma once
#include <map>
#include <mutex>
#include <string>

#include "_replay/python.hpp"
#include "_replay/xla_interface.hpp"

namespace {

// Never destroyed, since XLA's threads may outlive the interpreter.
struct Handler {
  static constexpr std::size_t kMostRecordings = 4096;

  int minor_version = 0;
  PyObject* find_recording = nullptr;
  PyObject* solve = nullptr;
  std::mutex mutex;
  std::map<std::string, SharedRecording> recordings;
}& handler = *new Handler;

class CustomCall {
 public:
  explicit CustomCall(const xla::Frame& frame) : frame(frame), services(*frame.services) {}

  xla::Error* run() {
    if (frame.attributes.count != 1 || frame.attributes.kinds[0] != xla::Attributes::kText)
      return error("xlinalg's custom call takes one attribute, which is text");
    if (xla::Error* const failure = ask(services.stream, stream)) return failure;
    if (xla::Error* const failure = ask(services.device, device)) return failure;
    for (const xla::Buffers& buffers : {frame.operands, frame.results})
      for (std::int64_t k = 0; k < buffers.count; ++k) sources.push_back(buffers.items[k]->address);

    SharedRecording recording;
    if (xla::Error* const failure = find(recording)) return failure;
    if (!recording) return solve_in_python();
    // The last source is the flag for failures that raise, and none does here.
    sources.push_back(0);
    if (sources.size() != recording->source_count)
      return error("xlinalg's custom call has the wrong number of results");
    return replay(*recording);
  }

  xla::Error* error(const std::string& message) const {
    xla::NewError request{xla::header_of<xla::NewError>(), message.c_str(),
                          xla::NewError::kInternal};
    return services.create_error(&request);
  }

 private:
  // XLA refuses to promise more than 16.
  static constexpr std::size_t kAlignment = 128, kPromisedAlignment = 16;

  const xla::Frame& frame;
  const xla::Services& services;
  Word stream = 0;
  std::int32_t device = 0;
  std::vector<Word> sources = {0, 0};

  template <class Answer>
  xla::Error* ask(xla::Error* (*service)(xla::Question<Answer>*), Answer& answer) const {
    xla::Question<Answer> question{xla::header_of<xla::Question<Answer>>(), frame.context, 0};
    xla::Error* const failure = service(&question);
    answer = question.answer;
    return failure;
  }

  const xla::Text& text() const {
    return *static_cast<const xla::Text*>(frame.attributes.values[0]);
  }

  // The operands' dtype, and then the rank and the shape of each.
  std::string signature() const {
    std::vector<std::int64_t> numbers = {frame.operands.items[0]->dtype};
    for (std::int64_t k = 0; k < frame.operands.count; ++k) {
      const xla::Buffer& operand = *frame.operands.items[k];
      numbers.push_back(operand.rank);
      numbers.insert(numbers.end(), operand.shape, operand.shape + operand.rank);
    }
    return bytes_of(numbers);
  }

  template <class T>
  static std::string bytes_of(const std::vector<T>& numbers) {
    return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(T)};
  }

  xla::Error* find(SharedRecording& recording) const {
    const std::string shapes = signature();
    const std::string key = std::to_string(device).append(text().start, text().length) + shapes;
    {
      const std::lock_guard lock(handler.mutex);
      if (const auto found = handler.recordings.find(key); found != handler.recordings.end()) {
        recording = found->second;
        return nullptr;
      }
    }
    {
      const WithGil gil;
      const Owned found(PyObject_CallFunction(handler.find_recording, "s#y#i", text().start,
                                              Py_ssize_t(text().length), shapes.data(),
                                              Py_ssize_t(shapes.size()), device));
      if (!found) return error(take_exception());
      if (found.get() != Py_None && !(recording = recording_in(found.get())))
        return error(take_exception());
    }
    const std::lock_guard lock(handler.mutex);
    if (handler.recordings.size() >= Handler::kMostRecordings) handler.recordings.clear();
    handler.recordings[key] = recording;
    return nullptr;
  }

  xla::Error* replay(const Recording& recording) {
    xla::Allocation workspace{xla::header_of<xla::Allocation>(), frame.context,
                              recording.workspace_bytes + kAlignment, kPromisedAlignment, 0};
    if (xla::Error* const refusal = services.allocate(&workspace)) {
      // Python has another pool, and can solve in chunks.
      xla::OldError old{xla::header_of<xla::OldError>(), refusal};
      services.destroy_error(&old);
      sources.pop_back();
      return solve_in_python();
    }
    sources[1] = (workspace.address + kAlignment - 1) / kAlignment * kAlignment;
    const int status = recording.replay(stream, sources.data());
    // XLA's allocator orders the next use of this memory after the launches.
    xla::Release release{xla::header_of<xla::Release>(), frame.context, workspace.size,
                         workspace.address};
    if (xla::Error* const failure = services.release(&release)) return failure;
    if (!status) return nullptr;
    return error("the CUDA driver refused a launch with status " + std::to_string(status));
  }

  xla::Error* solve_in_python() const {
    const std::string shapes = signature();
    const std::string addresses = bytes_of(std::vector(sources.begin() + 2, sources.end()));
    const WithGil gil;
    const Owned done(PyObject_CallFunction(
        handler.solve, "s#y#iKy#", text().start, Py_ssize_t(text().length), shapes.data(),
        Py_ssize_t(shapes.size()), device, static_cast<unsigned long long>(stream),
        addresses.data(), Py_ssize_t(addresses.size())));
    return done ? nullptr : error(take_exception());
  }
};

xla::Error* handle(const xla::Frame* frame) {
  const auto* const request = static_cast<const xla::MetadataRequest*>(frame->header.extension);
  if (request && request->kind == xla::MetadataRequest::kKind) {
    request->answer->version = {xla::header_of<xla::Version>(), 0, handler.minor_version};
    request->answer->traits = 0;
    return nullptr;
  }
  try {
    return CustomCall(*frame).run();
  } catch (const std::exception& exception) {
    return CustomCall(*frame).error(exception.what());
  }
}

}  // namespace
