// libFuzzer's entry point. INDWELL_FUZZ_TARGET chooses the target.
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const target = std::getenv("INDWELL_FUZZ_TARGET");
  fuzz::run(target != nullptr ? target : "", {reinterpret_cast<const char*>(data), size});
  return 0;
}
