// Python's lock, references and exceptions, and the capsule in which it holds a recording.
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <memory>
#include <string>

#include "_replay/recording.hpp"

namespace {

struct WithGil {
  const PyGILState_STATE state = PyGILState_Ensure();
  ~WithGil() { PyGILState_Release(state); }
};

struct WithoutGil {
  PyThreadState* const state = PyEval_SaveThread();
  ~WithoutGil() { PyEval_RestoreThread(state); }
};

struct DropReference {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Owned = std::unique_ptr<PyObject, DropReference>;

// Clears the pending exception, and gives its type and message.
std::string take_exception() {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const Owned owned[] = {Owned(type), Owned(value), Owned(traceback)};
  const Owned text(PyObject_Repr(value));
  const char* const letters = text ? PyUnicode_AsUTF8AndSize(text.get(), nullptr) : nullptr;
  PyErr_Clear();
  return letters ? letters : "an exception in xlinalg";
}

using SharedRecording = std::shared_ptr<const Recording>;
constexpr char kCapsuleName[] = "xlinalg.recording";

// Null, with an exception set, for any other object.
SharedRecording recording_in(PyObject* capsule) {
  void* const held = PyCapsule_GetPointer(capsule, kCapsuleName);
  return held ? *static_cast<SharedRecording*>(held) : nullptr;
}

PyObject* capsule_of(SharedRecording recording) {
  return PyCapsule_New(new SharedRecording(std::move(recording)), kCapsuleName, [](PyObject* self) {
    delete static_cast<SharedRecording*>(PyCapsule_GetPointer(self, kCapsuleName));
  });
}

}  // namespace
