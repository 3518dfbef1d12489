#include "cuda/trace.hpp"

#include <nvtx3/nvToolsExt.h>

namespace iw::cuda {

TraceRange::TraceRange(const char* name) noexcept {
  nvtxRangePushA(name);
}

TraceRange::~TraceRange() {
  nvtxRangePop();
}

}  // namespace iw::cuda
