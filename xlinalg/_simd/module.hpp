// The Python module of one build.
//
// Each kernel is called as kernel(dtype, m, n, options, *operands, *outputs, status), with as many
// of each as `Job` has, and NumPy's letter for the dtype. It runs without the GIL, and
// returns whether any matrix has failed.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "_decompositions/eig/simd.hpp"
#include "_decompositions/eigh/simd.hpp"
#include "_decompositions/matrix_functions/exponential.hpp"
#include "_decompositions/matrix_functions/schur_function.hpp"
#include "_decompositions/svd/simd.hpp"

namespace {

template <template <class> class Solver>
PyObject* kernel(PyObject*, PyObject* arguments) {
  Job job;
  Py_buffer buffers[6];
  int dtype, *const options = job.options;
  if (!PyArg_ParseTuple(arguments, "Cii(iiii)y*y*w*w*w*w*", &dtype, &job.m, &job.n, options,
                        options + 1, options + 2, options + 3, buffers, buffers + 1, buffers + 2,
                        buffers + 3, buffers + 4, buffers + 5))
    return nullptr;
  Bytes* const arrays[] = {job.operands,    job.operands + 1, job.outputs,
                           job.outputs + 1, job.outputs + 2,  &job.status};
  for (int k = 0; k < 6; ++k) *arrays[k] = {static_cast<char*>(buffers[k].buf), buffers[k].len};
  job.is_single = dtype == 'f' || dtype == 'F';

  bool failed = false;
  PyObject* error = nullptr;
  PyThreadState* const thread = PyEval_SaveThread();
  try {
    if (std::min(job.m, job.n) < 1 || std::max(job.m, job.n) > kLargestOrder)
      throw std::invalid_argument("the matrices do not fit the kernel");
    failed = dtype == 'F' || dtype == 'D' ? solve_groups<Solver<Complex>>(job)
                                          : solve_groups<Solver<Real>>(job);
  } catch (const std::bad_alloc&) {
    error = PyExc_MemoryError;
  } catch (const std::invalid_argument&) {
    error = PyExc_ValueError;
  }
  PyEval_RestoreThread(thread);
  for (Py_buffer& buffer : buffers) PyBuffer_Release(&buffer);
  if (!error) return PyBool_FromLong(failed);
  return PyErr_Format(error, "the CPU kernel cannot take these %zd matrices of %d x %d",
                      job.batch(), job.m, job.n);
}

// Only the baseline is asked, since the others may hold instructions that this processor lacks.
PyObject* runnable_builds(PyObject*, PyObject*) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return PyUnicode_FromString(__builtin_cpu_supports("avx512f") &&
                                        __builtin_cpu_supports("avx512dq")
                                    ? "baseline avx2 avx512"
                                    : "baseline avx2");
#endif
  return PyUnicode_FromString("baseline");
}

PyMethodDef functions[] = {{"eig", kernel<GeneralSolver>, METH_VARARGS, nullptr},
                           {"eigh", kernel<HermitianSolver>, METH_VARARGS, nullptr},
                           {"exponential", kernel<ExponentialSolver>, METH_VARARGS, nullptr},
                           {"schur_function", kernel<SchurFunctionSolver>, METH_VARARGS, nullptr},
                           {"svd", kernel<SingularSolver>, METH_VARARGS, nullptr},
                           {"runnable_builds", runnable_builds, METH_NOARGS, nullptr},
                           {}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "xlinalg._simd", nullptr, 0, functions};

}  // namespace

#define XL_DEFINE_MODULE(name) \
  PyMODINIT_FUNC PyInit_##name() { return PyModuleDef_Init(&definition); }
