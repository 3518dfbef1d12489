// The JSON of indwell_session_profile, laid out for a person and for a trace viewer.
#pragma once

#include <string>
#include <string_view>

namespace cli {

/// Each launch, the slowest first, then the totals of each kernel.
std::string profile_table(std::string_view profile);

/// Chrome's trace-event JSON. The profile has no start times, so the kernels lie end to end in launch order.
std::string profile_trace(std::string_view profile);

}  // namespace cli
