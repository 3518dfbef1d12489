#pragma once

#include <cuda.h>

#include <functional>
#include <indwell/indwell.hpp>
#include <optional>

namespace driver_tests {

/// The three kinds of context, which allocate in different ways.
enum class Place { kPrimary, kAdopted, kSharedQueue };

/// One failure, which happens during a journey or not at all.
struct Fault {
  /// Called with true before each call of the library's, and with false after.
  std::function<void(bool)> arm;
  /// Judges the error. The call is then made again, unless the context is lost.
  std::function<void(indwell_error_code code, std::string_view message)> on_error;
};

/// Opens a device, loads a model, and takes it from its first run to replays, on the caller's memory and on pooled
/// memory. Checks each result, that the last runs replay, and that all is given back.
void travel(Place place, const Fault& fault);

}  // namespace driver_tests
