// The native half of the Python package: handles and raw memory. What a user sees is written in Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <indwell/indwell.hpp>

namespace nb = nanobind;

/// For calls that may block. Nothing in the library calls back into Python, so it never needs the GIL.
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

void bind_tensors(nb::module_& module);
void bind_sessions(nb::module_& module);
