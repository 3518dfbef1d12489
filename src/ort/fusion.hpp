#pragma once

#include <memory>

#include "fuse/rewrite.hpp"
#include "model/source.hpp"
#include "ort/fused_operators.hpp"
#include "ort/session_options.hpp"

namespace iw::ort {

/// Why a model with these options would not even be examined for fusion on a GPU, or null.
const char* fusion_obstacle(const model::Source& source, const SessionOptions& options);

/// The fused part of one session, which it must outlive.
class Fusion {
 public:
  /// Creates a session of the rewritten model on a GPU, and of the original if nothing fuses, if ONNX Runtime refuses
  /// the rewritten one, or on the CPU (`context` is null). The caller releases the session.
  OrtSession* load(OrtSessionOptions& native, const model::Source& source, const SessionOptions& options,
                   cuda::Context* context);

  [[nodiscard]] bool active() const noexcept { return operators_ != nullptr; }
  /// On the CPU with `preview_fusion`, what a GPU would fuse.
  [[nodiscard]] const fuse::Report& report() const noexcept { return report_; }

 private:
  std::unique_ptr<FusedOperators> operators_;
  fuse::Report report_;
};

}  // namespace iw::ort
