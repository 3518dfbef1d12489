#pragma once

#include <string>

namespace iw::cuda {

struct DriverStatus {
  std::string path;
  int version = 0;  // 13000 for CUDA 13.0
};

/// For the layers that do not see cuda.h. Fails as `driver()` does.
DriverStatus driver_status();

}  // namespace iw::cuda
