#include "arrays.hpp"
#include "open.hpp"

namespace cli {
namespace {

void deliver(const Array& array, indwell::Type type, const std::string& stem, const std::string& name,
             const std::filesystem::path& folder) {
  if (!folder.empty()) save(format_npy(array), folder / (stem + ".npy"));
  fmt::print("{}  {}  {} {} {}\n", stem, printable(name), name_of(type), shape_text(array.shape), preview(array));
}

/// Each tensor inside a sequence or a map gets a file of its own.
void deliver(const indwell::Value& value, const std::string& stem, const std::string& name,
             const std::filesystem::path& folder) {
  if (value.kind() == indwell::ValueKind::kTensor) return deliver(to_array(value), value.type(), stem, name, folder);
  const auto items = value.items();
  if (items.empty())
    fmt::print("{}  {}  {}\n", stem, printable(name),
               value.kind() == indwell::ValueKind::kOptional ? "absent" : "empty");
  for (std::size_t i = 0; i < items.size(); ++i) {
    const std::string part = value.kind() != indwell::ValueKind::kMap ? std::to_string(i) : i == 0 ? "keys" : "values";
    deliver(items[i], fmt::format("{}_{}", stem, part), name, folder);
  }
}

}  // namespace

int run(const Options& options) {
  const auto [device, session] = open_model(options);
  const indwell::Result result = session.run(load_inputs(device, session.inputs(), options.inputs));

  const std::filesystem::path folder = to_path(options.output_dir);
  if (std::error_code error; !folder.empty() && !create_directories(folder, error) && error) {
    throw std::runtime_error(fmt::format("cannot make the folder '{}': {}", options.output_dir, error.message()));
  }
  for (std::size_t i = 0; i < result.outputs.size(); ++i) {
    const auto& output = result.outputs[i];
    // Files are named by position, since a model's names may be anything.
    const std::string stem = fmt::format("output_{}", i);
    if (output.value) {
      deliver(output.value, stem, output.name, folder);
    } else {
      deliver(to_array(output.tensor), output.tensor.type(), stem, output.name, folder);
    }
  }
  return 0;
}

}  // namespace cli
