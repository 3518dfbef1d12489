#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>

#include "indwell/c/session.h"

namespace iw::ort {

/// The process's one environment, which the application's own use of ONNX Runtime shares. Never released.
OrtEnv& environment();

/// Throws the status as an error of that code, if it is one.
void check(OrtStatus* status, indwell_error_code code = INDWELL_ERROR_INTERNAL);

/// ONNX Runtime's message without its source locations and C++ signatures.
std::string plain_message(std::string message);

template <typename T>
using Owned = std::unique_ptr<T, void(ORT_API_CALL*)(T*)>;

/// Where one session's messages go.
struct Log {
  indwell_log_callback callback = nullptr;
  void* user_data = nullptr;
  indwell_log_level level = INDWELL_LOG_WARNING;

  void write(indwell_log_level severity, const char* message) const;
  /// An OrtLoggingFunction, whose parameter is a `Log`.
  static void ORT_API_CALL receive(void* log, OrtLoggingLevel severity, const char* category, const char* id,
                                   const char* location, const char* message);
};

/// Sends what ONNX Runtime logs outside any session, on this thread, to `log` instead of standard error.
class LogScope {
 public:
  explicit LogScope(const Log& log) noexcept;
  LogScope(const LogScope&) = delete;
  LogScope& operator=(const LogScope&) = delete;
  ~LogScope();

 private:
  const Log* previous_;
};

}  // namespace iw::ort
