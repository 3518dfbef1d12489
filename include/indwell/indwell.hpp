// indwell's C++20 interface: RAII, spans and exceptions, inline over the C interface, whose headers say what each call
// blocks on and keeps alive. The classes are counted handles: a copy names the same object.
#pragma once

#if __cplusplus <= 201703L && (!defined(_MSVC_LANG) || _MSVC_LANG <= 201703L)
#error "<indwell/indwell.hpp> needs C++20. Compile with -std=c++20 or /std:c++20, or use <indwell/indwell.h>"
#elif !defined(__cpp_exceptions) && !defined(_MSC_VER)
#error "<indwell/indwell.hpp> needs exceptions. Compile without -fno-exceptions, or use <indwell/indwell.h>"
#else
#define INDWELL_CPP_USABLE

// Unreal Engine, among others, has a macro of this name.
#pragma push_macro("check")
#undef check

#include "indwell/cpp/base.hpp"
#include "indwell/cpp/buffer.hpp"
#include "indwell/cpp/detect.hpp"
#include "indwell/cpp/device.hpp"
#include "indwell/cpp/graphics.hpp"
#include "indwell/cpp/image.hpp"
#include "indwell/cpp/library.hpp"
#include "indwell/cpp/reduce.hpp"
#include "indwell/cpp/run.hpp"
#include "indwell/cpp/session.hpp"
#include "indwell/cpp/state.hpp"
#include "indwell/cpp/stream.hpp"
#include "indwell/cpp/tensor.hpp"
#include "indwell/cpp/tiles.hpp"
#include "indwell/cpp/value.hpp"
#include "indwell/indwell.h"

#pragma pop_macro("check")
#endif
