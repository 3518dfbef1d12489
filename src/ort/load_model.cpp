#include "ort/load_model.hpp"

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include "core/error.hpp"
#include "model/external_data.hpp"
#include "model/file_kind.hpp"
#include "ort/environment.hpp"
#include "ort/runtime.hpp"
#include "platform/system.hpp"

namespace iw::ort {
namespace {

namespace fs = std::filesystem;

/// The text from after `marker` to before any of `ends`. Empty if there is no marker.
std::string_view text_after(std::string_view text, std::string_view marker, const char* ends) {
  const std::size_t start = text.find(marker);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + marker.size());
  return text.substr(0, text.find_first_of(ends));
}

[[noreturn]] void explain(OrtErrorCode code, std::string_view reason, const model::Source& source) {
  const std::string& label = source.label();
  const auto mentions = [&](std::string_view words) { return reason.find(words) != std::string_view::npos; };

  if (const auto limit = text_after(reason, "max supported IR version: ", " ,.\n"); !limit.empty()) {
    fail(INDWELL_ERROR_MODEL_TOO_NEW,
         "{} has IR version {}, and ONNX Runtime {} reads up to {}. Use a newer ONNX Runtime, or export the model with "
         "a lower ir_version.",
         label, source.survey().ir_version, runtime_version(), limit);
  }
  if (const auto limit = text_after(reason, " is till opset ", " ,.\n"); !limit.empty()) {
    const std::string_view domain = text_after(reason, "support for domain ", " ");
    fail(INDWELL_ERROR_MODEL_TOO_NEW,
         "{} uses opset {} of {}, and ONNX Runtime {} supports up to {}. Use a newer ONNX Runtime, or export the model "
         "with a lower opset.",
         label, text_after(reason, "Opset ", " "), domain.empty() ? "ai.onnx" : domain, runtime_version(), limit);
  }
  if (const auto version = text_after(reason, "The ORT format model version [", "]"); !version.empty()) {
    fail(INDWELL_ERROR_MODEL_TOO_NEW,
         "{} has .ort format version {}, which ONNX Runtime {} does not read. Convert the .onnx file again with that "
         "ONNX Runtime.",
         label, model::printable(version), runtime_version());
  }
  if (source.survey().ort_format && mentions("verification failed")) {
    fail(INDWELL_ERROR_INVALID_MODEL, "{} is a truncated or damaged .ort file. Download or convert it again.", label);
  }

  indwell_error_code kind = INDWELL_ERROR_INVALID_MODEL;
  if (mentions("out of memory") || mentions("bad_alloc") || mentions("bad allocation") || mentions("ALLOC_FAILED")) {
    kind = INDWELL_ERROR_OUT_OF_MEMORY;
  } else if (mentions("CUDA failure") || mentions("CUDNN failure") || mentions("CUBLAS failure")) {
    kind = INDWELL_ERROR_DRIVER;
  } else if (code == ORT_NOT_IMPLEMENTED || mentions("is not a registered function/op") ||
             mentions("No Op registered")) {
    kind = INDWELL_ERROR_UNSUPPORTED;
  } else if (mentions("xternal data") || mentions("xternal initializer")) {
    kind = INDWELL_ERROR_EXTERNAL_DATA;
  }
  fail(kind, "ONNX Runtime could not load {}: {}", label, model::printable(plain_message(std::string(reason))));
}

void check(OrtStatus* status, const model::Source& source) {
  if (status == nullptr) return;
  const OrtErrorCode code = api().GetErrorCode(status);
  const std::string reason = api().GetErrorMessage(status);
  api().ReleaseStatus(status);
  explain(code, reason, source);
}

/// Whether each weight file really is where the model says, with no link on the way.
bool weights_lie_as_named(const model::Source& source) {
  return std::ranges::all_of(source.weight_files(), [&](const auto& entry) {
    return entry.second == source.folder() / platform::from_utf8(entry.first);
  });
}

/// Each release of ONNX Runtime has other rules for links. None objects to real paths under one folder, so the model
/// is rewritten to name those. Returns that folder.
fs::path name_real_files(const model::Source& source, std::string_view model, std::string& rewritten) {
  fs::path common = source.weight_files().begin()->second.parent_path();
  for (const auto& [location, file] : source.weight_files()) {
    while (!model::lies_within(file, common) && common.has_relative_path()) common = common.parent_path();
  }
  std::map<std::string, std::string> moved;
  for (const auto& [location, file] : source.weight_files()) {
    moved[location] = platform::to_utf8(file.lexically_relative(common));
  }
  rewritten = model::relocate_weights(model, moved);
  return common;
}

/// ONNX Runtime would run the CPU's kernels on mappings of the files, and writing to one then kills the process. What
/// it is given in memory, it copies. `folder` is what the model's locations are relative to.
std::vector<platform::MappedFile> have_weights_copied(OrtSessionOptions& options, const model::Source& source,
                                                      const fs::path& folder, bool as_named) {
  std::vector<platform::MappedFile> files;
  std::set<fs::path::string_type> names;
  for (const auto& [location, path] : source.weight_files()) {
    std::string why_not;
    const auto file = platform::MappedFile::open(path, &why_not);
    if (!file) fail(INDWELL_ERROR_EXTERNAL_DATA, "cannot read '{}': {}", platform::to_utf8(path), why_not);
    const fs::path name = as_named ? platform::from_utf8(location) : path.lexically_relative(folder);
    if (!names.insert(name.native()).second) continue;  // two links to one file
    const ORTCHAR_T* const text = name.c_str();
    char* const bytes = const_cast<char*>(reinterpret_cast<const char*>(file->bytes().data()));
    const std::size_t size = files.emplace_back(*file).bytes().size();
    check(api().AddExternalInitializersFromFilesInMemory(&options, &text, &bytes, &size, 1), source);
  }
  return files;
}

}  // namespace

OrtSession* create_session(OrtEnv& environment, OrtSessionOptions& options, const model::Source& source,
                           std::span<const std::byte> replacement, bool on_cpu) {
  OrtSessionOptions* clone = nullptr;
  check(api().CloneSessionOptions(&options, &clone), source);
  const std::unique_ptr<OrtSessionOptions, decltype(api().ReleaseSessionOptions)> owner(clone,
                                                                                        api().ReleaseSessionOptions);
  // Otherwise the file's extension would decide.
  check(api().AddSessionConfigEntry(clone, "session.load_model_format", source.survey().ort_format ? "ORT" : "ONNX"),
        source);

  OrtSession* session = nullptr;
  const bool as_named = weights_lie_as_named(source);
  if (replacement.empty() && as_named && !source.file().empty() && source.file().parent_path() == source.folder()) {
    check(api().CreateSession(&environment, source.file().c_str(), clone, &session), source);
    return session;
  }

  std::string_view model = model::as_text(replacement.empty() ? source.bytes() : replacement);
  fs::path folder = source.folder();
  std::string rewritten;
  if (!as_named) {
    folder = name_real_files(source, model, rewritten);
    model = rewritten;
  }
  if (!source.weight_files().empty()) {
    check(api().AddSessionConfigEntry(clone, "session.model_external_initializers_file_folder_path",
                                      platform::to_utf8(folder).c_str()),
          source);
  }
  std::vector<platform::MappedFile> lent;
  if (on_cpu) lent = have_weights_copied(*clone, source, folder, as_named);
  check(api().CreateSessionFromArray(&environment, model.data(), model.size(), clone, &session), source);
  return session;
}

}  // namespace iw::ort
