#include "run/load.hpp"

#include "cuda/kernel_support.hpp"
#include "model/file_kind.hpp"
#include "ops/coverage.hpp"
#include "ort/rewrite_model.hpp"
#include "ort/runtime.hpp"
#include "run/cpu_session.hpp"
#include "run/engine_executor.hpp"
#include "run/gpu_session.hpp"
#include "run/host_executor.hpp"
#include "run/ort_executor.hpp"

namespace iw {
namespace {

constexpr std::size_t kMostListed = 10;

/// What the engine makes of a file.
struct Examined {
  std::shared_ptr<engine::Model> model;  // null if it cannot be read
  Coverage coverage;
  /// What to say if ONNX Runtime is not there to judge the model.
  std::optional<Error> fault;
};

std::optional<Error> version_fault(const model::Source& source) {
  const model::Survey& survey = source.survey();
  if (survey.ir_version > ops::kNewestIrVersion) {
    return Error(
        INDWELL_ERROR_MODEL_TOO_NEW,
        format("{} has IR version {}, and indwell's engine reads up to {}. Export the model with a lower ir_version.",
               source.label(), survey.ir_version, ops::kNewestIrVersion));
  }
  const auto opset = survey.opsets.find("");
  if (opset == survey.opsets.end() || opset->second <= ops::kNewestOpset) return std::nullopt;
  return Error(
      INDWELL_ERROR_MODEL_TOO_NEW,
      format(
          "{} uses opset {} of ai.onnx, and indwell's engine supports up to {}. Export the model with a lower opset.",
          source.label(), opset->second, ops::kNewestOpset));
}

Examined examine(const model::Source& source, engine::Target target) {
  const auto invalid = [&](indwell_error_code code, std::string_view reason) {
    return Error(code, format("{} cannot be loaded: {}", source.label(), model::printable(reason)));
  };
  if (source.survey().ort_format) return {nullptr, {{{"", "model", "the model is in ORT format"}}}};
  onnx::Model proto;
  try {
    proto = onnx::read_model(source);
  } catch (const Error& error) {
    return {
        nullptr, {{{"", "model", error.what()}}}, version_fault(source).value_or(invalid(error.code(), error.what()))};
  }
  try {
    ops::check_windows(proto);
  } catch (const Error& error) {
    throw invalid(error.code(), error.what());
  }
  const auto model = std::make_shared<engine::Model>(std::move(proto), target);
  return {model, model->coverage(),
          model->fault().empty() ? version_fault(source) : invalid(INDWELL_ERROR_INVALID_MODEL, model->fault())};
}

std::string list_uncovered(const Coverage& coverage, std::size_t most) {
  std::string list;
  for (std::size_t i = 0; i < std::min(coverage.uncovered.size(), most); ++i) {
    const Uncovered& each = coverage.uncovered[i];
    list += format("{}{}{}", i > 0 ? "; " : "", each.node.empty() ? "" : format("{} '{}': ", each.op, each.node),
                   each.reason);
  }
  return model::printable(list) +
         (coverage.uncovered.size() > most ? format("; and {} more", coverage.uncovered.size() - most) : "");
}

/// Why the options or the GPU keep the engine from running any part of a model, or "".
std::string engine_obstacle(const Device& device, const ort::SessionOptions& options) {
  if (!options.fusion) return "fusion is turned off";
  if (options.plugin) return "a plugin provider runs the model";
  if (options.optimization == INDWELL_OPTIMIZATION_NONE && options.executor != INDWELL_EXECUTOR_ENGINE)
    return "optimisation is turned off";
  return device.is_gpu() ? cuda::kernel_obstacle(device.context()->capabilities().compute_capability)
                         : "the engine runs only on a GPU";
}

std::unique_ptr<GpuSession> on_onnxruntime(const DevicePtr& device, const model::Source& source,
                                           const ort::SessionOptions& options, ort::Partition partition = {}) {
  return std::make_unique<GpuSession>(
      device, options, [&](BlockPool& weights, RunCounters& counters, const ort::SessionOptions& kept) {
        return std::make_unique<OrtExecutor>(*device, weights, counters, source, kept, std::move(partition));
      });
}

engine::Target target_of(const Device& device, const ort::SessionOptions& options) {
  return {ort::wants_tf32(options) && (!device.is_gpu() || device.context()->capabilities().compute_capability >= 80)};
}

ort::Partition partition_of(const Device& device, const model::Source& source, const ort::SessionOptions& options,
                            const Examined& examined) {
  return examined.model
             ? ort::find_regions(examined.model->proto(), ort::read_declared(source), target_of(device, options))
             : ort::Partition();
}

/// Null if the model has no regions, or is refused with them. In the second case `obstacle` says so.
std::unique_ptr<Session> try_regions(const DevicePtr& device, const model::Source& source,
                                     const ort::SessionOptions& options, const Examined& examined,
                                     std::string& obstacle) {
  ort::Partition partition = partition_of(*device, source, options, examined);
  if (partition.regions.empty()) return nullptr;
  try {
    return on_onnxruntime(device, source, options, std::move(partition));
  } catch (const Error& error) {
    // A want of memory passes, where the slower path would stay. A fault of the model's is met again, in its own terms.
    const indwell_error_code code = error.code();
    if (code != INDWELL_ERROR_INVALID_MODEL && code != INDWELL_ERROR_UNSUPPORTED && code != INDWELL_ERROR_RUN_FAILED)
      throw;
    obstacle = format("the model did not load with the engine's regions: {}", error.what());
    return nullptr;
  }
}

/// Null unless the device allows the CPU, and ONNX Runtime cannot use the GPU. In the second case `obstacle` says so.
std::unique_ptr<Session> try_host(const DevicePtr& device, const model::Source& source,
                                  const ort::SessionOptions& options, std::string& obstacle) {
  if (!device->allows_cpu()) return nullptr;
  ort::environment();
  std::string reason;
  try {
    ort::prepare_cuda_provider();
    return nullptr;
  } catch (const Error& error) {
    reason = error.what();
  }
  obstacle = "the model runs on the CPU";
  return std::make_unique<GpuSession>(device, options, [&](BlockPool&, RunCounters&, const ort::SessionOptions& kept) {
    return std::make_unique<HostExecutor>(source, kept, reason);
  });
}

/// NHWC is faster for fp16 convolutions, but plans ten times slower, and some models load in it and then fail to run.
/// So it is tried for a model of fixed shape, and kept if a run on zeros succeeds.
std::unique_ptr<Session> try_nhwc(const DevicePtr& device, const model::Source& source, ort::SessionOptions options) {
  const model::Survey& survey = source.survey();
  if (options.nhwc != INDWELL_DEFAULT || options.plugin || options.provider_options.contains("prefer_nhwc") ||
      !survey.has_fp16_convolution || survey.has_open_input) {
    return nullptr;
  }
  options.nhwc = INDWELL_ON;
  try {
    auto session = on_onnxruntime(device, source, options);
    session->rehearse();
    return session;
  } catch (const Error& error) {
    if (error.code() == INDWELL_ERROR_OUT_OF_MEMORY) throw;
    return nullptr;  // a fault that is not the layout's will be met again
  }
}

/// `obstacle` is the engine's, and gains any that loading meets.
std::unique_ptr<Session> choose(const DevicePtr& device, const model::Source& source,
                                const ort::SessionOptions& options, const Examined& examined, std::string& obstacle) {
  const bool covered = examined.coverage.uncovered.empty();
  if (options.executor == INDWELL_EXECUTOR_ENGINE) {
    if (examined.fault) throw Error(*examined.fault);
    if (!covered)
      fail(INDWELL_ERROR_UNSUPPORTED, "the engine does not cover {}: {}", source.label(),
           list_uncovered(examined.coverage, kMostListed));
    if (!obstacle.empty())
      fail(INDWELL_ERROR_UNSUPPORTED, "the executor 'engine' cannot run {}, since {}", source.label(), obstacle);
  }
  if (!device->is_gpu()) return std::make_unique<CpuSession>(device, source, options);
  // Only the provider can judge an option that is newer than the list of them.
  const bool takes_options = options.executor == INDWELL_EXECUTOR_ENGINE || ort::knows_provider_options(options);
  if (covered && obstacle.empty() && takes_options && options.executor != INDWELL_EXECUTOR_ONNXRUNTIME) {
    ort::check_keys(options, false);
    return std::make_unique<GpuSession>(
        device, options, [&](BlockPool& weights, RunCounters&, const ort::SessionOptions& kept) {
          return std::make_unique<EngineExecutor>(*device, weights, source, examined.model, kept);
        });
  }
  try {
    auto session = try_host(device, source, options, obstacle);
    if (!session && obstacle.empty()) session = try_regions(device, source, options, examined, obstacle);
    if (!session) session = try_nhwc(device, source, options);
    return session ? std::move(session) : on_onnxruntime(device, source, options);
  } catch (const Error& error) {
    const bool lacks_library =
        error.code() == INDWELL_ERROR_MISSING_LIBRARY || error.code() == INDWELL_ERROR_LIBRARY_TOO_OLD;
    if (!lacks_library || !obstacle.empty()) throw;
    if (examined.fault) throw Error(*examined.fault);
    if (!takes_options) ort::check_keys(options, false);
    if (covered) throw;
    fail(error.code(), "{} needs ONNX Runtime's CUDA build, since the engine does not cover it ({}). But {}",
         source.label(), list_uncovered(examined.coverage, 1), error.what());
  }
}

}  // namespace

EnginePreview preview_engine(const model::Source& source) {
  const Examined examined = examine(source, {});
  if (examined.fault) throw Error(*examined.fault);
  EnginePreview preview{examined.coverage, examined.model ? examined.model->describe_fusion() : FusionReport()};
  preview.fusion.why_inactive = "the model was not loaded";
  return preview;
}

std::unique_ptr<Session> create_session(const DevicePtr& device, const model::Source& source,
                                        const ort::SessionOptions& options) {
  const Examined examined = examine(source, target_of(*device, options));
  std::string obstacle = engine_obstacle(*device, options);
  std::unique_ptr<Session> session = choose(device, source, options, examined, obstacle);

  FusionReport fusion = session->info().fusion;
  if (!fusion.active && !device->is_gpu() && options.preview_fusion && examined.model) {
    fusion = examined.coverage.uncovered.empty() ? examined.model->describe_fusion()
                                                 : partition_of(*device, source, options, examined).report;
  }
  if (!fusion.active && examined.model && device->is_gpu() && options.fusion)
    fusion.convolutions = ops::count_convolutions(examined.model->proto());
  if (!fusion.active)
    fusion.why_inactive =
        !obstacle.empty() ? obstacle : "the engine covers no part of the model that is worth a kernel";
  if (options.precision == INDWELL_PRECISION_FP16) {
    session->note_precision_obstacle(!obstacle.empty() ? obstacle
                                     : examined.coverage.uncovered.empty()
                                         ? "ONNX Runtime runs the model"
                                         : "the engine does not cover the whole model");
  }
  session->set_examination(examined.coverage, std::move(fusion));
  return session;
}

}  // namespace iw
