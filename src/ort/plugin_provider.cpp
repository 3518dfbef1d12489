#include "ort/plugin_provider.hpp"

#include <algorithm>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "core/error.hpp"
#include "core/process.hpp"
#include "ort/environment.hpp"
#include "ort/runtime.hpp"
#include "platform/system.hpp"

namespace iw::ort {
namespace {

namespace fs = std::filesystem;
using Devices = std::vector<const OrtEpDevice*>;

constexpr std::string_view kTensorRtRtx = "NvTensorRTRTXExecutionProvider";
constexpr std::string_view kCuda = "CUDAExecutionProvider";
constexpr std::uint32_t kNvidia = 0x10de;

Devices registered_devices() {
  const OrtEpDevice* const* devices = nullptr;
  std::size_t count = 0;
  check(api().GetEpDevices(&environment(), &devices, &count));
  return {devices, devices + count};
}

/// Some providers take their name from the one that their library is registered under.
std::string registration_name(const fs::path& file) {
  const std::string name = platform::to_utf8(file.filename());
  if (name.find("nv_tensorrt_rtx") != std::string::npos) return std::string(kTensorRtRtx);
  if (name.find("providers_cuda") != std::string::npos) return std::string(kCuda);
  return platform::to_utf8(file);
}

Devices register_library(const std::string& library) {
  static auto* const known = new std::map<fs::path, Devices>;  // a plugin is never unloaded
  std::error_code error;
  const fs::path file = fs::absolute(platform::from_utf8(library), error);
  const fs::path real = fs::canonical(file, error);
  if (!fs::is_regular_file(real, error)) {
    fail(INDWELL_ERROR_MISSING_LIBRARY, "the plugin provider '{}' is not a file. Give the path of its shared library",
         library);
  }
  if (const auto found = known->find(real); found != known->end()) return found->second;

  const Devices before = registered_devices();
  try {
    check(api().RegisterExecutionProviderLibrary(&environment(), registration_name(file).c_str(), file.c_str()));
  } catch (const Error& refusal) {
    fail(INDWELL_ERROR_MISSING_LIBRARY, "ONNX Runtime could not load '{}' as a plugin provider: {}", library,
         refusal.what());
  }
  watch_for_exit();
  Devices added = registered_devices();
  std::erase_if(added, [&](const OrtEpDevice* device) { return std::ranges::count(before, device) != 0; });
  return (*known)[real] = added;
}

OrtHardwareDeviceType type_of(const OrtEpDevice* device) {
  return api().HardwareDevice_Type(api().EpDevice_Device(device));
}

bool is_this_gpu(const OrtEpDevice* device, int index) {
  const OrtMemoryInfo* memory = api().EpDevice_MemoryInfo(device, OrtDeviceMemoryType_DEFAULT);
  if (memory == nullptr || api().HardwareDevice_VendorId(api().EpDevice_Device(device)) != kNvidia) return false;
  int id = 0;
  check(api().MemoryInfoGetId(memory, &id));
  return id == index;
}

const OrtEpDevice* choose_device(const Plugin& plugin, const PluginOnGpu* gpu) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  Devices devices = plugin.library.empty() ? registered_devices() : register_library(plugin.library);

  std::set<std::string> names;
  for (const OrtEpDevice* device : devices) names.emplace(api().EpDevice_EpName(device));
  // With no name given, the first is the plain one, ahead of variants such as "NAME.AUTO".
  const std::string name = plugin.name.empty() && !names.empty() ? *names.begin() : plugin.name;
  if (!names.empty() && !names.contains(name)) {
    std::string list;
    for (const std::string& each : names) list += (list.empty() ? "" : ", ") + each;
    fail(INDWELL_ERROR_UNKNOWN_NAME, "there is no plugin provider '{}' for this machine. There are: {}", name, list);
  }
  std::erase_if(devices, [&](const OrtEpDevice* device) {
    return api().EpDevice_EpName(device) != name || (gpu != nullptr && !is_this_gpu(device, gpu->index));
  });
  if (devices.empty()) {
    fail(INDWELL_ERROR_NO_DEVICE, "the plugin provider '{}' does not support {}", name.empty() ? plugin.library : name,
         gpu != nullptr && !names.empty()
             ? format("GPU {}. One that is not NVIDIA's goes with the CPU device", gpu->index)
             : "any hardware of this machine");
  }
  // Any other would run on a stream of its own, unordered with the caller's.
  if (gpu != nullptr && name != kTensorRtRtx && name != kCuda) {
    fail(INDWELL_ERROR_UNSUPPORTED, "indwell cannot give its stream to the plugin provider '{}'. Use the CPU device",
         name);
  }
  return *std::ranges::min_element(devices, {}, type_of);  // the CPU, then GPUs, then NPUs
}

}  // namespace

std::map<std::string, std::string> plugin_options(const std::string& provider, std::map<std::string, std::string> given,
                                                  const PluginOnGpu& gpu) {
  if (provider != kTensorRtRtx && provider != kCuda) return given;
  const std::map<std::string, std::string> stream{
      {"has_user_compute_stream", "1"},
      {"user_compute_stream", std::to_string(reinterpret_cast<std::uintptr_t>(gpu.stream))}};
  for (const auto& entry : stream) {
    if (given.insert(entry).second) continue;
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "indwell sets '{}' itself. Remove that option", entry.first);
  }
  if (provider != kTensorRtRtx) return given;
  if (gpu.context.shares_queue) {
    given.insert({{"nv_max_shared_mem_size", std::to_string(gpu.context.shared_memory_cap)},
                  {"nv_length_aux_stream_array", "0"},
                  {"enable_cuda_graph", "0"}});
  }
  if (gpu.context.shares_queue || gpu.plain_allocation) given.emplace("nv_use_sync_gpu_allocator", "1");
  return given;
}

void append_plugin(OrtSessionOptions& session, const Plugin& plugin, const std::map<std::string, std::string>& options,
                   const PluginOnGpu* gpu) {
  const OrtEpDevice* device = choose_device(plugin, gpu);
  const auto entries = gpu != nullptr ? plugin_options(api().EpDevice_EpName(device), options, *gpu) : options;
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : entries) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  check(api().SessionOptionsAppendExecutionProvider_V2(&session, &environment(), &device, 1, keys.data(), values.data(),
                                                       keys.size()),
        INDWELL_ERROR_UNKNOWN_OPTION);
}

}  // namespace iw::ort
