#include "cuda/kernel_support.hpp"

#include <gmock/gmock.h>

#include <array>

namespace {

using iw::cuda::kernel_obstacle;
using ::testing::HasSubstr;

constexpr std::array kReleased{75, 80, 86, 90, 100, 120};

TEST(KernelSupport, AReleaseRunsOnEveryCardFromTuringOn) {
  for (const int card : {75, 80, 86, 89, 90, 100, 103, 120, 121, 130})
    EXPECT_EQ(kernel_obstacle({kReleased, 13}, card, 13000), "") << card;
  EXPECT_THAT(kernel_obstacle({kReleased, 13}, 61, 13000), HasSubstr("sm_61, and indwell's kernels need sm_75"));
}

TEST(KernelSupport, AnOldDriverIsNamedWithTheOneNeeded) {
  EXPECT_THAT(kernel_obstacle({kReleased, 13}, 86, 12080),
              HasSubstr("supports CUDA 12.8, and indwell's kernels need CUDA 13 (driver 580 or later)"));
  EXPECT_EQ(kernel_obstacle({kReleased, 13}, 86, 14010), "");
}

TEST(KernelSupport, ABuildForOtherCardsSaysWhatToAdd) {
  constexpr std::array kTwo{86, 90};
  EXPECT_THAT(kernel_obstacle({kTwo, 13}, 80, 13000), HasSubstr("Add 80 to INDWELL_CUDA_ARCHS"));
  EXPECT_THAT(kernel_obstacle({}, 90, 13000), HasSubstr("no GPU kernels"));
}

}  // namespace
