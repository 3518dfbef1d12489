#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace iw::platform {

/// A loaded shared library. It is never unloaded, so its functions stay valid while the process exits.
class SharedLibrary {
 public:
  /// A bare file name is searched for by the system's rules.
  static std::optional<SharedLibrary> open(const std::filesystem::path& name_or_path, std::string* why_not = nullptr);
  /// The same for a bare name, but past Windows's own folder, which comes before PATH and holds old copies.
  static std::optional<SharedLibrary> open_installed(const char* name);
  static std::optional<SharedLibrary> already_loaded(const std::filesystem::path& name_or_path);

  /// Null if there is none.
  [[nodiscard]] void* symbol(const char* name) const;
  [[nodiscard]] std::filesystem::path path() const;
  /// What dlopen or LoadLibrary returned.
  [[nodiscard]] void* native() const noexcept { return handle_; }

 private:
  explicit SharedLibrary(void* handle) noexcept : handle_(handle) {}

  void* handle_;
};

/// The folder of the library or program that holds indwell's own code.
std::filesystem::path own_folder();

}  // namespace iw::platform
