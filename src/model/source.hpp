#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "model/survey.hpp"
#include "platform/mapped_file.hpp"

namespace iw::model {

/// A model's bytes and its weight files, checked so that each common mistake gets a message of its own.
class Source {
 public:
  static Source from_path(const std::string& utf8_path, const std::string& missing_hint);
  /// Borrows the bytes.
  static Source from_bytes(std::span<const std::byte> bytes, const std::string& base_folder);

  /// "model 'PATH'" or "the model given as bytes".
  [[nodiscard]] const std::string& label() const noexcept { return label_; }
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return bytes_; }
  /// Empty for a model given as bytes.
  [[nodiscard]] const std::filesystem::path& file() const noexcept { return file_; }
  /// What the locations of external weights are relative to. Canonical, or empty if there is none.
  [[nodiscard]] const std::filesystem::path& folder() const noexcept { return folder_; }
  /// The real file behind each location that the model names.
  [[nodiscard]] const std::map<std::string, std::filesystem::path>& weight_files() const noexcept {
    return weight_files_;
  }
  [[nodiscard]] const Survey& survey() const noexcept { return survey_; }

 private:
  Source() = default;

  void examine();
  void find_weights(const std::map<std::string, std::uint64_t>& locations);

  std::string label_;
  std::optional<platform::MappedFile> mapping_;
  std::span<const std::byte> bytes_;
  std::filesystem::path file_;
  std::filesystem::path folder_;
  std::map<std::string, std::filesystem::path> weight_files_;
  Survey survey_;
};

}  // namespace iw::model
