#pragma once

#include <onnxruntime_c_api.h>

#include <array>
#include <memory>
#include <vector>

#include "cuda/conv/launcher.hpp"
#include "cuda/conv/layer.hpp"
#include "ort/environment.hpp"

namespace iw::ort {

/// The custom operators that run one rewritten model's layers. It must outlive the session that it is added to.
/// A run only launches kernels on ONNX Runtime's stream and borrows from its allocator, so it can be captured.
class FusedOperators {
 public:
  FusedOperators(std::vector<cuda::conv::Layer> layers, std::unique_ptr<cuda::conv::Launcher> launcher,
                 const char* provider = "CUDAExecutionProvider");
  FusedOperators(const FusedOperators&) = delete;
  FusedOperators& operator=(const FusedOperators&) = delete;

  void add_to(OrtSessionOptions& options) const;

 private:
  struct Operator : OrtCustomOp {
    const FusedOperators* owner;
    bool half;
  };
  class Node;

  Operator make_operator(bool half) const;

  std::vector<cuda::conv::Layer> layers_;
  std::unique_ptr<cuda::conv::Launcher> launcher_;
  const char* provider_;
  std::array<Operator, 2> operators_;
  Owned<OrtCustomOpDomain> domain_;
};

}  // namespace iw::ort
