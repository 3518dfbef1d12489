#pragma once

#include <memory>
#include <mutex>

#include "bindings.hpp"

using Messages = std::vector<std::pair<int, std::string>>;

/// Messages wait here for Python to fetch them, so that no thread of the library ever needs the GIL.
struct Log {
  std::mutex mutex;
  Messages messages;
};

struct Session {
  indwell::Session session;
  std::shared_ptr<Log> log = std::make_shared<Log>();
};
