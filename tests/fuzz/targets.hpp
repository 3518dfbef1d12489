// What is fuzzed: each parser that this project wrote, and the engine's compiler. A target aborts on a fault.
#pragma once

#include <string_view>

namespace fuzz {

/// `target` is "npy", "model" or "engine".
void run(std::string_view target, std::string_view input);

}  // namespace fuzz
