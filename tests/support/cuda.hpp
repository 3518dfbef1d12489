#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <indwell/indwell.hpp>

// The tests call the driver themselves, as an application that owns the GPU would.
#define INDWELL_TEST_QUOTE(name) #name
#define CU_TRY(name, ...) \
  reinterpret_cast<decltype(&name)>(support::driver_symbol(INDWELL_TEST_QUOTE(name)))(__VA_ARGS__)
#define CU(name, ...) support::check_cuda(CU_TRY(name, __VA_ARGS__), #name)

namespace support {

void* driver_symbol(const char* name);
void check_cuda(CUresult result, const char* name);
CUcontext current_context();
bool primary_is_active(int index = 0);

/// Makes the device's context current. Does nothing for the CPU.
class InContext {
 public:
  explicit InContext(const indwell::Device& device);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();

 private:
  bool pushed_;
};

/// The application's own cuMemAlloc.
class DeviceBlock {
 public:
  DeviceBlock(const indwell::Device& device, std::size_t size);
  DeviceBlock(const DeviceBlock&) = delete;
  DeviceBlock& operator=(const DeviceBlock&) = delete;
  ~DeviceBlock();

  template <typename T = float>
  [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(address_);
  }

 private:
  indwell::Device device_;
  CUdeviceptr address_ = 0;
};

/// Holds a stream shut until it is opened or destroyed.
class Gate {
 public:
  Gate(const indwell::Device& device, const indwell::Stream& stream);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate();

  void open();

 private:
  indwell::Device device_;
  indwell::Stream stream_;
  std::uint32_t* flag_ = nullptr;
};

}  // namespace support
