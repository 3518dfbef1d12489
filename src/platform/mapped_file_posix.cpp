#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "platform/mapped_file.hpp"

namespace iw::platform {

std::optional<MappedFile> MappedFile::open(const std::filesystem::path& path, std::string* why_not) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status = {};
  void* data = MAP_FAILED;
  if (file >= 0 && fstat(file, &status) == 0) {
    if (!S_ISREG(status.st_mode)) {
      errno = S_ISDIR(status.st_mode) ? EISDIR : ENODEV;
    } else if (status.st_size == 0) {
      data = nullptr;
    } else {
      data = mmap(nullptr, static_cast<std::size_t>(status.st_size), PROT_READ, MAP_PRIVATE, file, 0);
    }
  }
  const int error = errno;
  if (file >= 0) close(file);
  if (data == MAP_FAILED) {
    if (why_not != nullptr) *why_not = std::generic_category().message(error);
    return std::nullopt;
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  const auto unmap = [data, size](const std::byte*) {
    if (data != nullptr) munmap(data, size);
  };
  return MappedFile({static_cast<const std::byte*>(data), unmap}, size);
}

}  // namespace iw::platform
