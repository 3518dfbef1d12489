#include "ort/environment.hpp"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "core/error.hpp"
#include "core/process.hpp"
#include "ort/runtime.hpp"

namespace iw::ort {
namespace {

thread_local const Log* current_log = nullptr;

void ORT_API_CALL receive_default(void* /*unused*/, OrtLoggingLevel severity, const char* category, const char* id,
                                  const char* location, const char* message) {
  if (current_log != nullptr) {
    Log::receive(const_cast<Log*>(current_log), severity, category, id, location, message);
  } else {
    // The application's own use of ONNX Runtime, which would have printed this had it made the environment.
    std::fprintf(stderr, "[%c:%s:%s, %s] %s\n", "VIWEF"[std::clamp<int>(severity, 0, 4)], category, id, location,
                 message);
  }
}

}  // namespace

OrtEnv& environment() {
  static OrtEnv* const instance = [] {
    const Log silent;
    const LogScope scope(silent);
    OrtEnv* made = nullptr;
    check(api().CreateEnvWithCustomLogger(receive_default, nullptr, ORT_LOGGING_LEVEL_WARNING, "onnxruntime", &made));
    watch_for_exit();
    return made;
  }();
  return *instance;
}

std::string plain_message(std::string message) {
  // As in "/src/core/x.cc:41 void onnxruntime::f(int) size > 0 was false. Size is 0".
  for (std::size_t end = 0; (end = message.find(" was false. ")) != std::string::npos;) {
    const std::size_t start = message.find(" /");
    const std::size_t from = message.front() == '/' ? 0 : start + 1;
    if ((message.front() != '/' && start > end) || message.find_first_not_of(" \n", end + 12) == std::string::npos)
      break;
    message.erase(from, end + 12 - from);
  }
  message.erase(message.find_last_not_of(" \n") + 1);
  return message;
}

void check(OrtStatus* status, indwell_error_code code) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owner(status, api().ReleaseStatus);
  throw Error(code, plain_message(api().GetErrorMessage(status)));
}

void Log::write(indwell_log_level severity, const char* message) const {
  if (callback != nullptr && severity >= level) callback(user_data, severity, message);
}

void ORT_API_CALL Log::receive(void* log, OrtLoggingLevel severity, const char* /*category*/, const char* /*id*/,
                               const char* /*location*/, const char* message) {
  static_cast<const Log*>(log)->write(
      std::min<indwell_log_level>(int{severity} + INDWELL_LOG_VERBOSE, INDWELL_LOG_ERROR), message);
}

LogScope::LogScope(const Log& log) noexcept : previous_(std::exchange(current_log, &log)) {}

LogScope::~LogScope() {
  current_log = previous_;
}

}  // namespace iw::ort
