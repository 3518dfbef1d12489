// What is fuzzed: each parser that this project wrote, and the engine's compiler. A target aborts on a fault.
#pragma once

#include <string_view>

namespace fuzz {

/// `target` is "npy", "model" or "engine".
void run(std::string_view target, std::string_view input);

/// The target "engine": imports, compiles and plans, with 8 for each open size and 1 for each value that is read on the
/// host. False if the model is refused.
bool plans(std::string_view input);

}  // namespace fuzz
