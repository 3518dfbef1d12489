#include "model/external_data.hpp"

#include <charconv>
#include <limits>
#include <protozero/pbf_writer.hpp>
#include <vector>

#include "core/element_type.hpp"
#include "core/shape.hpp"
#include "model/fields.hpp"
#include "model/file_kind.hpp"
#include "platform/mapped_file.hpp"
#include "platform/system.hpp"

namespace iw::model {
namespace {

namespace fs = std::filesystem;
using platform::to_utf8;

/// The messages on the way from a model to its tensors.
enum class Message : std::uint8_t { kOther, kModel, kFunction, kGraph, kNode, kAttribute, kSparse, kTensor };

Message child_of(Message parent, std::uint32_t number) {
  struct Edge {
    Message parent;
    std::uint32_t number;
    Message child;
  };
  using enum Message;
  for (const Edge& edge : std::initializer_list<Edge>{
           {kModel, model_field::kGraph, kGraph},
           {kModel, model_field::kFunction, kFunction},
           {kFunction, function_field::kNode, kNode},
           {kFunction, function_field::kAttribute, kAttribute},
           {kGraph, graph_field::kNode, kNode},
           {kGraph, graph_field::kInitializer, kTensor},
           {kGraph, graph_field::kSparseInitializer, kSparse},
           {kNode, node_field::kAttribute, kAttribute},
           {kAttribute, attribute_field::kTensor, kTensor},
           {kAttribute, attribute_field::kTensors, kTensor},
           {kAttribute, attribute_field::kGraph, kGraph},
           {kAttribute, attribute_field::kGraphs, kGraph},
           {kAttribute, attribute_field::kSparse, kSparse},
           {kAttribute, attribute_field::kSparses, kSparse},
           {kSparse, sparse_field::kValues, kTensor},
           {kSparse, sparse_field::kIndices, kTensor},
       }) {
    if (edge.parent == parent && edge.number == number) return edge.child;
  }
  return kOther;
}

/// 0 for text that is no number, which ONNX Runtime then refuses.
std::uint64_t number_in(std::string_view text) {
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return static_cast<std::uint64_t>(std::max<std::int64_t>(number, 0));
}

std::uint64_t declared_size(std::string_view tensor) {
  std::vector<std::int64_t> dimensions;
  for_each_field(tensor, [&](const Field& field) {
    if (field.number != tensor_field::kDimensions) return;
    if (field.bytes.empty()) dimensions.push_back(static_cast<std::int64_t>(field.integer));
    const char* end = field.bytes.data() + field.bytes.size();
    for (const char* packed = field.bytes.data(); packed != end;) {
      dimensions.push_back(static_cast<std::int64_t>(protozero::decode_varint(&packed, end)));
    }
  });
  try {
    return byte_size(static_cast<indwell_type>(last_field(tensor, tensor_field::kType).integer), dimensions);
  } catch (const Error&) {
    return 0;  // ONNX Runtime says what is wrong with such a tensor
  }
}

void note_location(std::string_view tensor, std::map<std::string, std::uint64_t>& locations) {
  if (last_field(tensor, tensor_field::kDataLocation).integer != 1) return;
  std::map<std::string_view, std::string_view> entries;
  for_each_field(tensor, [&](const Field& field) {
    if (field.number != tensor_field::kExternalData) return;
    entries[last_field(field.bytes, entry_field::kKey).bytes] = last_field(field.bytes, entry_field::kValue).bytes;
  });
  const std::uint64_t length = entries.contains("length") ? number_in(entries["length"]) : declared_size(tensor);
  std::uint64_t& needed = locations[std::string(entries["location"])];
  needed = std::max(needed, number_in(entries["offset"]) + length);
}

// NOLINTBEGIN(misc-no-recursion): subgraphs nest, to a checked depth
void collect(std::string_view message, Message kind, int depth, std::map<std::string, std::uint64_t>& locations) {
  check_depth(depth);
  if (kind == Message::kTensor) {
    note_location(message, locations);
    return;
  }
  for_each_field(message, [&](const Field& field) {
    const Message child = child_of(kind, field.number);
    if (child != Message::kOther) collect(field.bytes, child, depth + 1, locations);
  });
}

std::string rewrite(std::string_view message, Message kind, int depth,
                    const std::map<std::string, std::string>& moved) {
  check_depth(depth);
  std::string result;
  for_each_field(message, [&](const Field& field) {
    const Message child = child_of(kind, field.number);
    if (child != Message::kOther && !field.bytes.empty()) {
      protozero::pbf_writer(result).add_message(field.number, rewrite(field.bytes, child, depth + 1, moved));
      return;
    }
    if (kind == Message::kTensor && field.number == tensor_field::kExternalData &&
        last_field(field.bytes, entry_field::kKey).bytes == "location") {
      if (const auto to = moved.find(std::string(last_field(field.bytes, entry_field::kValue).bytes));
          to != moved.end()) {
        protozero::pbf_writer tensor(result);
        protozero::pbf_writer entry(tensor, field.number);
        entry.add_string(entry_field::kKey, "location");
        entry.add_string(entry_field::kValue, to->second);
        return;
      }
    }
    result += field.encoded;
  });
  return result;
}
// NOLINTEND(misc-no-recursion)

std::vector<fs::path> reachable_folders(const fs::path& folder, const fs::path& model_file) {
  std::error_code error;
  std::vector<fs::path> folders{folder};
  if (!model_file.empty()) folders.push_back(fs::canonical(model_file, error).parent_path());
  // CACHE/models--NAME/snapshots/REVISION/... links into the repository's blobs, or those that the cache shares.
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() != "snapshots" || above == folder) continue;
    const fs::path repository = above.parent_path();
    folders.push_back(repository / "blobs");
    if (to_utf8(repository.filename()).find("--") != std::string::npos) {
      folders.push_back(repository.parent_path() / "blobs");
    }
  }
  return folders;
}

}  // namespace

std::map<std::string, std::uint64_t> external_locations(std::string_view model) {
  std::map<std::string, std::uint64_t> locations;
  collect(model, Message::kModel, 0, locations);
  return locations;
}

std::string relocate_weights(std::string_view model, const std::map<std::string, std::string>& moved) {
  return rewrite(model, Message::kModel, 0, moved);
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

fs::path locate_weights(const std::string& location, std::uint64_t size_needed, const fs::path& folder,
                        const fs::path& model_file, const std::string& label) {
  const fs::path relative = platform::from_utf8(location).lexically_normal();
  if (relative.empty() || relative.has_root_path() || *relative.begin() == ".." ||
      location.find('\0') != std::string::npos) {
    fail(INDWELL_ERROR_EXTERNAL_DATA,
         "{} keeps weights in '{}', which is not a path inside its folder. Export it again with the data file beside "
         "the model.",
         label, printable(location));
  }

  std::error_code error;
  fs::path named = folder / relative;
  if (!fs::exists(named, error)) {
    // Exporters on Windows have written backslashes.
    std::string slashed = location;
    std::replace(slashed.begin(), slashed.end(), '\\', '/');
    if (fs::exists(folder / platform::from_utf8(slashed), error)) named = folder / platform::from_utf8(slashed);
  }
  const std::string shown = printable(to_utf8(named));
  fs::path real = fs::canonical(named, error);
  if (error) {
    fail(INDWELL_ERROR_EXTERNAL_DATA, "{} keeps weights in '{}', which is missing. Copy or download it with the model.",
         label, shown);
  }
  const std::vector<fs::path> folders = reachable_folders(folder, model_file);
  if (std::none_of(folders.begin(), folders.end(), [&](const fs::path& each) { return lies_within(real, each); })) {
    fail(INDWELL_ERROR_EXTERNAL_DATA,
         "{} keeps weights in '{}', which leads out of its folder, to '{}'. If you trust that file, copy it or make a "
         "hard link in place of the symbolic one.",
         label, shown, printable(to_utf8(real)));
  }

  std::string why_not;
  const auto file = platform::MappedFile::open(real, &why_not);
  if (!file) {
    fail(INDWELL_ERROR_EXTERNAL_DATA, "{} keeps weights in '{}', which cannot be read: {}", label, shown, why_not);
  }
  if (is_lfs_pointer(as_text(file->bytes()))) {
    fail(INDWELL_ERROR_EXTERNAL_DATA, "{} keeps weights in '{}', which is a Git LFS pointer. Run 'git lfs pull'.",
         label, shown);
  }
  if (file->bytes().size() < size_needed) {
    fail(INDWELL_ERROR_EXTERNAL_DATA,
         "{} keeps weights in '{}', which is too short: it has {} bytes, and the model needs {}. Download it again.",
         label, shown, file->bytes().size(), size_needed);
  }
  return real;
}

}  // namespace iw::model
