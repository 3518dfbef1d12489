#include <nlohmann/json.hpp>

#include "api/entry.hpp"
#include "cuda/context.hpp"
#include "cuda/driver_status.hpp"
#include "cuda/kernel_support.hpp"
#include "device/device.hpp"
#include "ort/environment.hpp"
#include "ort/libraries.hpp"
#include "ort/runtime.hpp"

using iw::api::guarded;

namespace {

using Json = nlohmann::ordered_json;
using iw::ort::LibraryStatus;

Json to_json(const LibraryStatus& status, const char* needed_for) {
  return {{"name", status.name},       {"found", status.found()}, {"required", status.required},
          {"needed_for", needed_for},  {"path", status.path},     {"version", status.version},
          {"problem", status.problem}, {"remedy", status.remedy}, {"searched", status.searched}};
}

Json to_json(const indwell_device_info& info) {
  const bool gpu = info.kind == INDWELL_DEVICE_CUDA;
  std::string uuid;
  for (int i = 0; gpu && i < 16; ++i) {
    uuid += iw::format("{}{:02x}", i == 0 ? "GPU-" : i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", info.uuid[i]);
  }
  return {{"kind", gpu ? "cuda" : "cpu"},
          {"index", info.index},
          {"name", info.name},
          {"uuid", uuid},
          {"compute_capability", info.compute_capability},
          {"multiprocessors", info.multiprocessors},
          {"total_memory", info.total_memory},
          {"free_memory", info.free_memory}};
}

/// Turns a failure of `attempt` into the status of a library.
template <typename Attempt>
void note_failure(LibraryStatus& status, const Attempt& attempt) {
  try {
    attempt();
  } catch (const iw::Error& error) {
    status.code = error.code();
    status.problem = error.what();
  }
}

struct Gpus {
  LibraryStatus driver{.name = "NVIDIA driver"};
  Json devices = Json::array();
  bool engine_runs = false;  // on any of them
};

Gpus find_gpus() {
  Gpus gpus;
  note_failure(gpus.driver, [&] {
    const iw::cuda::DriverStatus driver = iw::cuda::driver_status();
    gpus.driver.path = driver.path;
    gpus.driver.version = iw::format("CUDA {}.{}", driver.version / 1000, driver.version % 1000 / 10);
    for (int index = 0; index < iw::cuda::device_count(); ++index) {
      const indwell_device_info info = iw::cuda::describe_device(index);
      const std::string obstacle = iw::cuda::kernel_obstacle(info.compute_capability);
      gpus.devices.emplace_back(to_json(info))["engine"] = {{"ready", obstacle.empty()}, {"reason", obstacle}};
      gpus.engine_runs = gpus.engine_runs || obstacle.empty();
    }
  });
  return gpus;
}

bool all_there(const std::vector<LibraryStatus>& libraries) {
  return std::ranges::all_of(libraries, [](const auto& each) { return each.found() || !each.required; });
}

std::string diagnose() {
  const Gpus gpus = find_gpus();
  const bool has_gpu = gpus.driver.found() && !gpus.devices.empty();

  LibraryStatus runtime = iw::ort::find_runtime();
  // Where the engine runs, having none is a choice. One that is named or found, and does not load, is a fault.
  runtime.required = !gpus.engine_runs || (!runtime.found() && runtime.searched.empty());

  std::vector<LibraryStatus> cuda_build;
  if (runtime.found()) cuda_build = iw::ort::find_cuda_libraries();
  if (has_gpu && runtime.found() && all_there(cuda_build)) {
    note_failure(cuda_build.front(), [] {
      iw::ort::environment();
      iw::ort::prepare_cuda_provider();
    });
  }
  const bool runtime_uses_gpu = has_gpu && runtime.found() && all_there(cuda_build);

  Json libraries = Json::array({to_json(runtime, "all"), to_json(gpus.driver, "cuda")});
  for (LibraryStatus& status : cuda_build) {
    status.required = status.required && has_gpu && !gpus.engine_runs;
    libraries.push_back(to_json(status, "cuda"));
  }
  Json devices = Json::array({to_json(iw::describe_cpu())});
  for (const Json& gpu : gpus.devices) devices.push_back(gpu);

  const std::span<const int> architectures = iw::cuda::kernel_targets().architectures;
  const Json report{{"version", INDWELL_VERSION_STRING},
                    {"ready",
                     {{"cpu", runtime.found()},
                      {"cuda", gpus.engine_runs || runtime_uses_gpu},
                      {"engine", gpus.engine_runs},
                      {"onnxruntime_cuda", runtime_uses_gpu}}},
                    {"libraries", libraries},
                    {"devices", devices},
                    {"features", {{"kernels", !architectures.empty()}, {"architectures", architectures}}}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

const char* indwell_get_version(void) {
  return INDWELL_VERSION_STRING;
}

indwell_error* indwell_configure(const indwell_library_options* options) {
  return guarded([&] {
    const indwell_library_options chosen = iw::api::read_options(options, "options");
    iw::ort::configure(chosen.onnxruntime_path != nullptr ? chosen.onnxruntime_path : "",
                       chosen.library_path != nullptr ? chosen.library_path : "");
  });
}

indwell_error* indwell_diagnose(indwell_text** json) {
  return guarded([&] {
    auto& made = iw::api::result(json, "json");
    made = iw::api::make_text(diagnose());
  });
}
