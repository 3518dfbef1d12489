// The native half of the Python package: handles and raw memory. What a user sees is written in Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <indwell/indwell.hpp>
#include <thread>

namespace nb = nanobind;

/// Python ends a daemon thread that asks for the GIL during exit, and unwinding out of a destructor would abort the
/// process. So such a thread stays here instead.
class WithoutGil {
 public:
  WithoutGil() noexcept : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  PyThreadState* state_;
};

/// For calls that may block. Nothing in the library calls back into Python, so it never needs the GIL.
using Unlocked = nb::call_guard<WithoutGil>;

/// An enumeration, as its number.
template <typename Options, typename Enum>
void bind_choice(nb::class_<Options>& type, const char* name, Enum Options::* member) {
  type.def_prop_rw(
      name, [member](const Options& self) { return static_cast<int>(self.*member); },
      [member](Options& self, int value) { self.*member = static_cast<Enum>(value); });
}

void bind_graphics(nb::module_& module);
void bind_host_runs(nb::module_& module);
void bind_images(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_sessions(nb::module_& module);
void bind_vision(nb::module_& module);
