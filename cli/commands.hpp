// Each command returns the exit status. It throws std::invalid_argument for wrong usage, and anything else on failure.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cli {

struct Options {
  std::string model;
  std::string device = "auto";
  std::string executor = "auto";
  std::string precision = "model";
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  std::string output_dir;
  std::string trace;
  std::uint64_t budget = 0;
  double seconds = 1;
  double tolerance = 1e-2;
  bool json = false;
  bool no_graphs = false;
  bool no_fusion = false;
  bool describe_fusion = false;  ///< Even on the CPU.
};

int doctor(const Options& options);
int inspect(const Options& options);
int run(const Options& options);
int bench(const Options& options);
int profile(const Options& options);
int check(const Options& options);

/// The library's JSON, indented and in ASCII, so that no name in it can drive the terminal.
void print_json(const std::string& json);

}  // namespace cli
