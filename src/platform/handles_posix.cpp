#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "platform/handles.hpp"

namespace iw::platform {

int duplicate_descriptor(int descriptor, std::string* why_not) {
  const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
  if (copy < 0 && why_not != nullptr) {
    *why_not = errno == EBADF ? "it is not open" : std::generic_category().message(errno);
  }
  return copy;
}

void close_descriptor(int descriptor) noexcept {
  close(descriptor);
}

const char* ordinary_file_kind(int descriptor) noexcept {
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) return nullptr;
  if (S_ISREG(status.st_mode)) return "a regular file";
  if (S_ISDIR(status.st_mode)) return "a folder";
  if (S_ISFIFO(status.st_mode)) return "a pipe";
  if (S_ISSOCK(status.st_mode)) return "a socket";
  return nullptr;
}

bool is_open_win32_handle(void* /*handle*/) noexcept {
  return false;
}

}  // namespace iw::platform
