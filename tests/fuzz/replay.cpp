// Runs the inputs that once found a fault, in any build. Each is FOLDER/TARGET/NAME.
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

#include "targets.hpp"

int main(int argc, char** argv) {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(argv[argc - 1])) {
    if (!entry.is_regular_file()) continue;
    std::fprintf(stderr, "%s\n", entry.path().string().c_str());
    std::ifstream file(entry.path(), std::ios::binary);
    const std::vector<char> input(std::istreambuf_iterator<char>(file), {});
    fuzz::run(entry.path().parent_path().filename().string(), {input.data(), input.size()});
    ++count;
  }
  return count > 0 ? 0 : 1;
}
