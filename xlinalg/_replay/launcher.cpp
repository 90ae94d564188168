// The Python module. _backends/gpu/recording.py and _adapters/jax_handler.py are its callers.
#include "_replay/python.hpp"
// Python's header must come before the standard ones.
#include <cstring>
#include <utility>

#include "_replay/xla_handler.hpp"

namespace {

// record(driver, context, workspace_bytes, source_count, words), with bytes for the two tables.
PyObject* record(PyObject*, PyObject* arguments) try {
  const char *driver, *words;
  Py_ssize_t driver_bytes, word_bytes;
  unsigned long long context, workspace_bytes, source_count;
  if (!PyArg_ParseTuple(arguments, "y#KKKy#", &driver, &driver_bytes, &context, &workspace_bytes,
                        &source_count, &words, &word_bytes))
    return nullptr;
  if (driver_bytes != sizeof(Driver))
    return PyErr_Format(PyExc_ValueError, "the launcher is stale: install xlinalg again");
  Recording recording{{}, context, workspace_bytes, source_count, {}};
  std::memcpy(&recording.driver, driver, sizeof(Driver));
  recording.words.resize(word_bytes / sizeof(Word));
  std::memcpy(recording.words.data(), words, recording.words.size() * sizeof(Word));
  return capsule_of(std::make_shared<const Recording>(std::move(recording)));
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
}

// replay(recording, stream, workspace, *arrays) gives the driver's status.
PyObject* replay(PyObject*, PyObject* const* arguments, Py_ssize_t count) try {
  if (count < 3) return PyErr_Format(PyExc_TypeError, "replay takes three arguments or more");
  const SharedRecording recording = recording_in(arguments[0]);
  if (!recording) return nullptr;
  if (Word(count - 1) < recording->source_count)
    return PyErr_Format(PyExc_TypeError, "the recording needs more addresses");
  std::vector<Word> sources(count - 1);
  for (Py_ssize_t k = 1; k < count; ++k)
    sources[k - 1] = PyLong_AsUnsignedLongLongMask(arguments[k]);
  if (PyErr_Occurred()) return nullptr;
  const Word stream = std::exchange(sources[0], 0);
  int status;
  {
    // A launch blocks while the driver's queue is full.
    const WithoutGil released;
    status = recording->replay(stream, sources.data());
  }
  return PyLong_FromLong(status);
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
}

// wait(recording, stream) gives the driver's status.
PyObject* wait_for_stream(PyObject*, PyObject* arguments) {
  PyObject* capsule;
  unsigned long long stream;
  if (!PyArg_ParseTuple(arguments, "OK", &capsule, &stream)) return nullptr;
  const SharedRecording recording = recording_in(capsule);
  if (!recording) return nullptr;
  int status;
  {
    const WithoutGil released;
    status = recording->wait(stream);
  }
  return PyLong_FromLong(status);
}

// xla_handler(minor_version, find_recording, solve) gives the capsule that JAX registers.
PyObject* xla_handler(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "iOO", &handler.minor_version, &handler.find_recording,
                        &handler.solve))
    return nullptr;
  Py_IncRef(handler.find_recording);
  Py_IncRef(handler.solve);
  return PyCapsule_New(reinterpret_cast<void*>(handle), nullptr, nullptr);
}

PyMethodDef functions[] = {
    {"record", record, METH_VARARGS, nullptr},
    {"replay", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(replay)), METH_FASTCALL,
     nullptr},
    {"wait", wait_for_stream, METH_VARARGS, nullptr},
    {"xla_handler", xla_handler, METH_VARARGS, nullptr},
    {}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "xlinalg._replay.launcher", nullptr, 0, functions};

}  // namespace

PyMODINIT_FUNC PyInit_launcher() { return PyModuleDef_Init(&definition); }
