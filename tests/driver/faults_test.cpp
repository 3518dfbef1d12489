// Each driver call of a model's life fails in turn. The call that met it says so, and the next one works.
#include <gmock/gmock.h>

#include <set>

#include "driver/journey.hpp"
#include "recording_driver/recording.hpp"
#include "support/cuda.hpp"

namespace driver_tests {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using Names = std::set<std::string>;

/// Nobody can act on a failure to give something back.
bool gives_back(std::string_view call) {
  return std::ranges::any_of(std::array{"Destroy", "Free", "Release", "Unmap", "Unload", "Pop"},
                             [call](const char* word) { return call.find(word) != std::string_view::npos; });
}

/// Returns the calls whose failure gave no error.
Names fail_each_call(Place place, CUresult result, indwell_error_code expected, std::string_view words) {
  static_cast<void>(indwell::Device::cuda());  // the driver is started once for the process
  Names unreported;
  for (int index = 0; !testing::Test::HasFailure(); ++index) {
    int left = index;
    std::string failed;
    bool reported = false;
    const recording::Interceptor fail_one = [&](std::string_view call) {
      const bool loses = expected == INDWELL_ERROR_CONTEXT_LOST;
      if (gives_back(call) || (loses && call.starts_with("cuDevice")) || (loses && call.starts_with("cuCtx")) ||
          left-- != 0) {
        return CUDA_SUCCESS;
      }
      failed = call;
      if (loses) recording::lose(support::current_context());
      return result;
    };
    travel(place, {[&](bool armed) { recording::intercept(armed ? &fail_one : nullptr); },
                   [&](indwell_error_code code, std::string_view message) {
                     reported = true;
                     EXPECT_EQ(code, expected) << message;
                     EXPECT_THAT(std::string(message), HasSubstr(std::string(words)));
                   }});
    EXPECT_FALSE(testing::Test::HasFailure()) << "call " << index << " failed: " << failed;
    if (failed.empty()) {
      EXPECT_GT(index, 100);
      break;
    }
    if (!reported) unreported.insert(failed);
  }
  return unreported;
}

TEST(EachDriverCall, CanFail) {
  // These have a way round: plain memory for virtual, a later graph, a wait for an event, and a second wait.
  const auto has_a_way_round = testing::AnyOf(
      "cuDeviceGetAttribute", "cuMemGetAllocationGranularity", "cuMemAddressReserve", "cuMemCreate", "cuMemMap",
      "cuMemSetAccess", "cuGraphCreate", StartsWith("cuGraphAdd"), StartsWith("cuGraphInstantiate"), "cuGraphUpload",
      StartsWith("cuEvent"), "cuStreamSynchronize", "cuCtxPushCurrent");
  EXPECT_THAT(fail_each_call(Place::kPrimary, CUDA_ERROR_UNKNOWN, INDWELL_ERROR_DRIVER, "could not"),
              testing::Each(has_a_way_round));
}

TEST(EachDriverCall, CanRunOutOfMemory) {
  EXPECT_THAT(fail_each_call(Place::kSharedQueue, CUDA_ERROR_OUT_OF_MEMORY, INDWELL_ERROR_OUT_OF_MEMORY, "could not"),
              testing::IsSupersetOf({"cuMemAlloc", "cuMemHostAlloc", "cuModuleLoadData"}))
      << "loads and runs make room, and try again";
}

TEST(EachDriverCall, CanLoseTheContext) {
  fail_each_call(Place::kAdopted, CUDA_ERROR_ILLEGAL_ADDRESS, INDWELL_ERROR_CONTEXT_LOST, "context is lost");
}

}  // namespace
}  // namespace driver_tests
