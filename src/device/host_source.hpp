#pragma once

#include <memory>

#include "core/memory_source.hpp"

namespace iw {

/// Whole pages from the system, so that what is freed leaves the process, as it would not with malloc.
std::unique_ptr<MemorySource> make_host_source();

}  // namespace iw
