// Letting go of the GIL, and taking it again, in a way that survives the interpreter's exit.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

namespace unsquare::bindings {

// Before 3.14, Python ends a daemon thread that asks for the GIL during exit by unwinding its
// stack. That aborts in a destructor, and frees Python's objects without the GIL. So the thread
// stops here for good, as it does from 3.14. `step` calls only C, so nothing else is caught.
template <class Step>
auto unless_exiting(Step step) noexcept {
  try {
    return step();
  } catch (...) {
    while (true) pause();
  }
}

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    unless_exiting([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

class WithGil {
 public:
  WithGil() : state_(unless_exiting([] { return PyGILState_Ensure(); })) {}
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Python code may let go of the GIL anywhere.
template <class... Arguments>
pybind11::object call(pybind11::handle function, const Arguments&... arguments) {
  const pybind11::tuple packed = pybind11::make_tuple(arguments...);
  PyObject* const result =
      unless_exiting([&] { return PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (result == nullptr) throw pybind11::error_already_set();
  return pybind11::reinterpret_steal<pybind11::object>(result);
}

}  // namespace unsquare::bindings
