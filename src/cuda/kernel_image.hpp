#pragma once

namespace iw::cuda {

/// A fat binary embedded by the build. Each src/cuda/**/NAME.cu defines `iw::cuda::kernels::NAME`: declare it as
/// `extern const KernelImage NAME;` where it is used.
struct KernelImage {
  const char* name;
  const unsigned char* data;  ///< Null when the library was built without nvcc.
  /// For sm_90, with none of its own instructions. Null if the build has none.
  const unsigned char* portable;
};

}  // namespace iw::cuda
