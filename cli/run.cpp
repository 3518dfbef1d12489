#include "arrays.hpp"
#include "open.hpp"

namespace cli {

int run(const Options& options) {
  const auto [device, session] = open_model(options);
  const indwell::Result result = session.run(load_inputs(device, session.inputs(), options.inputs));

  const std::filesystem::path folder = to_path(options.output_dir);
  if (std::error_code error; !folder.empty() && !create_directories(folder, error) && error) {
    throw std::runtime_error(fmt::format("cannot make the folder '{}': {}", options.output_dir, error.message()));
  }
  for (std::size_t i = 0; i < result.outputs.size(); ++i) {
    const auto& output = result.outputs[i];
    const Array array = to_array(output.tensor);
    // Files are named by position, since a model's names may be anything.
    if (!folder.empty()) save(array, folder / fmt::format("output_{}.npy", i));
    fmt::print("output_{}  {}  {} {} {}\n", i, printable(output.name), name_of(output.tensor.type()),
               shape_text(array.shape), preview(array));
  }
  return 0;
}

}  // namespace cli
