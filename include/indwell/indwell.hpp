// indwell's C++20 interface: RAII, spans and exceptions, inline over the C interface, whose headers say what each call
// blocks on and keeps alive. The classes are counted handles: a copy names the same object.
#pragma once

#include "indwell/cpp/base.hpp"
#include "indwell/cpp/buffer.hpp"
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
#include "indwell/cpp/value.hpp"
#include "indwell/indwell.h"
