#include "ort/fusion.hpp"

#include <map>

#include "core/error.hpp"
#include "model/file_kind.hpp"
#include "ort/load_model.hpp"
#include "ort/runtime.hpp"
#include "platform/mapped_file.hpp"

namespace iw::ort {
namespace {

using model::as_text;

fuse::Rewrite rewrite(const model::Source& source, bool tf32) {
  std::map<std::string_view, std::optional<platform::MappedFile>> mapped;
  const auto weight_file = [&](std::string_view location) -> std::string_view {
    const auto path = source.weight_files().find(std::string(location));
    if (path == source.weight_files().end()) return {};
    auto& file = mapped[path->first];
    if (!file) file = platform::MappedFile::open(path->second);
    return file ? as_text(file->bytes()) : "";
  };
  return fuse::rewrite(as_text(source.bytes()), {.tf32 = tf32, .weight_files = weight_file});
}

}  // namespace

const char* fusion_obstacle(const model::Source& source, const SessionOptions& options) {
  if (!options.fusion) return "fusion is turned off";
  if (options.optimization == INDWELL_OPTIMIZATION_NONE) return "optimisation is turned off";
  if (options.plugin) return "a plugin provider runs the model";
  if (source.survey().ort_format) return "the model is in ORT format";
  return cuda::conv::kernels_built() ? nullptr : "this indwell was built without nvcc";
}

OrtSession* Fusion::load(OrtSessionOptions& native, const model::Source& source, const SessionOptions& options,
                         cuda::Context* context) {
  const auto unfused = [&](std::string why) {
    if (!why.empty()) report_.why_unchanged = std::move(why);
    return create_session(environment(), native, source);
  };
  if (const char* obstacle = fusion_obstacle(source, options)) return unfused(obstacle);
  if (context == nullptr) {
    if (options.preview_fusion) report_ = rewrite(source, false).report;
    return unfused(report_.why_unchanged.empty() ? "fused layers run only on a GPU" : "");
  }
  const int capability = context->capabilities().compute_capability;
  if (capability < 75) return unfused("fused layers need compute capability 7.5 or later");

  const auto given = options.provider_options.find("use_tf32");
  const bool tf32 = given == options.provider_options.end() ? options.tf32 : given->second != "0";
  fuse::Rewrite rewritten = rewrite(source, tf32 && capability >= 80);
  report_ = std::move(rewritten.report);
  if (rewritten.model.empty()) return unfused("");
  try {
    operators_ = std::make_unique<FusedOperators>(std::move(rewritten.layers), cuda::conv::load_kernels(*context));
    OrtSessionOptions* clone = nullptr;
    check(api().CloneSessionOptions(&native, &clone));
    const Owned<OrtSessionOptions> owner(clone, api().ReleaseSessionOptions);
    operators_->add_to(*clone);
    return create_session(environment(), *clone, source, std::as_bytes(std::span(rewritten.model)));
  } catch (const Error& error) {
    // If the model itself is at fault, this fails too, and in the model's own terms.
    operators_.reset();
    rewritten = {};
    report_ = {.convolutions = report_.convolutions};
    return unfused(format("the fused model did not load: {}", error.what()));
  }
}

}  // namespace iw::ort
