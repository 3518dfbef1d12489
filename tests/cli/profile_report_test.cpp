#include "profile_report.hpp"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

namespace {

using ::testing::HasSubstr;

constexpr const char* kProfile = R"({"microseconds": 9.5, "kernels": [
  {"kernel": "gemm", "nodes": ["first"], "operators": ["Conv", "Relu"], "shape": "1x8", "microseconds": 3.0,
   "floor_microseconds": 1.0, "flops": 16, "bytes": 64, "grid": [2, 1, 1], "block": 128},
  {"kernel": "norm", "nodes": ["a\u001b[2J", "b", "c", "d"], "operators": ["Div"], "shape": "1x8", "microseconds": 5.0,
   "floor_microseconds": 0, "flops": 0, "bytes": 0, "grid": [1, 1, 1], "block": 32},
  {"kernel": "gemm", "nodes": ["last"], "operators": ["MatMul"], "shape": "1x2", "microseconds": 2.5,
   "floor_microseconds": 1.0, "flops": 32, "bytes": 64, "grid": [1, 1, 1], "block": 128}]})";

TEST(ProfileReport, TheTableHasLaunchesThenTotalsEachSlowestFirst) {
  const std::string table = cli::profile_table(kProfile);
  std::size_t position = 0;
  for (const char* line :
       {"5.0  47.6%       0.0         -  norm    1x8    Div: a\\x1b[2J b (+2)\n",
        "3.0  28.6%       1.0      3.0x  gemm    1x8    Conv Relu: first\n",
        "2.5  23.8%       1.0      2.5x  gemm    1x2    MatMul: last\n", "5.5  52.4%       2.0      2.8x  gemm    2\n",
        "5.0  47.6%       0.0         -  norm    1\n", "9.5 us in all. The 3 launches add up to 10.5 us"}) {
    position = table.find(line, position);
    ASSERT_NE(position, std::string::npos) << line << " in\n" << table;
  }
}

TEST(ProfileReport, AModelWithNoKernelsDividesByNothing) {
  EXPECT_THAT(cli::profile_table(R"({"microseconds": 0, "kernels": []})"),
              HasSubstr("The 0 launches add up to 0.0 us"));
}

TEST(ProfileReport, TheTraceHasKernelsEndToEndInLaunchOrder) {
  const auto events = nlohmann::json::parse(cli::profile_trace(kProfile)).at("traceEvents");
  ASSERT_EQ(events.size(), 4U);
  EXPECT_EQ(events[2].at("name"), "norm");
  EXPECT_EQ(events[2].at("ph"), "X");
  EXPECT_EQ(events[2].at("ts"), 3.0);
  EXPECT_EQ(events[2].at("dur"), 5.0);
  EXPECT_EQ(events[3].at("ts"), 8.0);
  EXPECT_EQ(events[3].at("args").at("nodes").at(0), "last");
}

}  // namespace
