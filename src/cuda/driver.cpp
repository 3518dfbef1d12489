#include "cuda/driver.hpp"

#include <type_traits>

#include "core/error.hpp"
#include "core/process.hpp"
#include "cuda/driver_status.hpp"
#include "platform/shared_library.hpp"
#include "platform/system.hpp"

namespace iw::cuda {
namespace {

#ifdef _WIN32
constexpr const char* kDriverName = "nvcuda.dll";
#else
constexpr const char* kDriverName = "libcuda.so.1";
#endif
constexpr int kOldestDriver = 12050;  // the first with every function in the table

std::string describe(const Driver& table, CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (table.cuGetErrorName(result, &name) != CUDA_SUCCESS || table.cuGetErrorString(result, &text) != CUDA_SUCCESS) {
    return format("CUDA error {}", static_cast<int>(result));
  }
  return format("{} ({})", text, name);
}

Driver load() {
  const auto replacement = platform::environment("INDWELL_CUDA_DRIVER");
  const std::string name = replacement.value_or(kDriverName);
  std::string why_not;
  const auto library = platform::SharedLibrary::open(platform::from_utf8(name), &why_not);
  if (!library) {
    fail(INDWELL_ERROR_MISSING_LIBRARY,
         "the NVIDIA driver ({}) was not found {}: {}. Install it from https://www.nvidia.com/drivers or your system's "
         "packages",
         name, replacement ? "where INDWELL_CUDA_DRIVER points" : "on the system's library path", why_not);
  }

  Driver table;
  table.path = platform::to_utf8(library->path());
  const char* missing = nullptr;
  const auto resolve = [&](auto& entry, const char* symbol) {
    entry = reinterpret_cast<std::remove_reference_t<decltype(entry)>>(library->symbol(symbol));
    if (entry == nullptr) missing = symbol;
  };
#define INDWELL_QUOTE(name) #name
#define INDWELL_RESOLVE(name) resolve(table.name, INDWELL_QUOTE(name));
  INDWELL_OPTIONAL_DRIVER_FUNCTIONS(INDWELL_RESOLVE)
  missing = nullptr;
  INDWELL_DRIVER_FUNCTIONS(INDWELL_RESOLVE)
#undef INDWELL_RESOLVE
#undef INDWELL_QUOTE
  CUresult result = table.cuDriverGetVersion != nullptr ? table.cuDriverGetVersion(&table.version) : CUDA_SUCCESS;
  if (missing != nullptr) {
    fail(INDWELL_ERROR_LIBRARY_TOO_OLD,
         "the NVIDIA driver {} supports CUDA {}.{} and lacks {}; CUDA {}.{} or later is needed. Update the driver",
         table.path, table.version / 1000, table.version % 1000 / 10, missing, kOldestDriver / 1000,
         kOldestDriver % 1000 / 10);
  }
  if (result == CUDA_SUCCESS) result = table.cuInit(0);
  if (result != CUDA_SUCCESS) {
    fail(INDWELL_ERROR_NO_DEVICE, "the NVIDIA driver {} offers no GPU: {}. Check nvidia-smi and CUDA_VISIBLE_DEVICES",
         table.path, describe(table, result));
  }
  watch_for_exit();
  return table;
}

indwell_error_code code_for(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return INDWELL_ERROR_OUT_OF_MEMORY;
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
      return INDWELL_ERROR_CONTEXT_LOST;
    default:
      return INDWELL_ERROR_DRIVER;
  }
}

}  // namespace

const Driver& driver() {
  static const Driver* const table = new Driver(load());  // a failure is tried again on the next call
  return *table;
}

DriverStatus driver_status() {
  return {driver().path, driver().version};
}

bool is_context_lost(CUresult result) {
  return code_for(result) == INDWELL_ERROR_CONTEXT_LOST;
}

void fail_with(CUresult result, const char* action) {
  fail(code_for(result), "could not {}: {}{}", action, describe(driver(), result),
       is_context_lost(result) ? ". The CUDA context is lost: release what was made in it, and start again" : "");
}

}  // namespace iw::cuda
