// Running trials in processes of their own.
#pragma once

#include "harness.hpp"

namespace bench {

/// Prepares up to `jobs` trials at once, then gives each its turn. A trial that fails is left out of the results.
void run_trials(const std::vector<const Trial*>& trials, std::size_t jobs, bool on_gpu, Results& results);

/// What a trial's process does.
[[noreturn]] void serve_trial(const std::string& name, const std::filesystem::path& folder);

}  // namespace bench
