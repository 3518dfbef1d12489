#include "api/handles.hpp"
#include "core/element_type.hpp"
#include "cuda/kernel_support.hpp"
#include "ort/environment.hpp"
#include "ort/runtime.hpp"

using iw::api::guarded;
using iw::api::required;
using iw::api::result;

namespace {

void check_options(const indwell_device_options& options) {
  using iw::api::check_choice;
  check_choice(options.kind, INDWELL_DEVICE_CUDA, "kind");
  check_choice(options.context_kind, INDWELL_CONTEXT_VULKAN_QUEUE, "context_kind");
  check_choice(options.growth, INDWELL_GROWTH_DOUBLING, "growth");
  check_choice(options.plain_allocation, INDWELL_ON, "plain_allocation");
  if ((options.context != nullptr) != (options.context_kind >= INDWELL_CONTEXT_GIVEN)) {
    iw::fail(INDWELL_ERROR_INVALID_ARGUMENT, "`context` must be set if and only if `context_kind` is GIVEN or a queue");
  }
  if (options.kind == INDWELL_DEVICE_CPU && options.context_kind != INDWELL_CONTEXT_PRIMARY) {
    iw::fail(INDWELL_ERROR_INVALID_ARGUMENT, "the CPU device cannot adopt a CUDA context");
  }
}

/// Fails unless the engine or ONNX Runtime can run models there. Only the second loads any library.
void check_models_can_run(int gpu) {
  const std::string obstacle = iw::cuda::kernel_obstacle(iw::cuda::compute_capability_of(gpu));
  if (obstacle.empty()) return;
  try {
    iw::ort::environment();
    iw::ort::prepare_cuda_provider();
  } catch (const iw::Error& error) {
    iw::fail(error.code(), "{}. ONNX Runtime cannot use the GPU either: {}", obstacle, error.what());
  }
}

iw::DevicePtr open(indwell_device_options options) {
  if (options.kind != INDWELL_DEVICE_AUTO) return iw::Device::open(options);
  try {
    options.kind = INDWELL_DEVICE_CUDA;
    iw::cuda::device_count();
    // First where the index names the GPU, so that one that is of no use gets no context.
    const bool adopts =
        options.context_kind == INDWELL_CONTEXT_CURRENT || options.context_kind == INDWELL_CONTEXT_GIVEN;
    if (!adopts) check_models_can_run(options.index);
    iw::DevicePtr gpu = iw::Device::open(options);
    if (adopts) check_models_can_run(gpu->info().index);
    gpu->allow_cpu();
    return gpu;
  } catch (const iw::Error& error) {
    if (error.code() == INDWELL_ERROR_INVALID_ARGUMENT) throw;
    options.kind = INDWELL_DEVICE_CPU;
    return iw::Device::open(options, error.what());
  }
}

int usable_gpus() {
  try {
    return iw::cuda::device_count();
  } catch (const iw::Error&) {
    return 0;  // indwell_diagnose says why
  }
}

}  // namespace

const char* indwell_type_get_name(indwell_type type) {
  return iw::type_name(type);
}

uint32_t indwell_type_get_bits(indwell_type type) {
  return iw::type_bits(type);
}

indwell_error* indwell_count_devices(uint32_t* count) {
  return guarded([&] { required(count, "count") = 1 + static_cast<uint32_t>(usable_gpus()); });
}

indwell_error* indwell_describe_device(uint32_t position, indwell_device_info* info) {
  return guarded([&] {
    iw::api::write_struct(
        info, position == 0 ? iw::describe_cpu() : iw::cuda::describe_device(static_cast<int>(position - 1)), "info");
  });
}

indwell_error* indwell_device_open(const indwell_device_options* options, indwell_device** device) {
  return guarded([&] {
    auto& made = result(device, "device");
    const indwell_device_options chosen = iw::api::read_options(options, "options");
    check_options(chosen);
    made = new indwell_device(open(chosen));
  });
}

void indwell_device_retain(indwell_device* device) {
  iw::api::retain(device);
}

void indwell_device_release(indwell_device* device) {
  iw::api::release(device);
}

indwell_error* indwell_device_get_info(indwell_device* device, indwell_device_info* info) {
  return guarded([&] { iw::api::write_struct(info, required(device, "device").object->info(), "info"); });
}

indwell_device_kind indwell_device_get_kind(const indwell_device* device) {
  return device != nullptr && device->object->is_gpu() ? INDWELL_DEVICE_CUDA : INDWELL_DEVICE_CPU;
}

const char* indwell_device_get_fallback_reason(const indwell_device* device) {
  return device != nullptr ? device->object->fallback_reason().c_str() : "";
}

void* indwell_device_get_context(const indwell_device* device) {
  return device != nullptr && device->object->is_gpu() ? device->object->context()->native() : nullptr;
}
