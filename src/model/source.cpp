#include "model/source.hpp"

#include <limits>
#include <protozero/exception.hpp>

#include "core/error.hpp"
#include "model/external_data.hpp"
#include "model/file_kind.hpp"
#include "platform/system.hpp"

namespace iw::model {
namespace {

namespace fs = std::filesystem;
using platform::to_utf8;

[[noreturn]] void fail_as_missing(const fs::path& path, const std::string& label, const std::string& hint) {
  std::error_code error;
  std::string detail;
  if (fs::is_symlink(path, error)) {
    detail = format(": it is a link to '{}', which is missing", printable(to_utf8(fs::read_symlink(path, error))));
  } else if (path.is_relative()) {
    detail = format(" in the current folder, '{}'", printable(to_utf8(fs::current_path(error))));
  }
  fail(INDWELL_ERROR_FILE_NOT_FOUND, "{} does not exist{}.{}{}", label, detail, hint.empty() ? "" : " ", hint);
}

[[noreturn]] void fail_as_folder(const fs::path& path, const std::string& label) {
  std::error_code error;
  fs::path example;
  for (const fs::path& folder : {path, path / "onnx"}) {
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      const fs::path& file = entry->path();
      if (file.extension() != ".onnx" && file.extension() != ".ort") continue;
      if (example.empty() || file < example) example = file;
    }
  }
  fail(INDWELL_ERROR_FILE_UNREADABLE, "{} is a folder. Name an .onnx or .ort file{}.", label,
       example.empty() ? "" : format(", such as '{}'", printable(to_utf8(example))));
}

}  // namespace

Source Source::from_path(const std::string& utf8_path, const std::string& missing_hint) {
  if (utf8_path.empty()) fail(INDWELL_ERROR_INVALID_ARGUMENT, "the model's path is empty");
  Source source;
  source.label_ = format("model '{}'", printable(utf8_path));

  const fs::path path = platform::from_utf8(utf8_path);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) fail_as_missing(path, source.label_, missing_hint);
  if (fs::is_directory(status)) fail_as_folder(path, source.label_);
  if (fs::is_other(status)) {
    fail(INDWELL_ERROR_FILE_UNREADABLE, "{} is a pipe or a device, not a file. Save the model to a file first.",
         source.label_);
  }
  std::string why_not;
  source.mapping_ = platform::MappedFile::open(path, &why_not);
  if (!source.mapping_) fail(INDWELL_ERROR_FILE_UNREADABLE, "{} cannot be read: {}", source.label_, why_not);

  source.bytes_ = source.mapping_->bytes();
  source.folder_ = fs::canonical(fs::absolute(path, error).parent_path(), error);
  source.file_ = error ? path : source.folder_ / path.filename();
  source.examine();
  return source;
}

Source Source::from_bytes(std::span<const std::byte> bytes, const std::string& base_folder) {
  Source source;
  source.label_ = "the model given as bytes";
  source.bytes_ = bytes;
  if (!base_folder.empty()) {
    std::error_code error;
    source.folder_ = fs::canonical(platform::from_utf8(base_folder), error);
    if (!fs::is_directory(source.folder_, error)) {
      fail(INDWELL_ERROR_EXTERNAL_DATA, "base_folder '{}' is not a folder", printable(base_folder));
    }
  }
  source.examine();
  return source;
}

void Source::examine() {
  const std::string_view model = as_text(bytes_);
  if (model.empty()) fail(INDWELL_ERROR_INVALID_MODEL, "{} is empty. Download or export it again.", label_);
  if (is_ort_format(model)) {
    survey_.ort_format = true;
    return;
  }

  std::map<std::string, std::uint64_t> locations;
  bool parsed = false;
  bool ends_early = false;
  try {
    survey_ = survey_onnx(model);
    locations = external_locations(model);
    parsed = true;
  } catch (const protozero::end_of_buffer_exception&) {
    ends_early = true;
  } catch (const protozero::exception&) {
    ends_early = false;
  }

  if (!parsed || !survey_.has_graph || survey_.opsets.empty()) {
    if (const auto other = describe_other_format(model)) fail(INDWELL_ERROR_INVALID_MODEL, "{} is {}", label_, *other);
    if (file_.extension() == ".pb") {
      fail(INDWELL_ERROR_INVALID_MODEL, "{} is not an ONNX model. If it is TensorFlow's, convert it with tf2onnx.",
           label_);
    }
    // Every exporter writes the IR version first, and the operator sets after the graph.
    if (model.front() != '\x08') {
      fail(INDWELL_ERROR_INVALID_MODEL, "{} is not an ONNX model, nor of any format that indwell knows.", label_);
    }
    fail(INDWELL_ERROR_INVALID_MODEL, "{} is {}. Download or export it again.", label_,
         parsed || ends_early ? format("truncated: it ends early, after {} bytes", model.size()) : "damaged");
  }
  if (model.size() > static_cast<std::size_t>(std::numeric_limits<std::int32_t>::max())) {
    fail(INDWELL_ERROR_INVALID_MODEL, "{} is over protobuf's limit of 2 GiB. Export it with external data.", label_);
  }
  if (!locations.empty()) find_weights(locations);
}

void Source::find_weights(const std::map<std::string, std::uint64_t>& locations) {
  const std::string& first = locations.begin()->first;
  if (folder_.empty()) {
    fail(INDWELL_ERROR_EXTERNAL_DATA, "{} keeps weights in '{}'. Set base_folder to the folder that holds it.", label_,
         printable(first));
  }
  // Someone who links to a model leaves its weights beside the real file.
  std::error_code error;
  if (!file_.empty() && !fs::exists(folder_ / platform::from_utf8(first), error)) {
    const fs::path real_folder = fs::canonical(file_, error).parent_path();
    if (fs::exists(real_folder / platform::from_utf8(first), error)) folder_ = real_folder;
  }
  for (const auto& [location, size] : locations) {
    weight_files_[location] = locate_weights(location, size, folder_, file_, label_);
  }
}

}  // namespace iw::model
