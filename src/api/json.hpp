#pragma once

#include <string>
#include <utility>
#include <vector>

#include "indwell/c/memory.h"

namespace iw {
class Session;
struct EnginePreview;
}  // namespace iw

// The JSON that the entry points return. Keys are only ever added.
namespace iw::api {

std::string describe(const Session& session);
std::string describe(const EnginePreview& preview);

struct SessionStats {
  std::string label;
  indwell_memory_stats stats;
};
std::string to_json(const SessionStats& session);
std::string to_json(const indwell_memory_stats& device, const std::vector<SessionStats>& sessions, bool gpu);

}  // namespace iw::api
