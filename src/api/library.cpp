#include <nlohmann/json.hpp>

#include "api/entry.hpp"
#include "cuda/context.hpp"
#include "cuda/driver_status.hpp"
#include "device/device.hpp"
#include "ort/environment.hpp"
#include "ort/libraries.hpp"
#include "ort/runtime.hpp"

using iw::api::guarded;

namespace {

using Json = nlohmann::ordered_json;
using iw::ort::LibraryStatus;

#ifdef INDWELL_HAS_KERNELS
constexpr bool kHasKernels = true;
#else
constexpr bool kHasKernels = false;
#endif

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

std::string diagnose() {
  const LibraryStatus runtime = iw::ort::find_runtime();
  Json devices = Json::array({to_json(iw::describe_cpu())});

  std::vector<LibraryStatus> cuda(1);
  cuda[0].name = "NVIDIA driver";
  note_failure(cuda[0], [&] {
    const iw::cuda::DriverStatus driver = iw::cuda::driver_status();
    cuda[0].path = driver.path;
    cuda[0].version = iw::format("CUDA {}.{}", driver.version / 1000, driver.version % 1000 / 10);
    for (int index = 0; index < iw::cuda::device_count(); ++index) {
      devices.push_back(to_json(iw::cuda::describe_device(index)));
    }
  });
  const auto complete = [&] {
    return runtime.found() &&
           std::ranges::all_of(cuda, [](const auto& each) { return each.found() || !each.required; });
  };
  if (runtime.found()) {
    for (LibraryStatus& status : iw::ort::find_cuda_libraries()) cuda.push_back(std::move(status));
  }
  if (complete()) {
    note_failure(cuda[1], [] {
      iw::ort::environment();
      iw::ort::prepare_cuda_provider();
    });
  }

  Json libraries = Json::array({to_json(runtime, "all")});
  for (const LibraryStatus& status : cuda) libraries.push_back(to_json(status, "cuda"));
  const Json report{{"version", INDWELL_VERSION_STRING},
                    {"ready", {{"cpu", runtime.found()}, {"cuda", complete() && devices.size() > 1}}},
                    {"libraries", libraries},
                    {"devices", devices},
                    {"features", {{"kernels", kHasKernels}}}};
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
