// What is fuzzed: each parser that this project wrote, and the graph rewriter. A target aborts on a fault.
#pragma once

#include <string_view>

namespace fuzz {

/// `target` is "npy", "model" or "rewrite".
void run(std::string_view target, std::string_view input);

}  // namespace fuzz
